"""In both databases, a query means what a file does, and watch ends where report does."""

import logging
import random
import sqlite3
from contextlib import closing

import pytest

from streameval.errors import InputError, SettingsError
from streameval.export.prometheus import families
from streameval.settings import load_settings
from streameval.sources.sql import counted_rows, database, source
from streameval.sources.sql import polling as polls
from streameval.sources.sql.query import SqlQuery
from streameval.sources.sql.sqlite import Sqlite
from streameval.state import state_folder
from tests.pipeline.watcher import Watcher, confusion
from tests.sources.sql.tables import (
    PostgresDatabase,
    SqliteDatabase,
    after_a_poll,
    cells,
    polling,
    reported,
    until,
)
from tests.support import eventually, report, streameval, write_jsonl

ALL = "SELECT * FROM log"
LOG = "CREATE TABLE log (id text, model text, ts int, label int, prediction int, changed int)"
FOUR_ROWS = f"""{LOG}; INSERT INTO log VALUES ('a', 'm', 1700000001, 1, 1, 1),
    ('b', 'm', 1700000002, 0, 1, 2), ('c', 'm', 1700000003, 0, 0, 3),
    ('d', 'm', 1700000004, NULL, 1, 4)"""


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def db(request, tmp_path):
    if request.param == "sqlite":
        return SqliteDatabase(tmp_path / "log.db")
    return PostgresDatabase(request.getfixturevalue("postgres"))


@pytest.fixture
def lite(tmp_path):
    (made := SqliteDatabase(tmp_path / "log.db")).run(FOUR_ROWS)
    return made


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(source, "POLL_SHARE", 1.0)
    monkeypatch.setattr(source, "WHOLE_SHARE", 1.0)


def test_both_sides_of_a_join_can_come_from_one_database(db):
    db.run(FOUR_ROWS)
    snapshot = reported(
        db.url,
        query="-- served\nSELECT id, prediction FROM log WHERE id NOT LIKE 'z%'; -- all",
        labels=db.url,
        label_query="WITH seen AS (SELECT * FROM log WHERE label >= 0) SELECT id, label FROM seen",
        format="csv",
    )
    expected = {("default", "1", "1"): 1, ("default", "0", "1"): 1, ("default", "0", "0"): 1}
    assert cells(snapshot) == expected
    assert [(each.records, each.format) for each in snapshot.sources] == [(4, "sql"), (3, "sql")]


def test_the_commands_take_queries_from_a_config_file(lite, tmp_path):
    (config := tmp_path / "config.toml").write_text(
        f"[models.m]\nsources = ['{lite.url}']\nquery = '{ALL}'\n"
        f"baseline = '{lite.url}'\nbaseline_query = 'SELECT a.* FROM log a, log, log, log'\n"
    )
    results = report("--config", config)
    assert results["records"]["evaluated"] == 3
    assert results["models"]["m"]["drift"]["baseline"]["outcomes"] == 3 * 4**3
    shown = streameval("inspect", "--config", config).stdout
    assert "4 records, read as sql" in shown
    assert "3 of these records can be evaluated" in shown


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM log RETURNING *",
        "/* SELECT */ UPDATE log SET label = 0",
        "SELECT * FROM log; DELETE FROM log",
        "WITH gone AS (DELETE FROM log RETURNING *) SELECT * FROM gone",
        "WITH one AS (SELECT 1) DELETE FROM log",
        "SELECT 1) AS a; COMMIT; DELETE FROM log; SELECT * FROM (SELECT 1",
    ],
)
def test_a_query_that_writes_is_refused(db, query):
    db.run(FOUR_ROWS)
    before = db.rows(ALL)
    with pytest.raises((InputError, SettingsError), match=r"refused: .*only reads"):
        reported(db.url, query=query)
    with (
        pytest.raises((InputError, SettingsError), match="only reads"),
        polling(db.url, query=query) as pipeline,
    ):
        after_a_poll(pipeline)
    assert db.rows(ALL) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs --query"),
        ({"query": ALL, "label_query": ALL}, "--label-query needs a postgresql:// or sqlite://"),
        ({"query": "SELECT lable FROM log"}, "--query failed: .*lable"),
        ({"query": "SELECT * FROM absent"}, "absent"),
        ({"query": "SELECT *, 1 AS label FROM log"}, "more than one column 'label'"),
        ({"query": ALL, "cursor": "seq"}, "--cursor names 'seq', which is not among id, model"),
        ({"query": f"{ALL} WHERE ts < 0"}, "holds no records"),
    ],
)
def test_a_mistake_is_named(db, options, message):
    db.run(FOUR_ROWS)
    with pytest.raises((InputError, SettingsError), match=message):
        reported(db.url, **options)


