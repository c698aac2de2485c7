"""Files that are edited, trimmed, copied and exported again, through a whole pipeline."""

import gzip
import json
import os
import random
import shutil
import sqlite3
import subprocess
import threading
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streameval.errors import StateError
from streameval.journal import file_comparison
from streameval.sources.tailer import registry
from streameval.state import Store
from tests.journal.following import (
    NOW,
    after,
    both,
    changed,
    figures,
    flipped,
    labels_apart,
    lines,
    predictions_of_one,
    replace_file,
    report,
    watch,
)
from tests.pipeline.watcher import settle
from tests.sources.rig import append, rotate, text
from tests.support import program

pytestmark = pytest.mark.usefixtures("in_a_folder")


@both
@pytest.mark.parametrize("row", [5, 500, 999])
@pytest.mark.parametrize("kind", ["id", "id time score"])
def test_an_edited_label_replaces_the_earlier_one(log, down, row, kind):
    rows = lines(1000, kind=kind)
    append(log, rows)
    rows[row] = flipped(rows[row])
    snapshot = after(lambda: replace_file(log, rows), log, down=down, window=["2000rows", "24h"])
    assert figures(snapshot) == figures(report(log))
    assert snapshot.result(window=2000).accuracy == snapshot.result().accuracy
    assert snapshot.result(window="24h").outcomes == (1000 if "time" in kind else 1)
    assert (snapshot.records.read, snapshot.records.duplicates) == (2000, 1000)
    assert not snapshot.losses


@both
@pytest.mark.parametrize("kind", ["id", "time", "score", ""])
@pytest.mark.parametrize("kept", [slice(500, None), slice(None)])
def test_trimming_a_log_or_its_junk_counts_nothing_again(log, down, kind, kept):
    rows = lines(1000, kind=kind)
    append(log, ["starting", *rows[:700], "oops", *rows[700:]])
    after(lambda: replace_file(log, rows[kept]), log, down=down)
    more = lines(600, 1000, kind)
    snapshot = after(lambda: append(log, more), log, down=down)
    append("whole.jsonl", rows + more)
    assert figures(snapshot) == figures(report("whole.jsonl"))
    assert snapshot.records.rejected == {"malformed": 2}


@pytest.mark.parametrize("kind", ["id", "score", "time score"])
def test_a_shuffled_export_adds_only_its_new_rows(log, kind):
    append(log, ["junk", *lines(1000, kind=kind)])
    rows = ["junk", *lines(1100, kind=kind)]
    random.Random(0).shuffle(rows)
    snapshot = after(lambda: replace_file(log, rows), log)
    assert figures(snapshot) == figures(report(log))
    assert snapshot.records.rejected == {"malformed": 1}


@both
@pytest.mark.parametrize("new_rows", [0, 100])
def test_a_shuffled_export_with_no_ids_is_known_by_its_other_fields(log, down, new_rows):
    amounts = iter(range(10**6, 10**7, 37))
    rows = changed(lines(1000 + new_rows, kind=""), slice(None), amount=lambda _: next(amounts))
    append(log, rows[:1000])
    random.Random(0).shuffle(rows)
    assert figures(after(lambda: replace_file(log, rows), log, down=down)) == figures(report(log))


@pytest.mark.parametrize("classes", [8, 30])
def test_a_new_log_may_have_every_line_of_the_last(tmp_path, classes):
    log, chance = tmp_path / "logs" / "a.csv", random.Random(0)
    rows = [f"{chance.randrange(classes)},{chance.randrange(classes)}" for _ in range(2000)]
    append(log, ["label,prediction", *rows[:1000]])
    new_log = lambda: replace_file(log, ["label,prediction", *rows[1000:]])  # noqa: E731
    assert after(new_log, log).result().outcomes == 2000


def test_only_watch_can_know_that_an_edited_file_was_copied(log, caplog):
    append(log, rows := lines(1000))
    after(lambda: shutil.copy(log, log.with_name("z.jsonl")), log.parent)
    rows[500] = flipped(rows[500])
    assert figures(after(lambda: replace_file(log, rows), log.parent)) == figures(report(log))
    assert "begin alike" not in caplog.text
    assert report(log.parent).result().outcomes == 2000
    assert "z.jsonl begin alike and then differ" in caplog.text


