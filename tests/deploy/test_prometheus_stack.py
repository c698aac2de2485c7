"""A log goes in; the right numbers and alerts come out of real Prometheus and Alertmanager."""

import time
from contextlib import ExitStack

import numpy as np
import pytest
from sklearn import metrics

from tests.causes.streams import ONSET, flights, records
from tests.deploy.servers import alertmanager, prometheus, run, webhook
from tests.support import eventually, fetch, streameval, watching, write_jsonl


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    """One Prometheus and Alertmanager, since they take 5 s to find their targets."""
    folder = tmp_path_factory.mktemp("stack")
    logs = {name: folder / f"{name}.jsonl" for name in ("first", "second")}
    logs["cifar"] = folder / "cifar.csv"
    with ExitStack() as running:
        watches = {}
        for name, log in logs.items():
            log.touch()
            windows = ("--window", "1h", "--window", "1000rows", "--window", "4s")
            floor = ("--floor", "accuracy=0.45") if name == "second" else ()
            watches[name] = running.enter_context(
                watching(log, *windows, *floor, "--state", folder / name)
            )
        url, notifications = running.enter_context(webhook())
        manager = running.enter_context(alertmanager(folder, url))
        ports = [watch.port for watch in watches.values()]
        server = running.enter_context(prometheus(folder, ports, manager))
        eventually(lambda: server.value("sum(up)") == len(ports))
        yield server, logs, watches, notifications


def outcomes(model, right, wrong):
    """Binary outcomes in a fixed random order, with half of each kind predicted as 1."""
    rows = [
        {"model": model, "prediction": row % 2, "label": (row + (row >= right)) % 2}
        for row in range(right + wrong)
    ]
    return [rows[row] for row in np.random.default_rng(0).permutation(len(rows))]


def test_promql_reads_back_what_scikit_learn_gives_for_cifar10(stack, data):
    server, logs, watches, _ = stack
    source = data / "cifar10" / "predictions.csv"
    content = source.read_bytes()
    with logs["cifar"].open("ab", buffering=0) as log:
        for start in range(0, len(content), 300_007):  # so that writes end in mid-line
            log.write(content[start : start + 300_007])
            time.sleep(0.05)
    eventually(lambda: server.value('streameval_outcomes_total{model="default"}') == 10_000)

    table = np.loadtxt(source, delimiter=",", skiprows=1)
    for window, rows in (("1h", table), ("1000rows", table[-1000:])):
        truth, predicted, scores = rows[:, 1].astype(int), rows[:, 2].astype(int), rows[:, 3:]
        chosen = f'{{model="default", window="{window}"}}'
        for key, expected, tolerance in (
            ("window_outcomes", len(rows), 0),
            ("accuracy", metrics.accuracy_score(truth, predicted), 1e-9),
            ("f1_macro", metrics.f1_score(truth, predicted, average="macro"), 1e-9),
            ("f1_micro", metrics.f1_score(truth, predicted, average="micro"), 1e-9),
            ("mcc", metrics.matthews_corrcoef(truth, predicted), 1e-9),
            ("roc_auc", metrics.roc_auc_score(truth, scores, multi_class="ovr"), 1e-4),
        ):
            value = server.value(f"streameval_{key}{chosen}")
            assert value == pytest.approx(expected, abs=tolerance), (key, window)
        recalls = metrics.recall_score(truth, predicted, average=None)
        by_class = server.by("class", f"streameval_class_recall{chosen}")
        assert by_class == pytest.approx({str(name): each for name, each in enumerate(recalls)})
        confusion = np.zeros((10, 10))
        for cell in server.query(f"streameval_confusion_outcomes{chosen}"):
            place = int(cell["metric"]["label"]), int(cell["metric"]["prediction"])
            confusion[place] = float(cell["value"][1])
        assert (confusion == metrics.confusion_matrix(truth, predicted)).all()

    assert server.value('sum(streameval_true_positives_total{model="default"})') == 9294
    assert run("promtool", "check", "metrics", input=fetch(f"{watches['cifar'].url}/metrics")) == ""


def test_replicas_pool_by_their_counts(stack):
    server, logs, _, _ = stack
    # rate() counts from a series' first scrape, so each class is made known beforehand.
    for name in ("first", "second"):
        write_jsonl(logs[name], outcomes("pooled", 2, 0))
    eventually(lambda: server.value('count(streameval_true_positives_total{model="pooled"})') == 4)
    time.sleep(3)
    write_jsonl(logs["first"], outcomes("pooled", 9, 1))
    write_jsonl(logs["second"], outcomes("pooled", 500, 500))
    eventually(lambda: server.value('sum(streameval_outcomes_total{model="pooled"})') == 1014)

    averaged = server.value('avg(streameval_accuracy{model="pooled", window="1h"})')
    assert averaged == pytest.approx((11 / 12 + 502 / 1002) / 2)
    pooled = 'model:streameval_accuracy:ratio_rate1h{model="pooled"}'
    eventually(lambda: server.value(pooled) == pytest.approx(509 / 1010, abs=0.003))


