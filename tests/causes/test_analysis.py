import numpy as np
import pandas as pd
import pytest

from streameval import Monitor
from streameval.batch import Matrix, Table
from streameval.causes.binning import Binned
from streameval.causes.features import Timeline, moved
from streameval.cli.main import main
from testkit import staged_faults
from testkit.data import DATA
from testkit.staged_faults import Fault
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
    assert (
        facts.cause
        == "The fall is everywhere: no segment holds it, and no input moved more than usual."
    )


def with_errors(table, hit, rate=0.5):
    wrong = np.random.default_rng(9).random(len(table)) < np.where(hit & LATE, rate, 0.1)
    return table.assign(prediction=table["label"] ^ wrong)


@pytest.mark.parametrize(
    ("broken", "texts"),
    [
        ("carrier in ('UA', 'B6')", {"carrier=UA", "carrier=B6"}),
        ("carrier != 'AA'", {"carrier=UA", "carrier=B6", "carrier=DL"}),
        ("carrier == 'UA' or gate == 3", {"carrier=UA", "gate=3"}),
    ],
)
def test_segments_that_fail_together_are_all_named(broken, texts):
    table = with_decoys(flights(onset=ROWS), 0).assign(gate=np.arange(ROWS) % 3 + 1)
    facts = explained(with_errors(table, table.eval(broken)))
    assert {each.text for each in facts.segments} == texts
    assert sum(each.share for each in facts.segments) > 0.9


def test_a_slices_alert_names_the_slices_that_fell_with_it():
    table = flights(onset=ROWS).assign(carrier=np.resize(["UA", "B6", *"ABCDEFGH"], ROWS))
    table = with_errors(table, table["carrier"].isin(["UA", "B6"]), 0.8)
    facts = explained(table, by="carrier")
    assert {each.name for each in facts.slices} == {"carrier=UA", "carrier=B6"}
    assert "everywhere" not in facts.text


def test_a_slice_is_the_cause_when_the_sample_cannot_show_one():
    table = flights().assign(site="one")
    facts = explained(table, by="carrier", feature="site")
    assert [each.text for each in facts.segments] == ["carrier=UA"]
    assert "of the extra errors have carrier=UA" in facts.cause


def test_a_slight_shift_is_named_only_in_a_field_that_the_answers_depend_on():
    table, random = flights(fault="everywhere"), np.random.default_rng(0)
    used, unused = random.normal(size=(2, ROWS)) + 0.6 * LATE
    score = (table["prediction"] + 1 / (1 + np.exp(-used))) / 2
    facts = explained(table.assign(used=used, unused=unused, score=score))
    assert [each.field for each in facts.features] == ["used"]


def test_98_percent_of_steady_inputs_that_moved_are_found_long_after_the_onset():
    random, now = np.random.default_rng(0), np.arange(7500) >= 6000
    draws = random.normal(size=(400, len(now))) + 0.85 * now
    values = np.digitize(draws.T, [-0.2, 1.15]).astype(np.float32)
    numbers = Matrix(values, tuple(f"x{n}" for n in range(400)))
    binned = Binned(Table(len(now), {"numbers": numbers}), {}, 6000)
    assert len(moved(binned, Timeline(now, 6000, 0.0), np.ones(len(now)), np.ones(400))) >= 392


def test_an_input_that_was_named_stays_while_half_the_evidence_does():
    def named_at_the_end(first_look):
        table, random = flights(rows=14_000, fault="everywhere"), np.random.default_rng(0)
        shift = np.repeat([0, 1.0, 0.2], [ONSET, 600, 4400])
        used = random.normal(size=len(table)) + shift
        table = table.assign(used=used, score=(table["prediction"] + 1 / (1 + np.exp(-used))) / 2)
        with Monitor() as monitor:
            for part in filter(len, (table[:first_look], table[first_look:])):
                fields = dict(part.drop(columns="id").items())
                monitor.update_many(fields.pop("label"), fields.pop("prediction"), **fields)
                [alert] = (each for each in monitor.snapshot().alerts if each.kind == "quality")
        return [each.field for each in alert.explanation.features]

    assert (named_at_the_end(ONSET + 600), named_at_the_end(0)) == (["used"], [])


def test_a_default_value_shows_in_a_field_that_swings_widely():
    table, random = flights(fault="everywhere"), np.random.default_rng(0)
    delay = (random.normal(0, 5, ROWS) + random.normal(0, 5, ROWS // 300).repeat(300)).round()
    delay[LATE & (random.random(ROWS) < 0.35)] = 0
    score = (table["prediction"] + 1 / (1 + np.exp(-delay / 5))) / 2
    [feature] = explained(table.assign(delay=delay, score=score)).features
    assert (feature.field, feature.change) == ("delay", "constant")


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


@pytest.mark.parametrize(
    ("broken", "words"),
    [
        ("carrier == 'UA'", "The fall is throughout carrier=UA: no narrower segment holds it"),
        ("carrier == 'UA' and seats >= 120", "of the extra errors in carrier=UA have seats 1"),
    ],
)
def test_a_slices_alert_speaks_only_of_its_own_rows(broken, words):
    table = flights(onset=ROWS).assign(carrier=np.resize(["UA", *"ABCD"], ROWS))
    assert words in explained(with_errors(table, table.eval(broken), 0.4), by="carrier").cause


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


def test_values_that_a_short_reference_never_saw_are_not_new():
    table = flights(3000, 200, fault="everywhere")
    stores = np.random.default_rng(0).zipf(1.3, (5, len(table))) % 60
    table = table.assign(**{f"store{n}": [f"s{k}" for k in row] for n, row in enumerate(stores)})
    assert explained(table, "floor", floor="accuracy=0.8").features == ()


# A week of a milder fault is no worse than the flights' own storms, and raises no alert.
@pytest.mark.parametrize(
    ("fault", "named"),
    [
        (Fault("flights", "zeroed", "dep_delay"), {"dep_delay"}),
        (
            Fault("flights", "flipped", None, "carrier in ('UA', 'B6')"),
            {"carrier=UA", "carrier=B6"},
        ),
    ],
)
def test_faults_staged_in_the_flights(tmp_path, fault, named):
    if not DATA.exists():
        unavailable("STREAMEVAL_TEST_DATA is not set")
    staged_faults.staged(fault, 0)[0].to_parquet(path := tmp_path / "log.parquet")
    alerts = [each for each in evaluate(path).alerts if each.kind == "quality"]
    facts = max(alerts, key=lambda each: each.fired_at_outcome).explanation
    assert {s.text for s in facts.segments} | {each.field for each in facts.features} == named


def test_each_of_the_flights_alerts_has_words_for_its_cause(data):
    alerts = evaluate(data / "nyc-flights" / "predictions.parquet").alerts
    causes = [each.explanation.cause for each in alerts]
    assert all(causes)
    assert "No segment or input stands out in the sampled rows." in causes


def test_an_alert_says_when_too_few_rows_came_before_it():
    facts = explained(flights(100, 0), "floor", floor="accuracy=0.99")
    assert facts.cause == "Too few rows were sampled to look for a cause."


def test_a_slice_is_not_the_cause_of_its_own_alert(data):
    alerts = evaluate(data / "nyc-flights" / "predictions.parquet", by="origin").alerts
    own = [each for each in alerts if each.slice and each.kind == "quality"]
    assert own
    assert all(each.explanation.cause for each in own)
    assert not any(f"origin={each.slice.value}" in each.explanation.cause for each in own)