@both
@pytest.mark.parametrize("kind", ["id", ""])
@pytest.mark.parametrize("whole_folder", [False, True])
def test_a_backup_made_as_rsync_does_counts_nothing_again(log, down, kind, whole_folder):
    append(log, lines(1000, kind=kind))

    def rsync():
        log.rename(f"{log}~")
        replace_file(log, lines(1100, kind=kind))

    snapshot = after(rsync, log.parent if whole_folder else log, down=down)
    assert figures(snapshot) == figures(report(log))


@pytest.mark.parametrize("kind", ["id", ""])
def test_an_export_in_place_may_stall_across_a_restart(log, kind):
    rows = lines(1100, kind=kind)
    append(log, rows[:1000])
    assert after(lambda: log.write_text(text(rows[:300])), log).result().outcomes == 1000
    assert figures(after(lambda: append(log, rows[300:]), log, down=True)) == figures(report(log))


def test_an_export_that_is_rotated_before_its_rows_are_read_counts_nothing_again(tmp_path):
    log, rows = tmp_path / "logs" / "a.csv", [f"{n},1,1" for n in range(6)]
    append(log, ["id,label,prediction", *rows])
    after(lambda: log.write_text("id,label,prediction\n"), log)

    def finish_and_rotate():
        append(log, rows[::-1])
        rotate(log, copy=True)
        append(log, ["id,label,prediction", "6,1,1"])

    assert after(finish_and_rotate, log, down=True).result().outcomes == 7


@both
@pytest.mark.parametrize("name", ["app.jsonl.orig", "#app.jsonl#", "a copy.jsonl", "z.jsonl"])
def test_a_copy_in_the_folder_counts_nothing_again(log, down, name):
    append(log, lines(1000))

    def copy():
        shutil.copy(log, log.with_name(name))
        append(log, lines(10, 1000))

    snapshot = after(copy, log.parent, down=down)
    assert figures(snapshot) == figures(report(log)) == figures(report(log.parent))


@both
@pytest.mark.parametrize("how", ["rotate", "truncate", "delete"])
@pytest.mark.parametrize("same", [False, True])
def test_a_new_log_counts_although_its_rows_repeat(tmp_path, down, how, same):
    log, rows = tmp_path / "logs" / "a.csv", random.Random(0).choices(["1,1", "0,0", "1,0"], k=2000)
    rows = ["1,1"] * 2000 if same else rows
    append(log, ["label,prediction", *rows[:1001]])

    def new_log():
        {"rotate": rotate, "truncate": lambda p: os.truncate(p, 0), "delete": os.remove}[how](log)
        append(log, ["label,prediction", *rows[1001:]])

    assert after(new_log, log, down=down).result().outcomes == 2000


@pytest.mark.parametrize("joined", [False, True])
@pytest.mark.parametrize(
    ("which", "fields"),
    [
        (slice(5, 50), {"time": lambda time: time + 3}),
        (slice(5, 50), {"time": lambda time: time - 90_000, "label": lambda label: 1 - label}),
        (slice(5, 50), {"time": lambda _: None}),
        (slice(5, 50), {"version": lambda _: "v2", "prediction": lambda _: 1}),
        (slice(None), {"time": lambda time: time - 3600}),
        (slice(None), {"version": lambda _: "v2"}),
    ],
)
def test_a_row_whose_time_or_version_is_edited_stays_one_row(log, joined, which, fields):
    rows = changed(lines(300, kind="id time score"), slice(None), version=lambda _: "v1")
    append(log, rows)
    options = labels_apart(joined, 300)

    def by_slice(snapshot):
        totals = (each for each in snapshot.results if each.window is None and each.outcomes)
        return {each.slice: (each.outcomes, each.accuracy) for each in totals}

    for final in (changed(rows, which, **fields), rows):
        snapshot = after(lambda: replace_file(log, final), log, down=True, **options)  # noqa: B023
        assert by_slice(snapshot) == by_slice(report(log, **options))
        assert not snapshot.losses
        if not joined and "label" in fields:
            assert snapshot.result(window="24h").outcomes == (300 if final is rows else 255)