def test_a_model_that_stops_loses_its_time_windows_and_keeps_its_last_outcome_time(stack):
    server, logs, _, _ = stack
    before = time.time()
    write_jsonl(logs["second"], outcomes("stopping", 3, 1))
    accuracy = 'streameval_accuracy{model="stopping"}'
    eventually(lambda: server.value('streameval_outcomes_total{model="stopping"}') == 4)
    after = time.time()
    eventually(lambda: server.by("window", accuracy) == {"1h": 0.75, "1000rows": 0.75})

    assert server.value('max_over_time(streameval_accuracy{model="stopping", window="4s"}[5m])')
    assert server.value('streameval_window_outcomes{model="stopping", window="4s"}') == 0
    last = server.value('streameval_last_outcome_timestamp_seconds{model="stopping"}')
    assert before - 1 <= last <= after


def test_a_drop_reaches_the_pager_and_so_does_its_recovery(stack):
    server, logs, _, notifications = stack
    model = 'pay"ments'

    def paged():
        return [each for each in notifications if each["groupLabels"].get("model") == model]

    write_jsonl(logs["first"], outcomes(model, 18_000, 2_000))
    eventually(lambda: server.value(f"streameval_outcomes_total{{model=`{model}`}}") == 20_000)
    assert server.value(f"max(streameval_drift_active{{model=`{model}`}})") == 0

    write_jsonl(logs["first"], outcomes(model, 600, 400))
    [firing] = eventually(paged)
    [alert] = firing["alerts"]
    assert (firing["receiver"], alert["status"]) == ("pager", "firing")
    assert alert["labels"]["alertname"] == "StreamevalQualityDrift"
    assert "accuracy" in alert["annotations"]["description"]

    write_jsonl(logs["first"], outcomes(model, 18_000, 2_000))
    eventually(lambda: len(paged()) > 1)
    assert [each["status"] for each in paged()] == ["firing", "resolved"]
    assert paged()[1]["alerts"][0]["fingerprint"] == alert["fingerprint"]


def firing(notifications, model, name):
    """The distinct alerts of this name that the pager has been told of, in order."""
    told = {
        alert["fingerprint"]: alert
        for each in list(notifications)
        for alert in each["alerts"]
        if (each["receiver"], alert["status"]) == ("pager", "firing")
        and (alert["labels"].get("model"), alert["labels"]["alertname"]) == (model, name)
    }
    return list(told.values())


def test_the_first_notification_tells_the_cause(stack):
    server, logs, _, notifications = stack
    rows = records(flights(ONSET + 600).assign(model="flights"))
    write_jsonl(logs["first"], rows[:ONSET])
    eventually(lambda: server.value('streameval_outcomes_total{model="flights"}') == ONSET)
    write_jsonl(logs["first"], rows[ONSET:])
    [page] = eventually(lambda: firing(notifications, "flights", "StreamevalQualityDrift"))
    assert "extra errors have carrier=UA" in page["annotations"]["description"]
    assert "delay is missing" in page["annotations"]["description"]


def test_a_further_fall_pages_again_and_a_reset_is_no_recovery(stack):
    server, logs, watches, notifications = stack

    def pages():
        return firing(notifications, "falling", "StreamevalQualityDrift")

    write_jsonl(logs["first"], outcomes("falling", 27_000, 3_000))
    eventually(lambda: server.value('streameval_outcomes_total{model="falling"}') == 30_000)
    write_jsonl(logs["first"], outcomes("falling", 17_000, 3_000))
    eventually(lambda: server.value('streameval_outcomes_total{model="falling"}') == 50_000)
    [first] = eventually(pages)
    write_jsonl(logs["first"], outcomes("falling", 1_100, 900))
    eventually(lambda: len(pages()) > 1)
    assert int(pages()[1]["labels"]["alert"]) > 50_000 > int(first["labels"]["alert"])
    messages = [each for each in notifications if each["groupLabels"].get("model") == "falling"]
    assert {each["status"] for each in messages} == {"firing"}

    address = f"127.0.0.1:{watches['first'].port}"
    done = streameval("baseline", "reset", "--model", "falling", "--listen", address)
    assert done.returncode == 0, done.stderr
    closed = 'streameval_alert_closed_timestamp_seconds{model="falling", kind="quality"}'
    eventually(lambda: server.by("resolution", closed).keys() == {"superseded", "reset"})
    assert "quality drift of model falling closed by a reset" in watches["first"].log()


def test_a_model_that_is_bad_from_its_start_breaches_its_floor(stack):
    server, logs, _, notifications = stack
    write_jsonl(logs["second"], outcomes("bad", 300, 700))
    [page] = eventually(lambda: firing(notifications, "bad", "StreamevalFloorBreached"))
    assert page["labels"]["metric"] == "accuracy"
    assert server.value('streameval_floor{model="bad"}') == 0.45
    write_jsonl(logs["second"], outcomes("bad", 900, 100))
    eventually(lambda: server.value('streameval_floor_breached{model="bad"}') == 0)
