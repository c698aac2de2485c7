"""Which label goes to which prediction, and what counts as a repeat."""

import numpy as np
import pyarrow as pa
import pytest

from streameval.batch import Batch, Names
from streameval.join import Join, encoding, step
from streameval.settings import load_settings
from tests.join.driver import DAY, SOURCES, Driver, Label, Prediction, to_batch


@pytest.fixture(params=[True, False], ids=["one at a time", "together"])
def play(request):
    """Send records in this order, joining each as it comes or all at the end."""

    def run(*records, backlog=False, **options):
        driver = Driver(**options)
        for record in records:
            driver.send(record, flush=request.param, backlog=backlog)
        driver.finish()
        return driver

    return run


def test_either_side_may_come_first(play):
    driver = play(Prediction("a"), Label("a", "x"), Label("b", "y"), Prediction("b"), Label("c"))
    assert driver.labels == {0: "x", 3: "y"}
    assert driver.counts() == {"evaluated": 2, "matched_labels": 2, "unmatched_labels": 1}


def test_a_repeated_record_counts_once(play):
    driver = play(*[Prediction("a", time=1), Label("a", time=2), Prediction("b"), Label("b")] * 3)
    assert driver.accepted == [0, 2]
    assert driver.counts() == {"evaluated": 2, "matched_labels": 2, "duplicates": 8}


def test_gauges_follow_a_correction_and_the_first_label_is_kept(play):
    driver = play(Prediction("a", time=1), Label("a", "x", 2), Label("a", "y", 3))
    assert driver.first == {0: ("x", 1.0, 2)}
    assert driver.gauges == {0: ("y", 1.0, 3)}


def test_the_latest_label_wins_by_time_before_position(play):
    driver = play(Prediction("a", time=1), Label("a", "new", 9), Label("a", "old", 2))
    assert (driver.labels, driver.corrections) == ({0: "new"}, 0)
    assert driver.counts() == {"evaluated": 1, "matched_labels": 2}


def test_an_untimed_label_may_change_back(play):
    driver = play(Prediction("a"), Label("a", "x"), Label("a", "y"), Label("a", "x"))
    assert driver.labels == {0: "x"}


def test_a_label_confirmed_later_is_no_correction(play):
    driver = play(Prediction("a", time=1), Label("a", "x", 2), Label("a", "x", 5))
    assert (driver.gauges, driver.corrections) == ({0: ("x", 1.0, 2)}, 0)


def test_one_label_serves_champion_and_shadow(play):
    driver = play(
        Prediction("a", time=1, model="champion"),
        Prediction("a", time=1, model="champion", version="canary"),
        Label("a", "x", 5),
        Prediction("a", time=60, model="shadow"),
    )
    assert driver.labels == {0: "x", 1: "x", 3: "x"}
    assert driver.counts() == {"evaluated": 3, "matched_labels": 1}


@pytest.mark.parametrize("lag", [-0.02, 0.02, 45])
@pytest.mark.parametrize("label_time", [None, 100.01, 500])
def test_one_label_serves_a_shadow_version_that_logs_a_little_apart(play, lag, label_time):
    driver = play(
        Prediction("a", time=100, version="v1"),
        Label("a", "x", label_time),
        Prediction("a", time=100 + lag, version="v2"),
        backlog=True,
    )
    assert driver.labels == {0: "x", 2: "x"}


def test_a_shadow_version_shares_only_the_nearest_use_of_an_id(play):
    scored = (("v1", 10), ("v2", 19.9), ("v1", 20), ("v1", 30), ("v2", 100))
    driver = play(
        *(Prediction("a", time=time, version=version) for version, time in scored),
        *(Label("a", str(time), time) for time in (15, 25, 35, 105)),
    )
    assert driver.labels == {0: "15", 1: "25", 2: "25", 3: "35", 4: "105"}


def test_a_model_with_its_own_labels_takes_no_others(play):
    driver = play(
        Prediction("a", model="spam"),
        Prediction("a", model="fraud"),
        Label("a", "own", model="fraud"),
        Label("a", "shared"),
        models={"fraud": {"labels": ["chargebacks.csv"]}},
    )
    assert driver.labels == {0: "shared", 1: "own"}


def test_a_label_goes_to_the_latest_use_of_its_id_before_it(play):
    uses = [Prediction("a", time=time) for time in (10, 20, 30)]
    driver = play(*uses, Label("a", "second", 29), Label("a", "first", 10))
    assert driver.labels == {0: "first", 1: "second"}


def test_a_label_moves_when_the_use_it_is_for_is_read_late(play):
    driver = play(Prediction("a", time=10), Label("a", "x", 25), Prediction("a", time=20))
    assert driver.labels == {2: "x"}
    assert driver.counts() == {"evaluated": 1, "pending": 1, "matched_labels": 1}