@pytest.mark.parametrize(
    ("which", "fields"),
    [
        (slice(100), {"time": lambda time: time + 600}),
        (slice(None), {"time": lambda time: time + 600}),
        (slice(None), {"time": lambda time: time - 86_400, "score": lambda score: score / 2}),
        (slice(None), {"version": lambda _: "v2", "score": lambda score: score / 2}),
    ],
)
def test_a_table_that_is_scored_again_adds_predictions(log, which, fields):
    append(log, rows := lines(300, kind="id time score"))
    snapshot = after(lambda: replace_file(log, changed(rows, which, **fields)), log)
    assert snapshot.result().outcomes == 300 + len(rows[which])


@both
def test_a_file_that_was_renamed_may_be_edited(log, down):
    rows, renamed = lines(300), log.with_name("final.jsonl")
    append(log, rows)
    after(lambda: log.rename(renamed), log.parent, down=down)
    edited = [flipped(each) for each in rows]
    snapshot = after(lambda: replace_file(renamed, edited), log.parent, down=down)
    assert figures(snapshot) == figures(report(renamed))


@both
@pytest.mark.parametrize("label", [0, "0"])  # The second moves every later line.
def test_an_export_may_replace_the_last_under_a_new_name(log, down, label):
    append(log, lines(300))

    def export():
        log.unlink()
        rows = changed(lines(400), slice(100, 150), label=lambda _: label)
        replace_file(log.with_name("day-2.jsonl"), rows)

    snapshot = after(export, log.parent, down=down)
    assert figures(snapshot) == figures(report(log.parent))


def test_ids_may_start_again_after_a_rotation(log):
    append(log, lines(100))

    def new_log():
        rotate(log)
        append(log, [flipped(each) for each in lines(100)])

    assert figures(after(new_log, log))[:2] == (200, 0.5)


def test_ids_that_name_users_do_not_make_rows_edits(log):
    rows = [json.dumps(json.loads(row) | {"id": n % 7}) for n, row in enumerate(lines(900))]
    append(log, rows[:600])
    after(lambda: replace_file(log, rows[300:600]), log)
    append("whole.jsonl", rows)
    assert figures(after(lambda: append(log, rows[600:]), log)) == figures(report("whole.jsonl"))


def test_labels_that_are_filled_in_or_taken_out_follow_into_slices(tmp_path):
    log = tmp_path / "logs" / "table.csv"
    log.write_text("id,region,prediction,label\n1,eu,1,\n2,eu,1,1\n3,eu,0,0\n4,us,0,1\n")
    edited = "label,id,prediction,region\n1,1,1,eu\n,2,1,eu\n0,3,0,us\n1,4,0,us\n"
    snapshot = after(lambda: log.write_text(edited), log, by="region")
    assert (snapshot.records.evaluated, snapshot.records.pending) == (3, 1)
    regions = [snapshot.result(slice=("region", name)) for name in ("eu", "us")]
    assert [(each.outcomes, each.accuracy) for each in regions] == [(1, 1.0), (2, 0.5)]


@both
@pytest.mark.parametrize("ending", ["parquet", "jsonl.gz"])
def test_a_rewritten_parquet_or_compressed_file_applies_its_edits(tmp_path, down, ending):
    path, rows = tmp_path / "logs" / f"a.{ending}", lines(1000)

    def export():
        if ending == "parquet":
            pq.write_table(pa.Table.from_pylist(list(map(json.loads, rows))), path)
        else:
            path.write_bytes(gzip.compress(text(rows).encode()))

    export()
    rows[500] = flipped(rows[500])
    assert figures(after(export, path, down=down)) == figures(report(path))


@both
def test_exporting_a_dump_again_does_not_undo_its_fixes(tmp_path, down):
    predictions_of_one()
    dump = [f"{n},{int(n >= 3)}" for n in range(10)]
    append("dump.csv", ["id,label", *dump])
    append("fixes.csv", ["id,label", "0,1", "1,1", "2,1"])
    again = lambda: replace_file(tmp_path / "dump.csv", ["id,label", *dump[::-1]])  # noqa: E731
    snapshot = after(again, "p.csv", labels=["dump.csv", "fixes.csv"], down=down)
    assert figures(snapshot)[:2] == (10, 1.0)


