import numpy as np
import pandas as pd

from streameval import Monitor
from tests.causes.streams import flights
from tests.causes.test_sources import evaluate
from tests.support import eventually, watching


def slices(snapshot, field):
    totals = (r for r in snapshot.results if r.slice and r.slice.field == field and not r.window)
    return {each.slice.value: each.outcomes for each in totals if each.outcomes}


def test_quantities_are_cut_into_ranges_and_codes_are_not(tmp_path):
    table = flights().rename(columns={"seats": "store"})
    table = table.assign(
        age=table["store"] // 2, amount=np.random.default_rng(0).random(len(table))
    )
    table.to_csv(path := tmp_path / "log.csv", index=False)
    snapshot = evaluate(path, by=["age", "amount", "store", "delay"])
    cut = pd.cut(table["age"], [0, *range(30, 100, 10), 200], right=False).value_counts(sort=False)
    names = ["under 30", *(f"{n} to {n + 10}" for n in range(30, 90, 10)), "90 or more"]
    assert slices(snapshot, "age") == dict(zip(names, cut, strict=True))
    assert slices(snapshot, "amount")["0.3 to 0.4"] == table["amount"].between(0.3, 0.4).sum()
    assert slices(snapshot, "delay")["(missing)"] == table["delay"].isna().sum()
    assert len(slices(snapshot, "store")) == 150


def test_ranges_outlast_a_restart_and_a_correction_finds_its_slice(tmp_path):
    with Monitor(state=tmp_path, by="age") as monitor:
        monitor.log_prediction("early", 1, label=1, age=33)
        monitor.save()
        monitor.update_many([1] * 80, [1] * 80, age=range(20, 100))
    with Monitor(state=tmp_path, by="age") as monitor:
        monitor.update(1, 1, age=35.5)
        monitor.log_label("early", 0)
        assert slices(monitor.snapshot(), "age")["30 to 40"] == 11
        assert monitor.result(slice=("age", 33)).accuracy == 0


def test_a_rewritten_file_counts_once_in_its_ranges(tmp_path):
    table = flights(500)[["label", "prediction", "delay"]]
    table[:400].to_csv(log := tmp_path / "log.csv", index=False)
    with watching(log, "--by", "delay", "--state", tmp_path / "state") as watch:
        eventually(lambda: watch.results()["records"]["evaluated"] == 400)
        table[100:].to_csv(tmp_path / "new", index=False)
        (tmp_path / "new").replace(log)
        eventually(lambda: watch.results()["records"]["read"] == 800)
        results = watch.results()["results"]
    totals = [each["outcomes"] for each in results if each["slice"] and not each["window"]]
    assert sum(totals) == 500
    assert len(totals) < 15
