"""Rows that move between files, backups, and labels that an edit takes away."""

import json
import random
import shutil
import sqlite3
import subprocess
from contextlib import closing
from types import SimpleNamespace

import pytest

from streameval.journal import moves
from tests.journal.following import (
    NOW,
    after,
    both,
    changed,
    figures,
    labels_apart,
    lines,
    predictions_of_one,
    replace_file,
    report,
    watch,
)
from tests.pipeline.watcher import settle
from tests.sources.rig import append

pytestmark = pytest.mark.usefixtures("in_a_folder")


def is_accounted_for(snapshot):
    records = snapshot.to_dict()["records"]
    read, rejected = records.pop("read"), records.pop("rejected")
    return read == sum(rejected.values()) + sum(n for n in records.values() if isinstance(n, int))


@pytest.mark.parametrize("joined", [False, True])
@pytest.mark.parametrize(
    ("order", "kind"),
    [("together", "id"), ("old goes first", "id time"), ("new comes first", "id time score")],
)
def test_an_export_under_new_names_may_begin_differently(log, kind, order, joined):
    append(log, lines(300, kind=kind))
    options = labels_apart(joined, 400)
    rows = changed(lines(400, kind=kind), slice(0, 30, 3), prediction=lambda each: 1 - each)
    rows = changed(rows, slice(100, 150), label=lambda each: 1 - each)
    random.Random(0).shuffle(rows)

    def export():
        for part in range(2):
            replace_file(log.with_name(f"part-{part}.jsonl"), rows[part::2])

    steps = {
        "together": [lambda: (log.unlink(), export())],
        "old goes first": [log.unlink, export],
        "new comes first": [export, log.unlink],
    }
    for step in [*steps[order], lambda: None]:
        snapshot = after(step, log.parent, **options)
    assert figures(snapshot) == figures(report(log.parent, **options))
    assert is_accounted_for(snapshot)


@both
@pytest.mark.parametrize("count", [2, 2500])
def test_rows_may_move_to_an_archive_and_back(log, down, count):
    rows, archive = lines(3000, kind="id time score"), log.with_name("archive.jsonl")
    rows[0] = json.dumps(json.loads(rows[0]) | {"label": None})
    append(log, rows)
    append(archive, old := lines(50, 5000, "id time score"))

    def move():
        append(archive, rows[:count])
        replace_file(log, rows[count:])

    def move_back():
        replace_file(archive, old)
        append(log, changed(rows[:count], slice(None), label=lambda _: 1))

    for step in (move, move_back):
        snapshot, whole = after(step, log.parent, down=down), report(log.parent)
        assert figures(snapshot) == figures(whole)
        assert snapshot.result(window="24h").roc_auc == pytest.approx(whole.result().roc_auc, 1e-3)
        assert snapshot.records.pending == whole.records.pending
        assert is_accounted_for(snapshot)


def test_of_several_equal_exports_that_go_one_stays_counted(log):
    rows = lines(200)
    for day in range(3):
        random.Random(day).shuffle(rows)
        append(log.with_name(f"day{day}.jsonl"), rows)
    remove = lambda *days: [log.with_name(f"day{n}.jsonl").unlink() for n in days]  # noqa: E731
    assert after(lambda: remove(0, 1), log.parent).result().outcomes == 200
    assert after(lambda: remove(2), log.parent).result().outcomes == 200


@pytest.mark.parametrize("positives", [0.5, 0.01, 0])
@pytest.mark.parametrize("users", [2000, 7])
def test_files_that_only_share_their_ids_stay_counted(log, positives, users):
    chance = random.Random(0)
    for name in ("a.csv", "b.csv"):
        said = [int(chance.random() < positives) for _ in range(users)]
        rows = [f"{n % users},{chance.randrange(2)},{said[n % users]}" for n in range(2000)]
        append(log.with_name(name), ["id,label,prediction", *rows])
    assert after(log.with_name("a.csv").unlink, log.parent).result().outcomes == 4000


@pytest.mark.parametrize("at_once", [1, 6])
@pytest.mark.parametrize(("size", "numbered"), [(1, False), (5, False), (1, True)])
def test_tiny_files_may_move_by_copy_and_delete(log, monkeypatch, size, numbered, at_once):
    monkeypatch.setattr(moves, "_ROWS_BEFORE", 1)
    paths = [log.with_name(f"{n}.jsonl") for n in range(6)]
    for number, path in enumerate(paths):
        rows = lines(size, 100 * number, "id time score")
        rows = changed(rows, slice(None), time=lambda time: time + 0.5)  # never a whole hour
        append(path, changed(rows, slice(numbered), id=lambda _: 1))
    with watch(log.parent) as pipeline:
        settle(pipeline)
        for start in range(0, 6, at_once):
            for path in paths[start : start + at_once]:
                shutil.copy(path, path.with_name(f"done-{path.name}"))
            settle(pipeline)
            for path in paths[start : start + at_once]:
                path.unlink()
            settle(pipeline)
        snapshot = settle(pipeline)
    assert figures(snapshot) == figures(report(log.parent))
    assert is_accounted_for(snapshot)


