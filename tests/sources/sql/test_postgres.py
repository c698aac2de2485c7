"""What is particular to PostgreSQL: its types, transactions, logins and outages."""

import json
import re
import signal
import subprocess
import time
from urllib.parse import quote

import pytest

from streameval.cli.inspection import examine
from streameval.errors import InputError
from streameval.settings import load_settings
from streameval.sources.sql import source
from testkit.postgres import PASSWORD
from tests.sources.sql.tables import PostgresDatabase, after_a_poll, cells, polling, reported, until
from tests.support import COMMAND, eventually, fetch, watching, write_jsonl

pytestmark = pytest.mark.postgres

ALL = "SELECT * FROM log"
LOG = """CREATE TABLE log (
    id serial, label int, prediction int DEFAULT 1, changed timestamptz DEFAULT now())"""
UUIDS = [f"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a1{last}" for last in "123"]


@pytest.fixture
def db(postgres):
    (made := PostgresDatabase(postgres)).run(f"{LOG}; INSERT INTO log (label) VALUES (1)")
    return made


@pytest.mark.parametrize(
    ("name", "kind", "values"),
    [
        ("id", "uuid", UUIDS),
        ("id", "numeric(30)", [10**25 + 1, 10**25 + 2, 10**25 + 3]),
        ("id", "char(8)", ['a"b', "c\\d", "é\n."]),
        ("label", "text", ['(a, "b")', "\\N\\", ""]),
        ("label", "boolean", [True, False, None]),
        ("label", "numeric(5, 2)", [1, 0, 0]),
        ("score", "real", [0.7, 0.1, float("nan")]),
        ("score", "numeric", [0.7, None, 0.69999999]),
        ("score", "float8", [0.7, 0.6999999999999998, float("inf")]),
        ("scores", "float8[]", [[0.2, 0.8], [0.9, 0.1], None]),
        ("scores", "jsonb", [{"0": 0.2, "1": 0.8}, {"1": 0.4, "0": 0.6}, None]),
        ("output", "json", [{"score": 0.8}, {"score": 0.2}, {"score": 0.7}]),
        ("time", "timestamptz", ["2025-03-01T23:30:00.25-02:00", "2025-03-01T23:30:00Z", None]),
        ("time", "timestamp", ["2025-03-01 23:30:00", "2025-03-02 00:30:00", None]),
        ("time", "date", ["2025-03-01", "2025-03-02", "2025-03-02"]),
    ],
)
@pytest.mark.parametrize("beside", ["", ", 'a'::name AS other"], ids=["alone", "as JSON"])
def test_a_type_means_what_it_does_in_a_file(postgres, tmp_path, name, kind, values, beside):
    plain = {"id": [1, 2, 3], "label": [1, 0, 0]}
    plain |= {"score": [0.9, 0.8, 0.1]} if name in ("id", "label", "time") else {}
    columns = plain | {name: values}
    records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    log = write_jsonl(tmp_path / "log.jsonl", records)
    kinds = {"id": "int", "label": "int", "score": "float8", name: kind}
    layout = ", ".join(f"{each} {kinds[each]}" for each in columns)
    text = json.dumps(records, indent=1)
    text = re.sub("NaN|Infinity", r'"\g<0>"', text)
    query = f"SELECT *{beside} FROM json_to_recordset($${text}$$) AS given({layout})"
    session = "-cTimeZone=Asia/Kolkata -cextra_float_digits=0 -cDateStyle=SQL"
    url = f"{postgres.url('postgres')}?options={quote(session)}"
    options = {"threshold": 0.7, "timezone": "America/New_York", "classes": "0,1"}
    options |= {"every": "1h"} if name == "time" else {}
    options |= {"labels": log, "label_field": "label"} if name == "id" else {}
    ours, files = reported(url, query=query, **options), reported(log, **options)
    assert ours.to_dict()["results"] == files.to_dict()["results"]
    assert ours.records == files.records
    assert ours.records.evaluated >= 2
    assert ours.records.unmatched_labels == 0


def test_inspect_shows_a_bad_row(db):
    db.run("INSERT INTO log (label) SELECT 0 FROM generate_series(2, 150)")
    query = "SELECT id, label, CASE id WHEN 120 THEN 'oops' ELSE '0.5' END AS score FROM log"
    (found,) = examine(load_settings(sources=db.url, query=query))["sources"]
    (bad,) = found["rejections"] + found["ignored_values"]
    assert (bad["line"], bad["text"]) == (120, "{'id': 120, 'label': 0, 'score': 'oops'}")


def test_a_function_cannot_write(db):
    db.run("CREATE FUNCTION wipe() RETURNS int AS 'DELETE FROM log RETURNING 1' LANGUAGE sql")
    with pytest.raises(InputError, match=r"refused: .*read-only"):
        reported(db.url, query="SELECT wipe() AS label, 1 AS prediction")
    assert len(db.rows(ALL)) == 1


def test_an_error_quotes_no_value(db):
    db.run("CREATE TABLE notes AS SELECT 'private' AS note")
    with pytest.raises(InputError, match="InvalidTextRepresentation") as failure:
        reported(db.url, query="SELECT note::int FROM notes")
    assert "private" not in str(failure.value)


