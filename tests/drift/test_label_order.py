"""Alerts follow the order of the predictions, not that in which files or labels are read."""

import numpy as np
import pytest

from streameval import Monitor
from streameval.batch import Batch
from testkit.drift_streams import alerts, monitor, scored
from testkit.timed_streams import DAY, MONDAY
from testkit.watch import eventually, watching
from tests.drift.test_state import restarted, save
from tests.support import report


def by_confidence(batch):
    return batch[abs(batch.score - 0.5).argsort()[::-1]]


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("piece", [20_000, 700])
def test_nightly_labels_sorted_by_confidence_raise_nothing(timed, piece):
    """The pieces come half a second apart, with a scrape after each and a restart halfway."""
    random, drift, stored = np.random.default_rng(0), monitor(), {}
    for night in range(1, 6):
        rows, now = (night - 1) * 20_000 + np.arange(20_000), MONDAY + night * DAY
        batch = scored(random, 20_000, 0.84, healthy=0.84).replace(
            serial=rows, known_at=np.full(20_000, now * 1.0)
        )
        batch = by_confidence(batch.replace(time=MONDAY + rows * DAY / 20_000 if timed else None))
        for start in range(0, batch.size, piece):
            drift.add_outcomes(batch[start : start + piece], now := now + 0.5)
            drift.status(now, False)
            if start == 7_000:
                drift = restarted(save(drift, stored))
    status = drift.status(now + 5, False)
    assert status.alerts == ()
    assert status.baseline["metrics"]["accuracy"] == pytest.approx(0.84, abs=0.01)


def test_late_complaints_in_a_batch_are_spread_through_it():
    random, drift = np.random.default_rng(1), monitor()
    for night in range(1, 9):
        fresh = scored(random, 10_000).replace(time=MONDAY + (night + random.random(10_000)) * DAY)
        wrong = scored(random, 3_000, 0.5)
        wrong = wrong[wrong.label.codes != wrong.prediction.codes][:150]
        old = fresh.time[:150] - DAY * (night > 1)
        drift.add_outcomes(Batch.concat([wrong.replace(time=old), fresh]), night * DAY)
        drift.status(night * DAY, False)
    assert not alerts(drift)


def write_csv(path, **columns):
    rows = (",".join(map(str, row)) for row in zip(*columns.values(), strict=True))
    path.write_text("\n".join([",".join(columns), *rows, ""]))
    return path


def test_watch_and_report_agree_on_an_old_incident_in_a_backlog(tmp_path):
    random = np.random.default_rng(2)
    batch = Batch.concat(
        [scored(random, n, a) for n, a in ((30_000, 0.9), (3_000, 0.6), (27_000, 0.9))]
    )
    batch = batch.replace(serial=np.arange(batch.size), time=MONDAY + 10.0 * np.arange(batch.size))
    for host in (0, 1):
        own = batch[batch.serial % 2 == host]
        said = {"prediction": own.prediction.codes, "score": own.score.round(5)}
        write_csv(tmp_path / f"log{host}.csv", id=own.serial, timestamp=own.time, **said)
    ordered = by_confidence(batch)
    labels = write_csv(tmp_path / "labels.csv", id=ordered.serial, label=ordered.label.codes)
    arguments = (tmp_path / "log*.csv", "--labels", labels)
    [expected] = report(*arguments)["alerts"]
    with watching(*arguments) as watch:
        [alert] = eventually(lambda: [a for a in watch.results()["alerts"] if a["resolution"]])
    assert alert["fired_at"] == pytest.approx(MONDAY + 300_000, abs=1_000)
    assert "coverage" not in alert["explanation"]["text"]
    for each in (alert, expected):
        del each["explanation"]["label_coverage"]
    assert alert == expected


def test_a_report_gives_each_period_its_band(tmp_path):
    random, times = np.random.default_rng(3), MONDAY + 5.0 * np.arange(200_000)
    night = times % DAY < DAY / 4
    right = random.random(len(times)) < np.where(night, 0.87, 0.91)
    label = random.integers(2, size=len(times))
    log = write_csv(tmp_path / "log.csv", timestamp=times, label=label, prediction=label ^ ~right)
    found = report(log, "--every", "6h")
    bands = [b for b in found["models"]["default"]["drift"]["bands"] if b["metric"] == "accuracy"]
    for band, period in zip(bands, found["results"][1:], strict=True):
        assert band["low"] < period["metrics"]["accuracy"] < band["high"] < band["low"] + 0.1
        assert band["expected"] == pytest.approx(0.91 if band["start"] % DAY else 0.87, abs=0.006)


def test_each_live_window_has_a_band():
    random, live = np.random.default_rng(4), Monitor(window=["1h", "2000rows"])
    for label in random.integers(2, size=6_000).tolist():
        live.update(label, label if random.random() < 0.9 else 1 - label)
    bands = {
        b.window: b for b in live.snapshot().models["default"].drift.bands if b.metric == "accuracy"
    }
    assert 0.8 < bands["2000rows"].low < bands["1h"].low < 0.89 < bands["1h"].expected < 0.91
