"""Multi-label rows and language models' answers, with scikit-learn's figures for them."""

import warnings

import numpy as np
from sklearn import metrics

SENTIMENTS = ("negative", "neutral", "positive")
_SPELLINGS = ("{}", "{}", "{}", "{title}.", " {}", "**{upper}**", '"{title}"', "{title}")


def tagged(rows, tags, seed=0, per_row=3.0):
    """Indicator arrays of the truth and of predictions, and scores."""
    random = np.random.default_rng(seed)
    truth = random.random((rows, tags)) < min(per_row / tags, 0.5)
    offset = np.log(max(tags / per_row, 1)) + 1
    scores = 1 / (1 + np.exp(offset - (offset + 1) * truth - random.normal(size=truth.shape)))
    return truth, scores >= 0.5, scores


def as_lists(flags, names):
    return [[names[at] for at in np.flatnonzero(row)] for row in flags]


def multilabel_reference(truth, predicted, weight=None):
    """Averages run over the tags that occur."""
    both = {"y_true": truth, "y_pred": predicted, "sample_weight": weight}
    occurring = np.flatnonzero((truth | predicted).any(axis=0))
    found = {
        "accuracy": metrics.accuracy_score(**both),
        "hamming_loss": metrics.hamming_loss(**both),
        "jaccard_samples": metrics.jaccard_score(**both, average="samples", zero_division=0),
    }
    with warnings.catch_warnings(action="ignore"):
        for average in ("micro", "macro", "weighted", "samples"):
            figures = metrics.precision_recall_fscore_support(
                **both, labels=occurring, average=average, zero_division=0
            )
            for name, value in zip(("precision", "recall", "f1"), figures, strict=False):
                found[f"{name}_{average}"] = value
    return found


def answers(rows, seed=0, invalid=0.04):
    """Labels, answers as a language model writes them, and the class that each answer means."""
    random = np.random.default_rng(seed)
    labels = random.choice(SENTIMENTS, rows).tolist()
    written, meant = [], []
    for row, label in enumerate(labels):
        name = label if random.random() < 0.9 else SENTIMENTS[random.integers(3)]
        text = _SPELLINGS[random.integers(len(_SPELLINGS))]
        text = text.format(name, title=name.title(), upper=name.upper())
        if random.random() < invalid:
            junk = ("", "secret " * 60, f"I cannot rate secret review {row}.", f"secret{row}")
            name, text = "(invalid)", junk[random.integers(len(junk))]
        written.append(text)
        meant.append(name)
    return labels, written, meant
