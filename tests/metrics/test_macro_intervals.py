"""Averages over many small classes. docs/metrics.md quotes what this prints as a script."""

import numpy as np
import pytest

from tests.metrics.reference import evaluate

CLASSES = 40
KEYS = ("f1_macro", "precision_macro", "recall_macro", "balanced_accuracy", "f1_weighted")
KEYS += ("precision_weighted", "accuracy")
WEIGHTS = ("none", "lognormal", "sampled", "by class")


def population(skewed, random):
    """Each confusion cell's probability. When classes are skewed, the rare ones do worst."""
    shares = 1 / np.arange(1, CLASSES + 1) ** float(skewed)
    recall = np.sort(random.beta(9.6, 2.4, CLASSES))[::-1]
    mistakes = random.dirichlet(np.full(CLASSES, 0.5), CLASSES) * np.sqrt(shares)
    np.fill_diagonal(mistakes, 0)
    mistakes *= ((1 - recall) / mistakes.sum(axis=1))[:, None]
    return ((shares / shares.sum())[:, None] * (mistakes + np.diag(recall))).ravel()


def simulate(rows, skewed, weights, trials):
    """Each metric's coverage, and its interval's width over that of an ideal normal one."""
    random = np.random.default_rng(0)
    chances = population(skewed, random)
    label, prediction = np.divmod(np.arange(CLASSES**2), CLASSES)
    scale = np.where((label % 4 == 0) & (weights == "by class"), 10.0, 1.0)
    truth = evaluate(label, prediction, weight=chances * scale).metrics
    found = []
    for _ in range(trials):
        cells = random.choice(len(chances), rows, p=chances)
        weight = scale[cells]
        if weights == "lognormal":
            weight = random.lognormal(size=rows)
        elif weights == "sampled":
            weight = np.where(random.random(rows) < 0.1, 10.0, 1.0)
        result = evaluate(label[cells], prediction[cells], weight=weight)
        found.append([np.array([getattr(result, k), *result.interval(k)]) - truth[k] for k in KEYS])
    error, low, high = np.array(found).transpose(2, 0, 1)
    ideal = 2 * 1.96 * np.sqrt((error**2).mean(axis=0))
    return ((low <= 0) & (high >= 0)).mean(axis=0), (high - low).mean(axis=0) / ideal


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("skewed", [False, True])
def test_400_rows_are_covered(skewed, weights):
    coverage, width = simulate(400, skewed, weights, trials=400)
    assert coverage.min() >= 0.92, dict(zip(KEYS, coverage, strict=True))
    assert width[0] <= (1.7 if weights == "by class" else 1.2)


@pytest.mark.parametrize(("weights", "widest"), [("none", 1.12), ("lognormal", 1.25)])
def test_a_large_sample_is_not_given_a_wide_interval(weights, widest):
    coverage, width = simulate(20_000, True, weights, trials=300)
    assert coverage.min() >= 0.92
    assert width.max() <= widest


if __name__ == "__main__":
    print("rows, skewed, weights; then coverage and width for", *KEYS)
    for rows, kinds in ((400, WEIGHTS), (20_000, WEIGHTS[:2])):
        for skewed in (False, True):
            for kind in kinds:
                print(rows, skewed, kind, *np.round(simulate(rows, skewed, kind, 2000), 3).tolist())