def test_a_timed_label_may_be_edited_and_edited_back(tmp_path):
    predictions_of_one(2)
    with watch("p.csv", labels=["l.csv"]) as run:
        for label, accuracy in ((1, 1.0), (0, 0.5), (1, 1.0)):
            rows = ["id,time,label", f"0,{NOW - 50},{label}", f"1,{NOW - 50},1"]
            replace_file(tmp_path / "l.csv", rows)
            assert figures(settle(run))[:2] == (2, accuracy)


@pytest.mark.parametrize(
    "edited", [["0,2", "0,1"], ["0,1", "0,0"], ["0,2", "0,0", "0,1"], ["0,0", "0,2", "0,3"]]
)
def test_the_last_label_of_an_id_still_wins_after_an_edit(tmp_path, edited):
    predictions_of_one(1)
    append("l.csv", ["id,label", "0,0", "0,1"])
    edit = lambda: replace_file(tmp_path / "l.csv", ["id,label", *edited])  # noqa: E731
    snapshot = after(edit, "p.csv", labels=["l.csv"])
    assert figures(snapshot) == figures(report("p.csv", labels=["l.csv"]))


@both
def test_a_label_that_changes_back_after_an_export_wins(tmp_path, down):
    predictions_of_one(2)
    append("l.csv", ["id,label", "0,1", "1,1", "0,0"])
    export = lambda: replace_file(tmp_path / "l.csv", ["id,label", "1,1", "0,0"])  # noqa: E731
    assert figures(after(export, "p.csv", labels=["l.csv"]))[:2] == (2, 0.5)
    snapshot = after(lambda: append("l.csv", ["0,1"]), "p.csv", labels=["l.csv"], down=down)
    assert figures(snapshot)[:2] == (2, 1.0)


@pytest.mark.parametrize("first", ["0,0", "0,2"])
def test_an_export_in_two_parts_ends_with_the_last_label_of_an_id(tmp_path, first):
    predictions_of_one(2)
    append("l.csv", ["id,label", "0,0", "1,1", "0,1"])
    export = lambda: replace_file(tmp_path / "l.csv", ["id,label", "1,1", first])  # noqa: E731
    corrections = after(export, "p.csv", labels=["l.csv"]).models["default"].label_corrections
    snapshot = after(lambda: append("l.csv", ["0,1"]), "p.csv", labels=["l.csv"])
    assert figures(snapshot)[:2] == (2, 1.0)
    assert snapshot.models["default"].label_corrections - corrections == (first != "0,0")


def test_an_export_in_two_parts_gives_no_old_label_to_a_new_use_of_its_id(tmp_path):
    predictions_of_one(2)
    append("l.csv", ["id,label", "0,0", "1,1", "0,1"])

    def export():
        append("p.csv", [f"0,{NOW - 10},0"])
        replace_file(tmp_path / "l.csv", ["id,label", "1,1", "0,0"])

    with watch("p.csv", labels=["l.csv"]) as run:
        settle(run)
        export()
        before = settle(run).records
        append("l.csv", ["0,1"])
        records = settle(run).records
    assert (records.evaluated, records.duplicates) == (before.evaluated, before.duplicates + 1)


def test_untimed_rows_written_during_a_restart_enter_the_windows(log):
    append(log, ['{"label":1,"prediction":1}'] * 7)
    after(lambda: append(log, ['{"label":1,"prediction":1}'] * 10), log)
    snapshot = after(lambda: append(log, ['{"label":0,"prediction":1}'] * 10), log, down=True)
    assert snapshot.result().outcomes == 27
    assert (snapshot.result(window="24h").outcomes, snapshot.result(window="24h").accuracy) == (
        20,
        0.5,
    )


def test_the_first_backlog_stays_undated_when_a_crash_interrupts_it(log):
    append(log, lines(10))
    with watch(log):
        pass
    append(log, lines(5, 10))
    with watch(log) as run:
        snapshot = settle(run)
    assert (snapshot.result().outcomes, snapshot.result(window="24h").outcomes) == (15, 5)


