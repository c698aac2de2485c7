import json

import pytest
from sklearn.metrics import accuracy_score, f1_score

from streameval import Evaluator, Monitor
from streameval.errors import InputError, SettingsError
from testkit.tasks import SENTIMENTS, answers
from tests.tasks.logs import report, scrape, value, write

LABELS, WRITTEN, MEANT = answers(2000)


def agrees(result, labels=LABELS, meant=MEANT):
    assert result.outcomes == len(labels)
    assert result.accuracy == pytest.approx(accuracy_score(labels, meant), abs=1e-9)
    macro = f1_score(labels, meant, labels=SENTIMENTS, average="macro")
    assert result.f1_macro == pytest.approx(macro, abs=1e-9)
    assert result.invalid_rate == pytest.approx(meant.count("(invalid)") / len(meant))
    assert set(result.classes) == {*SENTIMENTS, "(invalid)"}


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.parquet"])
def test_a_log_needs_no_option_and_its_text_is_not_shown(name, tmp_path):
    snapshot = report(write(tmp_path / name, label=LABELS, prediction=WRITTEN))
    agrees(snapshot.result())
    assert "secret" not in json.dumps(snapshot.to_dict())


def test_reading_after_every_row():
    evaluator = Evaluator()
    for row in zip(LABELS[:300], WRITTEN[:300], strict=True):
        evaluator.update(*row)
        result = evaluator.result()
    agrees(result, LABELS[:300], MEANT[:300])


def test_no_answer_becomes_a_series_before_or_after_its_label():
    monitor = Monitor()
    for row, answer in enumerate(WRITTEN):
        monitor.log_prediction(row, answer)
    assert "secret" not in str(scrape(monitor))
    for row, label in enumerate(LABELS):
        monitor.log_label(row, label)
    agrees(monitor.result())
    samples = scrape(monitor)
    assert {each.labels.get("class") for each in samples} == {None, *SENTIMENTS, "(invalid)"}
    assert value(samples, "streameval_invalid_rate", window="1h") == monitor.result().invalid_rate


def test_more_answers_than_the_limit_on_classes_are_all_counted():
    labels, written, meant = answers(1000)
    labels += ["positive"] * 26_001
    written += [*(f"I cannot rate review {row}" for row in range(26_000)), "_Positive_!"]
    meant += [*["(invalid)"] * 26_000, "positive"]
    for counter in (Evaluator(), Monitor()):
        counter.update_many(labels, written)
        agrees(counter.result(), labels, meant)


def test_a_class_that_is_new_or_rare_is_not_invalid():
    labels, predictions = ["cat", "dog"] * 50, ["cat", "dog"] * 49 + ["sea otter", "eel"]
    evaluator = Evaluator()
    evaluator.update_many(labels, predictions)
    assert evaluator.result().invalid_rate == 0
    assert evaluator.result().f1_macro == pytest.approx(
        f1_score(labels, predictions, average="macro")
    )
    windowed = Evaluator(window=3)
    windowed.update_many(["mixed", "good", "bad", "good"], ["Bad.", "Good.", "Mixed.", "**good**"])
    assert windowed.result().invalid_rate == 0


def test_an_answer_in_json_among_words_is_invalid(tmp_path):
    log = write(tmp_path / "a.jsonl", label=["a"] * 4, prediction=["a", "A.", '{"b": 1}', "a"])
    result = report(log).result()
    assert (result.outcomes, result.invalid_rate) == (4, 0.25)


@pytest.mark.parametrize("kind", [Evaluator, Monitor])
@pytest.mark.parametrize("answer", ['{"b": 1}', {"b": 1}, json.dumps({"b": "long " * 99})])
def test_an_answer_in_json_means_the_same_in_python(kind, answer):
    written, whole, by_row, by_call = ["a", "A.", answer, "a"], kind(), kind(), kind()
    whole.update_many(["a"] * 4, written)
    for row, each in enumerate(written):
        by_row.update("a", each)
        by_call.update("a", each) if row < 2 else by_call.update_many(["a"], [each])
    for result in (whole.result(), by_row.result(), by_call.result()):
        assert (result.outcomes, result.invalid_rate) == (4, 0.25)


def test_a_models_first_answer_may_be_json():
    monitor = Monitor()
    for row, answer in enumerate(['{"b": 1}', "cat"]):
        monitor.log_prediction(row, answer)
        monitor.log_label(row, "cat")
    assert monitor.result().invalid_rate == 0.5


@pytest.mark.parametrize("kind", [Evaluator, Monitor])
def test_objects_are_refused_where_no_answer_is_a_word(kind):
    counter = kind()
    counter.update(1, 1)
    for call in (
        lambda: counter.update(1, '{"b": 1}'),
        lambda: counter.update_many([1, 0], [1, '{"b": 1}']),
        lambda: kind().update("cat", {"label": "cat"}),
        lambda: kind().update_many(["cat"] * 2, ['{"label": "cat"}'] * 2),
    ):
        with pytest.raises(InputError, match="is an object"):
            call()
    assert counter.result().outcomes == 1


def test_before_labels_a_rise_in_unmatched_answers_is_called_invalid():
    monitor = Monitor()
    # One class has a single spelling, so nothing shows yet that it is one.
    written = ["mixed" if row % 9 == 0 else a for row, a in enumerate(answers(8000, 0, 0.01)[1])]
    written += [f"secret {row}" if row % 4 == 1 else a for row, a in enumerate(written[:3000])]
    for row, answer in enumerate(written):
        monitor.log_prediction(row, answer)
    (alert,) = monitor.snapshot().alerts
    assert (alert.kind, alert.class_name) == ("prediction", "(invalid)")
    assert alert.explanation.baseline < 0.02
    assert alert.explanation.current == pytest.approx(0.26, abs=0.05)


def test_null_is_no_answer_but_empty_text_is_one(tmp_path):
    snapshot = report(write(tmp_path / "a.jsonl", label=["a"] * 3, prediction=["a", "", None]))
    assert snapshot.records.rejected == {"missing_prediction": 1}
    assert snapshot.result().invalid_rate == 0.5


def test_the_first_rule_that_matches_wins_and_none_can_hang(tmp_path):
    rules = ["^(a+)+$=ham", "not spam=ham", "spam=spam"]
    written = ["It is NOT spam", "x " * 500 + "spam", "ham", "a" * 100_000 + "!"]
    labels = ["ham", "spam", "ham", "ham"]
    evaluator = Evaluator(map=rules)
    for row in zip(labels, written, strict=True):
        evaluator.update(*row)
    log = write(tmp_path / "a.jsonl", label=labels, prediction=written)
    for result in (evaluator.result(), report(log, map=rules).result()):
        assert (result.accuracy, result.invalid_rate) == (0.75, 0.25)
    with pytest.raises(SettingsError, match="RE2"):
        Evaluator(map="(?=a)=b")


def test_a_rise_in_invalid_answers_has_its_own_alert():
    monitor = Monitor()
    monitor.update_many(*answers(8000, invalid=0.01)[:2])
    assert monitor.snapshot().alerts == []
    monitor.update_many(*answers(3000, seed=1, invalid=0.2)[:2])
    snapshot = monitor.snapshot()
    (alert,) = (each for each in snapshot.alerts if each.kind == "quality")
    assert alert.metric == "invalid_rate"
    assert alert.explanation.current == pytest.approx(0.2, abs=0.05)
    assert value(scrape(monitor), "streameval_drift_active", metric="invalid_rate") == 1
    assert "secret" not in json.dumps(snapshot.to_dict())
