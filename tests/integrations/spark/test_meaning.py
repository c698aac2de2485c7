"""The executors' and driver's logic against the single-process monitor, with no JVM.

`FakeSpark` plays Spark's part: it keeps records by key and drops them by the driver's clock.
"""

import random
import re
from collections import defaultdict
from dataclasses import replace
from math import ceil
from types import SimpleNamespace

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from streameval import Evaluator, Monitor
from streameval.errors import SettingsError, StateError
from streameval.export.prometheus import families
from streameval.monitor import cardinality_limits
from streameval.monitor.snapshots import Snapshots
from streameval.result import Result
from streameval.status import ClassCounts
from streameval.utils import codec

pytestmark = pytest.mark.spark

START, HOUR, DAY = 1_800_000_000.0, 3600.0, 86_400.0
TEXT, NUMBER = pa.string(), pa.float64()
COLUMNS = {
    "predictions": {"id": TEXT, "model": TEXT, "score": NUMBER, "region": TEXT},
    "labels": {"id": TEXT, "label": TEXT},
}


class FakeSpark:
    def __init__(self, folder, monkeypatch, timed=True, more=None, label_columns=None, **options):
        from pyspark import TaskContext
        from pyspark.sql.pandas.types import from_arrow_schema

        from streameval.integrations.spark.job import Job
        from streameval.integrations.spark.options import spark_settings
        from streameval.integrations.spark.records import RECORDS

        time = {"timestamp": NUMBER} if timed else {}
        self.schemas = {role: pa.schema(columns | time) for role, columns in COLUMNS.items()}
        for name, kind in (more or {}).items():
            self.schemas["predictions"] = self.schemas["predictions"].append(pa.field(name, kind))
        for name in label_columns or ():
            self.schemas["labels"] = self.schemas["labels"].append(pa.field(name, TEXT))
        self.frames = frames = {
            role: SimpleNamespace(isStreaming=True, schema=from_arrow_schema(s), columns=s.names)
            for role, s in self.schemas.items()
        }
        self.job = Job.of(spark_settings(options, True, True), True, frames, START)
        self.folder, self.kept, self.batch, self.checkpoint = folder, RECORDS.empty_table(), 0, None
        task = SimpleNamespace(getLocalProperty=lambda _: msgspec.json.encode(self.micro_batch))
        monkeypatch.setattr(TaskContext, "get", lambda: task)
        self.restart()
        self.run(START)  # The first micro-batch is backlog.

    def restart(self):
        from streameval.integrations.spark.checkpoint import Checkpoint

        self.close()
        self.checkpoint = Checkpoint(self.job, self.folder)

    def change(self, **settings):
        self.job = self.job.of(replace(self.job.settings, **settings), True, self.frames, START)
        self.restart()

    def close(self):
        if self.checkpoint:
            self.checkpoint.close()

    def run(self, now, predictions=(), labels=()):
        from streameval.integrations.spark import query, records
        from streameval.integrations.spark.aggregate import Aggregate

        job = self.job
        self.micro_batch = self.checkpoint.begin("query", self.batch, now)
        self.batch += 1
        new = [
            batch
            for role, rows in (("predictions", predictions), ("labels", labels))
            for batch in records.encode(
                job, role, 0, pa.Table.from_pylist(list(rows), self.schemas[role]).to_batches()
            )
        ]
        new = pa.Table.from_batches(new)
        kept = pa.concat_tables([self.kept, new])
        self.kept = kept.filter(
            pc.field("clock") >= self.micro_batch.clock - ceil(job.retention_seconds)
        )
        touched = self.kept.filter(pc.is_in(self.kept["key"], new["key"])).sort_by("key")
        [packed] = query._summarise(job, touched.to_batches())
        aggregate = Aggregate.from_bytes(packed["data"][0].as_py(), job.fingerprint())
        self.checkpoint.end(aggregate.to_bytes(job.fingerprint()), now)
        return Snapshots(self.checkpoint.driver, paced=False).take(now)


