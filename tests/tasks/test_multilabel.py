import math
import pickle

import numpy as np
import pandas as pd
import pytest
from river.datasets import Yeast
from scipy import sparse
from sklearn import linear_model, metrics

from streameval import Evaluator, Monitor
from streameval.errors import InputError, StateError, StreamevalError
from testkit.tasks import as_lists, multilabel_reference, tagged
from tests.tasks.logs import report, scrape, value, write

TAGS = ["art", "news", "spam", "sport", "tech"]
TRUTH, PREDICTED, SCORES = tagged(600, 5, per_row=1.5)
TRUE_LISTS, PREDICTED_LISTS = as_lists(TRUTH, TAGS), as_lists(PREDICTED, TAGS)
IDS = list(range(600))


def agrees(result, truth=TRUTH, predicted=PREDICTED, scores=None, weight=None):
    expected = multilabel_reference(truth, predicted, weight)
    assert result.outcomes == len(truth)
    assert {key: result.metrics[key] for key in expected} == pytest.approx(expected, abs=1e-9)
    if scores is not None:
        both = truth.any(axis=0) & ~truth.all(axis=0)
        ranked = {"y_true": truth[:, both], "y_score": scores[:, both], "sample_weight": weight}
        assert result.roc_auc == pytest.approx(metrics.roc_auc_score(**ranked), abs=1e-4)
        precision = metrics.average_precision_score(**ranked)
        assert result.average_precision == pytest.approx(precision, abs=1e-4)


@pytest.mark.parametrize("seed", range(20))
def test_parts_merge_to_scikit_learns_figures(seed):
    random = np.random.default_rng(seed)
    rows = int(random.integers(12, 200))
    truth, predicted, scores = tagged(rows, int(random.integers(3, 40)), seed)
    scores, weight = scores.round(1 + seed % 4), random.random(rows) if seed % 2 else None
    whole = Evaluator(multilabel=True)
    for part in np.array_split(random.permutation(rows), 3):
        evaluator = Evaluator(multilabel=True)
        own = None if weight is None else weight[part]
        evaluator.update_many(truth[part], predicted[part], scores[part], own)
        whole.merge(pickle.loads(pickle.dumps(evaluator)))
    agrees(whole.result(), truth, predicted, scores, weight)


def test_yeast_row_by_row_with_each_tags_figures():
    features, labels = zip(*Yeast(), strict=True)
    x, truth = pd.DataFrame(features).to_numpy(), pd.DataFrame(labels).to_numpy()
    scores = linear_model.Ridge().fit(x[:1000], truth[:1000]).predict(x).clip(0, 1)
    evaluator = Evaluator(multilabel=True)
    for label, row in zip(labels, scores, strict=True):
        evaluator.update(label, score=dict(zip(label, row, strict=True)))
    result = evaluator.result()
    agrees(result, truth, scores >= 0.5, scores)
    cells = metrics.multilabel_confusion_matrix(truth, scores >= 0.5)
    for at, tag in enumerate(labels[0]):
        own, ranked = result.classes[tag], (truth[:, at], scores[:, at])
        assert [own[key] for key in ("tn", "fp", "fn", "tp")] == cells[at].ravel().tolist()
        assert own["roc_auc"] == pytest.approx(metrics.roc_auc_score(*ranked), abs=1e-4)
        precision = metrics.average_precision_score(*ranked)
        assert own["average_precision"] == pytest.approx(precision, abs=1e-4)


