"""``watch`` on a bucket counts each row once, whatever is done to the objects and the server."""

import gzip
import json
import logging
import threading
import time

import pytest

from streameval.sources.objects import followed, lister, reader, registry
from streameval.sources.objects.bucket import ObjectStore, StoreUnreadable
from testkit.s3 import ACCESS_KEY, SECRET_KEY
from tests.pipeline.driving import open_pipeline
from tests.pipeline.watcher import prefixes_of, settle
from tests.sources.objects.rows import csv, jsonl, parquet, records, report, totals
from tests.support import eventually, fetch, watching


def once(*sources, **options):
    with open_pipeline(*sources, **options) as pipeline:
        return settle(pipeline)


def step_until(pipeline, check, stop=None):
    def stepped():
        pipeline.step(stop)
        return check()

    return eventually(stepped, 30)


def problem(pipeline, role="predictions"):
    return next(status.problem or "" for status in pipeline._statuses() if status.role == role)


@pytest.fixture(params=["running", "restarted"])
def follow(request, s3):
    """Gives the snapshot after whatever has been done to the bucket."""
    if request.param == "restarted":
        yield lambda: once(s3.url)
    else:
        with open_pipeline(s3.url) as pipeline:
            yield lambda: settle(pipeline)


def test_rows_may_move_to_other_objects(s3, follow):
    log = list(records(0, 60))
    s3.put("a.csv", csv(log[:30]))
    s3.put("b.csv", csv(log[30:]))
    follow()
    s3.put("c.csv", csv(log[44::-1]))
    follow()
    s3.delete("a.csv")
    s3.put("b.csv", csv(log[45:]))
    assert totals(follow()) == totals(report(s3.url))


def test_new_late_grown_edited_and_moved_objects(s3, follow):
    assert "waiting for it" in follow().sources[0].problem
    log = list(records(0, 90))
    edited = [row | {"label": 1 - row["label"]} for row in log[:7]] + log[:6:-1]
    table = list(records(200, 230))
    for puts, deletions, outcomes in (
        ({"2025/03/05/a.csv": csv(log[:30]).rstrip()}, [], 30),
        ({"2025/03/04/late.jsonl.gz": gzip.compress(jsonl(records(100, 110)))}, [], 40),
        ({"2025/03/05/a.csv": csv(log[:60]), "b.parquet": parquet(table[:20])}, [], 90),
        ({"2025/03/05/a.csv": csv(log), "backup.csv": csv(log)}, [], 120),
        (
            {"2025/03/05/a.csv": csv(edited) + b"\n", "b.parquet": parquet(table)},
            ["backup.csv"],
            130,
        ),
        ({"done/a.csv": csv(edited) + b"\n"}, ["2025/03/05/a.csv"], 130),
    ):
        for key, data in puts.items():
            s3.put(key, data)
        for key in deletions:
            s3.delete(key)
        snapshot = follow()
        assert totals(snapshot) == totals(report(s3.url))
        assert totals(snapshot)[0] == outcomes
    assert not snapshot.losses
    assert snapshot.sources[0].problem is None


def test_a_small_log_with_no_ids_grows_and_is_replaced(s3, follow):
    header = b"label,prediction\n"
    for data, outcomes in ((b"1,1\n", 1), (b"1,1\n" * 3, 3), (b"0,1\n", 4), (b"0,1\n1,1\n" * 2, 7)):
        s3.put("a.csv", header + data)
        assert totals(follow())[0] == outcomes


def test_an_overwrite_of_the_same_size_in_the_same_second(s3, monkeypatch):
    monkeypatch.setattr(followed, "SETTLING_SECONDS", 1.1)
    time.sleep(-time.time() % 1)
    s3.put("a.csv", b"id,label,prediction\n7,1,1\n")
    with open_pipeline(s3.url) as pipeline:
        time.sleep(0.1)
        pipeline.step()
        s3.put("a.csv", b"id,label,prediction\n7,0,1\n")
        assert totals(settle(pipeline)) == totals(report(s3.url))


