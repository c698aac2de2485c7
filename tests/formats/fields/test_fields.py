"""Which field plays which part, and what is said when that cannot be told."""

import pytest

from streameval.formats import absent_everywhere
from tests.formats.reading import read

ROW = {"label": 1, "prediction": 0, "score": 0.25}


@pytest.mark.parametrize(
    "names",
    [
        ("label", "prediction", "score"),
        ("y_true", "y_pred", "probability"),
        (" True Label", "Predicted-Class ", "PROBA"),
        ("groundTruth", "predictedLabel", "predictedProbability"),
    ],
)
def test_usual_names_are_found_in_any_spelling(names):
    outcome = read([dict(zip(names, ROW.values(), strict=True))])
    assert outcome.rows() == [("1", "0", 0.25)]
    assert outcome.fields == dict(zip(ROW, names, strict=True))
    assert outcome.problem is None


def test_an_option_beats_a_usual_name_and_ignores_case():
    outcome = read([ROW | {"Is Fraud": 0}], label_field="is_fraud")
    assert outcome["label"] == ["0"]


@pytest.mark.parametrize("copies", [1, 30, 600])
def test_dotted_paths_reach_into_objects_arrays_and_text(copies):
    record = {"a": {"b": {"c": "cat"}}, "out": [{"p": 0.5}, {"p": 0.75}], "raw": '{"k": "dog"}'}
    paths = {"label_field": "a.b.c", "score_field": "out[1].p", "prediction_field": "raw.k"}
    assert read([record] * copies, **paths).rows() == [("cat", "dog", 0.75)] * copies


def test_a_key_with_a_dot_beats_the_path():
    record = {"a.b": 1, "a": {"b": 0}, "prediction": 1}
    assert set(read([record] * 600, label_field="a.b")["label"]) == {"1"}


def test_usual_names_count_inside_outputs_but_not_inputs():
    record = {"features": {"score": 700}, "output": {"prediction": 1}, "meta": {"label": 0}}
    assert read([record]).rows() == [("0", "1", None)]


def test_a_clients_own_fields_are_never_guessed_but_can_be_named():
    rows = [{"prediction": 1}, {"prediction": 1, "fields": {"target": "x", "region": "eu"}}]
    assert read(rows, by="region").rows("label", "region") == [(None, None), (None, "eu")]


def test_the_label_in_a_models_output_is_not_the_truth():
    outcome = read([{"truth": "a", "output": {"label": "b", "score": 0.9}}], format="jsonl")
    assert outcome.rejected == {"missing_prediction": 1}
    assert "output.label" in outcome.problem


@pytest.mark.parametrize("rows", [3, 40, 700])
@pytest.mark.parametrize("lines", [None, 100])
def test_start_up_lines_decide_nothing(rows, lines):
    start = [{"msg": "loading", "model": "/models/7", "target": "prod"}, {"score": "n/a"}]
    outcome = read(start + [ROW] * rows, lines=lines)
    assert outcome.rows("label", "model") == [("1", None)] * rows
    assert outcome.rejected == {"missing_prediction": 1, "bad_score": 1}
    assert outcome.fields == {role: role for role in ROW}


def test_a_field_may_first_appear_in_one_late_record():
    rows = [{"prediction": 1}] * 3000
    rows[2345] = {"prediction": 1, "Y_TRUE": 1, "score": 0.5, "model": "b"}
    outcome = read(rows)
    assert outcome.rows("label", "score", "model")[2345] == ("1", 0.5, "b")
    assert outcome["line"] == list(range(1, 3001))
    assert outcome.problem is None


def test_a_field_may_be_renamed_midway():
    outcome = read([ROW] * 20 + [{"y_true": 0, "y_pred": 1}] * 20)
    assert outcome["label"] == ["1"] * 20 + ["0"] * 20


@pytest.mark.parametrize(
    ("rival", "option"),
    [("target", "--label-field"), ("y_pred", "--prediction-field"), ("prob", "--score-field")],
)
def test_rivals_are_named_with_the_option_that_settles_them(rival, option):
    outcome = read([ROW | {rival: None}])
    assert outcome.rejected == {"ambiguous_field": 1}
    assert rival in outcome.problem
    assert option in outcome.problem


