"""Each thing that happens to real log files, one at a time."""

import gzip
import os
import shutil
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streameval.sources.base import READ_BYTES, REMEMBER_SECONDS, Replay
from streameval.sources.tailer import registry
from streameval.sources.tailer import source as tailer
from streameval.utils.limits import MAX_RECORD_BYTES
from tests.sources.rig import Rig, append, compress, rotate, rows, text

WAYS = [{"copy": copy, "gzipped": gzipped} for copy in (False, True) for gzipped in (False, True)]


@pytest.fixture
def log(tmp_path):
    return tmp_path / "app.log"


def test_a_file_that_does_not_exist_yet_is_waited_for(log):
    rig = Rig(log)
    assert rig.read() == []
    assert "No such file" in rig.status()["problem"]
    append(log, rows(0, 2))
    assert rig.read() == rows(0, 2)
    assert rig.status() == {"bytes_behind": 0, "problem": None}


def test_only_what_was_there_at_the_start_is_backlog(log):
    append(log, rows(0, 2))
    rig = Rig(log)
    append(log, rows(2, 3))
    assert rig.status()["bytes_behind"] == len(text(rows(0, 2)))
    rig.read()
    assert [(each.backlog, each.first_line) for each in rig.chunks] == [(True, 1), (False, 3)]


def test_half_a_line_is_waited_for(log):
    append(log, '{"id":0}\n{"id"')
    rig = Rig(log)
    assert rig.read(600) == rows(0, 1)
    assert rig.status()["bytes_behind"] == 5
    assert not rig.tailer.behind
    append(log, ":1}\n")
    assert rig.read() == rows(0, 2)


def test_a_whole_object_with_no_newline_is_read_at_once_and_once(log):
    append(log, '{"id":0}')
    rig = Rig(log)
    assert rig.read() == rows(0, 1)
    rig.stop()
    append(log, '\r\n{"id":1}')
    rig.start()
    assert rig.read() == rows(0, 2)
    assert [chunk.first_line for chunk in rig.chunks] == [1, 2]
    assert not rig.rejected


def test_a_csv_line_with_no_newline_is_read_once_the_file_is_still(log):
    append(log, "id,label\n1,ca")
    rig = Rig(log)
    assert rig.read(3) == ["id,label"]
    append(log, "t")
    assert rig.read(3) == ["id,label"]
    assert rig.read(6) == ["id,label", "1,cat"]
    append(log, "erpillar\n2,dog\n")
    assert rig.read() == ["id,label", "1,cat", "2,dog"]
    assert rig.rejected == {"split_line": 1}


def test_a_line_cut_by_a_stdio_buffer_is_not_taken_for_whole(log):
    append(log, ("id,label\n" + "1,cat\n" * 800)[:4096])
    assert set(Rig(log).read(600)) == {"id,label", "1,cat"}


def test_files_with_the_same_header_or_the_same_few_bytes_are_all_read(tmp_path):
    rig = Rig(tmp_path)
    for name in ("a.csv", "b.csv"):
        append(tmp_path / name, ["id,label"])
        rig.read()
    for name in ("a.csv", "b.csv"):
        append(tmp_path / name, ["1,1"])
    (tmp_path / "2025" / "03").mkdir(parents=True)
    append(tmp_path / "2025" / "03" / "c.csv", ["id,label", "1,1"])
    assert sorted(rig.read()) == ["1,1"] * 3 + ["id,label"] * 3
    assert len({chunk.stream for chunk in rig.chunks}) == 3


@pytest.mark.parametrize("how", WAYS)
@pytest.mark.parametrize("down", [False, True])
def test_rotations_lose_and_repeat_nothing(log, how, down):
    append(log, rows(0, 50))
    rig = Rig(log)
    rig.read()
    if down:
        rig.stop()
    for start in (50, 60, 70):
        append(log, rows(start, start + 10))
        rotate(log, **how)
    append(log, rows(80, 200))
    if down:
        rig.start()
    assert rig.read(3) == rows(0, 200)