@pytest.fixture
def fake_spark(tmp_path, monkeypatch):
    made = []

    def make(**options):
        made.append(FakeSpark(tmp_path / str(len(made)), monkeypatch, **options))
        return made[-1]

    yield make
    for each in made:
        each.close()


def prediction(id, time=None, score=0.9, model="m", region="eu"):
    return {"id": str(id), "timestamp": time, "score": score, "model": model, "region": region}


def label(id, value, time=None):
    return {"id": str(id), "label": str(value), "timestamp": time}


def figures(snapshot):
    """Counts and AUC by model, slice and window, even where they would be withheld."""
    found = {}
    for each in snapshot.results:
        if each.outcomes:
            plain = Result(each.summary, each.scoring).to_dict()
            key = each.model, each.slice, each.window
            found[key] = plain["confusion"], plain["metrics"]["roc_auc"]
    return found


def counters(snapshot):
    """Without classes still at zero: Spark's driver knows none until it has an outcome."""
    return {
        name: (
            model.outcomes,
            model.label_corrections,
            {key: each for key, each in model.class_counts.items() if each != ClassCounts()},
        )
        for name, model in snapshot.models.items()
    }


def messy_stream(rng, timed):
    """Records by (step, side). Either side comes first, with repeats, corrections and two models.

    With times, some ids are used again.
    """
    arrivals = defaultdict(list)
    for id in range(120):
        reused = timed and id % 5 == 0
        values = rng.sample(["0", "1", "void"], 3)
        for first in (0, 8) if reused else (rng.choice([0, 8]),):
            step, region = first + rng.randrange(3), rng.choice(["eu", "us"])
            made = START + step * 900 + rng.random() if timed else None
            for model in ("m", "shadow")[: 1 + id % 2]:
                row = prediction(id, made, rng.random(), model, region)
                arrivals[step + (0 if reused else rng.randrange(3)), 0].append(row)
                if rng.random() < 0.3:
                    arrivals[step + 4, 0].append(row)
            for delay, value in zip(
                rng.sample(range(1, 5), rng.randrange(3)), values, strict=False
            ):
                known = START + (step + delay) * 900 if timed else None
                arrivals[step + delay, 1].append(label(id, value, known))
    return arrivals


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_a_messy_stream_counts_as_in_one_process(fake_spark, seed, timed):
    options, now = {"by": "region", "window": ["1h", "24h"], "ignore_label": "void"}, START
    spark, arrivals = fake_spark(timed=timed, **options), messy_stream(random.Random(seed), timed)
    with Monitor(clock=lambda: now, **options) as monitor:
        for step in range(16):
            now = START + step * 900 + 5
            predictions, labels = arrivals[step, 0], arrivals[step, 1]
            for row in predictions:
                monitor.log_prediction(**row)
            for row in labels:
                monitor.log_label(**row)
            found, expected = spark.run(now, predictions, labels), monitor.snapshot()
            assert figures(found) == figures(expected)
            assert found.records == expected.records
    assert found.records.duplicates


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_counters_are_those_of_one_process_that_reads_the_labels_first(fake_spark, seed, timed):
    """A label that is replaced in the micro-batch of its prediction is never a verdict."""
    options, now = {"ignore_label": "void"}, START
    spark, arrivals = fake_spark(timed=timed, **options), messy_stream(random.Random(seed), timed)
    with Monitor(clock=lambda: now, **options) as monitor:
        for step in range(16):
            now = START + step * 900 + 5
            predictions, labels = arrivals[step, 0], arrivals[step, 1]
            for row in labels:
                monitor.log_label(**row)
            for row in predictions:
                monitor.log_prediction(**row)
            found = spark.run(now, predictions, labels)
            assert counters(found) == counters(monitor.snapshot())
    assert found.models["m"].label_corrections


