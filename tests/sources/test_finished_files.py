"""Reading files to their end: which files, in what order, and what is refused."""

import bz2
import gzip
import json
import os

import pyarrow as pa
import pytest

from streameval.batch import Chunk
from streameval.errors import InputError
from streameval.sources import content
from streameval.sources.files import FileList
from streameval.sources.paths import FilePattern
from streameval.sources.pipe import PipeSource
from streameval.status import Rejection
from streameval.utils.limits import MAX_RECORD_BYTES
from tests.sources.rig import append, rows, text


def read_all(source, others=(), taken=None):
    files = FileList(FilePattern(str(source), others), set() if taken is None else taken)
    pieces = []
    while not files.finished:
        pieces += files.read()
    assert files.status() == {"bytes_behind": 0}
    lines = b"".join(each.data for each in pieces if isinstance(each, Chunk)).decode().splitlines()
    return lines, [each for each in pieces if isinstance(each, Rejection)]


@pytest.mark.parametrize(
    ("ending", "pack"),
    [("gz", gzip.compress), ("zst", pa.Codec("zstd").compress), ("bz2", bz2.compress)],
)
def test_compressed_files_give_the_same_lines(tmp_path, monkeypatch, ending, pack):
    monkeypatch.setattr("streameval.sources.files.CHUNK_BYTES", 1000)
    parts = (text(rows(0, 500)), text(rows(500, 900)).rstrip())
    path = tmp_path / f"a.jsonl.{ending}"
    path.write_bytes(b"".join(pack(part.encode()) for part in parts))
    assert read_all(path) == (rows(0, 900), [])


def test_a_file_cut_short_gives_the_lines_before_the_cut_and_says_so(tmp_path):
    path = tmp_path / "a.jsonl.gz"
    path.write_bytes(gzip.compress(text(rows(0, 5000)).encode())[:-500])
    lines, (rejection,) = read_all(path)
    assert len(lines) > 4000
    assert lines == rows(0, len(lines))
    assert (rejection.reason, rejection.line) == ("damaged_file", len(lines) + 1)


@pytest.mark.parametrize("real_rows", [0, 200_000])
def test_a_bomb_is_refused_wherever_it_starts(tmp_path, monkeypatch, real_rows):
    monkeypatch.setattr(content, "BOMB_BYTES", 2**23)
    path = tmp_path / "a.jsonl.gz"
    real = gzip.compress(text(rows(0, real_rows)).encode(), 1)
    path.write_bytes(real + gzip.compress(b"{}\n" * 2**20) * 300)
    lines, (rejection,) = read_all(path)
    assert rejection.reason == "compression_bomb"
    assert lines[:real_rows] == rows(0, real_rows)
    assert len(lines) - real_rows <= (2**24 if real_rows else 0)


def test_the_record_limit_is_exact_and_costs_no_other_line(tmp_path):
    lines = ["a", "x" * MAX_RECORD_BYTES, "y" * (MAX_RECORD_BYTES + 1), "b"]
    append(tmp_path / "a.log", lines)
    read, (rejection,) = read_all(tmp_path / "a.log")
    assert list(map(len, read)) == [1, MAX_RECORD_BYTES, 1]
    assert (rejection.reason, rejection.line) == ("too_large", 3)


def test_a_json_array_on_one_line_may_be_longer_than_a_record(tmp_path):
    records = [{"id": number, "note": 'a},{"b' * 150} for number in range(30_000)]
    (tmp_path / "a.json").write_text(json.dumps(records, separators=(",", ":")))
    lines, rejections = read_all(tmp_path / "a.json")
    assert not rejections
    assert max(map(len, lines)) <= MAX_RECORD_BYTES < sum(map(len, lines))
    assert json.loads("\n".join(lines)) == records


def test_a_folder_gives_its_data_files_only(tmp_path):
    for number, name in enumerate(["9/a.jsonl", "10/a.jsonl.1", "10/a.jsonl", "[x].jsonl"]):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        append(tmp_path / name, rows(number, number + 1))
    for name in ["README.md", "_SUCCESS", ".a.crc", "b.tmp", "labels.csv", "streameval.sqlite"]:
        append(tmp_path / name, ["not data"])
    (tmp_path / "9" / "a.jsonl.gz").write_bytes(gzip.compress(text(rows(0, 1)).encode()))
    (tmp_path / "z-link").symlink_to(tmp_path / "[x].jsonl")
    os.mkfifo(tmp_path / "pipe")
    assert read_all(tmp_path, [str(tmp_path / "label*.csv")]) == (rows(0, 4), [])
    assert read_all(tmp_path / "[x].jsonl")[0] == rows(3, 4)
    assert read_all(tmp_path / "**" / "a.jsonl")[0] == [*rows(0, 1), *rows(2, 3)]


def test_linked_folders_are_followed_but_not_in_circles(tmp_path):
    for name in ("logs", "elsewhere"):
        (tmp_path / name).mkdir()
    append(tmp_path / "elsewhere" / "a.log", rows(0, 1))
    (tmp_path / "logs" / "link").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere" / "back").symlink_to(tmp_path / "logs")
    assert read_all(tmp_path / "logs") == (rows(0, 1), [])


def test_too_many_files_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("streameval.sources.paths.MAX_FILES", 1)
    for name in "ab":
        append(tmp_path / name, rows(0, 1))
    with pytest.raises(InputError, match="over 1 files"):
        read_all(tmp_path)


def test_sources_that_overlap_read_a_file_once(tmp_path):
    append(tmp_path / "a.log", rows(0, 1))
    append(tmp_path / "b.log", rows(1, 2))
    taken = set()
    assert read_all(tmp_path / "a.log", taken=taken)[0] == rows(0, 1)
    assert read_all(tmp_path, taken=taken)[0] == rows(1, 2)


@pytest.mark.parametrize(
    ("name", "message"), [("a.csv", "No such file"), ("*.csv", "no file matches"), ("", "no data")]
)
def test_a_source_with_no_files_says_why(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        read_all(tmp_path / name)


def test_a_named_pipe_waits_for_half_a_line_and_outlives_its_writers(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    source = PipeSource(str(path), follow=True)
    assert source.read() == []
    for first in (1, 3):
        with open(path, "wb", buffering=0) as writer:
            writer.write(b"one\ntw")
            assert [(each.data, each.first_line) for each in source.read()] == [(b"one\n", first)]
            assert source.read() == []
            writer.write(b"o")
        assert [each.data for each in source.read()] == [b"two\n"]
        assert [each.last for each in source.read()] == [True]
    source.close()