@pytest.mark.parametrize("how", WAYS)
def test_rotations_of_identical_lines_lose_and_repeat_nothing(log, how):
    rig = Rig(log)
    for turn in range(1, 4):
        append(log, ['{"label":1}'] * 100)
        assert len(rig.read(3)) == turn * 105 - 5
        append(log, ['{"label":1}'] * 5)
        rotate(log, **how)
    assert len(rig.read(3)) == 315


def test_a_renamed_file_is_followed_while_its_writer_has_it_open(log, tmp_path):
    (tmp_path / "old").mkdir()
    append(log, rows(0, 2))
    rig = Rig(log)
    rig.read()
    moved = log.rename(tmp_path / "old" / "elsewhere")
    append(log, rows(2, 3))
    rig.read()
    append(moved, rows(3, 4))
    moved.unlink()
    assert rig.read() == rows(0, 4)


@pytest.mark.parametrize("name", ["app-2025-03-04.log", "app.log.20250304-101500", "kept"])
def test_a_log_renamed_in_another_style_while_down_is_found(log, name):
    append(log, rows(0, 5))
    rig = Rig(log)
    rig.read()
    rig.stop()
    append(log, rows(5, 8))
    moved = log.rename(log.with_name(name))
    if name != "kept":
        compress(moved)
    append(log, rows(8, 9))
    rig.start()
    assert sorted(rig.read(3)) == rows(0, 9)


def test_rotations_from_before_the_first_start_are_left_alone(log):
    append(log, rows(0, 5))
    rotate(log)
    append(log, rows(5, 8))
    rig = Rig(log)
    assert rig.read() == rows(5, 8)
    compress(f"{log}.1")
    rotate(log, gzipped=True)
    assert rig.read(3) == rows(5, 8)


def test_a_glob_that_names_rotations_reads_them_oldest_first(log):
    for start in range(0, 24, 2):
        append(log, rows(start, start + 2))
        rotate(log, gzipped=start % 4 == 0)
    append(log, rows(24, 26))
    assert Rig(f"{log}*").read() == rows(0, 26)


def test_lines_read_between_a_copy_and_its_truncation_count_once(log):
    append(log, rows(0, 40))
    rig = Rig(log)
    shutil.copy(log, f"{log}.1")
    append(log, rows(40, 42))
    rig.read(0)
    os.truncate(log, 0)
    append(log, rows(42, 43))
    assert rig.read(3) == rows(0, 43)
    compress(f"{log}.1")
    assert rig.read(3) == rows(0, 43)


@pytest.mark.parametrize("down", [False, True])
@pytest.mark.parametrize("same_opening", [False, True])
def test_a_log_that_regrows_past_the_saved_offset_is_read_from_its_start(log, down, same_opening):
    """The inode is the same, just as when a new log reuses a deleted log's."""
    append(log, rows(100, 200))
    rig = Rig(log)
    rig.read()
    if down:
        rig.stop()
    again = (rows(100, 150) if same_opening else []) + rows(300, 500)
    log.write_text(text(again))
    if down:
        rig.start()
    assert rig.read() == rows(100, 200) + again


def test_identical_lines_after_a_truncation_that_was_seen_are_new(log):
    append(log, ['{"label":1}'] * 10)
    rig = Rig(log)
    rig.read()
    os.truncate(log, 0)
    rig.read()
    append(log, ['{"label":1}'] * 20)
    assert len(rig.read()) == 30


def test_an_export_that_is_rewritten_with_more_rows_gives_only_those(log, tmp_path):
    append(log, rows(0, 50))
    rig = Rig(log)
    rig.read()
    (tmp_path / "draft").write_text(text(rows(0, 60)))
    (tmp_path / "draft").rename(log)
    assert rig.read() == rows(0, 60)
    log.write_text(text(rows(0, 20)))
    assert rig.read() == rows(0, 60)
    append(log, rows(20, 70))
    assert rig.read() == rows(0, 70)


@pytest.mark.parametrize("down", [False, True])
def test_a_file_edited_in_the_middle_is_read_again_each_time(log, down):
    first = [f"{number},0" for number in range(2000)]
    corrected = [*first[:900], "900,1", *first[901:]]
    append(log, first)
    rig = Rig(log)
    rig.read()
    for turn, version in enumerate((corrected, first)):
        if down:
            rig.stop()
        log.write_text(text(version))
        os.utime(log, (turn, turn))
        if down:
            rig.start()
        assert rig.read(3)[-2000:] == version
    assert len(rig.lines) == 6000


