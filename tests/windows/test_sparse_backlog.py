"""A few rows spread over many buckets stay rows, and that changes no figure."""

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, roc_auc_score

from streameval import Monitor
from streameval.windows import window_set

NOW = 1_800_000_000.0


def backlog(rows, shops):
    random = np.random.default_rng(0)
    score = random.random(rows).round(2)
    times = NOW - np.linspace(90_000, 0, rows).round()
    return random.random(rows) < score, score, times, random.integers(shops, size=rows)


@pytest.mark.parametrize("most_held", [window_set.MOST_HELD_ROWS, 150])
def test_every_window_is_right_through_restarts_and_as_time_passes(
    tmp_path, monkeypatch, most_held
):
    monkeypatch.setattr(window_set, "MOST_HELD_ROWS", most_held)
    y_true, score, times, shop = backlog(1500, shops=3)
    options = {"window": ["4h", "24h", 90], "by": ["shop", "odd"], "state": tmp_path}
    fields = {"shop": shop, "odd": np.arange(1500) % 2}
    for part in np.array_split(np.arange(1500), 5):
        with Monitor(**options, clock=lambda: NOW) as monitor:
            for rows in np.array_split(part, 3):
                values = {name: column[rows] for name, column in fields.items()}
                monitor.update_many(
                    y_true[rows], None, score[rows], timestamp=times[rows], **values
                )
                monitor.save()
                if rows[0] % 200:
                    monitor.snapshot()
                    monitor.save()
    now = [NOW]
    with Monitor(**options, clock=lambda: now[0]) as monitor:
        for now[0] in (NOW, NOW + 3000, NOW + 9000):
            results = monitor.snapshot().results
            assert len(results) == 6 * 4
            for result in results:
                mine = np.ones(1500, bool)
                if result.slice:
                    mine &= fields[result.slice.field] == int(result.slice.value)
                if result.start is not None:
                    width = (result.end - result.start) / 60
                    mine &= times >= result.start // width * width
                rows = np.flatnonzero(mine)[-90 if result.window == "90rows" else 0 :]
                truth, scores = y_true[rows], score[rows]
                assert (result.outcomes, result.accuracy, result.roc_auc) == pytest.approx(
                    (len(rows), accuracy_score(truth, scores >= 0.5), roc_auc_score(truth, scores))
                )


def test_a_correction_reaches_rows_that_are_still_held():
    with Monitor(window=["1h", 100], by="shop", clock=lambda: NOW) as monitor:
        for id, age in enumerate((3000, 2000, 10)):
            monitor.log_prediction(id, 1, timestamp=NOW - age, shop="a")
            monitor.log_label(id, 1, timestamp=NOW - age)
        assert monitor.result(window="1h").accuracy == 1
        monitor.log_label(0, 0)
        figures = {(each.outcomes, each.accuracy) for each in monitor.snapshot().results}
        assert figures == {(3, 2 / 3)}


def test_the_state_follows_the_rows_and_not_slices_times_buckets(tmp_path):
    y_true, score, times, shop = backlog(20_000, shops=200)
    with Monitor(by="shop", state=tmp_path, clock=lambda: NOW) as monitor:
        monitor.update_many(y_true, None, score, timestamp=times, shop=shop)
        assert monitor.result(slice=("shop", 7)).outcomes == (shop == 7).sum()
        monitor.save()
    # A summary for each slice and bucket takes over 8 MB.
    assert sum(path.stat().st_size for path in tmp_path.rglob("*")) < 4e6
