import json

import numpy as np
import pandas as pd
import pytest

from streameval import Monitor
from streameval.comparison import consumer
from testkit.comparisons import DAY, START
from tests.comparison.logs import compared, shadow, written
from tests.support import eventually, streameval, watching


def log(monitor, *frames):
    for row in pd.concat(frames).sort_index(kind="stable").itertuples():
        monitor.log_prediction(
            row.id, score=row.score, version=row.version, timestamp=row.timestamp
        )


def label(monitor, frame):
    for row in frame.itertuples():
        monitor.log_label(row.id, row.label)


def figures(comparison):
    return {key: each.difference for key, each in comparison.metrics.items()}


def corrected_run(folder, restarts):
    """The comparison before and after every seventh label is put right."""
    old, new = shadow(size=1500)
    wrong = old.assign(label=old.label ^ (old.index % 7 == 0))
    steps = (
        lambda monitor: (log(monitor, old[:1000], new[:1000]), label(monitor, wrong[:800])),
        lambda monitor: (log(monitor, old[1000:], new[1000:]), label(monitor, wrong[800:])),
        lambda monitor: label(monitor, old[::7]),
    )
    options = {"state": folder, "clock": lambda: START + DAY}
    monitor, seen = Monitor(**options), []
    for step in steps:
        step(monitor)
        seen += monitor.comparisons()
        if restarts:
            monitor.close()
            monitor = Monitor(**options)
            assert monitor.comparisons() == seen[-1:]
    monitor.close()
    return seen[-2:]


def test_corrections_and_restarts_end_where_a_report_does(tmp_path):
    mistaken, found = corrected_run(tmp_path / "state", restarts=True)
    whole = compared(tmp_path, *shadow(size=1500))
    assert found.sequential
    assert figures(found) == pytest.approx(figures(whole))
    assert figures(found) != pytest.approx(figures(mistaken))
    assert found.pairs == whole.pairs


def test_a_thinned_sample_survives_restarts(tmp_path, monkeypatch):
    monkeypatch.setattr(consumer, "MAX_ARM_ROWS", 800)
    found = corrected_run(tmp_path / "first", restarts=True)
    assert "random sample" in found[-1].notes[0]
    assert found == corrected_run(tmp_path / "second", restarts=False)


def test_one_version_is_never_sampled_or_stored(monkeypatch):
    monkeypatch.setattr(consumer, "row_keys", None)
    old, _ = shadow()
    with Monitor() as monitor:
        for _ in range(3):
            monitor.update_many(old.label, score=old.score, version="v1")
            assert monitor.comparisons() == []
        monitor.write_changes((changes := {}).update)
        assert sum(len(v) for k, v in changes.items() if "/arms/" in k) < 500


def test_batches_with_no_time_are_compared_if_read_together():
    old, new = shadow(size=8000)
    with Monitor() as monitor:
        for frame in (old, new):
            monitor.update_many(frame.label, score=frame.score, version=frame.version)
        (found,) = monitor.comparisons()
    assert (found.paired, found.outcomes, found.verdict) == (False, 16_000, "better")


def test_a_retired_version_is_forgotten(tmp_path):
    now, (old, new) = [START], shadow(size=500)
    options = {"state": tmp_path, "clock": lambda: now[0]}
    with Monitor(**options) as monitor:
        for frame in (old, new):
            monitor.update_many(frame.label, score=frame.score, version=frame.version)
        before = monitor.comparisons()
        now[0] += 10 * DAY
        monitor.update_many(new.label, score=new.score, version="v2")
        assert monitor.comparisons() == before != []
        now[0] += 30 * DAY
        assert monitor.comparisons() == []
    with Monitor(**options) as monitor:
        for version in ("v2", "v3"):
            monitor.update_many(new.label, score=new.score, version=version)
        assert [(c.champion, c.candidate, c.outcomes) for c in monitor.comparisons()] == [
            ("v2", "v3", 1000)
        ]


def test_watch_follows_an_edited_file_across_a_restart(tmp_path):
    old, new = shadow(size=4000)
    spoilt = new.assign(score=np.where(new.index % 3, new.score, 1 - new.score))
    arguments = [*written(tmp_path, [old, spoilt]), "--state", tmp_path / "state"]
    name, rivals = "streameval_comparison_verdict", {"champion": "v1", "candidate": "v2"}
    with watching(*arguments) as watch:
        eventually(lambda: watch.sample(name, verdict="worse", **rivals))
    whole = compared(tmp_path, old, new)
    with watching(*arguments) as watch:
        eventually(lambda: watch.sample(name, verdict="better", **rivals))
        difference = watch.sample("streameval_comparison_difference", metric="roc_auc")
        (found,) = watch.results()["comparisons"]
    assert difference == pytest.approx(whole.metrics["roc_auc"].difference)
    assert (found["paired"], found["outcomes"]) == (True, 4000)


def test_a_version_past_the_limit_is_shown_and_fails_the_gate(tmp_path):
    one = shadow()[0][:200]
    paths = written(tmp_path, [pd.concat(one.assign(version=f"v{n}") for n in range(11))])
    done = streameval("report", *paths, "--fail-if-worse", "--json")
    assert (done.returncode, "only 10 versions" in done.stderr) == (1, True)
    assert json.loads(done.stdout)["limits_hit"] == {"compared_versions": 200}
    assert streameval("report", *paths, "--fail-if-worse", "--compare", "v0,v10").returncode == 0


def test_versions_that_stopped_long_ago_do_not_fail_the_gate(tmp_path):
    one = shadow()[0][:200]
    earlier = [one.assign(version=f"v0.{n}", timestamp=START - (20 - n) * DAY) for n in range(10)]
    paths = written(tmp_path, [pd.concat([*earlier, *shadow()])])
    done = streameval("report", *paths, "--fail-if-worse", "--json")
    assert (done.returncode, json.loads(done.stdout)["limits_hit"]) == (0, {})


def test_the_gate(tmp_path):
    paths = written(tmp_path, shadow())
    passed = streameval("report", *paths, "--fail-if-worse")
    assert passed.returncode == 0
    assert "v2 against v1: better" in passed.stdout
    failed = streameval("report", *paths, "--fail-if-worse", "--compare", "v2,v1")
    assert failed.returncode == 1
    assert "failed: v1 is worse than v2" in failed.stderr
    alone = streameval("report", paths[0], "--fail-if-worse")
    assert (alone.returncode, "nothing to compare" in alone.stderr) == (1, True)
    unrelated = shadow(1)[0].assign(version="v3", timestamp=START + DAY)
    unjudged = streameval(
        "report", *paths, *written(tmp_path, [unrelated], "v3"), "--fail-if-worse"
    )
    assert (unjudged.returncode, "v3 against v2: No verdict" in unjudged.stderr) == (1, True)
    misspelt = streameval("report", *paths, "--compare", "v1,v3")
    assert (misspelt.returncode, "model or version 'v3'" in misspelt.stderr) == (2, True)