def test_untimed_labels_follow_the_order_of_reading(play):
    driver = play(Prediction("a", time=10), Label("a"), Prediction("a", time=20), Label("a"))
    assert driver.labels == {0: "1", 2: "1"}


def test_predictions_that_cannot_be_told_apart_are_rejected_with_their_line(play):
    driver = play(Prediction("a", "x"), Prediction("b"), Prediction("a", "y"), Label("a"))
    (rejection,) = driver.rejections
    assert (rejection.reason, rejection.line) == ("id_conflict", 3)
    assert rejection.file == rejection.source == "predictions.jsonl"
    assert "'a'" not in rejection.detail
    assert driver.labels == {0: "1"}


@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize("live", [True, False])
def test_an_old_untimed_label_that_fits_two_uses_is_rejected(play, place, live):
    records = [Prediction("a", time=10), Prediction("a", time=20)]
    records.insert(place, Label("a"))
    assert play(*records, backlog=True, live=live).counts() == {"pending": 2, "id_conflict": 1}


def test_a_label_stays_when_its_id_is_used_again_after_it_was_read():
    driver = Driver()
    driver.send(Prediction("a", time=10), backlog=True)
    driver.send(Label("a"), backlog=True)
    driver.now += DAY
    driver.send(Prediction("a", time=driver.now))
    assert driver.counts() == {"evaluated": 1, "pending": 1, "matched_labels": 1}


def test_a_weight_comes_from_either_side(play):
    predictions = [Prediction("a", weight=2), Prediction("b"), Prediction("c", weight=5)]
    driver = play(*predictions, Label("a"), Label("b", weight=3), Label("c", weight=5))
    assert [weight for _, weight, _ in driver.gauges.values()] == [2, 3, 5]


@pytest.mark.parametrize("live", [True, False])
def test_a_prediction_may_bring_its_own_label(play, live):
    driver = play(
        Prediction(None, label="x"),
        Prediction(None, label="x"),
        Prediction("a", label="x"),
        Prediction("a", label="x"),
        Prediction("a", model="shadow"),
        Prediction("b", label="x"),
        Label("b", "corrected"),
        Prediction("c"),
        Prediction("c", label="logged again"),
        Prediction("c", "other", label="refused"),
        Prediction(None),
        live=live,
    )
    assert driver.labels == {0: "x", 1: "x", 2: "x", 5: "corrected", 7: "logged again"}
    rejected = {"id_conflict": 1, "missing_id": 1}
    assert driver.counts() == {
        "evaluated": 5,
        "pending": 1,
        "duplicates": 2,
        "matched_labels": 1,
        **rejected,
    }


def test_an_outcome_is_known_at_its_labels_time_or_when_the_pair_was_complete():
    driver = Driver()
    start = driver.now
    driver.send(Prediction("timed"), Prediction("read"), Prediction("old"), backlog=True)
    driver.send(Label("timed", time=5), Label("read"), Label("early"))
    driver.send(Label("old"), backlog=True)
    driver.now += 60
    driver.send(Prediction("early"), Prediction("fast clock"))
    driver.send(Label("fast clock", time=driver.now + 100))
    known_at = {serial: outcome[2] for serial, outcome in driver.gauges.items()}
    assert known_at == {0: 5, 1: start, 2: None, 7: start + 60, 8: start + 60}


def test_a_report_hands_on_final_labels_by_prediction_time():
    driver = Driver(live=False)
    driver.send(*(Prediction(str(n), time=time) for n, time in enumerate([30, 10, 30, 20])))
    driver.send(
        *(Label(str(n), "wrong", 99 * DAY) for n in (2, 0, 3, 1)), Label("3", "x", 100 * DAY)
    )
    driver.advance()
    assert not driver.gauges
    driver.finish()
    assert list(driver.labels.items()) == [(1, "wrong"), (3, "x"), (0, "wrong"), (2, "wrong")]


def test_every_column_survives_the_disk_as_the_records_change_shape():
    def batch(id, serial, **columns):
        return to_batch([Prediction(id, time=serial)], 0, False, serial).replace(**columns)

    predictions = [
        batch("a", 0, score=np.array([0.1 + 0.2])),
        batch("b", 1, scores=np.array([[0.3, 0.7]]), score_classes=("cat", "dog")),
        batch("c", 2, scores=np.array([[0.9, 0.1]]), score_classes=("owl", "cat")),
        batch("d", 3, confidence=np.array([0.6]), slices={"a/b:c": Names.constant("é", 1)}),
    ]
    join = Join(load_settings(), None, True, SOURCES)
    for each in predictions:
        list(join.add(each, "predictions", "p", "p", 9))
        list(join.flush(9))
    list(join.add(to_batch([Label(id) for id in "abcd"], 9, False, 0), "labels", "l", "l", 9))
    (joined,) = join.flush(9)
    expected = Batch.concat(predictions)
    assert joined.outcomes.score_classes == expected.score_classes
    for column in ("score", "scores", "confidence", "time", "serial"):
        np.testing.assert_array_equal(getattr(joined.outcomes, column), getattr(expected, column))
    assert joined.outcomes.slices["a/b:c"].to_list() == [None, None, None, "é"]


