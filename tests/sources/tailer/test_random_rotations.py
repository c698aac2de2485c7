"""Random writes, rotations and crashes on real files, against the list of what was written."""

import os
import random
from itertools import count

import pytest

from streameval.sources.tailer import source as tailer
from tests.sources.rig import Rig, append, rotation_steps, text

SEEDS = range(int(os.environ.get("STREAMEVAL_TAILER_SEEDS", "48")))
HEADER = "id,label,prediction"


class Writer:
    """Writes numbered lines, sometimes half of one, and rotates one step at a time."""

    def __init__(self, path, chance, numbers, header):
        self.path, self.chance, self.numbers, self.header = path, chance, numbers, header
        self.written = []
        self.unwritten = ""
        self.rotation = None

    def act(self):
        if self.rotation:
            if next(self.rotation, "done") == "done":
                self.rotation = None
        elif self.chance.random() < 0.25 and self.path.exists() and not self.unwritten:
            copy, gzipped = (self.chance.random() < 0.5 for _ in range(2))
            self.rotation = rotation_steps(self.path, copy, gzipped)
        else:
            self.write(self.chance.choice([0, 1, 1, 2, 5, 60]), whole=self.chance.random() < 0.7)

    def write(self, size, whole):
        if self.header and not (self.path.exists() and self.path.stat().st_size):
            append(self.path, [HEADER])
        shape = "{},1,0" if self.header else '{{"id":{}}}'
        lines = [shape.format(next(self.numbers)) for _ in range(size)]
        self.written += lines
        data = self.unwritten + text(lines)
        # A CSV line cut in its last field looks whole, so it is cut before that.
        end = len(data) if whole or not lines else len(data) - self.chance.randint(3, 5)
        append(self.path, data[:end])
        self.unwritten = data[end:]

    def finish(self):
        while self.rotation:
            self.act()
        self.write(1, whole=True)


@pytest.mark.parametrize("seed", SEEDS)
def test_every_line_is_read_once_whatever_happens(tmp_path, seed, monkeypatch):
    chance, numbers = random.Random(seed), count()
    monkeypatch.setattr(tailer, "MAX_OPEN_FILES", chance.choice([1, 64]))
    header = seed % 2 == 1
    paths = [tmp_path / "a.log", tmp_path / "b.log"]
    sources = [paths, [tmp_path], [tmp_path / "*.log"], [paths[0], tmp_path / "*"]][seed // 2 % 4]
    writers = [Writer(path, chance, numbers, header) for path in paths]
    rig, running = Rig(*sources), True
    for _ in range(200):
        luck = chance.random()
        if luck < 0.6:
            chance.choice(writers).act()
        elif not running:
            if running := luck > 0.85:
                rig.start()
        elif luck < 0.87:
            rig.read_once(chance.choice([0, 0, 0.01]) if luck < 0.7 else 0.26)
            rig.ahead %= 1.0  # Files keep real times, so the clock must stay near them.
        elif luck < 0.95:
            rig.commit()
        else:
            rig.crash()
            running = False
    for writer in writers:
        writer.finish()
    if not running:
        rig.start()
    rig.read(3)
    read = [line for line in rig.read(3) if line != HEADER]
    assert sorted(read) == sorted(line for writer in writers for line in writer.written)
    assert not rig.rejected
    assert all(status["bytes_behind"] == 0 for status in rig.tailer.statuses())
    if header:
        streams = {chunk.stream: "" for chunk in rig.chunks}
        for chunk in rig.chunks:
            streams[chunk.stream] += chunk.data.decode()
        assert all(each.rfind(HEADER) == 0 for each in streams.values())
