"""The state file: whole commits, one owner, and clear errors that leave it as it was."""

import os
import random
import re
import shutil
import sqlite3
import subprocess
import tracemalloc
from contextlib import closing

import pytest

from streameval.errors import StateError
from streameval.settings import load_settings
from streameval.state import Store, state_folder
from streameval.utils import codec
from tests.support import COMMAND, ROOT, write_jsonl

ENTRIES = {f"key {number}": random.Random(number).randbytes(3000) for number in range(20)}


@pytest.fixture
def folder(tmp_path):
    with closing(Store(tmp_path / "state")) as store:
        assert store.load() == {}
        store.commit(ENTRIES)
    return tmp_path / "state"


def load(folder):
    with closing(Store(folder)) as store:
        return store.load()


def test_entries_are_written_replaced_and_deleted(folder):
    with closing(Store(folder)) as store:
        store.load()
        store.commit({"key 0": None, "key 1": b"", "never there": None, "caf\udce9\0": b"new"})
    expected = ENTRIES | {"key 1": b"", "caf\udce9\0": b"new"}
    del expected["key 0"]
    assert load(folder) == expected
    assert folder.stat().st_mode & 0o077 == 0


def test_a_commit_in_parts_is_whole_or_absent(folder):
    def in_parts(store, *parts):
        with store.transaction() as write:
            for part in parts:
                write(part)

    with closing(Store(folder)) as store:
        store.load()
        with pytest.raises(AttributeError):
            in_parts(store, {"key 0": None, "key 1": b"lost"}, None)
        in_parts(store, {"key 2": b"a", "new": b"b"}, {}, {"key 2": b"c", "new": None})
    assert load(folder) == ENTRIES | {"key 2": b"c"}


def test_lazy_entries_are_loaded_one_at_a_time(folder):
    large = {f"lazy/{number}": bytes([number]) * 100_000 for number in range(100)}
    with closing(Store(folder)) as store:
        store.load()
        store.commit(large)
    with closing(Store(folder, lazy_prefix="lazy/")) as store:
        tracemalloc.start()
        lazy = codec.unnest(store.load())["lazy"]
        assert all(lazy[name.removeprefix("lazy/")] == large[name] for name in large)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 1e6


def test_an_unchanged_entry_costs_no_write(folder):
    with closing(Store(folder)) as store:
        store.load()
        store.commit(ENTRIES)
        assert sum(each.stat().st_size for each in folder.glob("*-wal")) == 0


def test_a_folder_has_one_owner(folder):
    with closing(Store(folder)), pytest.raises(StateError, match=r"another streameval.*--state"):
        Store(folder)
    assert load(folder) == ENTRIES


