"""Simulated streams of outcomes, for the drift benchmark and tests."""

from statistics import NormalDist

import numpy as np

from streameval.batch import Batch, Names
from streameval.drift import Drift
from streameval.settings import load_settings

BINARY = ("0", "1")


def names(codes, values):
    return Names(np.asarray(codes, np.int32), tuple(values))


def numbered(count, prefix=""):
    return tuple(f"{prefix}{number}" for number in range(count))


def labels_only(random, size, accuracy=0.9, classes=2, mix=None):
    """No scores. ``accuracy`` is one number, one for each row, or a function of the labels."""
    label = random.choice(classes, size, p=mix) if mix else random.integers(classes, size=size)
    right = random.random(size) < (accuracy(label) if callable(accuracy) else accuracy)
    prediction = np.where(right, label, (label + random.integers(1, classes, size)) % classes)
    return Batch(size, names(label, numbered(classes)), names(prediction, numbered(classes)))


def scored(random, size, accuracy=0.9, cause="flips", healthy=0.9):
    """A calibrated binary model with normal logits, whose accuracy falls for one of four causes.

    flips: labels change at random. noise: inputs get noisier. harder: the classes overlap more and
    the model knows it. closer: the classes overlap more and it does not.
    """
    before, after = NormalDist().inv_cdf(healthy), NormalDist().inv_cdf(accuracy)
    label = random.integers(2, size=size)
    mean = after if cause in ("harder", "closer") else before
    spread = before / after if cause == "noise" else 1
    feature = mean * (2 * label - 1) + spread * random.standard_normal(size)
    score = 1 / (1 + np.exp(-2 * (after if cause == "harder" else before) * feature))
    if cause == "flips":
        label ^= random.random(size) < (healthy - accuracy) / (2 * healthy - 1)
    return Batch(size, names(label, BINARY), names(score >= 0.5, BINARY), score=score)


def sliced(batch, codes, count, field="region"):
    return batch.replace(slices={**batch.slices, field: names(codes, numbered(count, field[0]))})


def monitor(*batches, live=True, **options):
    """Drift detection that has seen these outcomes and their predictions."""
    drift = Drift("default", load_settings(**options), live)
    return feed(drift, *batches)


def feed(drift, *batches, now=0.0):
    for batch in batches:
        drift.observe_predictions(batch, now)
        drift.observe_outcomes(batch, now)
    return drift


def alerts(drift, kind="quality"):
    drift.finish()
    return [alert for alert in drift.status(0.0, False).alerts if alert.kind == kind]
