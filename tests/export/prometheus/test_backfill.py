"""`report --openmetrics`, through real promtool and Prometheus, with the dashboard's queries."""

import json
import re
import time

import numpy as np
import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families
from sklearn import metrics

from tests.deploy.servers import prometheus, run
from tests.support import ROOT, streameval, write_jsonl

DAY = 86_400
SHOPS = ('a "b" \\ c', "é")
VARIABLES = {
    "$job": ".+",
    "$instance": ".+",
    "${model:regex}": "default",
    "$replica": "report",
    "$window": "1d",
}


def dashboard_queries():
    text = (ROOT / "grafana/dashboards/model.json").read_text()
    for quoted in re.findall(r'"expr": (".*")', text):
        query = json.loads(quoted)
        for name, value in VARIABLES.items():
            query = query.replace(name, value)
        yield query


def test_the_dashboard_shows_last_month_with_scikit_learns_values(tmp_path):
    start, random = (time.time() // DAY - 30) * DAY, np.random.default_rng(0)
    times, score = np.linspace(start, start + 3 * DAY, 1500, endpoint=False), random.random(1500)
    truth, shop = (random.random(1500) < score).astype(int), random.integers(2, size=1500)
    rows = zip(times.tolist(), truth.tolist(), score.tolist(), shop.tolist(), strict=True)
    log = write_jsonl(
        tmp_path / "log.jsonl",
        ({"timestamp": t, "label": y, "score": s, "shop": SHOPS[n]} for t, y, s, n in rows),
    )
    output = tmp_path / "backfill.txt"
    done = streameval("report", log, "--every", "1d", "--by", "shop", "--openmetrics", output)
    assert done.returncode == 0, done.stderr
    first_family = output.read_text().split("# HELP")[1]
    assert list(text_string_to_metric_families(f"# HELP{first_family}# EOF\n"))
    blocks = ("tsdb", "create-blocks-from", "openmetrics", "--max-block-duration=744h")
    run("promtool", *blocks, output, tmp_path / "tsdb")

    with prometheus(tmp_path, []) as server:

        def ask(series, at, label=None):
            query = next(q for q in dashboard_queries() if f"(streameval_{series}{{" in q)
            found = server.api("query", query=query, time=at)["result"]
            values = {each["metric"].get(label): float(each["value"][1]) for each in found}
            return values if label else values.get(None)

        for day, offset in ((0, 1), (1, 40_123), (2, DAY)):
            own, at = (times - start) // DAY == day, start + day * DAY + offset
            y, guess, near = truth[own], score[own] >= 0.5, pytest.approx
            assert ask("window_outcomes", at) == 500
            assert ask("accuracy", at) == near(metrics.accuracy_score(y, guess))
            assert ask("f1_macro", at) == near(metrics.f1_score(y, guess, average="macro"))
            assert ask("roc_auc", at) == near(metrics.roc_auc_score(y, score[own]))
            assert ask("interval_lower", at) < ask("accuracy", at) < ask("interval_upper", at)
            assert ask("class_recall", at, "class")["1"] == near(metrics.recall_score(y, guess))
            assert ask("slice_accuracy", at, "value") == near(
                {name: (y == guess)[shop[own] == n].mean() for n, name in enumerate(SHOPS)}
            )
        assert ask("accuracy", start + 3 * DAY + 1) is ask("accuracy", start + 5 * DAY) is None
        for series, label, values in (
            ("build_info", "job", ["streameval"]),
            ("predictions_total", "instance", ["report"]),
            ("window_outcomes", "window", ["1d"]),
        ):
            match = {"match[]": f"streameval_{series}"}
            assert server.api(f"label/{label}/values", **match) == values
        rate = "rate(streameval_predictions_total[1h])"
        (found,) = server.api("query", query=rate, time=start + 1.5 * DAY)["result"]
        assert float(found["value"][1]) == near(500 / DAY)


def test_months_take_a_sample_a_day_and_a_month_with_no_rows_shows_nothing(tmp_path):
    this_month = np.datetime64("today", "M")
    starts = (this_month - [5, 4, 3, 2]).astype("datetime64[s]").astype(int).tolist()
    rows = [{"timestamp": starts[n] + 9, "label": 1, "prediction": n // 2} for n in (0, 2)]
    log, output = write_jsonl(tmp_path / "log.jsonl", rows), tmp_path / "backfill.txt"
    assert streameval("report", log, "--every", "1mo", "--openmetrics", output).returncode == 0
    assert output.read_text().count("\nstreameval_accuracy{") <= 2 * 32
    assert output.stat().st_size < 1e6
    blocks = ("tsdb", "create-blocks-from", "openmetrics", "--max-block-duration=744h")
    run("promtool", *blocks, output, tmp_path / "tsdb")
    query = next(q for q in dashboard_queries() if "(streameval_accuracy{" in q)
    with prometheus(tmp_path, []) as server:
        for month, wanted in enumerate((["0"], [], ["1"])):
            for at in (starts[month] + 1, starts[month] + 17.9 * DAY, starts[month + 1]):
                found = server.api("query", query=query.replace('"1d"', '"1mo"'), time=at)
                assert [each["value"][1] for each in found["result"]] == wanted


def test_no_log_is_overwritten_and_periods_of_time_are_needed(tmp_path):
    rows = [{"timestamp": 1.7e9, "label": 1, "prediction": 1}]
    log, other = (write_jsonl(tmp_path / name, rows) for name in ("a.jsonl", "b.jsonl"))
    before = log.read_text()
    for options, cause in (
        (("--every", "1d", "--openmetrics", log), "would overwrite the input"),
        (("--every", "1d", "--openmetrics", other), "which it did not write"),
        (("--every", "5rows", "--openmetrics", tmp_path / "out"), "needs periods of time"),
    ):
        done = streameval("report", log, *options)
        assert (done.returncode, cause in done.stderr) == (2, True), done.stderr
    assert log.read_text() == other.read_text() == before
