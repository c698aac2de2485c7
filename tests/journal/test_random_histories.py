"""Whatever happens to files, and whenever ``watch`` is killed, its totals are a plain dict's."""

import os
import random
import shutil
import time
from collections import Counter
from itertools import count

import pytest

from tests.pipeline.watcher import Watcher, confusion
from tests.sources.rig import append, rotate, text

SEEDS = range(int(os.environ.get("STREAMEVAL_HISTORY_SEEDS", "8")))
DAY = 86_400


class File:
    """A CSV file, and the latest version of every row that it has held."""

    def __init__(self, path, columns, chance):
        self.path, self.columns, self.chance = path, columns, chance
        self.rows, self.ids = {}, []
        self.copies = count()
        path.parent.mkdir()
        self.export()

    def lines(self, ids):
        return [",".join(str(self.rows[each][name]) for name in self.columns) for each in ids]

    def append(self, rows):
        ids = [row["id"] for row in rows]
        self.rows |= {row["id"]: dict(row) for row in rows}
        self.ids += ids
        append(self.path, self.lines(ids))

    def export(self, pause=lambda: None):
        data = text([",".join(self.columns), *self.lines(self.ids)])
        if self.chance.random() < 0.5:
            self.path.with_suffix(".tmp").write_text(data)
            if self.path.exists() and self.chance.random() < 0.3:
                self.path.rename(f"{self.path}~")
            self.path.with_suffix(".tmp").rename(self.path)
        else:
            cut = data.find("\n", self.chance.randrange(len(data))) + 1
            self.path.write_text(data[:cut])
            pause()
            append(self.path, data[cut:])

    def edit(self, pause):
        column = self.chance.choice([c for c in ("label", "prediction") if c in self.columns])
        for each in self.chance.sample(self.ids, min(3, len(self.ids))):
            self.rows[each][column] = self.chance.randrange(3)
        self.export(pause)

    def shuffle(self, pause):
        self.chance.shuffle(self.ids)
        self.export(pause)

    def trim(self, pause):
        del self.ids[: self.chance.randint(0, len(self.ids))]
        self.export(pause)

    def copy(self, _):
        name = self.chance.choice(["a.csv.orig", "#a.csv#", f"copy{next(self.copies)}.csv"])
        if len(self.ids) > 20:
            shutil.copy(self.path, self.path.with_name(name))

    def rotate(self, _):
        rotate(self.path, copy=self.chance.random() < 0.5, gzipped=self.chance.random() < 0.5)
        self.ids = []
        append(self.path, [",".join(self.columns)])


@pytest.mark.parametrize("seed", SEEDS)
def test_the_totals_are_those_of_the_latest_version_of_every_row(tmp_path, seed):
    chance, numbers, now = random.Random(seed), count(), int(time.time())
    joined, timed = seed % 2 == 1, seed % 4 > 1
    shared = ["id", *["time"] * timed]
    log = File(
        tmp_path / "log" / "a.csv", [*shared, "prediction", *["label"] * (not joined)], chance
    )
    labels = File(tmp_path / "labels" / "a.csv", [*shared, "label"], chance) if joined else log
    options = {"labels": [str(labels.path.parent)]} if joined else {}
    late = {log: [], labels: []}

    def write():
        """New rows, some from weeks ago. Each side may be held back, to be backfilled later."""
        age = chance.choice([0, 0, 20 * DAY, 60 * DAY])
        rows = [
            {"id": f"r{next(numbers)}", "time": now - age}
            | {name: chance.randrange(3) for name in ("label", "prediction")}
            for _ in range(chance.choice([1, 5, 40, 300]))
        ]
        for file, waiting in late.items():
            waiting.append(rows)
            while waiting and chance.random() < 0.7:
                file.append(waiting.pop(chance.randrange(len(waiting))))

    with Watcher(log.path.parent, state=str(tmp_path / "state"), **options) as watch:

        def pause():
            chance.choice([watch.kill, watch.start, watch.settle, lambda: None])()

        watch.settle()
        for _ in range(25):
            write()
            file = chance.choice([log, labels])
            act = chance.choice(
                [file.edit, file.edit, file.shuffle, file.trim, file.copy, file.rotate]
            )
            if act == file.trim:
                watch.settle()  # A row that goes before it is read is not expected.
            time.sleep(chance.random() * 0.02)
            act(pause)
            if act == file.copy:
                watch.settle()  # Once the two differ, nothing shows that one was a copy.
            chance.choice([watch.kill, watch.start])()
        for file, waiting in late.items():
            file.append([row for rows in waiting for row in rows])
        results = watch.settle()

    expected = Counter(
        (labels.rows[id]["label"], row["prediction"]) for id, row in log.rows.items()
    )
    assert confusion(results) == expected
    assert timed or confusion(results, "24h") == expected
    assert not results["records"]["rejected"]