FORMS = {
    "lists": lambda flags: as_lists(flags, TAGS),
    "capitals": lambda flags: as_lists(flags, [tag.upper() for tag in TAGS]),
    "delimited": lambda flags: ["|".join(row) or "[]" for row in as_lists(flags, TAGS)],
    "printed": lambda flags: list(map(str, as_lists(flags, TAGS))),
    "numpy text": lambda flags: list(map(str, flags.astype(int))),
    "indicators": lambda flags: flags.astype(int).tolist(),
    "objects": lambda flags: [dict(zip(TAGS, row, strict=True)) for row in flags.tolist()],
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_means_the_same_everywhere(form, tmp_path):
    label, options = FORMS[form](TRUTH), {"multilabel": True, "classes": TAGS}
    many, single, monitor = Evaluator(**options), Evaluator(**options), Monitor(**options)
    many.update_many(label, PREDICTED_LISTS)
    for row in zip(label, PREDICTED_LISTS, strict=True):
        single.update(*row)
        monitor.update(*row)
    logs = [tmp_path / name for name in ("a.jsonl", "a.parquet")]
    read = [report(write(p, label=label, prediction=PREDICTED_LISTS), **options) for p in logs]
    for each in (many, single, monitor, *read):
        agrees(each.result())
        assert list(each.result().classes) == TAGS


def test_a_column_for_each_tag_and_a_threshold_for_each(tmp_path):
    columns = {f"label_{tag}": TRUTH[:, at].astype(int) for at, tag in enumerate(TAGS)}
    columns |= {f"score_{tag}": SCORES[:, at] for at, tag in enumerate(TAGS)}
    options = {"multilabel": True, "threshold": 0.4, "tag_threshold": {"spam": 0.8}}
    predicted = np.greater_equal(SCORES, [0.4, 0.4, 0.8, 0.4, 0.4])
    agrees(
        report(write(tmp_path / "a.csv", **columns), **options).result(), TRUTH, predicted, SCORES
    )
    for truth in (pd.DataFrame(TRUTH, columns=TAGS), sparse.csr_array(TRUTH)):
        evaluator = Evaluator(**options, classes=TAGS)
        evaluator.update_many(truth, score=SCORES)
        agrees(evaluator.result(), TRUTH, predicted, SCORES)


@pytest.mark.parametrize(
    ("label", "prediction", "accuracy"),
    [([[0, 1], [1, 0]], [[0, 1], [0, 1]], 0.5), ([[0, 1], [0, 1]], [[0, 1], [0, 2]], 0.5)],
    ids=["flags", "numbers"],
)
def test_both_columns_decide_whether_pairs_are_flags(label, prediction, accuracy):
    evaluator = Evaluator(multilabel=True)
    evaluator.update_many(label, prediction)
    assert evaluator.result().accuracy == accuracy


def test_objects_of_flags_on_both_sides_with_other_forms_among_them(tmp_path):
    label, prediction = FORMS["objects"](TRUTH), FORMS["objects"](PREDICTED)
    label[5], prediction[9] = TRUE_LISTS[5], dict(reversed(prediction[9].items()))
    evaluator = Evaluator(multilabel=True)
    for row in IDS:
        evaluator.update(label[row], prediction[row])
        if row == 20:
            with pytest.raises(InputError, match="true or false"):
                evaluator.update(label[row], dict.fromkeys(TAGS, 2))
            evaluator.result()
    agrees(evaluator.result())
    log = write(tmp_path / "a.jsonl", label=label, prediction=prediction)
    agrees(report(log, multilabel=True).result())


def test_delimited_tags_without_the_option_get_a_note(tmp_path):
    log = write(tmp_path / "a.csv", label=["a|b", "a", "b"], prediction=["b|a", "a", "b"])
    assert "--multilabel" in report(log).result().notes[0]


def test_one_list_does_not_cost_a_log_of_single_predictions(tmp_path):
    log = write(tmp_path / "a.jsonl", label=["a"] * 100, prediction=[["a"]] * 99 + [["a", "b"]])
    assert report(log).result().outcomes == 99


def test_a_log_does_not_drift_from_itself_as_the_baseline(tmp_path):
    log = write(tmp_path / "a.jsonl", label=TRUE_LISTS, prediction=PREDICTED_LISTS)
    assert report(log, multilabel=True, baseline=log).alerts == []


def test_a_blank_prediction_in_delimited_text_is_no_tags(tmp_path):
    (tmp_path / "a.csv").write_text("label, prediction\na|b, b|a\na, \n, a\n")
    result = report(str(tmp_path / "a.csv"), multilabel=True).result()
    assert (result.outcomes, result.accuracy) == (2, 0.5)


def test_null_is_no_label_yet_and_an_empty_list_is_no_tags(tmp_path):
    log = write(tmp_path / "a.jsonl", label=[None, [], ["a"]], prediction=[["a"], [], []])
    snapshot = report(log, multilabel=True)
    assert (snapshot.records.pending, snapshot.result().accuracy) == (1, 0.5)


def test_a_log_of_lists_is_refused_whole_without_the_option(tmp_path):
    log = write(tmp_path / "a.jsonl", label=TRUE_LISTS, prediction=PREDICTED_LISTS)
    with pytest.raises(InputError, match="--multilabel"):
        report(log)


def test_a_joined_report_with_periods_and_slices(tmp_path):
    times = [1.7e9 // 86_400 * 86_400 + 288 * row for row in IDS]
    scores = [dict(zip(TAGS, row, strict=True)) for row in SCORES.tolist()]
    log = write(tmp_path / "p.jsonl", id=IDS, time=times, scores=scores, side=[r % 2 for r in IDS])
    labels = write(tmp_path / "l.jsonl", id=IDS, label=TRUE_LISTS)
    snapshot = report(log, labels=[labels], multilabel=True, every="1d", by="side")
    agrees(snapshot.result(), scores=SCORES)
    agrees(snapshot.result(slice=("side", 1)), TRUTH[1::2], PREDICTED[1::2], SCORES[1::2])
    agrees(snapshot.result(window="1d"), TRUTH[:300], PREDICTED[:300], SCORES[:300])


def test_corrections_windows_and_series_survive_a_restart(tmp_path):
    options = {"state": tmp_path, "window": ["1h", "600rows"]}
    with Monitor(multilabel=True, **options) as monitor:
        for row in IDS:
            scores = dict(zip(TAGS, SCORES[row], strict=True))
            monitor.log_prediction(row, PREDICTED_LISTS[row], score=scores)
            monitor.log_label(row, ["art", "tech"])
    with Monitor(multilabel=True, **options) as monitor:
        for row in IDS:
            monitor.log_label(row, TRUE_LISTS[row])
        for window in (None, "1h"):
            agrees(monitor.result(window=window), scores=SCORES)
        samples, result = scrape(monitor), monitor.result(window="1h")
    assert value(samples, "streameval_hamming_loss", window="1h") == result.hamming_loss
    spam = {"window": "1h", "class": "spam"}
    assert value(samples, "streameval_class_roc_auc", **spam) == result.classes["spam"]["roc_auc"]
    found = value(samples, "streameval_true_positives_total", **{"class": "art"})
    assert found == PREDICTED[:, 0].sum()  # by the first labels
    with pytest.raises((StateError, StreamevalError), match="--multilabel"):
        Monitor(**options)


def test_more_combinations_than_any_limit_on_classes():
    truth, predicted, _ = tagged(40_000, 40, per_row=8)
    assert len(np.unique(np.packbits(truth, axis=1), axis=0)) > 32_000
    monitor = Monitor(multilabel=True)
    monitor.update_many(truth, predicted)
    result = monitor.result()
    assert result.hamming_loss == pytest.approx((truth != predicted).mean())
    assert len(result.summary.to_bytes()) < 4000
    assert monitor.snapshot().alerts == []


def test_an_alert_names_the_tag_that_fails():
    truth, predicted, _ = tagged(40_000, 100)
    predicted[25_000:, 77] = False
    monitor = Monitor(multilabel=True, classes=[f"t{at}" for at in range(100)])
    monitor.update_many(truth, predicted)
    (alert,) = (each for each in monitor.snapshot().alerts if each.kind == "quality")
    assert (alert.metric, alert.class_name) == ("recall", "t77")
    assert alert.fired_at_outcome > 25_000
    assert alert.explanation.current < 0.1 < 0.6 < alert.explanation.baseline


def log_unlabelled(monitor, lists, first=0):
    for row, tags in enumerate(lists, first):
        monitor.log_prediction(row, tags)


@pytest.mark.parametrize("change", ["gone", "swapped", "new"])
def test_before_labels_an_alert_names_the_tag_and_survives_a_restart(change, tmp_path):
    lists = as_lists(tagged(12_000, 5, per_row=1.5)[1], TAGS)
    instead = {"gone": [], "swapped": ["art"], "new": ["spam", "scam"]}[change]
    later = [[new for t in row for new in (instead if t == "spam" else [t])] for row in lists]
    with Monitor(multilabel=True, state=tmp_path) as monitor:
        log_unlabelled(monitor, lists[:9000])
        assert monitor.snapshot().alerts == []
        log_unlabelled(monitor, later[9000:], 9000)
        (alert,) = monitor.snapshot().alerts
    assert (alert.kind, alert.class_name) == ("prediction", None if change == "new" else "spam")
    assert ("such as scam" if change == "new" else "the tag spam") in alert.explanation.text
    share = np.mean(["spam" in row for row in lists])
    figures = sorted([alert.explanation.baseline, alert.explanation.current])
    assert figures == pytest.approx([0, share], abs=0.05)
    with Monitor(multilabel=True, state=tmp_path) as monitor:
        assert value(scrape(monitor), "streameval_prediction_drift_active") == 1
        log_unlabelled(monitor, lists[:6000], 12_000)
        assert [each.resolution for each in monitor.snapshot().alerts] == ["recovered"]


def test_each_tags_predicted_share_survives_a_restart(tmp_path):
    (truth, predicted, _), weight = tagged(900, 70), np.linspace(1, 3, 900)
    with Monitor(multilabel=True, state=tmp_path) as monitor:
        monitor.update_many(truth[:9], predicted[:9], weight=weight[:9])
        monitor.snapshot()
        monitor.update_many(truth[9:], predicted[9:], weight=weight[9:])
    shares = np.average(np.c_[predicted, ~predicted.any(axis=1)], axis=0, weights=weight)
    expected = dict(zip([*map(str, range(70)), "[]"], shares, strict=True))
    with Monitor(multilabel=True, state=tmp_path) as monitor:
        for outlook in monitor.snapshot().models["default"].drift.outlooks.values():
            assert outlook.class_rates == pytest.approx(expected, abs=1e-6)


def test_many_steady_tags_raise_no_alert():
    monitor = Monitor(multilabel=True)
    monitor.update_many(*tagged(60_000, 200)[:2])
    assert monitor.snapshot().alerts == []


@pytest.mark.parametrize(("key", "truth"), [("recall_micro", 0.8), ("f1_macro", 8 / 9)])
def test_intervals_allow_for_tags_that_go_wrong_together(key, truth):
    random, held = np.random.default_rng(0), 0
    for _ in range(300):
        evaluator = Evaluator(multilabel=True)
        right = np.repeat(random.random((200, 1)) < 0.8, 10, axis=1)
        evaluator.update_many(np.ones((200, 10), bool), right)
        low, high = evaluator.result().interval(key)
        held += low <= truth <= high
    assert 0.91 < held / 300 < 0.99


def test_logits_wait_for_a_threshold():
    evaluator = Evaluator(multilabel=True)
    evaluator.update_many(TRUTH, score=np.log(SCORES / (1 - SCORES)))
    result = evaluator.result()
    assert math.isnan(result.f1_micro)
    assert "--threshold" in result.notes[0]
    assert result.roc_auc == pytest.approx(metrics.roc_auc_score(TRUTH, SCORES), abs=1e-4)
