"""Models that share a monitor, and so its batches, but log different kinds of score."""

import numpy as np
import pytest

from streameval import Monitor

NOW = 1.7e9


def said(model, shares):
    """A model's prediction, its score by keyword, and its classes."""
    if model == "binary":
        return int(shares[0] > 0.5), {"score": shares[0]}, (1, 0, 0)
    classes = {"vector": "abc", "other": "xyz", "confident": "abc"}[model]
    score = dict(zip(classes, shares, strict=True))
    keyword = {"confidence": shares.max()} if model == "confident" else {"score": score}
    return classes[shares.argmax()], keyword, classes


def drift_of(*models):
    random = np.random.default_rng(0)
    with Monitor(clock=lambda: NOW) as monitor:
        for row, shares in enumerate(random.dirichlet([0.3] * 3, 2_000)):
            truth = random.choice(3, p=shares)
            for model in models:
                prediction, score, classes = said(model, shares)
                id = f"{model}-{row}"
                monitor.log_prediction(id, prediction, **score, model=model, timestamp=NOW - 9)
                monitor.log_label(id, classes[truth], timestamp=NOW - 1)
        return {name: status.drift for name, status in monitor.snapshot().models.items()}


def test_each_model_is_watched_as_it_would_be_alone():
    for model, drift in drift_of("binary", "vector", "other", "confident").items():
        alone = drift_of(model)[model]
        assert [each.metric for each in drift.signals] == [each.metric for each in alone.signals]
        estimates = drift.outlooks["1h"].estimates
        assert estimates
        assert estimates == pytest.approx(alone.outlooks["1h"].estimates)
