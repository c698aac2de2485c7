"""A tailer on real files with a clock that the test moves, and writers that rotate logs."""

import gzip
import os
import shutil
import time
from collections import Counter
from pathlib import Path

from streameval.batch import Chunk
from streameval.sources.paths import FilePattern
from streameval.sources.tailer.source import Tailer
from streameval.status import Rejection


class Rig:
    def __init__(self, *sources):
        self.sources = sources
        self.ahead = 0.0
        self.pieces = []
        self._stored, self._pieces_stored = {}, 0
        self.tailer = None
        self.start()
        self.commit()

    def start(self):
        patterns = [FilePattern(str(source)) for source in self.sources]
        self.tailer = Tailer(patterns, lambda: time.time() + self.ahead)
        self.tailer.start(self._stored)

    def commit(self):
        merged = self._stored | self.tailer.changes()
        self._stored = {key: value for key, value in merged.items() if value is not None}
        self._pieces_stored = len(self.pieces)

    def crash(self):
        self.tailer.close()
        del self.pieces[self._pieces_stored :]

    def stop(self):
        self.commit()
        self.tailer.close()

    def read_once(self, seconds=0.0):
        self.ahead += seconds
        pieces = self.tailer.read()
        self.pieces += pieces
        return pieces

    def read(self, seconds=0.3):
        """Let time pass, read all there is, and return every line so far."""
        self.read_once(seconds)
        while self.read_once() or self.tailer.behind:
            pass
        return self.lines

    @property
    def chunks(self):
        return [piece for piece in self.pieces if isinstance(piece, Chunk)]

    @property
    def lines(self):
        return [line for chunk in self.chunks for line in chunk.data.decode().splitlines()]

    @property
    def rejected(self):
        return Counter(each.reason for each in self.pieces if isinstance(each, Rejection))

    def status(self):
        return self.tailer.statuses()[0]


def rows(start, stop):
    return [f'{{"id":{number}}}' for number in range(start, stop)]


def text(lines):
    return "".join(line + "\n" for line in lines)


def append(path, lines):
    with open(path, "a") as file:
        file.write(lines if isinstance(lines, str) else text(lines))


def compress(path):
    with open(path, "rb") as plain, gzip.open(f"{path}.gz", "wb") as packed:
        shutil.copyfileobj(plain, packed)
    os.remove(path)


def rotation_steps(path, copy=False, gzipped=False):
    """Rotate as logrotate does, yielding wherever a reader might look in between."""
    earlier = sorted(path.parent.glob(path.name + ".[0-9]*"), key=_number, reverse=True)
    for each in earlier:
        ending = ".gz" if each.suffix == ".gz" else ""
        each.rename(f"{path}.{_number(each) + 1}{ending}")
    yield
    first = Path(f"{path}.1")
    if copy:
        yield from _write_in_halves(first, path.read_bytes())
        os.truncate(path, 0)
    else:
        path.rename(first)
        yield
        path.touch()
    yield
    if gzipped:
        yield from _write_in_halves(Path(f"{first}.gz"), gzip.compress(first.read_bytes()))
        first.unlink()


def rotate(path, **how):
    for _ in rotation_steps(path, **how):
        pass


def _write_in_halves(path, data):
    with open(path, "wb", buffering=0) as file:
        for half in (data[: len(data) // 2], data[len(data) // 2 :]):
            file.write(half)
            yield


def _number(path):
    return int(path.name.removesuffix(".gz").rpartition(".")[2])