@pytest.mark.parametrize("key", ["sources", "labels", "baseline"])
@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@127.0.0.1/db",
        "postgres://me:12/hunter2#@127.0.0.1:5432/db",
        "postgresql+psycopg2://:hunter2@127.0.0.1/db",
        "jdbc:postgresql://127.0.0.1/db?user=me&password=hunter2",
        "postgresql://127.0.0.1/db?sslpassword=hunter2",
        "host=127.0.0.1 password=hunter2",
    ],
)
def test_a_password_in_a_source_is_refused_and_not_repeated(key, url):
    with pytest.raises(SettingsError, match="PGPASSWORD") as refusal:
        load_settings(**{key: url})
    assert "hunter2" not in str(refusal.value)
    load_settings(**{key: "postgresql://127.0.0.1:5432/db?user=me@corp"})


def test_a_semicolon_in_text_does_not_end_the_query(lite):
    assert reported(lite.url, query=f"{ALL} -- it's\nWHERE id != '; --'").records.read == 4


def test_one_models_problem_shows_beside_another_on_the_same_database(lite):
    tables = {"a": f"{ALL}_absent", "b": ALL}
    models = {name: {"sources": lite.url, "query": query} for name, query in tables.items()}
    with polling(models=models) as pipeline:
        snapshot = until(pipeline, lambda each: each.sources[0].problem and each.records.read)
    (problem,) = (each for each in families(snapshot) if each.name == "streameval_source_problem")
    assert [sample.value for sample in problem.samples] == [1]


def test_each_query_has_its_own_default_state():
    queries = (ALL, ALL.replace(" ", "\n  "), "SELECT * FROM other")
    first, same, other = (
        state_folder(load_settings(sources="sqlite:///a", query=q)) for q in queries
    )
    assert first == same != other


def change(random, turn):
    """One statement, of the kinds that a service and its reviewers run."""
    some = f"ts % 7 = {random.randrange(7)}"
    fresh = ", ".join(
        f"('{random.randrange(150)}', '{model}', {1_700_000_000 + 100 * turn + row}, "
        f"{random.choice(['0', '1', 'NULL'])}, {random.randrange(2)}, {turn})"
        for row in range(30)
        for model in random.choice(["a", "ab"])
    )
    return random.choice(
        [
            f"INSERT INTO log VALUES {fresh}",
            f"INSERT INTO log VALUES {fresh}",
            f"UPDATE log SET label = 1 - coalesce(label, 0), changed = {turn} WHERE {some}",
            f"UPDATE log SET label = 1 - label WHERE {some}",  # which leaves the cursor alone
            f"UPDATE log SET prediction = 1 - prediction, ts = ts + 35 * 10000 WHERE {some}",
            f"UPDATE log SET changed = {turn} WHERE {some}",
            f"UPDATE log SET label = NULL, changed = NULL WHERE {some} AND model = 'b'",
        ]
    )


def totals(snapshot):
    return cells(snapshot), snapshot.records.pending


@pytest.mark.parametrize("cursor", [None, "changed"])
def test_watch_ends_where_report_does_through_edits_and_restarts(db, cursor, monkeypatch):
    monkeypatch.setattr(database, "_FIRST_ROWS", 7)
    monkeypatch.setattr(database, "_MOST_ROWS", 50)
    monkeypatch.setattr(polls, "_LOOKUP_ROWS", 20)
    monkeypatch.setattr(counted_rows, "_SPARE_ENTRIES", 5)
    db.run(FOUR_ROWS)
    chance, options = random.Random(4), {"query": ALL, "cursor": cursor}
    for run in range(3):
        with polling(db.url, **options) as pipeline:
            after_a_poll(pipeline)
            for turn in range(6):
                db.run(change(chance, 10 + 6 * run + turn))
                after_a_poll(pipeline)
                if turn % 3 == 2:
                    expected = totals(reported(db.url, drift_detector="none", **options))
                    until(
                        pipeline, lambda snapshot, expected=expected: totals(snapshot) == expected
                    )
        db.run(change(chance, 40 + run))