@both
@pytest.mark.parametrize("first", [[], ["1,1"]])
def test_a_header_outlives_a_copytruncate(tmp_path, down, first):
    log = tmp_path / "logs" / "a.csv"
    append(log, ["label,prediction", *first])

    def copytruncate():
        rotate(log, copy=True)
        append(log, ["1,1", "0,1"] * 20)

    records = after(copytruncate, log, down=down).records
    assert records.read == records.evaluated == 40 + len(first)


@pytest.mark.parametrize("live_name", [False, True])
def test_tiny_files_with_equal_content_all_count(log, live_name):
    chance = random.Random(0)

    def write(numbers):
        for number in numbers:
            rows = chance.choices(["1,1", "0,1"], k=chance.randint(1, 4))
            append(log.with_name(f"batch.csv{number}"), ["label,prediction", *rows])

    write([f".{n}" for n in range(100)] + [""] * live_name)
    snapshot = after(lambda: write(f".{n}" for n in range(100, 200)), log.parent, format="csv")
    assert figures(snapshot) == figures(report(log.parent, format="csv"))


XZ = "compress\ncompresscmd {xz}\ncompressext .xz"


@pytest.mark.parametrize(
    ("options", "lost"),
    [
        ("olddir old\ncreateolddir", 0),
        ("olddir old\ncreateolddir\ncopytruncate\ncompress", 0),
        (XZ, 0),
        ("extension .jsonl", 0),
        ("extension .jsonl\ncompress\ndelaycompress", 0),
        ("rotate 1", 100),
        ("olddir ../elsewhere\ncreateolddir", 200),
    ],
)
def test_logrotate_while_down_is_read_or_counted_as_lost(log, tmp_path, options, lost):
    options = options.format(xz=program("xz"))
    (tmp_path / "rotate.conf").write_text(f"{log} {{\nrotate 5\ncreate\n{options}\n}}\n")
    (tmp_path / "rotate.conf").chmod(0o644)
    append(log, lines(200))

    def outage():
        for start in (200, 300):
            append(log, lines(100, start))
            subprocess.run([program("logrotate"), "-f", "-s", "status", "rotate.conf"], check=True)
        append(log, lines(100, 400))

    snapshot = after(outage, log, down=True)
    assert snapshot.result().outcomes == 500 - lost
    assert [(each.reason, each.count) for each in snapshot.losses] == [("file_gone", 1)] * bool(
        lost
    )


@pytest.mark.parametrize(
    "options",
    [
        "olddir old\ncreateolddir",
        "olddir old\ncreateolddir\ncompress",
        "extension .jsonl\ncompress",
    ],
)
def test_a_log_that_was_empty_at_the_stop_is_followed_through_rotations(log, tmp_path, options):
    (tmp_path / "rotate.conf").write_text(f"{log} {{\nrotate 5\ncreate\n{options}\n}}\n")
    (tmp_path / "rotate.conf").chmod(0o644)
    log.touch()
    (log.parent / "other").mkdir()
    append(log.with_name("app.77.jsonl"), lines(5, 900))

    def outage():
        for start in (0, 100):
            append(log, lines(100, start))
            subprocess.run([program("logrotate"), "-f", "-s", "status", "rotate.conf"], check=True)
        append(log, lines(100, 200))
        for number, name in enumerate(["app.77.jsonl", "other/app.jsonl", "other/app.jsonl.1"]):
            append(log.parent / name, lines(5, 1000 + 5 * number))

    assert after(outage, log, down=True).result().outcomes == 300
    assert after(lambda: None, log, down=True).result().outcomes == 300


def test_removing_finished_files_while_down_is_no_loss(log):
    append(log, lines(50))
    rotate(log)
    append(log, lines(50, 50))
    assert not after(lambda: os.remove(f"{log}.1"), log.parent, down=True).losses


def test_a_backlog_that_is_deleted_unread_is_a_loss(log):
    append(log, lines(50))
    with watch(log):
        log.unlink()
    with watch(log) as run:
        assert [each.reason for each in settle(run).losses] == ["file_gone"]


def test_a_crash_is_a_loss_to_a_pipe_and_a_clean_stop_is_not():
    os.mkfifo("pipe")
    for losses in (0, 1, 1):
        with watch("pipe") as run:
            assert sum(each.count for each in settle(run).losses) == losses
            if losses:
                (stop := threading.Event()).set()
                run.run(stop)


