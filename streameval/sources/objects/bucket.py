"""The requests that are made of a bucket. Any thread may make them, and none of them writes."""

import hashlib
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import takewhile
from typing import IO, Any, NamedTuple, cast

import pyarrow as pa

from streameval.sources.objects import clouds

_BLOCK_BYTES = 16 * 1024 * 1024
_HASHED_BYTES = 128 * 1024  # to hash more costs more than a request
_ATTEMPTS = 3
_NO_GCS_FOLDER = "No such file or directory"
_VERSION_HEADERS = ("etag", "generation", "last-modified")


class StoreUnreadable(Exception):
    """Its text names the cause, and holds no secret."""


class ObjectGone(StoreUnreadable):
    pass


class ListedObject(NamedTuple):
    """An object, as it was when listed."""

    url: str
    size: int
    modified: float


class ObjectStore:
    def __init__(self, url: str) -> None:
        self._scheme, _, path = url.partition("://")
        self._name = path.partition("/")[0]
        self._connection: Any = None
        self._connecting = threading.Lock()

    def entries(self, folder: str, recursive: bool) -> tuple[list[ListedObject], list[str]]:
        """The objects and the folders in a folder, which need not exist."""
        from pyarrow.fs import FileSelector

        try:
            with self._request(f"list {folder}") as files:
                entries = files.get_file_info(FileSelector(_path(folder), recursive=recursive))
        except ObjectGone:
            return [], []
        objects = [self._listed(each) for each in entries if each.is_file]
        return objects, [self._url(each) for each in entries if not each.is_file]

    def look_at(self, url: str) -> ListedObject | None:
        with self._request(f"read {url}") as files:
            entry = files.get_file_info(_path(url))
        return self._listed(entry) if entry.is_file else None

    def download(self, url: str, stop: threading.Event) -> IO[bytes]:
        """One whole version of an object, in a file with no name, which no crash leaves behind."""
        for _ in takewhile(lambda _: not stop.is_set(), range(_ATTEMPTS)):
            with self._request(f"read {url}") as files, ExitStack() as stack:
                with _temporary_space(url):
                    copy = stack.enter_context(tempfile.TemporaryFile())
                with files.open_input_file(_path(url)) as remote:
                    version, size = _version(remote), remote.size()
                    while (left := size - copy.tell()) and not stop.is_set():
                        if not (block := remote.read_buffer(min(left, _BLOCK_BYTES))).size:
                            break
                        with _temporary_space(url):
                            copy.write(block)
                            copy.flush()
                # Arrow's requests are not tied to one version, so they may have mixed two.
                if copy.tell() == size and (
                    _has_etag(copy, version) or _is_at(files, url, version)
                ):
                    stack.pop_all()
                    return cast(IO[bytes], copy.detach())
        raise StoreUnreadable(f"cannot read {url}: it changed each time that it was read")

    @contextmanager
    def _request(self, action: str) -> Iterator[Any]:
        try:
            with self._connecting:
                files = self._connection = self._connection or clouds.connect(
                    self._scheme, self._name
                )
            yield files
        except (OSError, pa.ArrowException) as error:
            if isinstance(error, FileNotFoundError) or str(error).startswith(_NO_GCS_FOLDER):
                raise ObjectGone(f"cannot {action}: it no longer exists") from None
            self._connection = None  # The next one reads the credentials afresh.
            raise StoreUnreadable(
                f"cannot {action}: {clouds.explain(self._scheme, error)}"
            ) from None

    def _listed(self, entry: Any) -> ListedObject:
        return ListedObject(self._url(entry), entry.size, (entry.mtime_ns or 0) / 1e9)

    def _url(self, entry: Any) -> str:
        return f"{self._scheme}://{entry.path.rstrip('/')}"


@contextmanager
def _temporary_space(url: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreUnreadable(
            f"cannot download {url}: {error.strerror}; set TMPDIR to a folder with room for it"
        ) from None


def _path(url: str) -> str:
    return url.partition("://")[2]


def _version(remote: pa.NativeFile) -> list[object]:
    headers = {name.lower(): value for name, value in remote.metadata().items()}
    return [remote.size(), *map(headers.get, _VERSION_HEADERS)]


def _is_at(files: Any, url: str, version: list[object]) -> bool:
    with files.open_input_file(_path(url)) as remote:
        return _version(remote) == version


def _has_etag(copy: IO[bytes], version: list[object]) -> bool:
    """An ETag of S3's is often the MD5 of the content."""
    if copy.tell() > _HASHED_BYTES:
        return False
    copy.seek(0)
    return f'"{hashlib.md5(copy.read(), usedforsecurity=False).hexdigest()}"'.encode() in version
