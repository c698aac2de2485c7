"""Python's own rotating logger in another process, so that renames land in the middle of a look."""

import subprocess
import sys

import pytest

from streameval.sources.tailer import source as tailer
from tests.sources.rig import Rig, rows

LINES = 1500
LOGGER = """
import gzip, logging.handlers, os, shutil, sys, time

path, lines, way = sys.argv[1:]

def compress(source, target):
    with open(source, "rb") as plain, gzip.open(target, "wb") as packed:
        shutil.copyfileobj(plain, packed)
    os.remove(source)

def copy_and_truncate(source, target):
    shutil.copy(source, target)
    os.truncate(source, 0)

handler = logging.handlers.RotatingFileHandler(path, maxBytes=1000, backupCount=100)
handler.rotator = {"gzip": compress, "copy": copy_and_truncate}.get(way)
handler.namer = lambda name: name + ".gz" * (way == "gzip")
for number in range(int(lines)):
    handler.emit(logging.makeLogRecord({"msg": '{"id":%d}' % number}))
    time.sleep(0.002 * (number % 20 == 0))
"""


@pytest.mark.parametrize("way", ["rename", "gzip", "copy"])
@pytest.mark.parametrize("whole_folder", [False, True])
def test_a_racing_writer_loses_and_repeats_nothing(tmp_path, monkeypatch, way, whole_folder):
    monkeypatch.setattr(tailer, "_LOOK_SECONDS", (0.0, 0.0))
    rig = Rig(tmp_path if whole_folder else tmp_path / "app.log")
    command = [sys.executable, "-c", LOGGER, tmp_path / "app.log", str(LINES), way]
    with subprocess.Popen(command) as writer:
        while writer.poll() is None:
            rig.read_once()
    assert writer.returncode == 0
    rig.read(3)
    assert sorted(rig.read(3)) == sorted(rows(0, LINES))
    assert not rig.rejected
