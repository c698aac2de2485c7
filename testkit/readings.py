"""Logs whose scores mean what they say, however odd the model, and logs whose scores do not."""

import numpy as np

# The mean logit, which sets the share of positives: about a half, 5% and 95%.
LEANS = {"balanced": 0.0, "rare": -4.5, "common": 4.5}


def sample(random, size, lean=0.0):
    """Labels, and their true probabilities."""
    proba = 1 / (1 + np.exp(-random.normal(lean, 2, size)))
    return (random.random(size) < proba).astype(int), proba


def class_sample(random, size, classes, sharpness=2.0):
    """Labels, and logits whose softmax they follow. Later classes are rarer."""
    logits = sharpness * random.normal(size=(size, classes)) - np.linspace(0, 2, classes)
    return (logits + random.gumbel(size=logits.shape)).argmax(axis=1), logits


def shares(logits):
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def sound_logs(random, size, lean):
    """By name, the arguments of `update_many` for models that must keep every figure."""
    truth, proba = sample(random, size, lean)
    usual, upper, segment = proba >= 0.5, 0.5 + proba / 2, random.random(size) < 0.5
    overruled = usual ^ (random.random(size) < 0.05)
    single = {
        "good": (truth, usual, proba),
        "chance": (random.permutation(truth), usual, proba),
        "inverted": (1 - truth, usual, proba),
        "collapsed": (truth, usual & False, proba),
        "threshold 0.02": (truth, proba >= 0.02, proba),
        "threshold 0.98": (truth, proba >= 0.98, proba),
        "scores over 0.5": (truth, upper >= 0.8, upper),
        "rounded": (truth, proba >= 0.33, proba.round(1)),
        "points": (truth, proba >= 0.7, 300 + 550 * proba),
        "margins": (truth, proba >= 0.2, np.log(proba / (1 - proba))),
        "thresholds by segment": (truth, proba >= np.where(segment, 0.2, 0.8), proba),
        "by segment, over 0.5": (truth, upper >= np.where(segment, 0.6, 0.9), upper),
        "5% overruled": (truth, overruled, proba),
        "random predictions": (truth, segment, proba),
        "two columns": (truth, proba >= 0.1, np.column_stack([1 - proba, proba])),
    }
    logs = {name: {"y_true": y, "y_pred": p, "score": s} for name, (y, p, s) in single.items()}
    logs["confidence"] = {
        "y_true": truth,
        "y_pred": usual,
        "confidence": np.maximum(proba, 1 - proba),
    }
    logs["vague confidence"] = {
        "y_true": truth,
        "y_pred": usual,
        "confidence": random.uniform(0.3, 1, size),
    }
    logs["-1 and 1 at chance"] = {
        "y_true": truth,
        "y_pred": 2 * segment - 1,
        "score": 1.0 * segment,
    }
    labels, logits = class_sample(random, size, 5)
    scores, best = shares(logits), logits.argmax(axis=1)
    many = {
        "classes at chance": (random.permutation(labels), best),
        "classes always wrong": ((best + random.integers(1, 5, size)) % 5, best),
        "classes with costs": (labels, (scores * [1, 1, 3, 10, 30]).argmax(axis=1)),
        "classes with a fallback": (labels, np.where(scores.max(axis=1) < 0.7, 0, best)),
        "classes sampled": (labels, (logits + random.gumbel(size=logits.shape)).argmax(axis=1)),
    }
    return logs | {n: {"y_true": y, "y_pred": p, "score": scores} for n, (y, p) in many.items()}


def misread_logs(random, size, lean):
    """By name, the arguments of `update_many` for logs whose AUC would be wrong."""
    truth, proba = sample(random, size, lean)
    usual, low = proba >= 0.5, proba >= 0.2
    labels, logits = class_sample(random, size, 12)
    as_text = sorted(range(12), key=str)
    logs = {
        "a confidence": (truth, usual, np.maximum(proba, 1 - proba).round(3)),
        "a confidence, threshold 0.2": (truth, low, np.where(low, proba, 1 - proba)),
        "the other class's": (truth, usual, 1 - proba),
        "the other's, threshold 0.2": (truth, low, 1 - proba),
        "two columns swapped": (truth, usual, np.column_stack([proba, 1 - proba])),
        "classes sorted as text": (labels, logits.argmax(axis=1), shares(logits)[:, as_text]),
        "labels from 1": (labels % 3 + 1, logits.argmax(axis=1) % 3, None),
    }
    return {n: {"y_true": y, "y_pred": p, "score": s} for n, (y, p, s) in logs.items()} | {
        "a score as a confidence": {"y_true": truth, "y_pred": usual, "confidence": proba}
    }
