"""The data behind the page, and its pace, on fake clocks."""

import json
import threading
from dataclasses import replace

import pytest

from streameval.history import HistoryQuery
from streameval.monitor import Monitor
from streameval.snapshot import Snapshot
from streameval.status import SourceStatus
from streameval.web import throttle, views
from streameval.web.page import MAX_CACHED_VIEWS, ChartChoice, Choice, Page
from tests.samples import NOW, fleet
from tests.support import eventually, fetch


class Bench:
    """A page on a monitor whose every snapshot takes ``cost`` seconds of a fake CPU."""

    def __init__(self, cost=0.0, **options):
        self.now, self.cpu, self.ingest_cpu, self.sources = NOW, 0.0, 0.0, []
        self.cost = cost
        self.monitor = Monitor(clock=lambda: self.now, **options)
        clocks = (lambda: self.now, lambda: self.cpu, lambda: self.cpu + self.ingest_cpu)
        self.page = Page(
            self.snapshot, throttle.Clocks(*clocks), self.monitor.history_view, lambda: True
        )

    def snapshot(self):
        self.cpu += self.cost
        return replace(self.monitor.snapshot(), sources=self.sources)

    def view(self, *choices, **named):
        return json.loads(self.page.answer(Choice(*choices, **named)))

    def timeline(self, **choices):
        return json.loads(self.page.answer(ChartChoice("default", **choices)))


def test_a_view_computes_only_the_chosen_model_and_window():
    snapshot = fleet(models=3, classes=5, slices=2, rows=50).snapshot()
    page = Page(lambda: snapshot, throttle.Clocks(), lambda model: None, lambda: True)
    view = json.loads(page.answer(Choice("model-1", "1h")))
    accuracies = [[name, snapshot.result(name, "1h").accuracy] for name in snapshot.models]
    assert view["compared"] == accuracies
    computed = {(each.model, each.window) for each in snapshot.results if "f1_macro" in vars(each)}
    assert computed == {("model-1", "1h")}


def test_the_default_window_is_the_first_with_outcomes():
    bench = Bench()
    bench.monitor.update(1, 1, timestamp=NOW - 7200)
    assert bench.view()["window"] == "24h"
    view = bench.view("a", "b", "c", "d")
    assert view["window"] == "24h"
    assert view["unknown"] == [["model", "a"], ["window", "b"], ["metric", "c"], ["period", "d"]]
    bench.now += 86_400
    assert bench.view()["window"] == "all"


def test_the_default_window_has_enough_outcomes_to_mean_something():
    bench = Bench()
    bench.monitor.update_many([1] * 200, [1] * 200, timestamp=[NOW - 7200] * 200)
    bench.monitor.update(1, 0, timestamp=NOW - 1)
    assert bench.view()["window"] == "24h"