def test_a_repeated_column_is_a_rival():
    assert read("label,label,pred\n1,0,1\n", "a.csv").rejected == {"ambiguous_field": 1}


@pytest.mark.parametrize("lines", [None, 7000])
def test_a_rival_that_appears_later_does_not_stop_the_stream(lines):
    outcome = read([ROW] * 30 + [ROW | {"probability": 0.75}] * 40_000, lines=lines)
    assert (set(outcome["score"]), outcome.batch.size) == ({0.25}, 40_030)


def test_a_feature_called_weight_weighs_nothing():
    assert read([ROW | {"weight": 80}]).batch.weight is None
    assert read([ROW | {"sample_weight": 2}])["weight"] == [2]


def test_a_bad_weight_rejects_its_row():
    outcome = read([ROW | {"w": w} for w in (2, -1, "heavy", None, 0)], weight_field="w")
    assert (outcome["weight"], outcome.rejected) == ([2, 1, 0], {"bad_weight": 2})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"label_field": "truht"}, "--label-field names 'truht'"),
        ({"score_field": "sc"}, "--score-field names 'sc'"),
        ({"score_field": ["a=score", "b=nope"]}, "--score-field names 'nope'"),
        ({"by": "regoin"}, "--by names 'regoin'"),
        ({"where": "env=prod"}, "--where names 'env'"),
        ({"where": "label=7"}, "--where left out all 1 records"),
        ({"every": "1d"}, "--time-field"),
    ],
)
def test_an_option_that_finds_nothing_is_a_problem(options, words):
    assert words in read([ROW], **options).problem


def test_predictions_with_no_truth_wait_and_say_so():
    outcome = read([{"id": 1, "prediction": 1, "clicked": 0}])
    assert outcome.batch.size == 1
    assert all(word in outcome.problem for word in ("clicked", "--label-field", "--labels"))
    assert read([{"id": 1, "prediction": 1}], joining=True).problem is None


@pytest.mark.parametrize("label", [0, 13.2871])
def test_probabilities_and_regression_outputs_are_not_classes(label):
    rows = [{"label": label, "prediction": 0.73412}]
    assert "--score-field prediction" in read(rows).problem
    assert read(rows, score_field="prediction").rows("prediction", "score") == [(None, 0.73412)]


def test_codes_with_a_point_are_classes():
    assert read("label,pred\n250.10,250.1\n", "a.csv").rows() == [("250.10", "250.1", None)]


def test_where_is_any_value_of_every_field():
    rows = [ROW | {"env": env, "n": n} for env in ("a", "b", "c") for n in (1.0, 2)]
    outcome = read([*rows, {"msg": "hello"}], where=["env=a", "env=c", "n=1"])
    assert (outcome["line"], outcome.filtered, outcome.rejected) == ([1, 5], 5, {})


def test_in_a_join_a_filter_belongs_to_the_side_that_has_its_field():
    def sides(where):
        options = {"where": where, "label_value": 1}
        return (
            read([{"id": 1, "prediction": 1}], joining=True, **options),
            read("id,status\n1,won\n2,lost\n", "a.csv", "labels", **options),
        )

    predictions, labels = sides("status=won")
    assert (predictions["id"], labels.rows("id", "label")) == (["1"], [("1", "1")])
    assert absent_everywhere([predictions.reader, labels.reader]) is None
    assert "'stauts'" in absent_everywhere(side.reader for side in sides("stauts=won"))


def test_the_only_other_column_of_a_label_source_is_the_label():
    outcome = read(",id,timestamp,employed\n0,7,1700000000,yes\n", "a.csv", "labels")
    assert outcome.rows("id", "time", "label") == [("7", 1.7e9, "yes")]
    assert "--label-field" in read("id,a,b\n1,0,1\n", "a.csv", "labels").problem
    assert "--id-field" in read("key,label\n1,0\n", "a.csv", "labels").problem