def test_damage_anywhere_is_reported_or_harmless_and_is_left_alone(folder):
    path = folder / "streameval.sqlite"
    whole, chance, reported = path.read_bytes(), random.Random(0), 0
    damaged = [b"", whole[:50], whole[: len(whole) // 2], bytes(len(whole)), b"not a database" * 99]
    for at in [*range(0, 100, 3), *chance.sample(range(len(whole)), 150)]:
        damaged.append(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
    for data in damaged:
        path.write_bytes(data)
        try:
            assert load(folder) == ENTRIES
        except StateError:
            reported += 1
            assert path.read_bytes() == data
    assert reported > 60


@pytest.mark.parametrize(("version", "writer"), [(99, "newer"), (2, "unreleased")])
def test_an_unknown_format_is_refused(folder, version, writer):
    with closing(sqlite3.connect(folder / "streameval.sqlite")) as database:
        database.execute(f"PRAGMA user_version = {version}")
    with pytest.raises(StateError, match=f"{writer} streameval"):
        load(folder)


def test_retained_rows_without_their_database_are_damage(folder):
    (folder / "streameval-join").mkdir()
    (folder / "streameval-join" / "rows").touch()
    (folder / "streameval.sqlite").unlink()
    with pytest.raises(StateError, match=r"damaged.*--reset"):
        load(folder)


def test_a_reset_deletes_only_our_own_files(folder):
    (folder / "streameval-join").mkdir()
    (folder / "streameval-join" / "rows").touch()
    (folder / "join").mkdir()
    (folder / "notes.sqlite").write_text("mine")
    (folder / "streameval.sqlite").write_text("damaged")
    with closing(Store(folder)) as store:
        store.reset()
        assert store.load() == {}
    assert not (folder / "streameval-join").exists()
    assert (folder / "notes.sqlite").read_text() == "mine"
    assert (folder / "join").is_dir()


def test_a_state_path_that_is_a_file_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StateError, match=r"cannot open the state.*--state"):
        Store(tmp_path / "file")


def test_the_default_folder_follows_the_sources_not_their_spelling(tmp_path, monkeypatch):
    def folder_of(*sources, **options):
        return state_folder(load_settings(sources=sources, **options))

    monkeypatch.chdir(tmp_path)
    here = folder_of("a.log", "b.log")
    assert folder_of("./b.log", tmp_path / "a.log", by="region", listen=":1") == here
    assert folder_of("a.log", labels="b.log") != here
    assert folder_of("http", listen=":1") != folder_of("http", listen=":2")
    monkeypatch.chdir(tmp_path.parent)
    assert folder_of("a.log", "b.log") != here


def contents(folder):
    return {each.name: each.read_bytes() for each in folder.iterdir() if each.stat().st_size}


def make_format_1(folder):
    with closing(sqlite3.connect(folder / "streameval.sqlite")) as database:
        database.executescript("ALTER TABLE seal DROP COLUMN commits; PRAGMA user_version = 1")
    (folder / "streameval.sqlite-commits").unlink()


def version_of(folder):
    with closing(sqlite3.connect(folder / "streameval.sqlite")) as database:
        return database.execute("PRAGMA user_version").fetchone()[0]


def test_format_1_is_upgraded_by_its_first_commit(folder):
    make_format_1(folder)
    assert (load(folder), version_of(folder)) == (ENTRIES, 1)
    with closing(Store(folder)) as store:
        store.load()
        store.commit({"new": b"1"})
    assert (load(folder), version_of(folder)) == (ENTRIES | {"new": b"1"}, 3)


@pytest.mark.parametrize("upgraded", [False, True])
def test_no_commit_is_silently_lost_with_the_write_ahead_log(folder, tmp_path, upgraded):
    if upgraded:
        make_format_1(folder)
    later = {f"later {number}": b"x" for number in range(5)}
    with closing(Store(folder)) as store:
        store.load()
        for key, value in later.items():
            store.commit({key: value})
        killed = shutil.copytree(folder, tmp_path / "killed")  # The files as kill -9 leaves them.
    log = (killed / "streameval.sqlite-wal").read_bytes()
    places = [*range(0, 60, 5), *random.Random(0).sample(range(len(log)), 40), len(log) - 1]
    flipped = [log[:at] + bytes([log[at] ^ 1]) + log[at + 1 :] for at in places]
    reported = 0
    for number, data in enumerate([None, b"", log[: len(log) // 2], *flipped]):
        copy = shutil.copytree(killed, tmp_path / str(number))
        (copy / "streameval.sqlite-wal").unlink()
        if data is not None:
            (copy / "streameval.sqlite-wal").write_bytes(data)
        before = contents(copy)
        try:
            assert load(copy) == ENTRIES | later
        except StateError:
            reported += 1
            # SQLite itself discards a log in which nothing is readable.
            assert contents(copy).items() <= before.items()
            with pytest.raises(StateError, match="damaged"):
                load(copy)
    assert reported > 40
    assert load(killed) == ENTRIES | later


@pytest.mark.parametrize("name", ["streameval.sqlite", "streameval.sqlite-commits"])
def test_a_missing_file_is_damage(folder, name):
    (folder / name).unlink()
    with pytest.raises(StateError, match=f"{name} is missing"):
        load(folder)


def test_starting_on_a_full_disk_exits_with_the_cause(tmp_path):
    (tmp_path / "disk").mkdir()
    mount = ["unshare", "-rm", "sh", "-ec", 'mount -t tmpfs -o size=2m none disk; eval "$0"']
    if not shutil.which("unshare") or subprocess.run([*mount, ""], cwd=tmp_path).returncode:
        pytest.skip("a small disk cannot be mounted here")
    write_jsonl(tmp_path / "p.jsonl", [{"id": row, "prediction": 1} for row in range(9)])
    write_jsonl(tmp_path / "l.jsonl", [{"id": 1, "label": 1}])
    script = """
        "$1" -c "from tests.pipeline.driving import run_once
run_once('p.jsonl', labels='l.jsonl', state='disk/old')"
        cat /dev/zero > disk/filler || true
        for state in old new; do
            timeout 60 "$@" watch p.jsonl --labels l.jsonl --state disk/$state || echo $?
        done
    """
    done = subprocess.run(
        [*mount, script, *COMMAND],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert done.stdout.split() == ["2", "2"], done.stderr
    assert len(re.findall("error: cannot .*(No space left|disk is full)", done.stderr)) == 2
