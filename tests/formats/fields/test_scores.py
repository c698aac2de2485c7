"""Every layout of scores gives the same table, and a bad score costs nothing but itself."""

import pytest

from tests.formats.reading import read

PETS = {"cat": 0.5, "dog": 0.375, "eel": 0.125}
ROW = {"label": "dog", "prediction": "cat"}
CLASSES = {"classes": "cat,dog,eel"}


def named(pattern):
    return {pattern.format(name=name, n=n): score for n, (name, score) in enumerate(PETS.items())}


@pytest.mark.parametrize("copies", [1, 600])
@pytest.mark.parametrize(
    ("fields", "options"),
    [
        (PETS, {}),
        (PETS | {"age": 31, "latency": 2.5}, {}),
        (named("prob_{name}"), {}),
        (named(".pred_{name}"), {}),
        (named("{name}_score"), {}),
        (named("p{n}"), CLASSES),
        (named("x{n}"), {"score_field": ["cat=x0", "dog=x1", "eel=x2"]}),
        ({"scores": PETS}, {}),
        ({"score": PETS}, {}),
        ({"scores": str(PETS)}, {}),
        ({"out": {"all": PETS}}, {"score_field": "out.all"}),
        ({"probabilities": [*PETS.values()], "score": 0.5}, CLASSES),
        ({"probability": "[0.5   0.375 0.125]"}, CLASSES),
    ],
)
def test_every_layout(fields, options, copies):
    outcome = read([ROW | fields] * copies, **options)
    assert outcome.class_scores() == [PETS] * copies
    assert (outcome.batch.score, outcome.ignored, outcome.problem) == (None, {}, None)


@pytest.mark.parametrize(
    "fields", [named("p{n}"), named("proba_{n}"), {"scores": [*PETS.values()]}]
)
def test_positions_are_classes_only_if_the_rows_say_so(fields):
    assert read([{"label": 2, "pred": 0} | fields]).batch.score_classes == ("0", "1", "2")
    assert read([{"id": 1} | fields], joining=True).batch.score_classes == ("0", "1", "2")
    for row in (ROW, {"label": 3, "prediction": 1}):
        outcome = read([row | fields])
        assert (outcome.batch.size, outcome.batch.scores) == (1, None)
        assert "--classes" in outcome.ignored_values[0].detail


def test_two_positions_pair_with_no_and_yes():
    rows = [{"label": y, "pred": y, "p0": 0.25, "p1": 0.75} for y in ("yes", "no")]
    assert read(rows).class_scores()[0] == {"no": 0.25, "yes": 0.75}


def test_score_columns_take_the_spelling_of_the_classes():
    outcome = read("TRUTH,CLASS1,CLASS2,PREDICTED\nClass1,0.75,0.25,Class2\n", "a.csv")
    assert outcome.class_scores() == [{"Class1": 0.75, "Class2": 0.25}]


@pytest.mark.parametrize(
    "fields", [{"p50": 0.1, "p99": 0.9}, {"p1": 0.5, "p2": 0.5}, {"risk_score": 1, "age_score": 0}]
)
def test_features_are_not_scores(fields):
    outcome = read([{"label": n, "prediction": n, "score": 0.5} | fields for n in (0, 1)])
    assert (outcome.batch.scores, outcome["score"]) == (None, [0.5, 0.5])


def test_an_object_may_list_only_the_likeliest_classes():
    rows = [ROW | {"scores": scores} for scores in ({"cat": 0.5, "dog": 0.25}, {"eel": 1})]
    assert read(rows).class_scores() == [
        {"cat": 0.5, "dog": 0.25, "eel": None},
        {"cat": None, "dog": None, "eel": 1},
    ]


@pytest.mark.parametrize("bad", [[0.5, 0.5], [0.5, None, 0.5], [0.5, float("inf"), 0], "?", None])
def test_a_bad_array_costs_only_its_scores(bad):
    good = ROW | {"scores": [*PETS.values()]}
    outcome = read([good, ROW | {"scores": bad}, good], **CLASSES)
    assert outcome.class_scores() == [PETS, dict.fromkeys(PETS), PETS]
    assert (outcome.ignored, outcome.rejected) == ({"bad_score": 1}, {})


def test_a_bad_score_leaves_its_row_in_accuracy():
    scores = (0.5, float("nan"), float("-inf"), "high", None, "0.25", -7e300, [0.125], "12.5%")
    outcome = read([ROW | {"score": score} for score in scores])
    assert outcome["score"] == [0.5, None, None, None, None, 0.25, -7e300, 0.125, 0.125]
    assert (outcome.ignored, outcome.rejected) == ({"bad_score": 3, "missing_score": 1}, {})
    assert (outcome.ignored_values[0].line, outcome.ignored_values[0].file) == (2, "log.jsonl")


def test_a_bad_score_with_no_prediction_rejects_its_row_once():
    outcome = read([{"label": 1, "score": score} for score in (0.5, float("nan"))])
    assert (outcome.batch.size, outcome.rejected, outcome.ignored) == (1, {"bad_score": 1}, {})


def test_an_empty_field_of_scores_does_not_displace_the_single_score():
    assert read([ROW | {"score": 0.5, "probabilities": None}])["score"] == [0.5]


def test_one_named_score_is_a_single_score():
    outcome = read([ROW | {"x": 0.75}], score_field="cat=x")
    assert (outcome["score"], outcome.problem) == ([0.75], None)


@pytest.mark.parametrize("count", [30, 3000])
def test_models_in_one_log_may_have_arrays_of_different_lengths(count):
    widths = [3 if number % 3 else 5 for number in range(count)]
    outcome = read(
        [
            {"model": f"m{width}", "label": number % 7 % width, "scores": [0.2] * width}
            for number, width in enumerate(widths)
        ]
    )
    assert not outcome.ignored
    assert [sum(each is not None for each in row) for row in outcome["scores"]] == widths
