"""A restart gives exactly the last committed state, or an error that says why it cannot."""

import json
import resource
import subprocess
import sys
from contextlib import contextmanager

import pytest

from streameval.errors import StateError
from streameval.utils import codec
from tests.join.driver import Driver, Label, Prediction
from tests.support import ROOT


@pytest.fixture
def saved(tmp_path):
    """A committed state with sealed and open segments in every log."""
    driver = Driver(tmp_path, disk_budget="200KB")
    driver.send(*(Prediction(str(n), time=n) for n in range(200)))
    driver.send(*(Label(str(n), time=n) for n in range(100)))
    driver.checkpoint()
    return driver


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_kill_9_at_any_moment_changes_nothing(tmp_path):
    command = [sys.executable, "-m", "tests.join.crashing", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    runs = json.loads(done.stdout)
    assert runs["killed"] == runs["calm"]
    assert runs["kills"] >= 5
    assert runs["calm"]["status"]["evicted"] > 0
    assert runs["calm"]["first"] != runs["calm"]["gauges"]


def test_what_was_written_after_the_checkpoint_is_cut_off(saved, tmp_path):
    before, status = contents(tmp_path), saved.status
    saved.send(*(Prediction(f"later {n}") for n in range(6000)))
    assert saved.status.evicted
    saved.join.changes()  # but never committed
    saved.reopen()
    assert (contents(tmp_path), saved.status) == (before, status)


def test_files_from_a_run_that_never_committed_are_replaced(saved, tmp_path):
    (tmp_path / "notes.rows").write_text("not ours")
    driver = Driver(tmp_path)
    driver.send(Label("1"))
    assert driver.counts() == {"unmatched_labels": 1}
    assert contents(tmp_path).keys() == {"notes.rows", "labels-000000000000000.rows"}


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


DAMAGE = {
    "deleted": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-1]),
    "altered": flip_a_bit,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_any_damaged_file_is_named_and_nothing_else_is_touched(saved, tmp_path, damage):
    whole = contents(tmp_path)
    assert len(whole) >= 8
    for name, data in whole.items():
        DAMAGE[damage](tmp_path / name)
        damaged = contents(tmp_path)
        with pytest.raises(StateError, match=f"{name}.*--reset"):
            saved.reopen()
        assert contents(tmp_path) == damaged
        (tmp_path / name).write_bytes(data)
    saved.reopen()
    assert saved.counts() == {"evaluated": 100, "pending": 100, "matched_labels": 100}


def test_any_missing_or_garbled_entry_is_an_error(saved):
    whole = saved.entries
    for key in whole:
        for saved.entries in (whole | {key: b"\xc1"}, {k: v for k, v in whole.items() if k != key}):
            with pytest.raises(StateError, match="--reset"):
                saved.reopen()


def test_a_later_format_is_refused(saved):
    saved.entries["state"] = codec.encode(codec.decode(saved.entries["state"]) | {"format": 99})
    with pytest.raises(StateError, match="format 99"):
        saved.reopen()


@contextmanager
def files_limited_to(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_after_a_failed_write_nothing_commits_and_the_last_state_stands(saved):
    status = saved.status
    with files_limited_to(1500), pytest.raises(StateError, match="cannot write retained rows"):
        saved.send(*(Prediction(f"more {n}") for n in range(100)))
    with pytest.raises(StateError):
        saved.join.changes()
    saved.reopen()
    assert saved.status == status


def test_a_full_disk_at_start_up_is_not_called_damage(saved):
    with files_limited_to(10), pytest.raises(StateError, match="cannot write") as raised:
        saved.reopen()
    assert "--reset" not in str(raised.value)


def test_a_checkpoint_holds_only_what_changed(tmp_path):
    driver, sizes = Driver(tmp_path, disk_budget="3MB"), []
    for step in range(2):
        count = (10, 20_000)[step]
        driver.send(*(Prediction(f"{step}/{n}", version=str(n)) for n in range(count)))
        driver.checkpoint()
        driver.send(Prediction(f"one more {step}", version="0"))
        sizes.append(sum(map(len, driver.checkpoint().values())))
        assert driver.checkpoint() == {}
    assert len(driver.entries) > 100
    assert sizes[1] < sizes[0] + 50


def test_a_temporary_folder_is_removed_on_close(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    driver = Driver()
    driver.send(Prediction("a"))
    assert list(tmp_path.glob("*/*.rows"))
    driver.join.close()
    assert not list(tmp_path.iterdir())