def test_assumed_labels_count_only_when_the_wait_is_over(fake_spark):
    spark = fake_spark(assume_label="0", label_wait="10d", window="24h")
    alarms = [prediction(id, START) for id in range(10)]
    spark.run(START, alarms)
    early = spark.run(START + DAY, labels=[label(id, 1, START + DAY) for id in range(3)])
    assert (early.records.evaluated, early.records.pending) == (0, 10)

    # The labels stop for longer than the wait, then catch up.
    spark.run(START + 30 * DAY, [prediction("later", START + 30 * DAY)])
    spark.restart()
    late = spark.run(START + 31 * DAY, labels=[label(3, 1, START + 9 * DAY)])
    assert late.records.evaluated == 0
    done = spark.run(START + 31 * DAY, labels=[label("other", 1, START + 11 * DAY)])
    assert (done.result().outcomes, done.result().precision_binary) == (10, 0.4)
    assert (done.records.pending, done.join.models["m"].assumed) == (1, 6)


def test_score_columns_and_weights_are_kept_across_a_new_slice(fake_spark):
    rng = random.Random(0)
    scores = [[rng.random() for _ in range(3)] for _ in range(60)]
    truths, weights = [id % 3 for id in range(60)], [1 + id % 4 for id in range(60)]
    rows = [
        prediction(id, START)
        | dict(zip(("p0", "p1", "p2"), scores[id], strict=True))
        | {"sample_weight": weights[id]}
        for id in range(60)
    ]
    spark = fake_spark(more=dict.fromkeys(("p0", "p1", "p2", "sample_weight"), NUMBER))
    spark.run(START, rows[:30])
    spark.change(by=("region",))
    spark.run(START, rows[30:])
    found = spark.run(START, labels=[label(id, truths[id], START) for id in range(60)])
    expected = Evaluator()
    expected.update_many(truths, score=scores, weight=weights)
    assert found.result().metrics == pytest.approx(expected.result().metrics, nan_ok=True)
    assert found.result(slice=("region", "eu")).outcomes == 30
    with pytest.raises(StateError, match="label_wait"):
        spark.change(label_wait=HOUR)


def test_one_sided_labels_are_withheld(fake_spark):
    rows = [prediction(id, START) for id in range(10)]
    spark = fake_spark()
    first = spark.run(START + 1, rows, [label(id, 1, START + 1) for id in (0, 1)])
    reversed_once = spark.run(START + 2, labels=[label(0, 0, START + 2)])
    for found in (first, reversed_once):
        assert found.to_dict()["results"][0]["metrics"]["accuracy"] is None
        assert "--assume-label" in found.models["m"].notes[0]


def pairs(name, time, count=100):
    """Enough predictions and labels to move both sources to a time."""
    ids = [f"{name}-{n}" for n in range(count)]
    return [prediction(id, time) for id in ids], [
        label(id, n % 2, time) for n, id in enumerate(ids)
    ]


def test_rows_expire_and_leave_the_state(fake_spark):
    spark = fake_spark(label_wait="1h", disk_budget="1kB")
    spark.run(START, [prediction("a", START)], [label("stray", 1, START)])
    for hours in (2, 4, 6, 8):
        now = START + hours * HOUR
        predictions, labels = pairs(hours, now)
        found = spark.run(now, predictions, labels + [label("a", 1, now)] * (hours == 8))
    assert (found.records.evaluated, found.records.expired, found.records.pending) == (400, 1, 0)
    assert (found.records.expired_labels, found.records.unmatched_labels) == (1, 1)
    assert "stray" not in spark.kept["key"].to_pylist()


def test_within_the_disk_budget_late_labels_match_and_repeats_count_once(fake_spark):
    spark, first = fake_spark(label_wait="1h", disk_budget="1MB"), pairs("first", START)
    spark.run(START, [prediction("a", START), *first[0]], first[1])
    for day in range(1, 6):
        spark.run(now := START + day * DAY, *pairs(day, now))
    spark.restart()
    records = spark.run(now + 1, first[0], [*first[1], label("a", 1, now)]).records
    assert (records.evaluated, records.duplicates, records.expired) == (601, 200, 0)
    for day in range(6, 40):
        spark.run(now := START + day * DAY, *pairs(day, now))
    assert "a" not in spark.kept["key"].to_pylist()