@pytest.mark.parametrize("time", ["", ", ts"])
def test_a_label_can_be_corrected_and_changed_back(db, tmp_path, time):
    db.run(FOUR_ROWS)
    log = write_jsonl(tmp_path / "log.jsonl", [{"id": "a", "prediction": 1}])
    with polling(log, labels=db.url, label_query=f"SELECT id, label{time} FROM log") as pipeline:
        for label in "1010":
            db.run(f"UPDATE log SET label = {label} WHERE id = 'a'")
            assert cells(after_a_poll(pipeline)) == {("default", label, "1"): 1}


def test_a_label_that_is_dated_back_replaces_its_earlier_self(db, tmp_path):
    """The id "a" is used twice, and "b" has two labels."""
    uses = [("a", 0), ("a", 100), ("b", 0), ("c", 0)]
    rows = [{"id": id, "ts": 1_700_000_000 + time, "prediction": 1} for id, time in uses]
    log = write_jsonl(tmp_path / "log.jsonl", rows)
    db.run(
        """CREATE TABLE log (id text, ts int, label int); INSERT INTO log VALUES
        ('a', 1700000050, 1), ('a', 1700000150, 1), ('b', 1700000050, 0), ('b', 1700000060, 1),
        ('c', 1700000050, 1), ('unscored', 1700000050, 1)"""
    )
    options = {"labels": db.url, "label_query": ALL}
    for edit in (
        "SELECT 1",
        "UPDATE log SET ts = ts - 5, label = 1 - label WHERE ts = 1700000050",
        "UPDATE log SET ts = ts - 30 WHERE ts = 1700000060",
        "UPDATE log SET ts = ts - 1, label = 1 - label",
    ):
        db.run(edit)
        with polling(log, **options) as pipeline:
            snapshot, whole = after_a_poll(pipeline), reported(log, **options)
        assert totals(snapshot) == totals(whole)
        assert snapshot.records.unmatched_labels == whole.records.unmatched_labels == 1


def test_a_label_that_is_rejected_as_from_the_future_withdraws_nothing(lite, tmp_path):
    log = write_jsonl(tmp_path / "log.jsonl", [{"id": "a", "prediction": 1}])
    with polling(log, labels=lite.url, label_query="SELECT id, ts, label FROM log") as pipeline:
        after_a_poll(pipeline)
        lite.run("UPDATE log SET ts = 2 * ts WHERE id = 'a'")
        snapshot = after_a_poll(pipeline)
    assert snapshot.records.rejected["future_time"] == 1
    assert cells(snapshot) == {("default", "1", "1"): 1}


@pytest.mark.parametrize("edit", ["env = 'test'", "prediction = NULL"])
def test_a_row_that_is_set_aside_and_restored_counts_once(db, edit):
    db.run(
        """CREATE TABLE log (id int, label int, prediction int, env text, note int);
        INSERT INTO log VALUES (1, 1, 1, 'prod', 0), (2, 1, 1, 'prod', 0), (3, 1, 1, 'prod', 0)"""
    )
    for change in (
        "SELECT 1",
        f"UPDATE log SET {edit} WHERE id <> 2; UPDATE log SET note = 1",
        "UPDATE log SET note = 2 WHERE id = 3",
        "UPDATE log SET env = 'prod', prediction = id % 3",
    ):
        db.run(change)
        with polling(db.url, query=ALL, where="env=prod") as pipeline:
            snapshot = after_a_poll(pipeline)
        assert snapshot.result().outcomes == 3
    assert cells(snapshot) == cells(reported(db.url, query=ALL, where="env=prod"))


