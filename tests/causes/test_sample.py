import numpy as np
import pytest

from streameval import Monitor
from streameval.batch import Batch, Matrix, Names, Table
from streameval.causes import Sampler, with_origin
from streameval.causes.store import SampleStore
from streameval.settings import load_settings
from streameval.state import Store
from streameval.status import SourceStatus
from tests.causes.streams import flights


def outcomes(size, error_rate=0.1, seed=0):
    wrong = (np.random.default_rng(seed).random(size) < error_rate).astype(np.int32)
    return Batch(size, Names(wrong * 0, ("0", "1")), Names(wrong, ("0", "1")))


def sampled(sampler, batch, backlog=False, width=100):
    def load(rows):
        values = np.zeros((len(rows), width), np.float32)
        return Table(len(rows), {"numbers": Matrix(values, tuple(map(str, range(width))))})

    return sampler.sample(batch, width, load, backlog)


def test_a_backlog_gives_few_rows_but_all_its_rare_errors_and_right_sums():
    batch = outcomes(2_000_000, 0.001)
    sample = sampled(Sampler(load_settings()), batch).sample
    rows, table = sample.rows, sample.table
    assert len(rows) < 0.025 * batch.size
    assert batch.prediction.codes[rows].sum() == batch.prediction.codes.sum()
    assert table["stands_for"].sum() == pytest.approx(batch.size, rel=0.001)
    assert abs(np.mean(rows % 2) - 0.5) < 0.02


def test_a_backlog_of_known_size_is_sampled_evenly():
    sampler = Sampler(load_settings())
    sampler.expect([SourceStatus("log", "predictions", bytes_behind=100 * 1_000_000)])
    parts = [
        sampler.sample(outcomes(50_000, seed=n), 100, lambda rows: Table(len(rows)), True, 100)
        for n in range(20)
    ]
    sizes = [len(part.sample.rows) for part in parts]
    assert 700 < min(sizes) <= max(sizes) < 900


def test_the_sample_does_not_depend_on_the_batches():
    batch, sampler = outcomes(50_000), Sampler(load_settings())
    parts = [sampled(sampler, batch[start : start + 777]) for start in range(0, batch.size, 777)]
    whole = sampled(Sampler(load_settings()), batch)
    assert Batch.concat(parts).sample.rows.tolist() == whole.sample.rows.tolist()


def test_a_slow_model_keeps_every_row_even_after_a_backlog():
    now = 0
    sampler = Sampler(load_settings(), lambda: now)
    sampled(sampler, outcomes(500_000), backlog=True)
    for now in range(300):
        assert len(sampled(sampler, outcomes(100, seed=now)).sample.rows) == 100


def test_a_full_store_keeps_to_its_budget_its_sums_and_rows_whose_labels_are_late():
    store, stored, now, lag = SampleStore(live=True), {}, 0, 60
    store.budget_bytes = 2**21
    sampler, waiting, found = Sampler(load_settings(), lambda: now), [], []
    for number in range(200):
        now, first = 60 * number, 1000 * number
        batch = outcomes(1000, seed=number).replace(serial=first + np.arange(1000))
        store.add_predictions(with_origin(sampled(sampler, batch), "", first), first)
        waiting.append(batch)
        if number >= lag:
            labelled = store.attach(waiting.pop(0))
            store.add_outcomes(labelled, first - 1000 * lag)
            found.append(labelled.sample.table["stands_for"] if labelled.sample else [])
        stored = {key: data for key, data in (stored | store.changes()).items() if data}
        assert sum(map(len, stored.values())) < store.budget_bytes
    late = np.concatenate(found[-50:])
    assert len(late) > 700
    assert late.sum() == pytest.approx(50_000, rel=0.1)
    again = SampleStore(live=True)
    again.restore(stored, 200_000, 140_000)
    before, after = (each.contents().table() for each in (store, again))
    assert before["stands_for"].sum() == pytest.approx(200_000, rel=0.1)
    for name in ("serial", "stands_for", "label", "prediction", "outcome"):
        assert before[name].tolist() == after[name].tolist()


def test_consumers_get_ids_and_fields_through_the_join_and_corrections_count(tmp_path):
    with Monitor(state=tmp_path) as monitor:
        for number in range(30):
            monitor.log_prediction(
                f"a{number}", 1, timestamp=1000 + number, age=number, city="Oslo"
            )
    with Monitor(state=tmp_path) as monitor:
        seen, drift = [], monitor._core.models["default"].drift
        drift.add_outcomes = lambda batch, now: seen.append(batch)
        monitor.log_label("a7", 0)
        [mistake] = monitor.examples()["default"].mistakes
        monitor.log_label("a7", 1)
        assert monitor.examples()["default"].mistakes == ()
    assert [(each.id, each.time) for each in mistake.examples] == [("a7", 1007)]
    table = seen[0].sample.table
    assert (table["id"].tolist(), table["numbers"].values.tolist()) == ([b"a7"], [[7]])
    assert table["texts"]["city"].to_list() == ["Oslo"]


def test_examples_go_when_their_alert_does(tmp_path):
    def keys():
        store = Store(tmp_path)
        found = [key for key in store.load() if "/causes/alerts/" in key]
        store.close()
        return found

    table = flights()
    with Monitor(state=tmp_path) as monitor:
        monitor.update_many(table["label"], table["prediction"], carrier=table["carrier"])
        assert monitor.examples()["default"].alerts
    assert keys()
    with Monitor(state=tmp_path) as monitor:
        monitor.reset_baseline()
        monitor._core.models["default"].drift._quality.incidents.closed.clear()
    assert not keys()


@pytest.mark.parametrize("feature", ["none", "seats"])
def test_another_feature_option_keeps_the_counts_and_deletes_the_sample(tmp_path, feature):
    table = flights()
    with Monitor(state=tmp_path) as monitor:
        monitor.update_many(table["label"], table["prediction"], carrier=table["carrier"])
        assert "carrier=UA" in monitor.snapshot().alerts[0].explanation.cause
    for _ in range(2):
        with Monitor(state=tmp_path, feature=feature) as monitor:
            assert monitor.result().outcomes == len(table)
            assert monitor.snapshot().alerts[0].explanation.cause == ""
        store = Store(tmp_path)
        assert not any(b"carrier" in data for data in store.load().values())
        store.close()


def test_the_same_feature_option_keeps_the_sample(tmp_path):
    table = flights()
    with Monitor(state=tmp_path, feature="carrier") as monitor:
        monitor.update_many(table["label"], table["prediction"], carrier=table["carrier"])
    with Monitor(state=tmp_path, feature="carrier") as monitor:
        assert "carrier=UA" in monitor.snapshot().alerts[0].explanation.cause
