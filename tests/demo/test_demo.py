import json
import os
import signal
import subprocess

from playwright.sync_api import expect

from streameval.demo import traffic
from streameval.demo.models import INVERTED_BY_RELEASE, PhishingFilter
from streameval.snapshot import Snapshot
from tests.support import COMMAND, eventually, fetch, free_port, streameval


def test_the_page_shows_health_a_drift_its_cause_and_a_recovery_within_a_minute(tab, tmp_path):
    address = f"127.0.0.1:{free_port()}"
    folders = dict.fromkeys(("TMPDIR", "HOME", "XDG_STATE_HOME"), str(tmp_path))
    command = [*COMMAND, "demo", "--listen", address]
    demo = subprocess.Popen(command, cwd=tmp_path, env=os.environ | folders)
    try:
        eventually(lambda: fetch(f"http://{address}/healthz"))
        tab.goto(f"http://{address}")
        expect(tab.locator("h1")).to_have_text("phishing-filterNo active alert")
        expect(tab.locator("#alerts .pill").first).to_have_text("Active", timeout=60_000)
        expect(tab.locator("#history path.js-line").last).to_be_visible()
        expect(tab.locator("#causes td").first).to_have_text("client=android")
        expect(tab.locator("h1")).to_have_text("phishing-filterNo active alert", timeout=90_000)
        expect(tab.locator("#alerts .pill")).to_have_text(["Resolved"])
        tab.close()
        results = json.loads(fetch(f"http://{address}/api/results"))
        assert list(tmp_path.iterdir())
        demo.send_signal(signal.SIGINT)
        demo.send_signal(signal.SIGINT)
        assert demo.wait(30) == 0
    finally:
        demo.kill()
    assert list(tmp_path.iterdir()) == []
    [alert] = results["alerts"]
    features = alert["explanation"]["features"]
    assert {each["field"] for each in features} == {f"features.{n}" for n in INVERTED_BY_RELEASE}
    # Counted in outcomes, the story's own clock, which a busy machine does not disturb.
    rate = PhishingFilter.requests_per_second
    resolved_after_seconds = alert["resolved_at_outcome"] / rate - traffic.BACKLOG_SECONDS
    assert resolved_after_seconds < 50
    records = results["records"]
    assert records["pending"] > 0
    assert (records["rejected"], records["duplicates"], records["expired"]) == ({}, 0, 0)


def test_old_logs_are_deleted(tmp_path, monkeypatch):
    monkeypatch.setattr(traffic, "ROTATE_SECONDS", 1)
    services = traffic.Traffic(tmp_path)
    for tick in range(20 * traffic.TICKS_PER_SECOND):
        services.tick(float(tick))
    assert [len(list(log.iterdir())) for log in tmp_path.iterdir()] == [traffic.KEPT_FILES] * 3


def test_a_taken_port_is_named_and_nothing_is_left(tmp_path, served):
    taken = served(lambda: Snapshot(0.0)).removeprefix("http://")
    done = streameval("demo", "--listen", taken, env=os.environ | {"TMPDIR": str(tmp_path)})
    assert done.returncode == 2
    assert "--listen" in done.stderr
    assert list(tmp_path.iterdir()) == []
