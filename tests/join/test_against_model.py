"""Random streams give what a plain model of the rules gives, across restarts and batchings."""

import copy
import random

import pytest

from tests.join.driver import Driver, Label, Prediction
from tests.join.model import Model

WAITS = {"champion": 40.0, "shadow": 15.0}
SEEDS = range(24)


class Stream:
    """Few ids and coarse times, so that every kind of collision is common."""

    def __init__(self, seed, ids):
        self.random = random.Random(seed)
        self.ids = ids
        self.untimed = self.random.choice([0, 0, 0.2, 1])
        self.untimed_labels = self.random.choice([0, 0, 0.3, 1])
        self.sent = {Prediction: [], Label: []}

    def records(self, now):
        kind = self.random.choice([Prediction, Label])
        records = [self._record(kind, now) for _ in range(self.random.randint(1, 6))]
        self.sent[kind] += records
        return records

    def _record(self, kind, now):
        pick, chance = self.random.choice, self.random.random
        if self.sent[kind] and chance() < 0.15:
            return pick(self.sent[kind])
        id, weight = str(self.random.randrange(self.ids)), pick([1.0, 1.0, 1.0, 2.5])
        time = now - self.random.randrange(20)
        if kind is Label:
            return Label(
                id, pick("abc"), None if chance() < self.untimed_labels else time, None, weight
            )
        time = None if chance() < self.untimed else time
        version = None if 0 < self.untimed < 1 else pick([None, None, "2"])
        return Prediction(id, pick("ab"), time, pick(list(WAITS)), version, weight)


def start(directory, seed, live=True):
    assumed = {"shadow": "z"} if seed % 2 else {}
    shadow = {"label_wait": "15s", "assume_label": assumed.get("shadow")}
    # A small budget makes short segments; the stream never fills it.
    driver = Driver(
        directory, live, label_wait="40s", models={"shadow": shadow}, disk_budget="160KB"
    )
    return driver, Model(WAITS, assumed, live)


def send(driver, model, records, backlog, flush):
    for serial, record in enumerate(records, driver.read):
        if isinstance(record, Label):
            model.label(record, serial, driver.now, backlog)
        else:
            model.predict(record, serial, driver.now)
    driver.send(*records, backlog=backlog, flush=flush)


def labels_and_weights(outcomes):
    return {serial: outcome[:2] for serial, outcome in outcomes.items()}


def assert_agree(driver, model):
    assert labels_and_weights(driver.gauges) == model.gauges
    assert driver.counts() == model.totals()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_live_join_follows_the_model_through_crashes(tmp_path, seed):
    driver, model = start(tmp_path, seed)
    stream = Stream(seed, ids=(4, 25, 120)[seed % 3])
    chance, saved = stream.random.random, None
    for _ in range(70):
        driver.now += stream.random.choice([0, 1, 1, 2, 9])
        backlog = chance() < 0.2
        records = stream.records(driver.now)
        for record in records:
            send(driver, model, [record], backlog, flush=True)
        if chance() < 0.4:
            driver.advance()
            model.advance(driver.now)
        assert_agree(driver, model)
        if chance() < 0.2:
            driver.checkpoint()
            memory = {k: v for k, v in vars(driver).items() if k not in ("join", "now")}
            saved = copy.deepcopy((memory, model)), driver.status
        elif saved and chance() < 0.1:
            memory, model = copy.deepcopy(saved[0])
            vars(driver).update(memory)
            driver.reopen()
            assert driver.status.models == saved[1].models
    assert labels_and_weights(driver.first) == model.first
    assert len(driver.accepted) == len(set(driver.accepted)) > 0
    assert driver.status.evicted == 0


@pytest.mark.parametrize("seed", SEEDS)
def test_batching_does_not_change_the_result(tmp_path, seed):
    live = seed % 4 != 0
    driver, model = start(tmp_path, seed, live)
    stream = Stream(seed, ids=(6, 40, 200)[seed % 3])
    # Whether an untimed label repeats the last depends on the uses of its id known by then.
    stream.untimed = 1 if stream.untimed_labels else stream.untimed
    for _ in range(90):
        driver.now += 1
        backlog = not live or stream.random.random() < 0.2
        send(driver, model, stream.records(driver.now), backlog, stream.random.random() < 0.15)
    driver.finish()
    if not live:
        model.finish()
    assert_agree(driver, model)