def test_a_new_parameter_in_the_url_counts_nothing_again(db, tmp_path):
    db.run("CREATE TABLE log (id int, label int, prediction int); INSERT INTO log VALUES (1, 1, 1)")
    for label, more in enumerate(("", "&connect_timeout=5" * db.url.startswith("postgres"))):
        db.run(f"UPDATE log SET label = {label}")
        with polling(db.url + more, query=ALL, state=str(tmp_path / "state")) as pipeline:
            assert cells(after_a_poll(pipeline)) == {("default", str(label), "1"): 1}


def test_an_edited_prediction_replaces_itself_in_a_join(lite):
    labels = {"labels": lite.url, "label_query": "SELECT id, label FROM log WHERE label >= 0"}
    with polling(lite.url, query="SELECT id, ts, prediction FROM log", **labels) as pipeline:
        after_a_poll(pipeline)
        lite.run("UPDATE log SET prediction = 0, ts = ts + 9 WHERE id = 'b'")
        snapshot = after_a_poll(pipeline)
    assert cells(snapshot) == {("default", "1", "1"): 1, ("default", "0", "0"): 2}
    assert snapshot.records.rejected == {}


def test_unchanged_rows_are_read_once_even_if_equal_rejected_or_reloaded(db):
    rows = "INSERT INTO bare VALUES (1, 1), (1, 1), (0, 1), (1, NULL)"
    db.run(f"CREATE TABLE bare (label int, prediction int); {rows}")
    with polling(db.url, query="SELECT * FROM bare") as pipeline:
        for statement in ("SELECT 1", "DELETE FROM bare", rows):
            db.run(statement)
            assert after_a_poll(pipeline).records.read == 4
        db.run("INSERT INTO bare VALUES (1, 1)")
        records = after_a_poll(pipeline).records
        assert (records.read, records.evaluated, sum(records.rejected.values())) == (5, 4, 1)
        db.run("ALTER TABLE bare ADD COLUMN region text")
        snapshot = until(pipeline, lambda snapshot: snapshot.sources[0].problem)
    assert "select the columns label, prediction again" in snapshot.sources[0].problem
    assert snapshot.records.read == 5


def test_a_column_added_for_a_slice_counts_nothing_twice(lite, tmp_path):
    for query, by in (("SELECT id, label, prediction FROM log", ()), (ALL, "changed")):
        with polling(lite.url, query=query, by=by, model="m", state=tmp_path / "state") as pipeline:
            assert sum(cells(after_a_poll(pipeline)).values()) == 3


def test_labels_are_read_again_once_their_id_is_named(lite, tmp_path):
    log = write_jsonl(tmp_path / "log.jsonl", [{"id": "a", "prediction": 1}])
    query = "SELECT changed AS id, id AS prediction_id, label FROM log"
    for named, evaluated in ((None, 0), ("prediction_id", 1)):
        with polling(log, labels=lite.url, label_query=query, label_id_field=named) as pipeline:
            assert after_a_poll(pipeline).records.evaluated == evaluated


def test_a_cursor_finds_rows_with_equal_values_and_skips_older_ones(db, monkeypatch):
    monkeypatch.setattr(source, "WHOLE_SHARE", 1e-9)
    db.run(FOUR_ROWS)
    with polling(db.url, query=ALL, cursor="Changed") as pipeline:
        after_a_poll(pipeline)
        db.run("INSERT INTO log VALUES ('e', 'm', 1, 1, 1, 4), ('old', 'm', 1, 1, 1, 3)")
        assert after_a_poll(pipeline).records.read == 5
    with polling(db.url, query=ALL, cursor="Changed") as pipeline:
        assert until(pipeline, lambda snapshot: snapshot.records.read > 5).records.read == 6


def test_rows_that_have_long_gone_are_forgotten(lite, monkeypatch):
    monkeypatch.setattr(counted_rows, "FORGET_SECONDS", 0.0)
    monkeypatch.setattr(polls, "MAX_ROWS", 4)
    with polling(lite.url, query=ALL) as pipeline:
        after_a_poll(pipeline)
        lite.run("DELETE FROM log WHERE id < 'c'")
        after_a_poll(pipeline)
        after_a_poll(pipeline)
        lite.run("INSERT INTO log (id, label, prediction) VALUES ('e', 1, 1), ('f', 1, 1)")
        assert after_a_poll(pipeline).records.read == 6
        lite.run("INSERT INTO log (id, label, prediction) VALUES ('g', 1, 1)")
        assert "over 4 rows" in until(pipeline, lambda s: s.sources[0].problem).sources[0].problem