def test_idle_models_and_slices_make_room(fake_spark, monkeypatch):
    monkeypatch.setattr(cardinality_limits, "MAX_MODELS", 2)
    monkeypatch.setattr(cardinality_limits, "MAX_SLICE_VALUES", 1)
    spark = fake_spark(by="region")
    for name, age in (("old", 40), ("new", 0)):
        time = START - age * DAY
        rows = [prediction(name, time) | {"model": m, "region": name} for m in ("m", name)]
        found = spark.run(START + 40 - age, rows, [label(name, 1, time)])
    assert set(found.models) == {"m", "old", "new"}
    assert found.result("m", slice=("region", "new")).outcomes == 1


@pytest.mark.parametrize("first", ["predictions", "labels"])
def test_a_backfill_pairs_in_any_order(fake_spark, first):
    spark = fake_spark()
    before = spark.run(START, *pairs("live", START))
    old = [dict(zip(COLUMNS, pairs(age, START - age * DAY), strict=True)) for age in (20, 60)]
    for step, role in enumerate(sorted(COLUMNS, key=first.__ne__)):
        for half in old:
            found = spark.run(START + step * HOUR, **{role: half[role]})
            assert all(
                now >= then for now, then in zip(*map(exported, (found, before)), strict=True)
            )
            before = found
    assert (found.records.evaluated, found.records.matched_labels) == (300, 300)
    assert (found.records.expired, found.records.expired_labels) == (0, 0)


def exported(snapshot):
    totals = {s.name: s.value for family in families(snapshot) for s in family.samples}
    return [totals[f"streameval_expired_{side}_total"] for side in COLUMNS]


@pytest.mark.parametrize("stray_time", [None, "now"])
def test_one_stray_label_costs_no_pair_of_labels_that_run_behind(fake_spark, stray_time):
    spark, made = fake_spark(), [pairs(day, START + day * DAY) for day in range(45)]
    for day, (predictions, _) in enumerate(made):
        now, labels = START + day * DAY, made[day - 20][1] if day >= 20 else []
        spark.run(now, predictions, labels)
        if day == 22:
            found = spark.run(now + 1, labels=[label("stray", 1, stray_time and now)])
            assert stray_time or not found.records.expired
    assert spark.run(now).records.evaluated == 2500


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("silent", ["predictions", "labels"])
def test_a_source_that_catches_up_after_an_outage_loses_no_pair(fake_spark, silent, timed):
    spark, [other] = fake_spark(timed=timed, label_wait="2d"), COLUMNS.keys() - {silent}
    spark.run(START, *pairs("first", START))
    made = [dict(zip(COLUMNS, pairs(n, START + n * DAY), strict=True)) for n in range(1, 11)]
    for day, rows in enumerate(made, 1):
        spark.run(START + day * DAY, **{other: rows[other]})
    for minute, rows in enumerate(made):
        found = spark.run(START + 10 * DAY + 60 * minute, **{silent: rows[silent]})
    assert (found.records.evaluated, found.records.expired) == (1100, 0)


def test_a_nightly_dump_of_old_labels_counts_as_duplicates(fake_spark):
    spark, dump = fake_spark(label_wait="1d", disk_budget="1kB"), []
    for day in range(12):
        predictions, labels = pairs(day, START + day * DAY)
        dump = [*dump[-400:], *labels]
        found = spark.run(START + day * DAY, predictions, dump)
    assert "0-0" not in spark.kept["key"].to_pylist()
    assert (found.records.evaluated, found.records.matched_labels) == (1200, 1200)
    assert found.records.unmatched_labels + found.records.expired_labels == 0