def test_links_to_one_file_are_read_once_and_a_link_may_be_pointed_elsewhere(log, tmp_path):
    append(log, rows(0, 2))
    (tmp_path / "current").symlink_to(log)
    os.link(log, tmp_path / "hard.log")
    assert Rig(tmp_path, log).read() == rows(0, 2)
    rig = Rig(tmp_path / "current")
    rig.read()
    rig.stop()
    append(log, rows(2, 3))
    append(tmp_path / "next.log", rows(3, 4))
    (tmp_path / "current").unlink()
    (tmp_path / "current").symlink_to(tmp_path / "next.log")
    rig.start()
    assert sorted(rig.read()) == rows(0, 4)


def test_rotations_are_looked_for_beside_the_target_of_a_link(log, tmp_path):
    (tmp_path / "containers").mkdir()
    (tmp_path / "containers" / "model.log").symlink_to(log)
    append(log, rows(0, 2))
    rig = Rig(tmp_path / "containers" / "*.log")
    rig.stop()
    for start in (2, 4):
        append(log, rows(start, start + 2))
        rotate(log, gzipped=True)
    rig.start()
    assert sorted(rig.read(3)) == rows(0, 6)


def test_files_that_vanish_and_come_back_are_not_read_again(tmp_path):
    (folder := tmp_path / "mounted").mkdir()
    append(folder / "a.log", rows(0, 20))
    rig = Rig(folder)
    rig.read()
    shutil.copytree(folder, tmp_path / "away")
    shutil.rmtree(folder)
    rig.read(3600)
    (tmp_path / "away").rename(folder)
    assert rig.read() == rows(0, 20)


def test_a_deleted_log_is_forgotten_in_the_end(log, monkeypatch):
    append(log, rows(0, 2))
    rig = Rig(log)
    rig.read()
    rig.commit()
    log.unlink()
    rig.read()
    rig.read(REMEMBER_SECONDS + 1)
    assert not rig.chunks[-1].last
    monkeypatch.setattr(registry, "REMEMBER_LOGS", 0)
    rig.read()
    assert rig.chunks[-1].last
    assert rig.pieces[-1].event == "lineage forgotten"
    assert rig.tailer.changes()[rig.chunks[0].stream] is None


def test_a_log_that_passes_to_another_source_shows_it_the_header(log):
    append(log, ["id,label", "1,1"])
    rig = Rig(log)
    rig.read()
    rig.stop()
    rig.sources = [log.parent]
    append(log, ["2,0"])
    rig.start()
    assert rig.read() == ["id,label", "1,1", "2,0"]
    replays = [piece.chunk.data for piece in rig.pieces if isinstance(piece, Replay)]
    assert replays == [b"id,label\n1,1\n"]


