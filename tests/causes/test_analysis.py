import numpy as np
import pandas as pd
import pytest

from streameval import Monitor
from streameval.cli.main import main
from testkit import staged_faults
from testkit.data import DATA
from tests.causes.streams import ONSET, ROWS, flights
from tests.causes.test_sources import evaluate
from tests.support import unavailable

LATE = np.arange(ROWS) >= ONSET


def explained(table, kind="quality", **options):
    with Monitor(**options) as monitor:
        fields = dict(table.drop(columns="id").items())
        monitor.update_many(fields.pop("label"), fields.pop("prediction"), **fields)
        return next(each.explanation for each in monitor.snapshot().alerts if each.kind == kind)


def with_decoys(table, seed):
    return table.assign(**staged_faults.decoys(len(table), np.random.default_rng(seed)))


@pytest.mark.parametrize("seed", range(3))
def test_a_segment_of_two_fields_among_decoys(seed):
    facts = explained(with_decoys(flights(seed=seed, fault="pair"), seed))
    [segment] = facts.segments
    where = {each["field"]: each for each in segment.where}
    assert (where["carrier"]["value"], where["seats"]["high"], facts.features) == ("UA", None, ())
    assert abs(where["seats"]["low"] - 120) < 12


@pytest.mark.parametrize("seed", range(3))
def test_a_fall_everywhere_names_nothing(seed):
    facts = explained(with_decoys(flights(seed=seed, fault="everywhere"), seed))
    assert facts.cause == "The fall is everywhere: no segment holds it, and no input changed."


def test_a_segment_that_was_always_weak_is_no_cause():
    table = flights(fault="everywhere")
    hard = (table["carrier"] == "AA") & (np.random.default_rng(5).random(ROWS) < 0.3)
    table.loc[hard, "prediction"] = 1 - table["label"]
    assert explained(table).segments == ()


@pytest.mark.parametrize(
    ("field", "broken", "change", "text"),
    [
        ("delay", lambda x: x * 60, "rescaled", "rescaled by about 60"),
        ("delay", lambda x: -x, "rescaled", "negated"),
        ("delay", lambda x: x * 0, "constant", "constant at 0"),
        ("delay", lambda x: x + 15, "shifted", "shifted from a median of 1"),
        ("delay", lambda x: x.where(x.index % 20 > 8), "missing", "missing in 4"),
        ("carrier", lambda x: x.replace("DL", "dl"), "new value", "a new value (dl) in 2"),
    ],
)
def test_how_an_input_changed(field, broken, change, text):
    table = flights(fault="everywhere")
    table.loc[LATE, field] = broken(table[field])
    [feature] = explained(table).features
    assert (feature.field, feature.change, feature.text[: len(text)]) == (field, change, text)
    for side in ("before", "after"):
        assert sum(getattr(each, side) for each in feature.bins) == pytest.approx(1)


def test_a_prediction_alert_is_explained_without_labels():
    table = flights()
    table.loc[table["delay"].isna(), "prediction"] = 2
    facts = explained(table.assign(label=None), "prediction")
    assert facts.cause.startswith("Since the onset, where carrier=UA, delay is missing in ")


def test_a_shift_alone_raises_no_alert():
    table = flights(onset=ROWS)
    with Monitor() as monitor:
        monitor.update_many(table["label"], table["prediction"], delay=table["delay"] + 99 * LATE)
        snapshot = monitor.snapshot()
    assert snapshot.alerts == []
    assert snapshot.models["default"].feature_shifts["delay"] > 0.7


def test_a_slices_alert_looks_only_inside_it():
    table = flights(24_000, 18_000, fault="pair")
    facts = explained(table, by="carrier")
    assert {c["field"] for c in facts.segments[0].where} >= {"seats"}


def test_weak_segments_agree_with_pandas_on_a_thinned_sample(tmp_path, capsys):
    table = flights(150_000, onset=0, fault="pair")
    table.to_parquet(path := tmp_path / "log.parquet")
    snapshot = evaluate(path)
    [segment] = snapshot.result().weak_segments
    rows = table[staged_faults.matching(table, segment.where)]
    assert (snapshot.alerts, {c["field"] for c in segment.where}) == ([], {"carrier", "seats"})
    assert segment.outcomes == pytest.approx(len(rows), rel=0.05)
    assert segment.accuracy == pytest.approx((rows["label"] == rows["prediction"]).mean(), abs=0.04)
    assert main(["report", str(path)]) == 0
    assert segment.text in " ".join(capsys.readouterr().out.split())


def test_errors_at_random_have_no_weak_segment(tmp_path):
    with_decoys(flights(onset=ROWS), 0).to_parquet(path := tmp_path / "log.parquet")
    assert evaluate(path).result().weak_segments == ()


@pytest.mark.parametrize("rows", [1, 30, 200, 700])
def test_odd_fields_and_few_rows_do_no_harm(tmp_path, rows):
    odd = [None, "", "x", 1e300, -1e-300, 2**70, [1, "a"], {"a": {"b": []}}, True, "\ud800", [[1]]]
    random = np.random.default_rng(rows)
    table = flights(rows, rows // 2, fault="everywhere")
    for name in "abc":
        table[name] = pd.Series(
            [odd[n] for n in random.integers(len(odd), size=rows)], dtype=object
        )
    with Monitor(floor="accuracy=0.99") as monitor:
        for row in table.to_dict("records"):
            monitor.update(row.pop("label"), row.pop("prediction"), empty=None, same=3, **row)
        assert monitor.result().outcomes == rows
        assert bool(monitor.examples()["default"].mistakes) == (rows > 1)


@pytest.mark.parametrize("number", [5, 6])
def test_faults_staged_in_the_flights(tmp_path, number):
    if not DATA.exists():
        unavailable("STREAMEVAL_TEST_DATA is not set")
    fault = staged_faults.TUNING[number]
    rows, inside = staged_faults.staged(fault, number)
    rows.to_parquet(path := tmp_path / "log.parquet")
    facts = max(evaluate(path).alerts, key=lambda each: each.fired_at_outcome).explanation
    found = (facts.features if fault.field else facts.segments)[0]
    assert (staged_faults.matching(rows, found.where) == inside).all()
    assert "decoy" not in facts.cause