@pytest.mark.parametrize("meanwhile", ["nothing", "grown", "edited", "deleted"])
@pytest.mark.parametrize("ending", ["", ".gz"])
def test_a_stop_in_the_middle_of_an_object(s3, monkeypatch, meanwhile, ending):
    def put(rows):
        s3.put("a.csv" + ending, (gzip.compress if ending else bytes)(csv(rows)))

    put(log := list(records(0, 200)))
    with monkeypatch.context() as patch:
        patch.setattr(reader, "CHUNK_BYTES", 1000)
        patch.setattr(followed, "READ_BYTES", 1)
        with open_pipeline(s3.url) as pipeline:
            (stop := threading.Event()).set()  # So each step reads once.
            step_until(pipeline, lambda: pipeline.monitor.snapshot().records.evaluated, stop)
            pipeline._checkpoint()
            assert 0 < (counted := totals(pipeline.monitor.snapshot())[0]) < 200
    if meanwhile == "deleted":
        s3.delete("a.csv" + ending)
        snapshot = once(s3.url)
        assert [(each.reason, each.count) for each in snapshot.losses] == [("file_gone", 1)]
        assert totals(snapshot)[0] == counted
        return
    if meanwhile != "nothing":
        put([*log[:: 1 if meanwhile == "grown" else -1], *records(200, 210)])
    assert totals(once(s3.url)) == totals(report(s3.url))


def test_overlapping_and_respelt_sources_count_an_object_once(s3, tmp_path):
    s3.put("x/a.csv", csv(records(0, 5)))
    s3.put("b.csv", csv(records(5, 8)))
    assert totals(once(f"{s3.url}/x", f"{s3.url}/*/*.csv", state=str(tmp_path)))[0] == 5
    assert totals(once(f"{s3.url}/", state=str(tmp_path)))[0] == 8


def test_untimed_rows_enter_time_windows_unless_they_were_there_first(s3):
    s3.put("old.csv", csv(records(0, 5)))
    assert once(s3.url).result("default", window="1h").outcomes == 0
    time.sleep(-time.time() % 1)
    s3.put("new.csv", csv(records(5, 8)))
    assert once(s3.url).result("default", window="1h").outcomes == 3


def test_an_object_is_forgotten_a_while_after_it_goes(s3, monkeypatch):
    s3.put("a.csv", csv(records(0, 5)))
    once(s3.url)
    s3.delete("a.csv")
    once(s3.url)
    s3.put("a.csv", csv(records(0, 5)))
    assert totals(once(s3.url))[0] == 5
    s3.delete("a.csv")
    monkeypatch.setattr(registry, "REMEMBER_SECONDS", 0.0)
    with open_pipeline(s3.url) as pipeline:
        settle(pipeline)
        assert totals(settle(pipeline))[0] == 5
    with open_pipeline(s3.url) as pipeline:
        assert not prefixes_of(pipeline)[0]._registry.by_url


def test_polls_list_only_recent_folders_and_sweeps_find_the_rest(s3, monkeypatch):
    monkeypatch.setattr(lister, "_PAGE", 3)
    monkeypatch.setattr(followed, "SECONDS_PER_REQUEST", 100.0)
    monkeypatch.setattr(lister, "_ACTIVE_FOLDERS", 1)
    for number in range(40):
        s3.put(f"04/10/{number}.csv", csv(records(number, number + 1)))
    time.sleep(-time.time() % 1)
    s3.put("05/23/a.csv", csv(records(40, 41)))
    with open_pipeline(s3.url) as pipeline:
        settle(pipeline)
        (prefix,), listed, entries = prefixes_of(pipeline), [], ObjectStore.entries
        assert prefix._poll_at < prefix._sweep_at
        monkeypatch.setattr(
            ObjectStore, "entries", lambda *a, **k: listed.append(a[1]) or entries(*a, **k)
        )
        for number, key in enumerate(["05/23/b.csv", "06/00/a.csv", "04/10/late.csv"], 41):
            s3.put(key, csv(records(number, number + 1)))
        prefix._poll_at = 0.0
        step_until(pipeline, lambda: prefix._poll_at and not (prefix.listing or prefix.behind))
        assert totals(pipeline.monitor.snapshot())[0] == 43
        assert sorted(each.removeprefix(s3.url) for each in listed) == ["", "/05", "/05/23", "/06"]
        assert totals(settle(pipeline))[0] == 44


