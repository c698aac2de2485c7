"""Writes, rotations and ``kill -9`` at random, against a join done with two dicts.

STREAMEVAL_KILLS sets the number of kills; 100 takes a few minutes.
"""

import json
import os
import random
import time
from collections import Counter

import pytest

from tests.sources.rig import append, rotation_steps
from tests.support import eventually, watching

KILLS = int(os.environ.get("STREAMEVAL_KILLS", "4"))
CLASSES = ("cat", "dog", "owl")


class World:
    """A model's JSON log and a CSV of labels that come early, late, twice or never."""

    def __init__(self, folder, chance):
        self.chance = chance
        self.log, self.labels = folder / "predictions.jsonl", folder / "labels.csv"
        self.predicted, self.truth = {}, {}
        self.written = Counter()
        self._waiting = {self.log: [], self.labels: []}
        self._half = dict.fromkeys(self._waiting, "")
        self._rotating = {}
        self._ids = 0

    def act(self):
        path = self.chance.choice(list(self._waiting))
        if path in self._rotating:
            if next(self._rotating[path], "done") == "done":
                del self._rotating[path]
        elif self.chance.random() < 0.04 and path.exists() and not self._half[path]:
            copy, gzipped = (self.chance.random() < 0.5 for _ in range(2))
            self._rotating[path] = rotation_steps(path, copy, gzipped)
        else:
            self._invent(self.chance.choice([1, 5, 200]))
            self._write(path, self.chance.random(), cut=self.chance.random() < 0.3)

    def finish(self):
        for steps in self._rotating.values():
            list(steps)
        for path in self._waiting:
            self._write(path, 1.0, cut=False)

    def _invent(self, count):
        chance = self.chance
        for _ in range(count):
            self._ids += 1
            name, luck = f"r{self._ids}", chance.random()
            if luck > 0.02:
                self.predicted[name] = chance.choice(CLASSES)
                line = json.dumps({"id": name, "prediction": self.predicted[name]})
                self._waiting[self.log].append(line)
            if luck < 0.9:
                self.truth[name] = chance.choice(CLASSES)
                repeats = 2 if 0.5 < luck < 0.52 else 1
                self._waiting[self.labels] += [f"{name},{self.truth[name]}"] * repeats
                self.written["duplicates"] += repeats - 1
            if luck > 0.99:
                self._waiting[self.log].append(f"Traceback {name} (most recent call last)")
                self.written["junk"] += 1

    def _write(self, path, share, cut):
        waiting = self._waiting[path]
        self.chance.shuffle(waiting)
        size = round(len(waiting) * share)
        lines, self._waiting[path] = waiting[:size], waiting[size:]
        self.written["lines"] += size
        if path == self.labels and not (path.exists() and path.stat().st_size):
            append(path, ["id,label"])
        data = self._half[path] + "".join(line + "\n" for line in lines)
        end = len(data) - 5 if cut and lines else len(data)
        append(path, data[:end])
        self._half[path] = data[end:]


@pytest.mark.timeout(120 + 20 * KILLS)
def test_kills_and_rotations_leave_exactly_the_counts_of_a_plain_join(tmp_path):
    chance = random.Random(2027)
    world = World(tmp_path, chance)
    arguments = (world.log, "--labels", world.labels, "--state", tmp_path / "state")
    for _ in range(KILLS):
        with watching(*arguments) as watch:
            # Long enough for none, one or two checkpoints.
            for _ in range(chance.randint(1, 120)):
                world.act()
                time.sleep(0.02)
            assert watch.process.poll() is None, watch.log()
            watch.process.kill()
        for _ in range(chance.choice([0, 10, 60])):
            world.act()
    world.finish()
    with watching(*arguments) as watch:
        eventually(lambda: watch.results()["records"]["read"] >= world.written["lines"])
        eventually(lambda: not any(each["bytes_behind"] for each in watch.results()["sources"]))
        final = watch.results()

    matched = world.predicted.keys() & world.truth.keys()
    pairs = Counter((world.truth[name], world.predicted[name]) for name in matched)
    total = next(result for result in final["results"] if result["window"] is None)
    assert {(c["label"], c["prediction"]): c["count"] for c in total["confusion"]} == pairs
    records = final["records"]
    assert records["read"] == world.written["lines"]
    assert records["pending"] == len(world.predicted) - len(matched)
    assert records["unmatched_labels"] == len(world.truth) - len(matched)
    assert records["duplicates"] == world.written["duplicates"]
    assert sum(records["rejected"].values()) == world.written["junk"]
    assert len(list(tmp_path.glob("*.[0-9]*"))) >= KILLS