def test_with_a_label_source_a_predictions_field_is_not_lightly_taken_as_the_truth():
    def joined(record, **options):
        return read([{"id": 1, "score": 0.5} | record], joining=True, labels="l.csv", **options)

    assert joined({"y": 3, "target": "eu"})["label"] == [None]
    assert joined({"label": None})["label"] == [None]
    assert "--prediction-field label" in joined({"label": 1}).problem
    assert joined({"label": 1}, prediction_field="label").rows() == [(None, "1", 0.5)]


def test_a_comment_is_not_a_label():
    rows = [{"id": 1, "label": 1}, {"id": 2, "comment": "disputed"}, {"id": 3, "label": None}]
    outcome = read(rows, role="labels")
    assert (outcome["id"], outcome.rejected) == (["1"], {"missing_label": 2})


@pytest.mark.parametrize("header", ["", "id\n", "txn\n"])
@pytest.mark.parametrize("file", ["a.csv", "a.txt"])
@pytest.mark.parametrize("lines", [None, 1])
def test_a_list_of_ids_takes_the_label_value(header, file, lines):
    outcome = read(header + "t-17\n42\n", file, "labels", lines=lines, label_value="fraud")
    assert outcome.rows("id", "label") == [("t-17", "fraud"), ("42", "fraud")]


def test_labels_may_name_their_id_and_time_differently():
    options = {"id_field": "key", "time_field": "at"}
    shared = read([{"id": 1, "timestamp": 5, "label": 1}], role="labels", **options)
    assert (shared.rows("id", "time"), shared.problem) == ([("1", 5)], None)
    own = read([{"key": 1, "ref": 2, "label": 1}], role="labels", label_id_field="ref", **options)
    assert own["id"] == ["2"]


def test_an_id_is_the_same_however_it_is_typed():
    written = ["42", '"42"', "42.0", '" 42 "', "9007199254740993123", "9007199254740993.0", '"007"']
    text = "".join(f'{{"id": {each}, "prediction": 1}}\n' for each in written)
    wanted = ["42"] * 4 + ["9007199254740993123", "9007199254740993", "007"]
    assert read(text * 100, joining=True)["id"] == wanted * 100


def test_an_id_that_cannot_be_trusted_rejects_its_row():
    outcome = read("id,pred,label\n1.23457E+15,1,\nNone,1,\n,1,\n,1,0\n", "a.csv", joining=True)
    assert outcome.rejected == {"bad_id": 1, "missing_id": 2}
    assert outcome.rows("id", "label") == [(None, "0")]


def test_hexadecimal_ids_become_decimal():
    outcome = read("id,label\n00000000499602d2,1\nxyz,1\n", "a.csv", "labels", id_base="hex")
    assert (outcome["id"], outcome.rejected) == (["1234567890"], {"bad_id": 1})


def test_several_labels_are_refused_by_name():
    labels = (["a", "b"], [1], "[UNK]", "(0, 5]", "['a', 'b']", *"abc")
    outcome = read([{"label": label, "prediction": "a"} for label in labels])
    assert outcome["label"] == ["1", "[UNK]", "(0, 5]", *"abc"]
    assert outcome.rejected == {"bad_label": 2}
    assert "multi-label" in outcome.rejections[0].detail


def test_na_is_no_label_among_numbers_but_a_class_among_words():
    assert read("label,pred\nNA,1\n0,1\n\\N,1\n", "a.csv")["label"] == [None, "0", None]
    assert read("label,pred\nNA,EU\nEU,NA\n", "a.csv")["label"] == ["NA", "EU"]
    assert read("label,pred\nNA,EU\nEU,NA\n", "a.csv", lines=1)["label"] == ["NA", "EU"]


def test_a_pipelines_flat_answers_are_not_taken_for_the_truth():
    names = ("NEGATIVE", "POSITIVE")
    answers = [{"id": n, "label": names[n % 2], "score": 0.6 + n / 100} for n in range(30)]
    assert read(answers).rejected == {"ambiguous_field": 30}
    assert "--format huggingface" in read(answers).problem
    assert read(answers, format="huggingface")["prediction"] == [*names] * 15
    assert read(answers, label_field="label")["label"] == [*names] * 15
    assert read([*answers, {"label": "NEGATIVE", "score": 0.2, "id": 30}]).batch.size == 31
