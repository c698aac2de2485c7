"""Simulated streams of outcomes, for the drift benchmark and tests."""

import csv
from statistics import NormalDist

import numpy as np

from streameval.batch import Batch, Names
from streameval.drift import Drift
from streameval.result import Result
from streameval.settings import load_settings
from streameval.summary import Scoring, Summary

STABLE = 50_000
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
        drift.add_predictions(batch, now)
        drift.add_outcomes(batch, now)
    return drift


def alerts(drift, kind="quality"):
    drift.finish()
    return [alert for alert in drift.status(0.0, False).alerts if alert.kind == kind]


def one_class(random):
    def accuracy(label):
        return np.where(label == 7, 0.45, 0.9)

    return labels_only(random, STABLE, classes=40), labels_only(random, 20_000, accuracy, 40)


def one_slice(random):
    before, after = (random.integers(20, size=size) for size in (STABLE, 20_000))
    failing = labels_only(random, len(after), np.where(after == 7, 0.45, 0.9))
    return sliced(labels_only(random, STABLE), before, 20), sliced(failing, after, 20)


def rare_positives(random):
    def outcomes(size, recall):
        return labels_only(random, size, lambda y: np.where(y, recall, 0.999), mix=(0.998, 0.002))

    return outcomes(STABLE, 0.8), outcomes(200_000, 0.4)


def read_census(folder):
    def read(kind):
        for path in sorted(folder.glob(f"{kind}_*.csv")):
            with open(path, newline="") as file:
                yield from csv.DictReader(file)

    truth = {row["id"]: int(row["employed"]) for row in read("labels")}
    rows = [
        (truth[r["id"]], r["prediction"], r["predicted_probability"]) for r in read("predictions")
    ]
    label, prediction, score = np.array(rows, float).T
    return Batch(len(rows), names(label, BINARY), names(prediction, BINARY), score=score.copy())


def estimate_errors(census, chunk=5_000):
    """Absolute errors by metric, of the estimate and of the baseline, which is 2015."""
    baseline, rest = census[:68_785], census[68_785:]
    drift = monitor(window=[f"{chunk}rows"])
    drift.set_baseline(baseline)
    unchanged = Result(Summary.of(baseline, Scoring()), Scoring())
    misses = {metric: [] for metric in ("accuracy", "f1_binary", "roc_auc")}
    for start in range(0, rest.size - chunk + 1, chunk):
        part = rest[start : start + chunk]
        drift.add_predictions(part.replace(label=None), 0)
        [outlook] = drift.status(0, False).outlooks.values()
        realised = Result(Summary.of(part, Scoring()), Scoring())
        for metric, found in misses.items():
            guesses = np.array([outlook.estimates[metric], getattr(unchanged, metric)])
            found.append(abs(guesses - getattr(realised, metric)))
    return {metric: np.array(found) for metric, found in misses.items()}