@pytest.mark.parametrize("old_goes_first", [False, True])
@pytest.mark.parametrize(
    "files",  # Each row is an age and a score.
    [
        pytest.param([[(9, 0.9)], [(9, 0.2)], [(9, 0.9)]], id="times repeat"),
        pytest.param([[(9, 0.9)], [(5, 0.9)], [(9, 0.9)]], id="scores repeat"),
        pytest.param([[(9, 0.9), (9, 0.9)]] * 2, id="rows repeat"),
        pytest.param([[(None, 0.912), (None, 0.234)]] * 2, id="no time"),
        pytest.param([[(9, None)]] * 2, id="no score"),
        pytest.param([[(9, 0.9), (9, 0.2)], [(9, 0.9), (9, 0.3)]], id="one row is equal"),
    ],
)
def test_tiny_files_that_number_their_rows_stay_counted(log, files, old_goes_first):
    paths = [log.with_name(f"{n}.jsonl") for n in range(len(files))]
    with watch(log.parent) as pipeline:
        for number, rows in enumerate(files):
            records = [
                {"id": n, "time": age and NOW - age, "score": score, "prediction": 1, "label": 1}
                | {"worker": number}  # A file with the very bytes of one that went is that file.
                for n, (age, score) in enumerate(rows, 1)
            ]
            append(paths[number], list(map(json.dumps, records)))
            settle(pipeline)
            if old_goes_first and number < len(files) - 1:
                paths[number].unlink()
                settle(pipeline)
        paths[0].unlink(missing_ok=True)
        settle(pipeline)
        assert settle(pipeline).result().outcomes == sum(map(len, files))


@pytest.mark.parametrize(
    ("time", "labels"),
    [(NOW - 9.5, (0, 1, 0, 1)), (NOW - NOW % 86_400, (1, 1, 1, 1))],
    ids=["other labels", "only a date"],
)
def test_tiny_files_with_other_labels_or_only_a_date_stay_counted(log, time, labels):
    with watch(log.parent) as pipeline:
        for number, label in enumerate(labels):
            record = {"id": 0, "time": time, "score": 1.0, "label": label, "worker": number}
            append(log.with_name(f"{number}.jsonl"), [json.dumps(record)])
            settle(pipeline)
            log.with_name(f"{number - 1}.jsonl").unlink(missing_ok=True)
            settle(pipeline)
        assert settle(pipeline).result().outcomes == len(labels)


@pytest.mark.parametrize(("most", "outcomes"), [(2, 200), (1, 300)])
def test_rows_that_went_are_looked_for_days_later_unless_many_files_went(
    log, monkeypatch, most, outcomes
):
    monkeypatch.setattr(moves, "_MOST_DEPARTURES", most)
    for start in (0, 100):
        append(path := log.with_name(f"{start}.jsonl"), lines(100, start))
        after(path.unlink, log.parent)
    monkeypatch.setattr(moves, "time", SimpleNamespace(time=lambda: NOW + 6 * 86_400))
    again = lambda: append(log.with_name("b.jsonl"), lines(100)[::-1])  # noqa: E731
    assert after(again, log.parent, down=True).result().outcomes == outcomes


@both
@pytest.mark.parametrize(
    ("suffix", "whole_folder"), [(".old", False), (".old", True), ("e", False)]
)
def test_sed_may_change_every_line_and_keep_a_backup(log, down, suffix, whole_folder):
    append(log, lines(300))
    source = log.parent if whole_folder else log
    for field in ("label", "prediction"):
        script = f's/"{field}": 0/"{field}":1/; s/"id"/ "id"/'
        edit = lambda: subprocess.run(["sed", f"-i{suffix}", script, log], check=True)  # noqa: B023, E731
        snapshot = after(edit, source, down=down)
        assert figures(snapshot) == figures(report(source))
        assert snapshot.result().outcomes == 300


def write_labels(path, rows, timed):
    """Each row is an id, a label and an age."""
    times = [{"time": age and NOW - age} if timed else {} for _, _, age in rows]
    records = [{"id": row[0], "label": row[1]} | t for row, t in zip(rows, times, strict=True)]
    if path.suffix == ".jsonl":
        return replace_file(path, list(map(json.dumps, records)))
    cells = [",".join(str(v).replace("None", "") for v in each.values()) for each in records]
    return replace_file(path, [",".join(records[0]), *cells])


