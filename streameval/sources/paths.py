"""Which files a file name, glob or folder stands for, and in what order they were written."""

import glob
import os
import re
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

from streameval.settings.object_urls import is_object_url
from streameval.sources.content import uncompressed_name

MAX_FILES = 100_000
_SQLITE = "sqlite:///"

# What logrotate, Python's logging and the kubelet append: .1, -20250304, .2025-03-04_10
_ROTATION = re.compile(r"(?<=[^/])(?:\.(\d{1,5})|[._-](\d{4}-?\d\d(?:-?\d\d)?(?:[._T-]?\d+)*))$")
# Unfinished files, and the backups that editors, patch and rsync leave.
_SCRATCH = re.compile(
    r"(\.(tmp|temp|part|partial|crdownload|inprogress|swp|bak|orig|rej|save)|~|^#.*#)$", re.I
)
_NOT_DATA = re.compile(
    r"^[._]|^(README|LICEN[CS]E)|\.(md|html|png|pdf|py|ipynb|toml|ya?ml|crc|lock|old|backup)$", re.I
)
_STATE = re.compile(r"(^|/)streameval(\.sqlite[^/]*|\.lock|-join/.*)$")


def family(path: str) -> str:
    """The name that a log had before it was rotated and compressed.

    >>> family("app.log.2.gz"), family("0.log.20250304-101500"), family("day-2025-03-04.csv")
    ('app.log', '0.log', 'day-2025-03-04.csv')
    """
    return _ROTATION.sub("", uncompressed_name(path))


def writing_order(path: str) -> tuple[object, ...]:
    """A sort key: by name with numbers as numbers, and a log's rotations oldest first.

    >>> sorted(["a.log", "a.log.1", "a.log.10.gz", "b10.csv", "b9.csv"], key=writing_order)
    ['a.log.10.gz', 'a.log.1', 'a.log', 'b9.csv', 'b10.csv']
    """
    parts = re.split(r"(\d+)", family(path), flags=re.ASCII)
    name = [int(part) if index % 2 else part for index, part in enumerate(parts)]
    rotation = _ROTATION.search(uncompressed_name(path))
    age = (-int(rotation[1] or 0), rotation[2] or "") if rotation else ()
    return name, rotation is None, age, uncompressed_name(path) != path


def source_key(source: str) -> str:
    """A source as it is known in stored state, however its path was written."""
    if is_object_url(source):
        return source.rstrip("/")
    if source.startswith(_SQLITE):
        return _SQLITE + source_key(source.removeprefix(_SQLITE))
    if source in ("-", "http") or "://" in source:
        return source
    return os.path.abspath(os.path.expanduser(source))


def is_pipe(path: str) -> bool:
    """Whether a source can be read only once, like standard input."""
    try:
        mode = stat.S_IFIFO if path == "-" else os.stat(path).st_mode
    except OSError:
        return False
    return stat.S_ISFIFO(mode) or stat.S_ISCHR(mode) or stat.S_ISSOCK(mode)


@dataclass(frozen=True)
class ListedFile:
    """A regular file, as it was when listed."""

    path: str
    stat: os.stat_result
    source: str  # its key
    named: bool = True  # false for a rotation of a file that the source names
    first_path: str = ""  # the name before a rotation, where `family` cannot tell it

    @property
    def inode(self) -> tuple[int, int]:
        return self.stat.st_dev, self.stat.st_ino

    @cached_property
    def real_path(self) -> str:
        return os.path.realpath(self.path)

    @property
    def rotated(self) -> bool:
        return family(self.path) != self.path


def look_at(path: str, source: str, named: bool = True) -> ListedFile | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return ListedFile(path, status, source, named) if stat.S_ISREG(status.st_mode) else None


class FilePattern:
    """One configured source. ``others`` are read in another role, so a folder leaves them out."""

    def __init__(self, source: str, others: Sequence[str] = ()) -> None:
        self.source = source
        self.key = source_key(source)
        self.problem: str | None = None  # why the last listing is not complete
        self._path = os.path.expanduser(source)
        inside = os.path.join(self.key, "")
        self._others = [key for key in map(source_key, others) if key.startswith(inside)]

    def find(self, rotations: bool = False) -> list[ListedFile]:
        """The files it names now, in no order, and if asked their rotations."""
        found: list[ListedFile] = []
        self.problem = None
        for path, named in self._paths(rotations):
            if each := look_at(path, self.key, named):
                found.append(each)
            if len(found) > MAX_FILES:
                self.problem = f"{self.source} has over {MAX_FILES:,} files; narrow it by a glob"
                return []
        return found

    def why_empty(self) -> str:
        if os.path.isdir(self._path):
            return f"the folder {self.source} holds no data files"
        if self._is_glob():
            return f"no file matches {self.source}"
        try:
            os.stat(self._path)
        except OSError as error:
            return f"cannot read {self.source}: {error.strerror}"
        return f"{self.source} is not a regular file"

    def _is_glob(self) -> bool:
        return glob.escape(self._path) != self._path and not os.path.lexists(self._path)

    def _paths(self, rotations: bool) -> Iterator[tuple[str, bool]]:
        if not self._is_glob():
            if os.path.isdir(self._path):
                yield from self._walk(self._path)
                return
            yield self._path, True
            if rotations:
                yield from _rotations_of(self._path)
            return
        last = os.path.basename(self._path)
        widened = self._path + "*" if rotations and last and not last.endswith("*") else self._path
        for path in glob.iglob(widened, recursive=True):
            name = os.path.basename(path)
            if (_SCRATCH.search(name) and last.endswith("*")) or _STATE.search(path):
                continue
            if last and not fnmatchcase(name, last):
                if family(name) != uncompressed_name(name) and fnmatchcase(family(name), last):
                    yield path, False
            elif not os.path.isdir(path):
                yield path, True
                if rotations and os.path.islink(path):
                    yield from _rotations_of(path)
            elif last != "**":
                yield from self._walk(path)

    def _walk(self, top: str) -> Iterator[tuple[str, bool]]:
        visited = set()
        for folder, folders, names in os.walk(top, onerror=self._cannot_list, followlinks=True):
            visited.add(os.path.realpath(folder))
            folders[:] = [
                name
                for name in folders
                if is_data_folder(name)
                and os.path.realpath(os.path.join(folder, name)) not in visited
            ]
            for name in names:
                path = os.path.join(folder, name)
                if is_data_file(path) and not self._in_another_role(path):
                    yield path, True

    def _cannot_list(self, error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            self.problem = f"cannot list {error.filename}: {error.strerror}"

    def _in_another_role(self, path: str) -> bool:
        return any(
            fnmatchcase(name, other) or name.startswith(other + os.sep)
            for other in self._others
            for name in (os.path.abspath(path), family(os.path.abspath(path)))
        )


def _rotations_of(path: str) -> Iterator[tuple[str, bool]]:
    real = os.path.realpath(path) if os.path.islink(path) else path
    folder, name = os.path.split(real)
    for other in names_in(folder):
        if other.startswith(name) and family(other) == name != uncompressed_name(other):
            yield os.path.join(folder, other), False


def names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder or ".")
    except OSError:
        return []


def is_data_folder(name: str) -> bool:
    return not name.startswith((".", "_", "lost+found"))


def is_data_file(path: str) -> bool:
    """Whether a file is read when only a folder above it is named."""
    return not (_NOT_DATA.search(os.path.basename(path)) or is_scratch(path))


def is_scratch(path: str) -> bool:
    """Whether a file is unfinished, a backup, or our own state."""
    return bool(_SCRATCH.search(os.path.basename(path)) or _STATE.search(path))