def test_a_late_label_corrects_an_assumed_one(fake_spark):
    spark = fake_spark(assume_label="0", label_wait="10d", window="24h")
    spark.run(START, [prediction(id, START) for id in range(10)])
    now = START + 10.5 * DAY
    assumed = spark.run(now, [prediction("later", now)], [label("later", 1, now)])
    assert (assumed.result().outcomes, assumed.result().precision_binary) == (10, 0)
    spark.restart()
    found = spark.run(now + 1, labels=[label(id, 1, now) for id in range(4)])
    for window in (None, "24h"):
        result = found.result(window=window)
        assert (result.outcomes, result.precision_binary) == (10, 0.4)
    assert (found.models["m"].label_corrections, found.join.models["m"].assumed) == (4, 6)


@pytest.mark.parametrize(("wait", "withheld"), [("14d", True), ("46d", False)])
def test_labels_that_keep_coming_after_the_wait_withhold_assumed_figures(
    fake_spark, wait, withheld
):
    spark, rng = fake_spark(assume_label="0", label_wait=wait), random.Random(0)
    chargebacks = defaultdict(list)
    for day in range(70):
        now, ids = START + day * DAY, [f"{day}-{n}" for n in range(300)]
        for id in ids[:200]:
            due = day + rng.uniform(3, 45)
            chargebacks[ceil(due)].append(label(id, 1, START + due * DAY))
        found = spark.run(now, [prediction(id, now) for id in ids], chargebacks[day])
    precision = found.to_dict()["results"][0]["metrics"]["precision_binary"]
    assert precision == (None if withheld else pytest.approx(2 / 3))
    if withheld:
        assert 35 <= int(re.search(r"--label-wait (\d+)d", found.models["m"].notes[0])[1]) <= 60


def test_figures_are_withheld_if_flagged_predictions_never_get_a_label(fake_spark):
    spark, now = fake_spark(assume_label="0", label_wait="1d"), START + 1.5 * DAY
    spark.run(START, [prediction(id, START, score=id % 2) for id in range(100)])
    labels = [label(id, 1, START + HOUR) for id in range(0, 20, 2)]
    found = spark.run(now, [prediction("later", now)], [*labels, label("other", 1, now)])
    assert found.records.evaluated == 100
    assert found.to_dict()["results"][0]["metrics"]["recall_binary"] is None
    assert "blocked" in found.models["m"].notes[0]


@pytest.mark.parametrize("column", ["model", "version"])
def test_a_label_that_names_a_model_or_version_serves_only_that_one(fake_spark, column):
    spark = fake_spark(more={"version": TEXT}, label_columns=[column], version_field="version")
    scores = {"spam": 0.9, "hate": 0.1}
    spark.run(START, [prediction(1, START, s) | {column: name} for name, s in scores.items()])
    for name, score in scores.items():
        found = spark.run(START + 1, labels=[label(1, round(score), START + 1) | {column: name}])
    totals = [each for each in found.results if each.window is None and each.slice is None]
    assert {each.accuracy for each in totals} == {1.0}
    assert found.records.evaluated == 2


def test_untimed_rows_from_a_restart_enter_the_windows_that_their_arrival_allows(fake_spark):
    spark = fake_spark(timed=False, window=["5m", "24h"])
    spark.run(START + HOUR)
    spark.restart()
    found = spark.run(START + 2 * HOUR, *pairs("down", None))
    assert [found.result(window=name).outcomes for name in ("5m", "24h")] == [0, 100]
    found = spark.run(START + 2 * HOUR + 1, labels=[label("down-0", 1)])
    assert [found.result(window=name).outcomes for name in ("5m", "24h")] == [1, 100]
    assert found.result(window="24h").accuracy == 0.51


def test_no_id_or_bad_value_reaches_the_driver(fake_spark, caplog):
    secret = "jo@example.org"
    spark = fake_spark(more={"sample_weight": TEXT})
    rows = [prediction(secret, START, score) for score in (0.1, 0.9)]
    rows += [prediction(secret * 500, START), prediction(1, START) | {"sample_weight": secret}]
    found = spark.run(START, rows, [label(f"x{secret}", 1, START)])
    assert len(found.rejections) + len(found.ignored_values) == 3
    assert "No label so far" in found.join.notes[0]
    stored = b"".join(file.read_bytes() for file in spark.folder.iterdir())
    assert "example" not in repr((found.to_dict(), caplog.text, stored))