def test_a_busy_file_does_not_starve_the_others(tmp_path):
    wide = text(["x" * 1023]) * (3 * READ_BYTES // 1024)
    append(tmp_path / "a-backlog.log", wide)
    append(tmp_path / "c-quiet.log", rows(0, 1))
    rig = Rig(tmp_path)
    append(tmp_path / "b-busy.log", wide)
    append(tmp_path / "c-quiet.log", rows(1, 2))
    rig.read_once(0.3)
    pieces = rig.chunks
    assert len({piece.file for piece in pieces}) == 3
    assert sum(len(piece.data) for piece in pieces) <= 1.5 * READ_BYTES
    assert rig.tailer.behind
    assert rig.status()["bytes_behind"] == 2 * len(wide) + 18 - sum(len(p.data) for p in pieces)


def test_many_files_are_read_in_order_with_few_open_and_small_checkpoints(tmp_path):
    for number in range(600):
        append(tmp_path / f"part-{number}.jsonl", rows(number, number + 1))
    descriptors = len(os.listdir("/dev/fd"))
    rig = Rig(tmp_path)
    assert rig.read() == rows(0, 600)
    assert len(os.listdir("/dev/fd")) - descriptors <= tailer.MAX_OPEN_FILES
    rig.commit()
    append(tmp_path / "part-7.jsonl", rows(600, 601))
    assert rig.read(31) == rows(0, 601)
    assert len(rig.tailer.changes().keys() - {"caught_up_at", "sources"}) == 1


def test_a_compressed_file_is_followed_as_it_grows(tmp_path):
    path, packed = tmp_path / "a.jsonl.gz", gzip.compress(text(rows(0, 5000)).encode())
    path.write_bytes(packed[: len(packed) // 2])
    rig = Rig(path)
    assert 0 < len(rig.read()) < 5000
    path.write_bytes(packed + gzip.compress(text(rows(5000, 5001)).encode()))
    assert rig.read() == rows(0, 5001)
    assert not rig.rejected


def test_a_compressed_file_that_stays_cut_short_is_counted_once(tmp_path):
    path = tmp_path / "a.jsonl.gz"
    path.write_bytes(gzip.compress(text(rows(0, 5000)).encode())[:-2000])
    rig = Rig(path)
    rig.read()
    read = rig.read(31)
    rig.stop()
    rig.start()
    assert rig.read(31) == read == rows(0, len(read))
    assert rig.rejected == {"damaged_file": 1}
    assert "cut short" in rig.status()["problem"]


def test_a_parquet_file_is_handed_on_once_it_is_whole(tmp_path):
    pq.write_table(pa.table({"label": [1, 0]}), tmp_path / ".draft")
    whole, path = (tmp_path / ".draft").read_bytes(), tmp_path / "a.parquet"
    rig = Rig(tmp_path)
    for part in (whole[:4], whole[:-20]):
        path.write_bytes(part)
        rig.read()
        rig.read(60)
    assert not rig.chunks
    path.write_bytes(whole)
    rig.read()
    rig.stop()
    os.utime(path, (1, 1))
    rig.start()
    rig.read()
    assert [chunk.path for chunk in rig.chunks] == [str(path)]


def test_an_endless_line_is_counted_once_across_a_restart(log):
    append(log, '{"id":0}\n' + "x" * (MAX_RECORD_BYTES + 1))
    rig = Rig(log)
    rig.read()
    rig.stop()
    append(log, 'xxx\n{"id":1}\n')
    rig.start()
    assert rig.read() == rows(0, 2)
    assert rig.rejected == {"too_large": 1}
    assert rig.chunks[-1].first_line == 3


@pytest.mark.parametrize("was_read", [False, True])
def test_a_log_of_one_line_is_found_compressed_in_another_folder(tmp_path, was_read):
    log, old = tmp_path / "app.jsonl", tmp_path / "old"
    old.mkdir()
    append(log, rows(0, 1))
    rig = Rig(log)
    if was_read:
        rig.read()
    rig.stop()
    compress(log.rename(old / "app.jsonl.2"))
    append(old / "app.jsonl.1", rows(1, 10))
    append(log, rows(10, 20))
    rig.start()
    assert sorted(rig.read()) == sorted(rows(0, 20))
    assert not any(chunk.origin.after_gap for chunk in rig.chunks)


def test_rotations_are_found_in_time_however_many_files_have_gone(tmp_path, monkeypatch):
    """Each is deleted after 5 seconds, and matching one takes as long as among 10,000 gone."""
    spent, recognise = [0.0], registry.FileRegistry._recognise

    def slowly(*arguments):
        spent[0] += 0.1
        return recognise(*arguments)

    monkeypatch.setattr(registry.FileRegistry, "_recognise", slowly)
    monkeypatch.setattr(time, "thread_time", lambda: spent[0])
    append(log := tmp_path / "app.log", rows(0, 20))
    rig = Rig(log)
    for second in range(1, 40):
        log.rename(f"{log}-202501{second:02}")
        (tmp_path / f"app.log-202501{second - 5:02}").unlink(missing_ok=True)
        append(log, rows(20 * second, 20 * second + 20))
        rig.read(1)
    assert rig.read(2) == rows(0, 800)
    rig.stop()
