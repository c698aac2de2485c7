"""``streameval watch`` as a process: signals, pipes, oversized input and a full disk."""

import gzip
import json
import resource
import signal
import subprocess
import sys
from functools import partial

import pytest

from testkit.http import ask
from tests.pipeline.driving import outcomes, run_once
from tests.support import Watch, eventually, fetch, streameval, watching, write_jsonl


def wait_for(watch, evaluated):
    eventually(lambda: watch.results()["records"]["evaluated"] == evaluated)
    return watch.results()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=lambda each: each.name)
def test_it_follows_a_log_and_a_signal_saves_everything(tmp_path, number):
    log = write_jsonl(tmp_path / "log.jsonl", outcomes(4))
    with watching(log) as watch:
        wait_for(watch, 4)
        write_jsonl(log, outcomes(2, right=False))
        eventually(lambda: watch.sample("streameval_outcomes_total") == 6)
        assert watch.sample("streameval_accuracy", window="5m") == 0  # The backlog has no times.
        watch.process.send_signal(number)
        assert watch.process.wait(30) == 0
        assert "Traceback" not in watch.log()
    log.unlink()
    assert run_once(log).records.evaluated == 6


def test_a_signal_during_the_parsing_of_csv_does_not_make_it_fail():
    code = """
import os, signal, threading
from streameval.cli.watch import serving
import pyarrow.csv
from streameval.settings import load_settings
signal.signal(signal.SIGTERM, lambda *_: None)
with serving(load_settings(sources="http", listen="127.0.0.1:0")):
    for delay in (0.002, 0.005, 0.01):
        threading.Timer(delay, os.kill, (os.getpid(), signal.SIGTERM)).start()
        pyarrow.csv.read_csv(pyarrow.BufferReader(data))
"""
    script = 'data = b"1,0\\n" * 5_000_000' + code
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_history_includes_the_push_before_it():
    with watching("http") as watch:
        for count, form in enumerate(("full", "chart", "full"), 1):
            assert ask(watch.url, "/v1/predictions", b'{"label": 1, "prediction": 1}').status == 200
            reply = json.loads(fetch(f"{watch.url}/api/history?model=default&form={form}"))
            periods = reply.get("points") or [r for r in reply["results"] if r["window"]]
            assert sum(each["outcomes"] for each in periods) == count


def test_a_second_monitor_on_the_same_state_is_refused_even_with_reset(tmp_path):
    log = write_jsonl(tmp_path / "log.jsonl", outcomes(4))
    with watching(log) as watch:
        done = streameval("watch", log, "--reset", "--listen", "127.0.0.1:0")
        assert (done.returncode, "another streameval" in done.stderr) == (2, True)
        wait_for(watch, 4)


def test_it_serves_on_after_standard_input_ends():
    with watching("-", stdin=subprocess.PIPE) as watch:
        watch.process.stdin.write(b'{"label": 1, "prediction": 1}\n{"label": 1, "pred')
        watch.process.stdin.flush()
        wait_for(watch, 1)
        watch.process.stdin.write(b'iction": 0}')
        watch.process.stdin.close()
        assert wait_for(watch, 2)["records"]["read"] == 2
        assert watch.sample("streameval_accuracy", window="5m") == 0.5


def test_a_huge_line_and_bombs_are_counted_under_a_memory_cap(tmp_path):
    log = write_jsonl(tmp_path / "log.jsonl", outcomes(2))
    cap = partial(resource.setrlimit, resource.RLIMIT_DATA, (10**9, 10**9))
    with watching(tmp_path, preexec_fn=cap) as watch:
        write_jsonl(log, [{"label": 1, "prediction": 1, "note": "x" * 10**8}, *outcomes(2)])
        for name, filling in (("zeros", b"\0"), ("records", b"{}\n")):
            (tmp_path / "bomb.tmp").write_bytes(gzip.compress(filling * 2**22) * 2500)
            (tmp_path / "bomb.tmp").rename(tmp_path / f"{name}.jsonl.gz")
        rejected = {"too_large": 1, "compression_bomb": 2}
        eventually(lambda: watch.results()["records"]["rejected"] == rejected)
        write_jsonl(log, outcomes(2))
        details = [each["detail"] for each in wait_for(watch, 6)["rejections"]]
        assert any("over 16 MiB" in detail for detail in details)
        assert "decompress it first" in watch.log()
    log.unlink()


def test_a_full_disk_stops_it_clearly_and_the_next_start_catches_up(tmp_path):
    def records(field, start, stop):
        return [{"id": f"{n:064}", field: n % 2} for n in range(start, stop)]

    log = write_jsonl(tmp_path / "log.jsonl", records("prediction", 0, 10))
    labels = tmp_path / "labels.jsonl"
    run_once(log, labels=labels)
    log.unlink()
    write_jsonl(log, records("prediction", 10, 30_000))
    # A limit on file size fails writes as a full disk does, and needs no mount.
    full = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (200_000, 200_000))
    watch = Watch(log, "--labels", labels, preexec_fn=full)
    try:
        assert watch.process.wait(60) == 2
    finally:
        watch.stop()
    assert "cannot write" in watch.log()
    assert "Traceback" not in watch.log()
    labels.write_text("\n".join(map(json.dumps, records("label", 0, 30_000))))
    counts = run_once(log, labels=labels).records
    assert (counts.read, counts.evaluated) == (60_000, 30_000)


def test_a_log_with_ids_is_followed_without_importing_pandas(tmp_path):
    """pyarrow imports it when given a NumPy array, which doubles the time to start."""
    rows = [{"id": f"r{n}", "label": n % 2, "prediction": 1} for n in range(10_000)]
    command = [sys.executable, "-X", "importtime", "-m", "streameval"]
    with watching(write_jsonl(tmp_path / "log.jsonl", rows), command=command) as watch:
        wait_for(watch, len(rows))
        imported = {line.split()[-1] for line in watch.log().splitlines()}
    assert imported & {"pyarrow", "pandas"} == {"pyarrow"}