def test_a_drop_raises_an_alert(fake_spark):
    spark, rng = fake_spark(), random.Random(0)
    for step, accuracy in enumerate([0.9] * 4 + [0.6]):
        now, ids = START + step * 60, range(step * 3000, (step + 1) * 3000)
        rows = [prediction(id, now, id % 2) for id in ids]
        truths = [label(id, (id + (rng.random() > accuracy)) % 2, now) for id in ids]
        found = spark.run(now, rows, truths)
        assert any(alert.kind == "quality" for alert in found.alerts) == (accuracy < 0.9)


def test_a_state_that_belongs_to_another_checkpoint_is_refused(fake_spark):
    checkpoint = fake_spark().checkpoint
    for query, batch in (("query", 5), ("another", 1)):
        with pytest.raises(StateError, match="does not belong"):
            checkpoint.begin(query, batch, START)


def test_a_summary_from_other_settings_or_another_release_is_refused(fake_spark):
    from streameval.integrations.spark.aggregate import FORMAT, Aggregate

    driver, other = fake_spark().checkpoint.driver, fake_spark(threshold=0.9).job
    newer = codec.encode([FORMAT + 1, driver.job.fingerprint(), None])
    for data in (Aggregate().to_bytes(other.fingerprint()), newer):
        with pytest.raises(StateError, match="same streameval"):
            driver.merge(data, START)


@pytest.mark.parametrize(
    ("live", "options", "named"),
    [
        (True, {"window": "1000rows"}, "window='1000rows'"),
        (True, {"models": {"a": {"window": "50rows"}}}, "window='50rows'"),
        (False, {"every": "500rows"}, "every='500rows'"),
        (True, {"every": "1d"}, "every"),
        (False, {"window": "1h"}, "window"),
        (True, {"drift_detector": "adwin"}, "drift_detector"),
        (False, {"max_rejected": 0.1}, "max_rejected"),
        (True, {"format": "sagemaker"}, "format"),
        (True, {"assume_label": 0, "window": "5m"}, "window='5m'"),
    ],
)
def test_what_cannot_hold_is_refused_by_name(live, options, named):
    from streameval.integrations.spark.options import spark_settings

    with pytest.raises(SettingsError, match=named):
        spark_settings(options, live, joining=True)


def test_a_floor_is_judged_from_summaries_and_survives_a_restart(fake_spark):
    spark = fake_spark(floor={"accuracy": 0.9}, drift_detector="none")

    def run(step, right_in_ten):
        time, ids = START + step * 60, range(step * 400, step * 400 + 400)
        made = [prediction(id, time, score=id // 10 % 2) for id in ids]
        labels = [label(id, id // 10 % 2 ^ (id % 10 >= right_in_ten), time) for id in ids]
        return [alert.resolution for alert in spark.run(time, made, labels).alerts]

    assert (run(1, 9), run(2, 6)) == ([], [None])
    spark.restart()
    assert (run(3, 9), run(4, 10)) == ([None], ["recovered"])


def test_operating_points_and_each_classs_auc_are_those_of_one_process(fake_spark):
    spark, rng = fake_spark(at={"precision": 0.8}), random.Random(0)
    scores = [rng.random() for _ in range(500)]
    truth = [int(rng.random() < score) for score in scores]
    made = [prediction(id, START, score) for id, score in enumerate(scores)]
    found = spark.run(START + 1, made, [label(id, y, START) for id, y in enumerate(truth)]).result()
    evaluator = Evaluator()
    evaluator.update_many(truth, score=scores)
    assert found.operating_points == [evaluator.result().at(precision=0.8)]
    assert found.classes == evaluator.result().classes
    with pytest.raises(SettingsError, match="compare does not apply on Spark"):
        fake_spark(compare="v1,v2")