def test_the_model_list_follows_an_open_period():
    bench, day = Bench(), (NOW // 86_400 - 3) * 86_400
    for model, predictions in (("a", [1, 1]), ("b", [1, 0])):
        bench.monitor.update_many([1, 1], predictions, timestamp=[day + 5] * 2, model=model)
        bench.monitor.update(1, 0, timestamp=NOW, model=model)
    view = bench.view("a", "5m", period=f"{day}..{day + 86_400}")
    assert view["compared"] == [["a", 1.0], ["b", 0.5]]


def test_top_k_accuracy_can_be_charted():
    bench, key = Bench(top_k=2), "top_2_accuracy"
    bench.monitor.update_many([1, 2], None, [[0.5, 0.3, 0.2]] * 2, timestamp=[NOW - 60] * 2)
    assert bench.view(metric=key)["compared"] == [["default", 0.5]]
    assert [each["metrics"] for each in bench.timeline(metric=key)["periods"]] == [{key: 0.5}]
    assert HistoryQuery.parse("UTC", metrics=key).metrics == (key,)


def test_the_default_model_is_one_with_an_alert():
    bench = Bench()
    bench.monitor.update(1, 1, model="a")
    bench.monitor.update_many([0, 1] * 5000, [0, 1] * 4000 + [1, 0] * 1000, model="b")
    assert bench.view()["model"]["name"] == "b"
    assert bench.view("a")["model"]["name"] == "a"


def test_each_empty_view_says_why():
    bench = Bench()
    assert bench.view()["overview"]["empty"][0] == "Waiting for the first record"
    bench.monitor.update(None, 1, model="unlabelled")
    bench.monitor.update(1, 1, 0.9, model="old", timestamp=NOW - 7200)
    bench.monitor.update_many([0, 1], [0, 1], model="unscored")
    bench.monitor.update_many(["cat", "dog"] * 50, [3, 4] * 50, model="mismatched")
    assert bench.view("unlabelled")["result"]["empty"][0] == "No labels yet"
    assert (
        "the latest is from 2027-01-15 06:00:00 UTC"
        in bench.view("old", "5m")["result"]["empty"][1]
    )
    assert "Only one class" in bench.view("old", "all")["result"]["no_curve"]["roc"]
    assert "--score-field" in bench.view("unscored")["result"]["no_curve"]["roc"]
    title, why = bench.view("mismatched")["result"]["empty"]
    assert title == "These figures would mislead"
    assert "cat" in why


def test_a_source_problem_is_the_reason_for_no_models():
    source = SourceStatus("log.jsonl", "predictions", problem="give --label-field")
    assert (
        "log.jsonl: give --label-field" in views.overview(Snapshot(NOW, sources=[source]))["empty"]
    )


def test_the_matrix_of_many_classes_keeps_the_worst_confusion_and_every_outcome():
    bench = Bench()
    bench.monitor.update_many([*range(1000), *[700] * 9], [*range(1000), *[41] * 9])
    matrix = bench.view()["result"]["matrix"]
    names, counts = matrix["names"], matrix["counts"]
    assert (len(names), matrix["others"]) == (views.MAX_MATRIX_CLASSES, 1000 - len(names))
    assert counts[names.index("700")][names.index("41")] == 9
    assert sum(map(sum, counts)) == 1009


def test_models_that_need_attention_come_first_with_the_reason():
    bench, day = Bench(), 86_400
    labels = [0, 1] * 100
    bench.monitor.update(1, 1, model="a fine")
    bench.monitor.update(1, 1, model="b silent", timestamp=NOW - 3 * 3600)
    bench.monitor.update(1, 1, model="c unlabelled", timestamp=NOW - 2 * day)
    bench.monitor.update(None, 1, model="c unlabelled")
    bench.monitor.update_many(labels, labels, [0.5] * 194 + [0.6, 0.5] * 3, model="d chance")
    bench.monitor.update_many([0, 1] * 5000, [0, 1] * 4000 + [1, 0] * 1000, model="e fallen")
    bench.monitor.update_many(["cat", "dog"] * 50, [3, 4] * 50, model="f mismatched")
    assert [tuple(each.values()) for each in bench.view()["overview"]["models"]] == [
        ("e fallen", "bad", "Alert"),
        ("b silent", "warn", "No predictions for 3 h"),
        ("c unlabelled", "warn", "No labels for 2 d"),
        ("d chance", "warn", "AUC 0.485 overall"),
        ("f mismatched", "warn", "Figures withheld"),
        ("a fine", "plain", "No baseline"),
    ]


@pytest.mark.parametrize(("silent_days", "ends_now"), [(2, True), (20, False)])
def test_the_chart_reaches_the_present_unless_that_hides_the_data(silent_days, ends_now):
    bench, end = Bench(), NOW - silent_days * 86_400
    times = range(int(end) - 7 * 86_400, int(end), 60)
    bench.monitor.update_many([1] * len(times), [1] * len(times), timestamp=list(times))
    assert bench.timeline()["home"] == [times[0], NOW if ends_now else end]


@pytest.mark.parametrize(
    "span", ["", "..", "1..0", "nan..1", "0..inf", "-1e10..1e11", "1e300", "0"]
)
def test_a_mangled_range_or_period_in_a_link_is_answered(span):
    bench = Bench()
    bench.monitor.update(1, 1)
    assert bench.view(period=span)["unknown"] == [["period", span]]
    assert [period["outcomes"] for period in bench.timeline(range=span)["periods"]] == [1]


def test_a_class_with_only_rare_mistakes_keeps_one_when_the_list_is_cut():
    bench = Bench()
    common = [(truth, prediction) for truth in range(5) for prediction in range(5)] * 3
    bench.monitor.update_many(*zip(*common, (7, 0), strict=True))
    snapshot = bench.snapshot()
    view = views.result_view(
        snapshot.result(), [], snapshot.models["default"], views.Detail(mistakes=9)
    )
    assert (len(view["mistakes"]), view["mistake_count"]) == (9, 21)
    assert ("7", "0", 1) in view["mistakes"]


@pytest.mark.parametrize("tabs", [1, 4])
@pytest.mark.parametrize("cores", [1, 0.3])
def test_open_pages_take_a_small_share_from_a_busy_monitor(tabs, cores):
    bench = Bench(cost=0.2)
    if cores < 0.5:
        bench.sources = [SourceStatus("log", "predictions", bytes_behind=10**9)]
    for _ in range(1000):
        bench.now += 1
        bench.ingest_cpu += cores
        bench.monitor.update(1, 1)
        for window in ("5m", "1h", "24h", "all")[:tabs]:
            assert bench.view(window=window)["result"]["outcomes"]
    assert 0.01 < bench.cpu / bench.ingest_cpu < 0.04


def test_the_page_thaws_as_soon_as_a_backlog_has_been_read():
    bench = Bench(cost=0.3)
    bench.sources = [SourceStatus("log", "predictions", bytes_behind=10**9)]
    bench.now, bench.ingest_cpu = NOW + 2, 0.6
    bench.monitor.update(1, 1)
    assert bench.view()["result"]["outcomes"] == 1
    bench.monitor.update(1, 1)
    bench.now += 4
    assert bench.view()["result"]["outcomes"] == 2


def test_a_cheap_view_is_fresh_every_second():
    bench = Bench(cost=0.01)
    for outcomes in range(1, 5):
        bench.now += 1
        bench.monitor.update(1, 1)
        assert bench.view()["result"]["outcomes"] == outcomes


def test_views_that_are_kept_are_bounded():
    bench = Bench(cost=1.0)
    for number in range(MAX_CACHED_VIEWS + 1):
        bench.view(str(number))
    bench.view(str(MAX_CACHED_VIEWS))
    assert bench.cpu == MAX_CACHED_VIEWS + 1
    bench.view("0")
    assert bench.cpu == MAX_CACHED_VIEWS + 2


def test_a_slow_view_does_not_hold_up_the_server(served):
    computing, release = threading.Event(), threading.Event()

    def slow():
        computing.set()
        assert release.wait(60)
        return Snapshot(NOW)

    url = served(slow)
    try:
        waiting = threading.Thread(target=fetch, args=[f"{url}/api/page"])
        waiting.start()
        eventually(computing.is_set)
        assert "plotly.js" in fetch(f"{url}/plotly.min.js")[:100]
        assert "<title>streameval</title>" in fetch(url)
    finally:
        release.set()
    waiting.join()
    assert json.loads(fetch(f"{url}/api/page"))["overview"]["time"] == NOW
