"""Names that have long been idle keep their figures, and make room for new ones."""

import time

import numpy as np
import pytest

from streameval import Monitor
from streameval.monitor import cardinality_limits as admission
from streameval.monitor import selection
from tests.pipeline.driving import run_once
from tests.support import report, write_jsonl

DAY = 86_400
START = 1_800_000_000.0


def at(day, folder, **options):
    return Monitor(state=folder, clock=lambda: START + day * DAY, window="1h", **options)


def test_idle_models_make_room_and_lose_nothing(tmp_path):
    with at(0, tmp_path) as monitor:
        monitor.update_many([1] * 200, [1] * 200, model=np.arange(200))
        monitor.log_prediction("pending", 1, model=7)
    with at(29, tmp_path) as monitor:
        monitor.update(1, 1, model="too early")
    with at(40, tmp_path) as monitor:
        monitor.update(1, 1, model="new")
        monitor.log_label("pending", 0)
    assert monitor.snapshot().records.rejected == {"too_many_models": 1}
    assert len(monitor.snapshot().models) == 201
    assert (monitor.result("new").accuracy, monitor.result("7").accuracy) == (1, 0.5)


def test_watch_and_report_go_by_the_rows_own_times(tmp_path):
    now = int(time.time())
    rows = [{"model": f"m{n}", "time": now - 40 * DAY} for n in range(200)]
    rows.append({"model": "new", "time": now})
    log = write_jsonl(tmp_path / "a.jsonl", [row | {"label": 1, "prediction": 1} for row in rows])
    assert run_once(log, state=tmp_path / "state").records.evaluated == 201
    assert report(log)["records"]["evaluated"] == 201


def test_busy_names_keep_their_places_and_idle_ones_are_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(admission, "MAX_MODELS", 2)
    for month in range(12):
        with at(month * 40, tmp_path) as monitor:
            for model in ("busy", f"a{month}", f"b{month}"):
                monitor.update(1, 1, model=model)
    assert set(monitor.snapshot().models) == {"busy", *(f"a{month}" for month in range(9))}


def test_idle_classes_make_room(tmp_path, monkeypatch):
    monkeypatch.setattr(admission, "MAX_CLASSES", 2)
    for day, classes in ((0, "abc"), (40, "dea")):
        with at(day, tmp_path) as monitor:
            monitor.update_many(list(classes[:2]), list(classes[:2]))
            monitor.update(classes[2], classes[2])
    assert list(monitor.result().classes) == list("abde")
    assert monitor.snapshot().records.rejected == {"too_many_classes": 1}


@pytest.mark.parametrize("limit", ["MAX_SLICE_VALUES", "MAX_SLICES"])
@pytest.mark.parametrize("field", ["shop", "version"])
def test_idle_slices_make_room_and_a_correction_finds_its_slice(
    tmp_path, monkeypatch, limit, field
):
    monkeypatch.setattr(admission, limit, 2)
    options = {"by": ["shop"] * (field == "shop"), "label_wait": "60d"}
    for day, values in ((0, "abc"), (40, "c")):
        with at(day, tmp_path, **options) as monitor:
            for value in values:
                monitor.log_prediction(f"{value}{day}", 1, **{field: value})
                monitor.log_label(f"{value}{day}", 1)
    with at(41, tmp_path, **options) as monitor:
        monitor.log_label("c0", 0)
    found = {
        each.slice.value: (each.outcomes, each.accuracy)
        for each in monitor.snapshot().results
        if each.slice and not each.window
    }
    assert found == {"a": (1, 1), "b": (1, 1), "c": (1, 1), "(other)": (1, 0)}


@pytest.mark.parametrize(("day", "scored"), [(20, False), (40, True)])
def test_idle_slices_leave_room_for_histograms(tmp_path, monkeypatch, day, scored):
    monkeypatch.setattr(selection, "MAX_SLICE_HISTOGRAMS", 6)
    for when, shops in ((0, "ab"), (day, "cd")):
        with at(when, tmp_path, by="shop") as monitor:
            for shop in shops:
                monitor.update_many([0, 1, 2], score=np.eye(3), shop=shop)
    assert (monitor.result(slice=("shop", "d")).roc_auc == 1) == scored


def test_a_join_holds_the_names_that_took_idle_ones_places(tmp_path):
    for day, start in ((0, 0), (40, 20_000)):
        with at(day, tmp_path, drift_detector="none", feature="none") as monitor:
            for n in range(start, start + 20_000):
                monitor.log_prediction(n, n)
    with at(41, tmp_path, drift_detector="none", feature="none") as monitor:
        for n in (7, 39_999):
            monitor.log_label(n, n)
    assert not monitor.snapshot().records.rejected
    assert (monitor.result().outcomes, monitor.result().accuracy) == (2, 1)