def test_ids_whose_hashes_share_their_indexed_bits_stay_apart(monkeypatch):
    def close_together(ids):
        return np.array([int(id) for id in ids.to_pylist()], np.uint64) + np.uint64(7 << 50)

    monkeypatch.setattr("streameval.join.validation.hash_ids", close_together)
    driver = Driver()
    driver.send(*(Prediction(str(n)) for n in range(5)))
    driver.send(Label("3", "x"), Label("9"), Label("1", "y"))
    assert driver.labels == {3: "x", 1: "y"}


def test_the_hash_of_an_id_never_changes():
    assert encoding.hash_ids(pa.array(["x", "", "abc"])[1:]).tolist() == [
        0x2D06800538D394C2,  # the published XXH3 values
        0x78AF5F94892F3950,
    ]


def test_a_step_too_large_for_memory_is_split_with_the_same_result(monkeypatch):
    monkeypatch.setattr(step, "_GATHER_BYTES", 2000)
    driver = Driver()
    driver.send(*(Prediction(str(n % 20), time=n) for n in range(200)))
    driver.send(*(Label(str(n % 20), str(n), n + 5) for n in range(200)))
    assert driver.labels == {n: str(n) for n in range(200)}


def test_a_split_step_keeps_its_outcomes_in_the_order_of_their_labels(monkeypatch):
    monkeypatch.setattr(step, "_GATHER_BYTES", 2000)
    driver = Driver()
    driver.send(*(Prediction(str(n)) for n in range(200)))
    driver.send(*(Label(str(n)) for n in reversed(range(200))))
    assert list(driver.first) == list(reversed(range(200)))


def test_an_id_used_without_end_is_refused_and_costs_no_other(monkeypatch):
    monkeypatch.setattr(step, "MAX_RECORDS_PER_ID", 10)
    driver = Driver()
    driver.send(*(Prediction("same", time=n) for n in range(10)))
    driver.send(Prediction("same", time=11), Prediction("other"), flush=False)
    driver.send(Label("other"))
    assert driver.counts() == {"pending": 10, "id_overused": 1, "evaluated": 1, "matched_labels": 1}


def test_too_many_names_cost_a_slice_its_value_and_a_class_its_record(monkeypatch):
    monkeypatch.setattr(encoding, "MAX_NAMES", 2)
    driver = Driver()
    driver.send(*(Prediction(id, version=id) for id in "abc"))
    driver.send(Label("a", "x"), Label("c", "y"), Label("b", "z"))
    assert driver.labels == {0: "x", 2: "y"}
    assert driver.counts()["too_many_classes"] == 1
    assert "'version' has over" in driver.status.notes[0]


def test_when_no_label_matches_the_shape_of_each_sides_ids_is_shown():
    driver = Driver()
    driver.send(Prediction("order-17"))
    assert not driver.status.notes
    driver.send(Label("17"))
    (note,) = driver.status.notes
    assert "'aaaaa-99' and a label's like '99'" in note
    assert "17" not in note
    driver.send(Label("order-17"))
    assert not driver.status.notes
    driver.send(*(Label(f"new-{n}") for n in range(1000)))
    assert "the last 1,000 labels" in driver.status.notes[0]


def test_label_delays_are_counted_once_for_each_prediction():
    driver = Driver()
    driver.send(*(Prediction(id, time=100) for id in "abcd"))
    delays = {"a": -5, "b": 60, "c": 61, "d": 91 * DAY}
    driver.send(*(Label(id, time=100 + delay) for id, delay in delays.items()))
    driver.send(Label("a", "corrected", 500))
    model = driver.status.models["default"]
    assert model.delay_counts == (1, 0, 1, 1, *[0] * 10, 1)
    assert model.delay_sum_seconds == 121 + 91 * DAY


def test_figures_are_withheld_while_one_class_has_all_of_the_few_labels():
    driver = Driver(ignore_label="unsure")
    driver.send(*(Prediction(str(n)) for n in range(20)))
    assert not driver.join.withheld()
    driver.send(Label("0", "Fraud"), Label("1", "fraud"), Label("2", "unsure"))
    driver.send(Label("1", "reversed"))
    note = driver.join.withheld()["default"]
    assert note.startswith("Corrections aside, the only label given so far is 'Fraud'")
    assert "--assume-label" in note
    driver.send(Label("3", "fine"))
    assert not driver.join.withheld()


def test_one_class_is_not_withheld_when_most_predictions_have_a_label():
    driver = Driver()
    driver.send(*map(Prediction, "abc"))
    driver.send(Label("a"), Label("b"))
    assert not driver.join.withheld()