def test_a_rewrite_of_more_than_the_journal_holds_is_reported(log, tmp_path):
    append(log, lines(30_000, kind="id score"))
    rewrite = lambda: replace_file(log, lines(29_000, 1000, "id score"))  # noqa: E731
    snapshot = after(rewrite, log, disk_budget="1MB")
    assert [each.reason for each in snapshot.losses] == ["journal_full"]


def test_a_new_log_frees_the_rows_of_the_one_whose_name_it_took(log, monkeypatch):
    monkeypatch.setattr(file_comparison, "_MOST_IDLE_ROWS", 10)
    monkeypatch.setattr(file_comparison, "_IDLE_SECONDS", 0)
    append(log, lines(100))
    after(lambda: replace_file(log, lines(5, 100)), log)
    assert after(lambda: replace_file(log, lines(105)), log).result().outcomes == 205


def forget_the_journal(folder):
    """Leave the entries of followed files as format 1 wrote them."""
    with closing(Store(folder)) as store:
        changes = {}
        for key, value in store.load().items():
            if key.startswith("journal/") or key.endswith("caught_up_at"):
                changes[key] = None
            elif "files/" in key and not key.endswith("sources"):
                position = json.loads(value) | {"checksum": None}
                old = list(position)[: list(position).index("seen_gone") + 1]
                changes[key] = json.dumps({name: position[name] for name in old}).encode()
        store.commit(changes)


def test_a_state_with_no_journal_gets_one_without_counting_again(log, tmp_path):
    rows = lines(1000)
    append(log, rows[:900])

    def upgrade():
        forget_the_journal(tmp_path / "state")
        append(log, rows[900:])

    assert after(upgrade, log, down=True).records.read == 1000
    rows[5] = flipped(rows[5])
    assert figures(after(lambda: replace_file(log, rows), log)) == figures(report(log))


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda rows: rows[500:],
        lambda rows: changed(rows, slice(5, 6), note=lambda _: "seen"),
        lambda rows: changed(rows, slice(890, 900), note=lambda _: "seen"),
    ],
)
def test_a_rewrite_during_the_upgrade_adds_only_its_new_lines(log, tmp_path, rewrite):
    append(log, lines(900))
    append("whole.jsonl", lines(1000))

    def upgrade():
        forget_the_journal(tmp_path / "state")
        replace_file(log, rewrite(lines(1000)))

    snapshot = after(upgrade, log, down=True)
    assert figures(snapshot) == figures(report("whole.jsonl"))
    assert [each.reason for each in snapshot.losses] == ["edit_missed"]
    assert after(lambda: replace_file(log, lines(400, 600)), log).result().outcomes == 1000


def test_a_forgotten_log_leaves_the_journal(log, monkeypatch):
    monkeypatch.setattr(registry, "REMEMBER_SECONDS", 0)
    monkeypatch.setattr(registry, "REMEMBER_LOGS", 0)
    append(log, lines(100))
    after(lambda: replace_file(log, lines(99, 1)), log)
    after(log.unlink, log)
    with closing(sqlite3.connect("state/streameval.sqlite-rows")) as database:
        assert database.execute("SELECT * FROM blocks").fetchall() == []


def test_score_vectors_and_weights_are_retracted_exactly(log):
    chance = random.Random(0)
    rows = [
        {"id": f"x{n}", "label": chance.choice("abc"), "weight": n % 3 + 1}
        | {"scores": {name: chance.random() for name in "abc"}}
        for n in range(300)
    ]
    append(log, map(json.dumps, rows))
    rows[7]["scores"]["a"], rows[8]["weight"], rows[9]["label"] = 0.99, 9, "c"
    edit = lambda: replace_file(log, map(json.dumps, rows))  # noqa: E731
    followed, whole = (
        after(edit, log, down=True, weight_field="weight"),
        report(log, weight_field="weight"),
    )
    assert figures(followed) == pytest.approx(figures(whole))
    assert followed.result().roc_auc == pytest.approx(whole.result().roc_auc)


def test_a_missing_journal_is_damage(log, tmp_path):
    append(log, lines(10))
    with pytest.raises(StateError, match="sqlite-rows is missing"):
        after((tmp_path / "state" / "streameval.sqlite-rows").unlink, log, down=True)