@pytest.mark.parametrize("cursor", ["id", "changed"])
def test_a_cursor_waits_for_open_transactions_and_then_moves_on(db, cursor, monkeypatch):
    monkeypatch.setattr(source, "WHOLE_SHARE", 1e-9)
    monkeypatch.setattr(source, "POLL_SHARE", 1.0)
    add = "INSERT INTO log (label) VALUES (0)"
    db.run(f"CREATE ROLE by_{cursor} LOGIN PASSWORD '{PASSWORD}'; GRANT SELECT ON log TO PUBLIC")
    reader = db.url.replace("tester", f"by_{cursor}")
    with polling(reader, query=ALL, cursor=cursor) as pipeline:
        after_a_poll(pipeline)
        with db.server.connect(db.url, autocommit=False) as slow:
            # now() is the time when a transaction began, even if it has not written yet.
            slow.execute(add if cursor == "id" else "SELECT 1")
            for rows in (2, 3, 4):
                db.run(add)
                assert after_a_poll(pipeline).records.read == rows
            if cursor == "changed":
                slow.execute(add)
        for _ in range(4):
            assert after_a_poll(pipeline).records.read == 5
        db.run(f"UPDATE log SET label = 1 WHERE {cursor} < (SELECT max({cursor}) FROM log)")
        assert after_a_poll(pipeline).records.read == 5


def test_a_server_that_does_not_answer_is_a_problem(db, monkeypatch):
    monkeypatch.setattr(source, "SILENCE_SECONDS", 0.1)
    with db.server.connect(db.url, autocommit=False) as holder:
        holder.execute("LOCK TABLE log")
        with polling(db.url, query=ALL) as pipeline:
            until(pipeline, lambda snapshot: "not answered" in str(snapshot.sources[0].problem))
        eventually(lambda: not db.rows("SELECT 1 FROM pg_locks WHERE NOT granted"), seconds=10)


def test_an_interrupt_ends_a_report_and_its_slow_query(db):
    asleep = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    command = [*COMMAND, "report", db.url, "--query", "SELECT *, pg_sleep(100) FROM log"]
    with subprocess.Popen(command) as report:
        eventually(lambda: db.rows(asleep))
        report.send_signal(signal.SIGINT)
        assert report.wait(30) == 130
    eventually(lambda: not db.rows(asleep), seconds=10)


def test_a_login_that_fails_says_why(db, monkeypatch, tmp_path):
    monkeypatch.setenv("PGPASSWORD", "hunter2")
    with pytest.raises(InputError, match="password authentication failed") as failure:
        reported(db.url, query=ALL)
    assert "hunter2" not in str(failure.value)
    monkeypatch.delenv("PGPASSWORD")
    monkeypatch.setenv("PGPASSFILE", str(passfile := tmp_path / "pgpass"))
    with pytest.raises(InputError, match="PGPASSWORD or --password-file"):
        reported(db.url, query=ALL)
    passfile.touch(0o600)
    passfile.write_text(f"127.0.0.1:*:*:*:{PASSWORD}\n")
    assert cells(reported(db.url, query=ALL)) == {("default", "1", "1"): 1}


def test_an_outage_expires_nothing_and_shows_without_the_password(db, tmp_path, monkeypatch):
    monkeypatch.delenv("PGPASSWORD")
    (secret := tmp_path / "secret").write_text(PASSWORD + "\n")
    now, state = time.time(), tmp_path / "state"
    log = write_jsonl(tmp_path / "log.jsonl", [{"id": 1, "prediction": 1, "timestamp": now - 9}])
    arguments = [log, "--labels", db.url, "--label-query", "SELECT id, label FROM log"]
    arguments += ["--password-file", secret, "--poll-interval", "0.1s", "--label-wait", "1s"]
    with watching(*arguments, "--state", state) as watch:

        def problem():
            return watch.sample("streameval_source_problem", source=db.url)

        eventually(lambda: watch.results()["records"]["evaluated"] == 1)
        db.server.stop("immediate")
        try:
            eventually(problem)
            # By the labels read so far, the wait of this prediction is already over.
            write_jsonl(log, [{"id": 2, "prediction": 1, "timestamp": now - 8}])
            eventually(lambda: watch.results()["records"]["read"] == 3)
            time.sleep(1.5)
            records = watch.results()["records"]
            assert (records["pending"], records["expired"]) == (1, 0)
            shown = [fetch(watch.url + path) for path in ("/api/page", "/metrics", "/")]
            assert "Connection refused" in shown[0]
        finally:
            db.server.start()
        db.run("INSERT INTO log VALUES (2, 0)")
        eventually(lambda: watch.results()["records"]["evaluated"] == 2 and not problem())
        assert watch.results()["records"]["read"] == 4
        shown += [watch.log(), json.dumps(watch.results())]
    assert "can be read again" in shown[-2]
    shown += [path.read_text("latin-1") for path in state.rglob("*") if path.is_file()]
    assert not any(PASSWORD in text for text in shown)


def test_a_restart_within_a_poll_loses_and_repeats_nothing(db):
    db.run("INSERT INTO log (label) SELECT n % 2 FROM generate_series(2, 300) AS n")
    # The first block comes at once, and the second waits for the lock.
    query = "SELECT *, CASE WHEN id > 200 THEN pg_advisory_xact_lock(1) END AS waits FROM log"
    holder = db.server.connect(db.url)
    holder.execute("SELECT pg_advisory_lock(1)")
    with polling(db.url, query=query) as pipeline:
        assert until(pipeline, lambda snapshot: snapshot.records.read).records.read == 100
        db.server.stop()
        db.server.start()
        holder.close()
        snapshot = after_a_poll(pipeline)
    assert snapshot.records.read == 300
    assert cells(snapshot) == {("default", "1", "1"): 150, ("default", "0", "1"): 150}
