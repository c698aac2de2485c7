"""Named entries in one SQLite file. A commit is durable and whole, or it did not happen.

One process holds a folder at a time. A checksum over all entries is checked on opening, so
damage is reported rather than believed, and the files are then left as they were.
"""

import os
import shutil
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from xxhash import xxh3_64_intdigest, xxh3_128_intdigest

from streameval.errors import StateError

VERSION = 1
_DATABASE = "streameval.sqlite"
_LOCK = "streameval.lock"
_JOIN = "streameval-join"
_LOCK_WAIT_SECONDS = 1.0  # long enough for a monitor that was just killed to be gone
_SCHEMA = f"""
    PRAGMA journal_mode = OFF;
    PRAGMA auto_vacuum = FULL;
    CREATE TABLE entries (key BLOB PRIMARY KEY, value BLOB NOT NULL);
    CREATE TABLE seal (checksum INTEGER NOT NULL);
    INSERT INTO seal VALUES (0);
    PRAGMA user_version = {VERSION};
"""
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")


class Store:
    def __init__(self, folder: Path) -> None:
        from filelock import FileLock, Timeout  # Slow to import, and a report has no use for it.

        self.folder = folder
        self.join_folder = folder / _JOIN
        self._lock = FileLock(folder / _LOCK, thread_local=False)
        self._database: sqlite3.Connection | None = None
        self._checksums: dict[int, int] = {}  # by `_short` key
        self._seal = 0
        with self.explaining("open"):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                self._lock.acquire(timeout=_LOCK_WAIT_SECONDS)
            except Timeout:
                raise StateError(
                    f"another streameval is using the state in {folder}; "
                    "stop it, or give this one its own --state folder"
                ) from None

    def load(self) -> dict[str, bytes]:
        """Every entry as last committed. Call it once, or once after each `reset`."""
        with self.explaining("open"):
            database = self._connect()
            rows = database.execute("SELECT key, value FROM entries").fetchall()
            seals = database.execute("SELECT checksum FROM seal").fetchall()
        if not all(isinstance(cell, bytes) for row in rows for cell in row):
            raise self.damaged("an entry is not as it was written")
        self._checksums = {_short(key): _checksum(key, value) for key, value in rows}
        self._seal = sum(self._checksums.values())
        if seals != [(self._seal % 2**63,)]:
            raise self.damaged("its checksum is wrong")
        return {os.fsdecode(key): value for key, value in rows}

    def commit(self, changes: Mapping[str, bytes | None]) -> None:
        """Write entries, and delete those given as None. An unchanged entry costs no write."""
        assert self._database
        rows, sums, seal = [], {}, self._seal
        for name, value in changes.items():
            short = _short(key := os.fsencode(name))
            if (new := _checksum(key, value)) != (old := self._checksums.get(short, 0)):
                rows.append((key, value))
                sums[short], seal = new, seal + new - old
        if not rows:
            return
        with self.explaining("write"), self._database as database:
            database.executemany(
                "DELETE FROM entries WHERE key = ?", [(k,) for k, value in rows if value is None]
            )
            database.executemany(
                "REPLACE INTO entries VALUES (?, ?)", [row for row in rows if row[1] is not None]
            )
            database.execute("UPDATE seal SET checksum = ?", (seal % 2**63,))
        self._seal = seal
        for short, new in sums.items():
            if new:
                self._checksums[short] = new
            else:
                del self._checksums[short]

    def reset(self) -> None:
        """Delete our own files, and nothing else that the folder holds."""
        self._disconnect()
        with self.explaining("reset"):
            if self.join_folder.exists():
                shutil.rmtree(self.join_folder)
            for ending in ("", "-wal", "-shm", "-journal"):
                (self.folder / (_DATABASE + ending)).unlink(missing_ok=True)

    def close(self) -> None:
        self._disconnect()
        self._lock.release()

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

    def _connect(self) -> sqlite3.Connection:
        path = self.folder / _DATABASE
        if not path.exists():
            self._create(path)
        # The pipeline may be built in one thread and run in another.
        database = self._database = sqlite3.connect(path, check_same_thread=False)
        # Exclusive locking needs no shared memory, which network file systems lack.
        database.execute("PRAGMA locking_mode = EXCLUSIVE")
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            raise StateError(
                f"the state in {self.folder} was written by a newer streameval (format {version}; "
                f"this one reads {VERSION}); upgrade, or start afresh with --reset"
            )
        if version != VERSION:
            raise self.damaged(f"{_DATABASE} is empty or is not ours")
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("PRAGMA synchronous = FULL")
        database.execute("PRAGMA journal_size_limit = 16777216")
        return database

    def _create(self, path: Path) -> None:
        """Make the file under another name, so that an empty one always means damage."""
        if self.join_folder.is_dir() and any(self.join_folder.iterdir()):
            raise self.damaged(f"{_DATABASE} is missing")
        self.reset()
        draft = path.with_name(_DATABASE + "-new")
        draft.unlink(missing_ok=True)
        draft.touch(mode=0o600)
        with closing(sqlite3.connect(draft)) as database:
            database.executescript(_SCHEMA)
        draft.rename(path)

    def _disconnect(self) -> None:
        if self._database:
            with suppress(sqlite3.Error):  # What was committed is safe in the journal.
                self._database.close()
        self._database = None


def _short(key: bytes) -> int:
    """A large monitor has 200,000 keys, and this takes a third of their memory."""
    return xxh3_128_intdigest(key)


def _checksum(key: bytes, value: bytes | None) -> int:
    """Never 0, which stands for no entry."""
    if value is None:
        return 0
    return xxh3_64_intdigest(value, xxh3_64_intdigest(key)) | 1