@pytest.mark.parametrize(("ending", "timed"), [("csv", False), ("jsonl", True)])
@pytest.mark.parametrize(
    "versions",
    [
        [[(0, None, 50)], [(0, 0, 50)], [(0, None, None)], [(0, 1, 50)]],
        [[(0, 1, 50)], [(0, None, 10)]],
        [[(0, 0, 50), (0, 1, 40)], [(0, 0, 50), (0, None, 40)]],
        [[(0, 1, 60)]],
        [[(0, 0, 50), (77, 1, 50)], [(0, 0, 50), (77, None, 50)]],
    ],
)
def test_a_label_that_is_blanked_or_dated_back_is_withdrawn(tmp_path, ending, timed, versions):
    predictions_of_one()
    path, others = tmp_path / f"l.{ending}", [(n, n % 2, 50) for n in range(1, 10)]
    write_labels(path, [(0, 0, 50), *others], timed)
    for rows in versions:
        edit = lambda: write_labels(path, rows + others, timed)  # noqa: B023, E731
        snapshot = after(edit, "p.csv", labels=path.name)
        whole = report("p.csv", labels=path.name)
        assert figures(snapshot) == figures(whole)
        for name in ("pending", "unmatched_labels"):
            assert getattr(snapshot.records, name) == getattr(whole.records, name)
        assert is_accounted_for(snapshot)


def test_a_blanked_fix_gives_way_to_the_label_before_it(tmp_path):
    predictions_of_one(2)
    append("logs/1.csv", ["id,label", "0,0", "1,1"])
    append("logs/2.csv", ["id,label", "0,1"])
    blank = lambda: replace_file(tmp_path / "logs/2.csv", ["id,label", "0,"])  # noqa: E731
    assert figures(after(blank, "p.csv", labels=["logs"]))[:2] == (2, 0.5)


def test_a_blank_for_the_next_use_of_an_id_withdraws_nothing(tmp_path):
    append("p.csv", ["id,time,prediction", f"0,{NOW - 99},1", f"1,{NOW - 99},1", f"0,{NOW - 20},1"])
    write_labels(path := tmp_path / "l.csv", [(0, 0, 50), (1, 1, 50)], True)
    blank = lambda: write_labels(path, [(0, None, 10), (1, 1, 50)], True)  # noqa: E731
    assert figures(after(blank, "p.csv", labels=["l.csv"]))[:2] == (2, 0.5)


@pytest.mark.parametrize(("first_id", "losses"), [(0, 0), (100, 1)])
def test_labels_that_are_exported_with_new_times_are_no_loss(tmp_path, first_id, losses):
    predictions_of_one(200)
    write_labels(path := tmp_path / "l.csv", [(n, n % 2, 50) for n in range(100)], True)
    rows = [(first_id + n, n % 2 if n else 1, 20) for n in range(100)]
    snapshot = after(lambda: write_labels(path, rows, True), "p.csv", labels=["l.csv"], down=True)
    assert len(snapshot.losses) == losses
    assert losses or figures(snapshot) == figures(report("p.csv", labels=["l.csv"]))


def test_a_label_that_a_query_now_gives_as_null_is_withdrawn():
    predictions_of_one(2)
    options = {"labels": "sqlite:///l.db", "label_query": "SELECT id, label FROM t"}
    with closing(sqlite3.connect("l.db", isolation_level=None)) as database:
        database.execute("CREATE TABLE t AS SELECT 0 AS id, 0 AS label UNION SELECT 1, 1")
        blank = lambda: database.execute("UPDATE t SET label = NULL WHERE id = 0")  # noqa: E731
        assert figures(after(blank, "p.csv", down=True, **options))[:2] == (1, 1.0)


def test_daily_runs_on_the_same_customers_stay_counted_when_the_oldest_goes(log):
    def run_on(day):
        chance = random.Random(day)
        rows = [
            {"id": n, "prediction": n % 2 ^ (chance.random() < 0.03), "label": chance.randrange(2)}
            for n in chance.sample(range(1000), 1000)
        ]
        append(log.with_name(f"day-{day}.jsonl"), list(map(json.dumps, rows)))

    with watch(log.parent) as pipeline:
        for day in range(4):
            run_on(day)
            settle(pipeline)
            log.with_name(f"day-{day - 2}.jsonl").unlink(missing_ok=True)
            settle(pipeline)
        assert settle(pipeline).result().outcomes == 4000


def test_an_export_with_no_times_may_bring_the_first_positives(log):
    rows = [{"id": n, "prediction": n % 2, "label": 0} for n in range(1000)]
    append(log, list(map(json.dumps, rows)))
    with watch(log.parent) as pipeline:
        settle(pipeline)
        later = [json.dumps(row | {"label": int(row["id"] % 50 == 1)}) for row in rows[::-1]]
        append(log.with_name("export.jsonl"), later)
        log.unlink()
        settle(pipeline)
        result = settle(pipeline).result()
    assert (result.outcomes, result.accuracy) == (1000, 0.52)
