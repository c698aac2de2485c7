"""Named entries in one SQLite file. A commit is durable and whole, or it did not happen.

One process holds a folder at a time. Opening checks a checksum over all entries, and that no
commit is missing. Damage is reported, and the files are then left as they were.

Entries that are read on demand have a table of their own, which opening does not read. Whoever
writes one keeps its checksum in an ordinary entry.
"""

import fcntl
import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from xxhash import xxh3_64_intdigest, xxh3_128_intdigest

from streameval.errors import StateError
from streameval.utils.codec import ON_DEMAND
from streameval.utils.releasable import LEAST_BYTES, LazyEntries, OwnedBytes, Releasable

VERSION = 3
_READ_VERSIONS = (1, VERSION)  # those that were released
_DATABASE = "streameval.sqlite"
# SQLite takes a damaged or missing write-ahead log for a shorter one, and so silently goes back to
# an earlier commit. The number of commits is therefore also kept outside it, in this file.
_COMMITS = "streameval.sqlite-commits"
_LOCK = "streameval.lock"
_JOIN = "streameval-join"
_LOCK_WAIT_SECONDS = 1.0  # long enough for a monitor that was just killed to be gone
# Entries are large, and take twice as long to commit in pages of the usual size.
_SCHEMA = f"""
    PRAGMA page_size = 16384;
    PRAGMA journal_mode = OFF;
    PRAGMA auto_vacuum = FULL;
    CREATE TABLE entries (key BLOB PRIMARY KEY, value BLOB NOT NULL);
    CREATE TABLE seal (checksum INTEGER NOT NULL, commits INTEGER NOT NULL);
    INSERT INTO seal VALUES (0, 0);
    PRAGMA user_version = {VERSION};
"""
_ON_DEMAND_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS on_demand (key TEXT PRIMARY KEY, value BLOB NOT NULL)"
)
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")


