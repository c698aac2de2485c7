import copy
import subprocess
import sys

import pytest
from river import datasets, evaluate, linear_model, metrics, naive_bayes, preprocessing, utils
from sklearn.metrics import f1_score, roc_auc_score

from streameval.integrations import river as ours


def logistic():
    return preprocessing.StandardScaler() | linear_model.LogisticRegression()


def predictions(dataset, model):
    for features, label in dataset:
        if scores := model.predict_proba_one(features):
            yield label, scores
        model.learn_one(features, label)


@pytest.mark.parametrize("name", ["Accuracy", "F1", "MacroF1", "MicroF1", "WeightedF1"])
def test_progressive_validation_gives_rivers_own_figure(name):
    found, expected = (
        evaluate.progressive_val_score(datasets.Phishing(), logistic(), getattr(module, name)())
        for module in (ours, metrics)
    )
    assert found.get() == pytest.approx(expected.get(), abs=1e-12)
    assert repr(found) == repr(expected)


def test_metrics_add_up_with_each_other_and_with_rivers():
    together = ours.Accuracy() + ours.ROCAUC() + metrics.Accuracy()
    accuracy, auc, rivers = evaluate.progressive_val_score(
        datasets.Phishing(), logistic(), together
    ).get()
    labels, scores = zip(*predictions(datasets.Phishing(), logistic()), strict=True)
    assert accuracy == pytest.approx(rivers)
    assert auc == pytest.approx(roc_auc_score(labels, [each[True] for each in scores]))


def test_rolling_metrics_equal_scikit_learns_on_the_last_rows():
    auc = utils.Rolling(ours.ROCAUC, window_size=300)
    f1 = utils.Rolling(ours.MacroF1, window_size=300)
    rows = list(predictions(datasets.ImageSegments(), naive_bayes.GaussianNB()))
    for label, scores in rows * 3:
        auc.update(label, scores, w=0.3)
        f1.update(label, max(scores, key=scores.get), w=0.3)
    labels, scores = zip(*rows[-300:], strict=True)
    by_class = [
        roc_auc_score([label == name for label in labels], [each[name] for each in scores])
        for name in set(labels)
    ]
    assert auc.get() == pytest.approx(sum(by_class) / len(by_class), abs=1e-6)
    winners = [max(each, key=each.get) for each in scores]
    assert f1.get() == pytest.approx(f1_score(labels, winners, average="macro"))


def test_rolling_works_inside_progressive_validation():
    found, expected = (
        evaluate.progressive_val_score(
            datasets.Phishing(), logistic(), utils.Rolling(module.Accuracy, window_size=100)
        )
        for module in (ours, metrics)
    )
    assert found.get() == pytest.approx(expected.get())


def test_a_metric_copies_and_clones():
    metric = ours.F1(positive="spam")
    metric.update("spam", "spam")
    assert copy.deepcopy(metric).get() == 1
    assert (metric.clone().positive, metric.clone().result().outcomes) == ("spam", 0)


def test_river_is_imported_only_when_asked_for():
    code = "import sys; from streameval import *; sys.exit('river' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