@pytest.mark.parametrize("fault", ["outage", "wrong secret", "no right to read"])
def test_a_fault_is_named_and_nothing_is_lost_or_expires(s3, server, tmp_path, caplog, fault):
    """The first label is in an object that sorts first, and the second would end its wait."""
    caplog.set_level(logging.INFO)
    now, log = time.time(), tmp_path / "p.jsonl"
    times = {"a": now - 9000, "b": now - 10}
    log.write_bytes(jsonl({"id": id, "time": at, "prediction": 1} for id, at in times.items()))
    for id, at in times.items():
        s3.put(f"{id}.jsonl", jsonl([{"id": id, "time": at + 5, "label": 1}]))
    if fault == "outage":
        server.stop()
    else:
        server.start(**{"secret": "other"} if fault == "wrong secret" else {"actions": ["List"]})
    with open_pipeline(str(log), labels=s3.url + "/", label_wait="1m") as pipeline:
        cause = "cannot be reached" if fault == "outage" else "access was refused"
        step_until(pipeline, lambda: cause in problem(pipeline, "labels"))
        assert [each.role for each in pipeline._sources if each.source.behind] == ["labels"]
        server.start()
        snapshot = settle(pipeline)
        assert not problem(pipeline, "labels")
    assert (snapshot.records.evaluated, snapshot.records.expired) == (2, 0)
    assert caplog.text.count(cause) == 1


def test_one_unreadable_object_holds_up_the_others_only_for_a_while(s3, monkeypatch):
    archived, download = [s3.put("a.csv", csv(records(0, 5)))], ObjectStore.download
    s3.put("b.csv", csv(records(5, 8)))

    def unless_archived(self, url, stop):
        if url in archived:
            raise StoreUnreadable(f"cannot read {url}: it is archived")
        return download(self, url, stop)

    monkeypatch.setattr(ObjectStore, "download", unless_archived)
    with open_pipeline(s3.url) as pipeline:
        step_until(pipeline, lambda: "archived" in problem(pipeline))
        assert pipeline.monitor.snapshot().records.evaluated == 0
        monkeypatch.setattr(followed, "RETRY_FIRST_SECONDS", 0.0)
        assert totals(settle(pipeline))[0] == 3
        assert "archived" in problem(pipeline)
        archived.clear()
        assert totals(settle(pipeline))[0] == 8
        assert not problem(pipeline)


def test_a_refusal_shows_in_prometheus_and_on_the_page_with_no_secret(s3, server, tmp_path):
    s3.put("a.csv", csv(records(0, 5)))
    server.start(secret="other")
    with watching(s3.url, "--state", tmp_path, "--poll-interval", "1s") as watch:
        eventually(lambda: watch.sample("streameval_source_problem", source=s3.url) == 1)
        page = fetch(watch.url + "/api/page")
        assert "access was refused" in page
        shown = page + fetch(watch.url + "/metrics") + json.dumps(watch.results())
        server.start()
        eventually(lambda: watch.results()["records"]["evaluated"] == 5)
        eventually(lambda: watch.sample("streameval_source_problem", source=s3.url) == 0)
    stored = (path.read_bytes().decode("latin-1") for path in tmp_path.rglob("*") if path.is_file())
    for text in (shown, watch.log(), *stored):
        assert SECRET_KEY not in text
        assert ACCESS_KEY not in text