def test_watch_waits_for_a_file_and_then_its_table(tmp_path, caplog):
    caplog.set_level(logging.INFO, "streameval")
    db = SqliteDatabase(tmp_path / "log.db")
    with polling(db.url, query=ALL) as pipeline:
        until(pipeline, lambda snapshot: "cannot open" in str(snapshot.sources[0].problem))
        assert not db.path.exists()
        db.run("CREATE TABLE other (x)")
        until(pipeline, lambda snapshot: "no such table" in str(snapshot.sources[0].problem))
        db.run(FOUR_ROWS)
        assert until(pipeline, lambda snapshot: not snapshot.sources[0].problem).records.read == 4


def test_a_slow_reader_of_sqlite_blocks_no_writer(lite, monkeypatch):
    monkeypatch.setattr(database, "_FIRST_ROWS", 1)
    monkeypatch.setattr(database, "_MOST_ROWS", 1)
    lite.run(f"INSERT INTO log {ALL}; INSERT INTO log {ALL}")
    reading = source.SqlSource(load_settings(sources=lite.url, query=ALL).feeds()[0])
    eventually(reading.read)
    writer = sqlite3.connect(lite.path, timeout=0, isolation_level=None)
    assert writer.execute("DELETE FROM log").rowcount == 16
    writer.close()
    reading.close()


def test_a_poll_by_cursor_blocks_no_writer_either(lite):
    query = SqlQuery.of(load_settings(sources=lite.url, query=ALL, cursor="changed").feeds()[0])
    lite.run("INSERT INTO log (id, changed) VALUES ('a', 5)")
    with Sqlite(lite.url, query, follow=True).read(since=4) as transaction:
        with closing(sqlite3.connect(lite.path, timeout=0, isolation_level=None)) as writer:
            assert writer.execute("DELETE FROM log").rowcount == 5
        assert [rows.cursors for rows in transaction.rows()] == [[4, 5]]
        assert [rows.cursors for rows in transaction.rows(ids=["a"])] == [[1, 5]]


def test_a_block_holds_few_rows_if_they_are_wide():
    asked = []

    def fetch(count):
        asked.append(count)
        return database.FetchedRows([bytes(100_000)] * count * (len(asked) < 4), [])

    assert (
        max(len(block.lines) for block in list(database.in_blocks(fetch))[1:])
        <= database.CHUNK_BYTES // 100_000
    )


def test_sqlite_values_mean_what_they_do_in_a_file(tmp_path):
    db = SqliteDatabase(tmp_path / "log.db")
    db.run(
        """CREATE TABLE log (label, scores, timestamp, note); INSERT INTO log VALUES
        (TRUE, '[0.2, 0.8]', '2025-03-01 23:30:00', x'ff'), ('0', '[0.4, 0.6]', 1740871800, NULL),
        (0.0, '[0.9, 0.1]', '2025-03-01T23:30:00Z', CAST(x'ff' AS text))"""
    )
    snapshot = reported(db.url, query=ALL, classes="0,1")
    assert cells(snapshot) == {("default", *pair): 1 for pair in ("11", "01", "00")}
    assert snapshot.records.ignored_values == {}


def test_each_row_counts_once_through_kills(tmp_path):
    (db := SqliteDatabase(tmp_path / "log.db")).run(FOUR_ROWS.replace("'m'", "'a'"))
    chance, query = random.Random(1), f"{ALL} WHERE model = 'a'"
    options = {"query": query, "cursor": "changed", "state": str(tmp_path / "state")}
    with Watcher(db.url, poll_interval="0.01s", **options) as watcher:
        for turn in range(10, 25):
            watcher.start()
            db.run(change(chance, turn))
            if turn % 5 == 4:
                watcher.settle()
                db.run(change(chance, turn + 50))
                watcher.kill()
        expected = confusion(reported(db.url, query=query).to_dict())
        eventually(lambda: confusion(watcher.settle()) == expected, seconds=30)
