"""Simulated champions and candidates.

The runs with many looks keep only counts, and put all looks at once through the product's tests.
"""

import numpy as np

from streameval.comparison import estimates
from streameval.comparison.estimates import Totals
from streameval.comparison.verdict import BETTER, WORSE, DecisionRule

DAY = 86_400
START = 1_700_000_000.0
LOOK = 100
WATCH = DecisionRule(tolerance=0.01, sequential=True)


def answers(rng, label, right, classes):
    """The label where ``right``, and elsewhere another class."""
    return np.where(right, label, (label + rng.integers(1, classes, label.shape)) % classes)


def long_tail(classes):
    shares = 1 / np.arange(1, classes + 1)
    return shares / shares.sum()


def canary(rng, size, gain=0.0, classes=40, share=0.05, days=10):
    """Outcomes in the order in which they became known, with a daily cycle and late labels.

    A mistake's label comes sooner than a right answer's, as a complaint would.
    """
    time = rng.uniform(0, days * DAY, size)
    label = rng.choice(classes, size, p=long_tail(classes))
    candidate = rng.random(size) < (share(time) if callable(share) else share)
    right = rng.random(size) < 0.8 + 0.1 * np.sin(2 * np.pi * time / DAY) + gain * candidate
    known_at = time + rng.exponential(np.where(right, DAY, DAY / 2))
    columns = {
        "time": START + time,
        "known_at": START + known_at,
        "label": label,
        "prediction": answers(rng, label, right, classes),
        "candidate": candidate,
    }
    order = known_at.argsort()
    return {name: column[order] for name, column in columns.items()}


def canary_verdicts(rows, classes=40):
    """The verdict after every 100 outcomes."""
    size, looks = len(rows["label"]), len(rows["label"]) // LOOK
    place = (rows["candidate"] * looks + np.arange(size) // LOOK) * classes
    right = rows["label"] == rows["prediction"]
    parts = ("label", right), ("prediction", ~right), ("label", ~right)
    tp, fp, fn = (
        np.bincount(place + rows[name], which, 2 * looks * classes)
        .reshape(2, looks, classes)
        .cumsum(axis=1)
        for name, which in parts
    )
    champion, candidate = (Totals(tp[side], fp[side], fn[side]) for side in (0, 1))
    found = estimates.unpaired((champion, champion), (candidate, candidate), None)
    return WATCH.overall(found, (tp + fn).sum(axis=2).min(axis=0))


def rare_canary_verdicts(rng, runs, outcomes, prevalence=0.002, recall=0.6, fpr=0.001):
    """Equal binary models with few positives, one on 5% of the rows, after every 100 outcomes."""
    label, prediction = np.indices((2, 2)).reshape(2, -1)
    shares = np.array([1 - fpr, fpr, 1 - recall, recall])
    shares *= np.where(label, prevalence, 1 - prevalence)
    counts = [
        rng.multinomial(rows, shares, (runs, outcomes // LOOK)).cumsum(axis=1).astype(float)
        for rows in (95, 5)
    ]
    first, second = (Totals.of(label, prediction, each, 2) for each in counts)
    found = estimates.unpaired((first, first), (second, second), None)
    return WATCH.overall(found, counts[1].sum(axis=-1))


def shadow_counts(rng, runs, outcomes, gain=0.0, agreement=0.9, accuracy=0.85, prevalence=0.3):
    """Two binary models on the same rows: the cells, and their counts after every 100 outcomes."""
    label, first, second = np.indices((2, 2, 2)).reshape(3, -1)
    only = (1 - agreement + np.array([-gain, gain])) / 2  # the champion, or the candidate, is right
    both = accuracy - only[0]
    chances = np.array([[agreement - both, only[1]], [only[0], both]])
    shares = chances[1 * (first == label), 1 * (second == label)]
    shares *= np.where(label, prevalence, 1 - prevalence)
    counts = rng.multinomial(LOOK, shares, (runs, outcomes // LOOK)).cumsum(axis=1)
    return (label, first, second), counts.astype(float)


def paired_verdicts(cells, counts):
    found = estimates.paired(cells[0], cells[1:], counts, counts, None)
    return WATCH.overall(found, counts.sum(axis=-1))


def unpaired_verdicts(cells, counts):
    """Each run's champion against another run's candidate, so that no rows are shared."""
    first = Totals.of(cells[0], cells[1], counts, 2)
    second = Totals.of(cells[0], cells[2], np.roll(counts, 1, axis=0), 2)
    found = estimates.unpaired((first, first), (second, second), None)
    return WATCH.overall(found, counts.sum(axis=-1))


def ever_differ(verdicts):
    return np.isin(verdicts, (BETTER, WORSE)).any(axis=-1)


def outcomes_until_better(verdicts):
    better = verdicts == BETTER
    return np.where(better.any(axis=-1), LOOK * (1 + better.argmax(axis=-1)), np.inf)


def exact_delong(truth, first, second):
    """The difference in AUC and its variance, from every pair of a positive and a negative."""
    wins = [np.sign(s[truth, None] - s[None, ~truth]) / 2 for s in (first, second)]
    gained = wins[1] - wins[0]
    sides = gained.mean(axis=1), gained.mean(axis=0)
    return gained.mean(), sum(side.var(ddof=1) / len(side) for side in sides)


def hard_scores(rng, kind, size):
    """Labels, with scores that crowd near 0 and 1, or whose positives are one in 500."""
    prevalence, separation, scale = {"overconfident": (0.3, 1.8, 9), "rare": (0.002, 4, 1)}[kind]
    truth = rng.random(size) < prevalence
    logit = scale * (rng.normal(size=size) + separation * truth) - (kind == "rare") * 9
    return truth, 1 / (1 + np.exp(-logit))