class Store:
    """Large entries under ``lazy_prefix`` stay on disk until read, so they need the store open."""

    def __init__(self, folder: Path, lazy_prefix: str | None = None) -> None:
        self.folder, self._lazy_prefix = folder, lazy_prefix
        self.join_folder = folder / _JOIN
        self._path = folder / _DATABASE
        self._database: sqlite3.Connection | None = None
        self._files = ExitStack()
        self._using = threading.Lock()  # the connection, which readers' threads share
        self._checksums: dict[int, int] = {}  # by `_short` key
        self._seal = self._commits = 0
        self._writing = False  # whether the latest transaction has begun in SQLite
        self._version = VERSION
        with self.explaining("open"):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock = (folder / _LOCK).open("ab", buffering=0)
            self._acquire()

    def _acquire(self) -> None:
        deadline = time.monotonic() + _LOCK_WAIT_SECONDS
        while time.monotonic() < deadline:
            with suppress(BlockingIOError):
                return fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            time.sleep(0.05)
        self.unlock()
        raise StateError(
            f"another streameval is using the state in {self.folder}; "
            "stop it, or give this one its own --state folder"
        )

    def unlock(self) -> None:
        """Give up this process's share in the lock. In a forked child, the parent keeps its own."""
        self._lock.close()

    def load(self) -> Mapping[str, bytes]:
        """Every entry as last committed. Call it once, or once after each `reset`."""
        with self.explaining("open"):
            if not self._path.exists():
                self._create()
            entries = self._read()
            if self._version == 1:
                self._create_commits_file()
            elif self._commits_made() > self._commits:
                raise self.damaged(f"its latest commits are missing from {_DATABASE}-wal")
            self._connect()
        return entries

    def _read(self) -> Mapping[str, bytes]:
        # Read-only, since closing a writable connection would rewrite the files of a damaged state.
        address = f"{self._path.absolute().as_uri()}?mode=ro&vfs=unix-none"
        with closing(sqlite3.connect(address, uri=True)) as database:
            database.execute("PRAGMA locking_mode = EXCLUSIVE")
            (self._version,) = database.execute("PRAGMA user_version").fetchone()
            if self._version < 1:
                raise self.damaged(f"{_DATABASE} is empty or is not ours")
            if self._version not in _READ_VERSIONS:
                writer = "a newer" if self._version > VERSION else "an unreleased"
                raise StateError(
                    f"the state in {self.folder} was written by {writer} streameval (format "
                    f"{self._version}; this one writes {VERSION}); use that version, or start "
                    "afresh with --reset"
                )
            entries = self._read_entries(database)
            commits = "commits" if self._version > 1 else "0"
            seals = database.execute(f"SELECT checksum, {commits} FROM seal").fetchall()
        self._seal = sum(self._checksums.values())
        match seals:
            case [(checksum, int(count))] if checksum == self._seal % 2**63:
                self._commits = count
                return entries
        raise self.damaged("its checksum is wrong")

    def _read_entries(self, database: sqlite3.Connection) -> LazyEntries:
        entries: dict[str, bytes | Releasable] = {}
        self._checksums = {}
        for key, value in database.execute("SELECT key, value FROM entries"):
            if not (isinstance(key, bytes) and isinstance(value, bytes)):
                raise self.damaged("an entry is not as it was written")
            self._checksums[_short(key)] = _checksum(key, value)
            stays = self._is_lazy(name := os.fsdecode(key)) and len(value) >= LEAST_BYTES
            entries[name] = Releasable(partial(self._read_again, name)) if stays else value
        return LazyEntries(entries)

    def _is_lazy(self, name: str) -> bool:
        return self._lazy_prefix is not None and name.startswith(self._lazy_prefix)

    def _commits_made(self) -> int:
        try:
            return int.from_bytes((self.folder / _COMMITS).read_bytes())
        except FileNotFoundError:
            raise self.damaged(f"{_COMMITS} is missing") from None

    def commit(self, changes: Mapping[str, bytes | None]) -> None:
        """Write entries, and delete those given as None. An unchanged entry costs no write."""
        with self.transaction() as write:
            write(changes)

    @contextmanager
    def transaction(self) -> Iterator[Callable[[Mapping[str, bytes | None]], None]]:
        """One commit, given in parts so that only one need be in memory. Only one may be open."""
        database = self._open()
        self._writing = False
        sums: dict[int, int] = {}
        owners: dict[str, Releasable] = {}

        def write(changes: Mapping[str, bytes | None]) -> None:
            self._write_part(database, changes, sums)
            for name, value in changes.items():
                if isinstance(value, OwnedBytes) and self._is_lazy(name):
                    owners[name] = value.owner

        try:
            yield write
            if self._writing:
                self._end_transaction(database, sums)
        except BaseException:
            with self._using, suppress(sqlite3.Error):
                database.rollback()
            raise
        for name, owner in owners.items():
            owner.release(partial(self._read_again, name))

    def _write_part(
        self,
        database: sqlite3.Connection,
        changes: Mapping[str, bytes | None],
        sums: dict[int, int],
    ) -> None:
        """The checksums of what is written are added to ``sums``."""
        rows, on_demand = [], []
        for name, value in changes.items():
            if ON_DEMAND in name:
                on_demand.append((name.partition(ON_DEMAND)[2], value))
                continue
            short = _short(key := os.fsencode(name))
            if (new := _checksum(key, value)) != sums.get(short, self._checksums.get(short, 0)):
                rows.append((key, value))
                sums[short] = new
        if not rows and not on_demand:
            return
        with self.explaining("write"), self._using:
            if self._version == 1:
                self._upgrade(database)
            self._join_transaction(database)
            _write(database, "entries", rows)
            if on_demand:
                database.execute(_ON_DEMAND_SCHEMA)
                _write(database, "on_demand", on_demand)

    def _join_transaction(self, database: sqlite3.Connection) -> None:
        if not self._writing:
            database.execute("BEGIN")
            self._writing = True
        elif not database.in_transaction:  # SQLite may roll back when another thread's read fails.
            raise sqlite3.OperationalError("a read failed during the commit")

    def _end_transaction(self, database: sqlite3.Connection, sums: Mapping[int, int]) -> None:
        seal = self._seal + sum(new - self._checksums.get(short, 0) for short, new in sums.items())
        with self.explaining("write"), self._using:
            self._join_transaction(database)
            database.execute("UPDATE seal SET checksum = ?, commits = commits + 1", (seal % 2**63,))
            database.commit()
            self._seal, self._commits = seal, self._commits + 1
            for short, new in sums.items():
                if new:
                    self._checksums[short] = new
                else:
                    self._checksums.pop(short, None)
            # It needs no sync: it is written last, so a power cut can only leave it behind.
            os.pwrite(self._commits_file.fileno(), self._commits.to_bytes(8), 0)

    def read(self, key: str) -> bytes:
        """An entry that is read on demand. Any thread may call it."""
        with self.explaining("read"), self._using:
            found = self._open().execute("SELECT value FROM on_demand WHERE key = ?", (key,))
            match found.fetchall():
                case [(bytes(value),)]:
                    return value
        raise self.damaged("an entry is missing")

    def _read_again(self, name: str) -> bytes:
        key = os.fsencode(name)
        with self.explaining("read"), self._using:
            found = self._open().execute("SELECT value FROM entries WHERE key = ?", (key,))
            match found.fetchall():
                case [(bytes(value),)] if _checksum(key, value) == self._checksums[_short(key)]:
                    return value
        raise self.damaged("an entry is not as it was written")

    def _open(self) -> sqlite3.Connection:
        if self._database is None:
            raise StateError(f"the state in {self.folder} is closed")
        return self._database

    def _upgrade(self, database: sqlite3.Connection) -> None:
        with database:
            database.execute("BEGIN")
            database.execute("ALTER TABLE seal ADD COLUMN commits INTEGER NOT NULL DEFAULT 0")
            database.execute(f"PRAGMA user_version = {VERSION}")
        self._version = VERSION
        # Otherwise losing the write-ahead log would leave a format 1 state that looks whole.
        database.execute("PRAGMA wal_checkpoint")

    def reset(self) -> None:
        """Delete our own files, and nothing else that the folder holds."""
        self._disconnect()
        with self.explaining("reset"):
            if self.join_folder.exists():
                shutil.rmtree(self.join_folder)
            for ending in ("-commits", "", "-wal", "-shm", "-journal"):
                (self.folder / (_DATABASE + ending)).unlink(missing_ok=True)

    def close(self) -> None:
        self._disconnect()
        self.unlock()

    def damaged(self, how: str) -> StateError:
        return StateError(
            f"the state in {self.folder} is damaged: {how}. It has been left as it is; "
            "restore it from a backup, or start afresh with --reset"
        )

    @contextmanager
    def explaining(self, action: str) -> Iterator[None]:
        """Turn what the disk and SQLite raise into a `StateError`."""
        try:
            yield
        except (OSError, sqlite3.Error, UnicodeDecodeError) as error:
            name = getattr(error, "sqlite_errorname", "")
            if name.startswith(_DAMAGE) or isinstance(error, UnicodeDecodeError):
                raise self.damaged(str(error)) from None
            remedy = {
                "write": "The last good state is intact; free some disk space, and start again"
            }.get(action, "Check its permissions and free space, or name another with --state")
            cause = getattr(error, "strerror", None) or error
            raise StateError(
                f"cannot {action} the state in {self.folder}: {cause}. {remedy}"
            ) from None

    def _connect(self) -> None:
        self._commits_file = self._files.enter_context((self.folder / _COMMITS).open("r+b", 0))
        # The pipeline may be built in one thread and run in another.
        database = self._database = sqlite3.connect(self._path, check_same_thread=False)
        self._files.callback(database.close)
        # Exclusive locking needs no shared memory, which network file systems lack.
        database.execute("PRAGMA locking_mode = EXCLUSIVE")
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("PRAGMA synchronous = FULL")
        database.execute("PRAGMA secure_delete = FAST")  # Journaled pushes hold raw records.
        database.execute("PRAGMA journal_size_limit = 16777216")

    def _create(self) -> None:
        """Make the file under another name, so that an empty one always means damage."""
        retains_rows = self.join_folder.is_dir() and any(self.join_folder.iterdir())
        if retains_rows or ((self.folder / _COMMITS).exists() and self._commits_made()):
            raise self.damaged(f"{_DATABASE} is missing")
        self.reset()
        self._create_commits_file()
        draft = self.folder / (_DATABASE + "-new")
        draft.unlink(missing_ok=True)
        draft.touch(mode=0o600)
        with closing(sqlite3.connect(draft)) as database:
            database.executescript(_SCHEMA)
        draft.rename(self._path)

    def _create_commits_file(self) -> None:
        with (self.folder / _COMMITS).open("wb", buffering=0) as file:
            file.write(bytes(8))
            os.fsync(file)

    def _disconnect(self) -> None:
        with self._using:
            with suppress(sqlite3.Error):  # What was committed is safe in the journal.
                self._files.close()
            self._database = None


def _write(
    database: sqlite3.Connection, table: str, rows: Sequence[tuple[str | bytes, bytes | None]]
) -> None:
    deleted = [(key,) for key, value in rows if value is None]
    database.executemany(f"DELETE FROM {table} WHERE key = ?", deleted)
    written = [(key, value) for key, value in rows if value is not None]
    database.executemany(f"REPLACE INTO {table} VALUES (?, ?)", written)


def _short(key: bytes) -> int:
    """A large monitor has 200,000 keys, and this takes a third of their memory."""
    return xxh3_128_intdigest(key)


def _checksum(key: bytes, value: bytes | None) -> int:
    """Never 0, which stands for no entry."""
    if value is None:
        return 0
    return xxh3_64_intdigest(value, xxh3_64_intdigest(key)) | 1
