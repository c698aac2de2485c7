"""No stream, however odd, raises an exception or a warning, or gives a figure out of range."""

import json

import numpy as np
import pytest

from streameval.batch import Batch, Names
from streameval.snapshot import plain
from testkit.drift_streams import alerts, feed, labels_only, monitor, numbered, sliced
from tests.drift.test_state import cut, restarted, save, timeline

pytestmark = pytest.mark.filterwarnings("error")


def odd_batch(random, habit):
    """``habit`` makes the same choices for most batches of a stream, and ``random`` for a few."""

    def pick(*options):
        usual = habit.integers(len(options))
        return options[random.integers(len(options)) if random.random() < 0.15 else usual]

    size, classes = int(random.choice([1, 60, 700, 4_000])), pick(2, 2, 3, 140)
    batch = labels_only(random, size, pick(0.0, 0.5, 0.9, 0.9, 1.0), classes)
    uniform, zeros = random.random(size), np.zeros(size)
    informed = (batch.label.codes + 2 * uniform) / (classes + 1)
    numbers = (informed, informed, zeros, zeros + 1, (uniform - 0.5) * 1e300, uniform.round())
    gaps = pick(0, 0, 0.5, 1)
    number = np.where(random.random(size) < gaps, np.nan, pick(*numbers))
    matrix = np.eye(classes)[batch.prediction.codes] + number[:, None]
    batch = batch.replace(
        **pick(
            *({}, {"score": number}, {"score": number}, {"confidence": number}),
            {"scores": matrix, "score_classes": numbered(classes)},
        ),
        label=pick(*[batch.label] * 4, Names.constant("1", size), Names.constant("other", size)),
        prediction=pick(*[batch.prediction] * 4, Names.constant("0", size)),
        weight=pick(None, None, zeros, uniform.round(), uniform * 1e30, uniform * 1e-30),
        time=pick(None, uniform * 1e9, zeros + np.nan),
        known_at=pick(None, uniform * 100, np.where(uniform < 0.5, np.nan, 99)),
    )
    for field in pick((), ("region",), ("region", "version")):
        values = pick(1, 3, 200)
        batch = sliced(batch, random.integers(-1, values, size=size), values, field)
    return batch


def check(status):
    json.dumps(plain(status), allow_nan=False)
    figures = [signal.baseline for signal in status.signals if signal.baseline is not None]
    for outlook in status.outlooks.values():
        figures += [*outlook.class_rates.values(), *outlook.estimates.values()]
    assert all(-1e-9 <= figure <= 1 + 1e-9 for figure in figures)
    assert "nan" not in " ".join(each.explanation.text for each in status.alerts)


@pytest.mark.parametrize("seed", [*range(44), 441, 866])
def test_any_stream_is_judged_cleanly(seed):
    random, live = np.random.default_rng(seed), seed % 3 > 0
    drift, stored = monitor(live=live, by=["region"]), {}
    if seed % 4 == 0:
        parts = [odd_batch(random, np.random.default_rng([seed])) for _ in range(9)]
        drift.set_baseline(Batch.concat(parts))
    for step in range(14):
        feed(drift, odd_batch(random, np.random.default_rng([seed, step // 9])), now=100)
        if live and step % 4 == 3:
            check(drift.status(100, False))
            drift = restarted(save(drift, stored), by=["region"])
    drift.finish()
    check(status := drift.status(100, False))
    assert min(status.baseline["outcomes"], status.baseline["predictions"]) >= 512
    assert max(outlook.predictions for outlook in status.outlooks.values()) >= 1_000
    # Whatever came before, a healthy stretch and a collapse are told apart after a reset.
    drift.reset()
    healthy, collapsed = labels_only(random, 3_000, 0.95), labels_only(random, 500, 0.3)
    [alert] = [each for each in alerts(feed(drift, healthy, collapsed)) if not each.resolution]
    assert alert.explanation.current == pytest.approx(0.3, abs=0.15)


@pytest.mark.parametrize("seed", [*range(6), 42, 83, 97, 159, 187])
def test_batching_and_restarts_change_no_alert_on_odd_streams(seed):
    random = np.random.default_rng(seed)
    parts = [odd_batch(random, np.random.default_rng([seed, step // 9])) for step in range(14)]
    stream = Batch.concat(parts)
    drift, stored = monitor(by=["region"]), {}
    for batch in cut(stream, random, 4_000):
        drift = restarted(save(feed(drift, batch), stored), by=["region"])
    assert timeline(drift) == timeline(monitor(stream, by=["region"]))
