"""No record's text reaches a log, a metric, a report, a reply or the state unasked."""

import base64
import json
import re
import urllib.error
import urllib.request

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

from streameval import Evaluator, InputError, Monitor
from streameval.settings import load_settings
from streameval.state import Store
from streameval.status import Rejection
from streameval.web.auth import Auth
from testkit import platform_logs as logs
from testkit.platform_logs import compact
from tests.causes.streams import flights, records
from tests.samples import report_data
from tests.support import ROOT, eventually, fetch, streameval, watching, write_jsonl

SECRET = "ann@example.com 4111111111111111"
MARKS = ("example.com", "4111111111111111")
GOOD = {"id": "good", "label": 1, "prediction": 1}

# Reasons whose records cannot hold a secret of their own, or that only a source's volume causes.
OTHER_REASONS = {"too_many_classes", "too_many_slices"}


def bad(**fields):
    return compact({"id": SECRET, "label": 1, "prediction": 1, "note": SECRET} | fields)


def without(*keys, **fields):
    return compact({k: v for k, v in json.loads(bad(**fields)).items() if k not in keys})


def kserve(body, **attributes):
    return logs.kserve(SECRET, body, **attributes)


BINARY = base64.b64encode(f'{{"parameters":{{"binary_data_size":4}}}}{SECRET}'.encode()).decode()
NO_INPUT = json.loads(logs.capture(SECRET, "0.2,0.8"))
del NO_INPUT["captureData"]["endpointInput"]

# Each is a source of its own, since a source keeps one example of each reason.
PREDICTIONS = {
    "torn.jsonl": bad()[:-1],
    "extra.csv": f"id,label,prediction\na,1,1\nb,1,1,{SECRET}",
    "quote.csv": f'id,label,prediction\nc,1,1\nd,1,"{SECRET}\ne,1,1\nf,1,1\ng,1,1',
    "totals.csv": "id,label,prediction\nh,1,1\ni,1,1\nTotal,2,2",
    "headless.csv": f"{SECRET},1,0\n{SECRET},0,0",
    "keyed.jsonl": compact({SECRET: 1, "label": 1}),
    "large.jsonl": bad(note=SECRET * 600_000),
    "deep.jsonl": bad(note="x").replace('"x"', "[" * 200 + "]" * 200),
    "ambiguous.jsonl": bad(score=0.5, probability=0.5),
    "labels.jsonl": bad(label=[SECRET, SECRET]),
    "object.jsonl": bad(label=compact({"a": SECRET})),
    "long.jsonl": bad(id="long", prediction=SECRET * 9),
    "answers.jsonl": bad(prediction=[SECRET, SECRET]),
    "model.jsonl": bad(model=[SECRET, 1]),
    "id.jsonl": bad(id=SECRET * 9),
    "rounded.jsonl": bad(id="4.4111111111111111E+15"),
    "no-id.jsonl": without("id", "label"),
    "fraction.jsonl": bad(prediction=0.4111111111111111),
    "weight.jsonl": bad(sample_weight=SECRET),
    "score.jsonl": without("prediction", "label", score=SECRET),
    "no-score.jsonl": without("prediction", "label", score=None),
    "unnamed.jsonl": without("prediction", "label", truth="cat", scores=[0.1, 0.2, 0.7]),
    "time.jsonl": bad(id="j", timestamp=SECRET),
    "version.jsonl": bad(id="k", version=[SECRET, 1]),
    "future.jsonl": bad(timestamp="2999-01-01"),
    "shape.jsonl": kserve({"outputs": [logs.tensor(SECRET, "FP32", [4111111111111111], [0.5])]}),
    "no-data.jsonl": kserve({"outputs": [logs.tensor(SECRET, "FP32", [1], None)]}),
    "type.jsonl": kserve({"outputs": SECRET}),
    "empty.jsonl": kserve({"error": SECRET}),
    "binary.jsonl": kserve(None, data_base64=BINARY),
    "mismatch.jsonl": logs.capture(SECRET, "0.2\n0.8", truth="1"),
    "one-line.jsonl": compact(NO_INPUT),
    "body.jsonl": logs.capture("l", '{"a": "' + SECRET, "JSON"),
    "docker.log": logs.docker(bad()[:-1] + "\n"),
    "cri.log": f"{logs.TIME} stdout F {compact(GOOD | {'id': 'm'})}\n{SECRET}",
}
LABELS = {
    "empty-label.csv": f"id,label\n{SECRET},",
    "capture.jsonl": logs.capture(SECRET, "0.5"),
}
# The join keeps these rows, so their id is rightly in its files.
CONFLICT = "\n".join(compact({"id": "b@example.com", "prediction": n}) for n in (0, 1))


@pytest.fixture(scope="module")
def arguments(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secrets")
    for name, text in (PREDICTIONS | LABELS).items():
        (folder / name).write_text(text + "\n")
    (folder / "broken.parquet").write_text(f"PAR1{SECRET}PAR1")
    table = {"id": [SECRET], "label": [1], "prediction": [1], "sample_weight": [[SECRET]]}
    pyarrow.parquet.write_table(pa.table(table), folder / "typed.parquet")
    sources = [folder / name for name in (*PREDICTIONS, "broken.parquet", "typed.parquet")]
    return [*sources, *(part for name in LABELS for part in ("--labels", folder / name))]


def assert_private(**outputs):
    leaks = {
        name: text[max(0, text.find(mark) - 150) : text.find(mark) + 50]
        for name, text in outputs.items()
        for mark in MARKS
        if mark in text
    }
    assert not leaks


def documented_reasons():
    """Those in the tables of reasons and limits."""
    text = "".join((ROOT / "docs" / page).read_text() for page in ("logs.md", "platforms.md"))
    text += (ROOT / "docs" / "limits.md").read_text().split("\n## ")[1]
    rows = re.findall(
        r"^\| (`[a-z]+(?:_[a-z]+)*`(?:, `\w+`)*) \|", text.split("## Bad records")[1], re.M
    )
    listed = {name for row in rows for name in re.findall(r"\w+", row)}
    return listed | set(re.findall(r"(?:[Rr]ejected|ignored) as `(\w+)`", text))


def raised_reasons():
    source = "".join(path.read_text() for path in (ROOT / "streameval" / "formats").rglob("*.py"))
    return set(re.findall(r'(?:Error|Rejection|\.add|_reject|append\()\(\s*"([a-z_]+)",', source))


def stored(folder):
    return "".join(p.read_bytes().decode("latin-1") for p in folder.rglob("*") if p.is_file())


def test_watch(arguments, tmp_path):
    # Arrow has no type that a cell cannot be read as; `test_an_arrow_error...` stands in.
    wanted = (documented_reasons() | raised_reasons()) - OTHER_REASONS - {"unsupported_type"}
    assert {"malformed", "bad_time", "binary_output", "no_label", "bad_model"} <= wanted

    def reasons():
        records = watch.results()["records"]
        return {*records["rejected"], *records["ignored_values"]}

    with watching("http", *arguments, "--state", tmp_path) as watch:
        replies = ""
        for line in (PREDICTIONS["torn.jsonl"], PREDICTIONS["weight.jsonl"]):
            headers = {"Content-Type": "application/json"}
            request = urllib.request.Request(f"{watch.url}/v1/predictions", line.encode(), headers)
            with urllib.request.urlopen(request, timeout=30) as response:
                replies += response.read().decode()
        eventually(lambda: not any(each["bytes_behind"] for each in watch.results()["sources"]))
        eventually(lambda: len(reasons()) > 15)
        assert sorted(wanted - reasons()) == []
        eventually(lambda: any(each["source"] == "http" for each in watch.results()["rejections"]))
        pages = {
            path: fetch(watch.url + path) for path in ("/", "/metrics", "/api/results", "/api/page")
        }
    assert "rejected a record" in watch.log()
    assert_private(log=watch.log(), replies=replies, state=stored(tmp_path), **pages)


def test_report(arguments, tmp_path):
    (tmp_path / "conflict.jsonl").write_text(CONFLICT)
    (tmp_path / "good.jsonl").write_text(compact(GOOD))
    (tmp_path / "stranger.csv").write_text("id,label\nc@example.com,1\n")
    for name in ("torn.jsonl", "time.jsonl", "labels.jsonl", "weight.jsonl"):
        with open(tmp_path / "good.jsonl", "a") as file:
            file.write("\n" + PREDICTIONS[name])
    sources = [tmp_path / "good.jsonl", tmp_path / "conflict.jsonl"]
    page = tmp_path / "report.html"
    done = streameval("report", *sources, "--labels", tmp_path / "stranger.csv", "--html", page)
    assert "id_conflict" in done.stdout, done.stderr
    assert_private(out=done.stdout, err=done.stderr, page=page.read_text(), data=report_data(page))


def test_the_error_of_a_source_with_nothing_to_evaluate(arguments, capsys):
    from streameval.cli.main import main

    failures = 0
    for path in arguments[: len(PREDICTIONS) + 2]:
        failures += main(["report", str(path), "--every", "1d"]) == 2
        assert_private(**dict(zip(("out", "err"), capsys.readouterr(), strict=True)))
    assert failures > 25


def test_an_arrow_error_is_not_quoted(monkeypatch):
    from streameval.formats.cells import convert
    from tests.formats.reading import read

    monkeypatch.setattr(convert, "numbers", lambda *_: pa.array([SECRET]).cast(pa.float64()))
    outcome = read([GOOD | {"score": 0.5}])
    assert outcome.rejected == {"unsupported_type": 1}
    assert_private(detail=outcome.rejections[0].detail)


def test_ids_taken_for_classes_are_not_quoted():
    from tests.formats.reading import read

    rows = [GOOD | {"user": f"{n}@example.com"} for n in range(2500)]
    outcomes = read(rows, label_field="user"), read(rows, by="user")
    found = [each for o in outcomes for each in (*o.rejections, *o.ignored_values)]
    assert {each.reason for each in found} == OTHER_REASONS
    assert_private(found=str(found), problems=str([each.problem for each in outcomes]))


@pytest.mark.parametrize(
    "values",
    [
        {"y_true": [SECRET, SECRET]},
        {"y_true": SECRET * 9},
        {"score": SECRET},
        {"score": {SECRET: SECRET}},
        {"weight": SECRET},
        {"timestamp": SECRET},
    ],
)
def test_pythons_errors(values):
    values = {"y_true": 1, "y_pred": 1} | values
    evaluator = Evaluator(window="1h")
    for call in (
        lambda: evaluator.update(**values),
        lambda: evaluator.update_many(**{key: [value] for key, value in values.items()}),
        lambda: Monitor().log_label([SECRET], 1),
    ):
        with pytest.raises(InputError) as raised:
            call()
        assert_private(error=str(raised.value))


def test_inspect_shows_the_line(arguments):
    done = streameval("inspect", *arguments, "--json")
    shown = {
        source["name"].rpartition("/")[2]: each["text"]
        for source in json.loads(done.stdout)["sources"]
        for each in (*source["rejections"], *source["ignored_values"])
    }
    for name in ("torn.jsonl", "time.jsonl", "extra.csv", "docker.log"):
        assert shown[name] == PREDICTIONS[name].split("\n")[-1]
    assert SECRET in shown["typed.parquet"]
    assert PREDICTIONS["torn.jsonl"] in streameval("inspect", arguments[0]).stdout


def test_a_released_state_loses_the_text_that_it_held(tmp_path):
    log, state = tmp_path / "log.jsonl", tmp_path / "state"
    log.write_text(compact(GOOD) + "\n")
    with watching(log, "--state", state) as watch:
        eventually(lambda: watch.results()["records"]["evaluated"])
    store = Store(state)
    [key] = [key for key in store.load() if key.endswith("ledger")]
    old = {"s": {"malformed": Rejection("malformed", 3, f"not JSON: {SECRET}", "f", 7, "s")}}
    released = {"read": {"s": 4}, "filtered": 0, "rejected": old, "ignored": old, "limits_hit": {}}
    store.commit({key: msgspec.msgpack.encode(released)})
    store.close()
    assert SECRET in stored(state)
    with watching(log, "--state", state) as watch:
        [kept] = (results := watch.results())["rejections"]
    assert (kept["count"], kept["file"], kept["line"]) == (3, "f", 7)
    assert_private(results=json.dumps(results), state=stored(state))


def write_revealing_log(path):
    """Each private field would explain the alert best, if it could be used."""
    table = flights()
    wrong, numbers = table["label"] != table["prediction"], table.index.astype(str)
    table = table.assign(
        note=wrong.map({True: f"call {SECRET} now", False: "fine"}),
        contact=wrong.map({True: "ann@example.com", False: "bob@example.com"}),
        customer_id=wrong.map({True: "hidden1", False: "hidden2"}),
        card=wrong.map({True: 4111111111111111, False: 4111111111111112}),
        nickname="hidden" + numbers,
        town=np.where((table.index % 700 == 0) & (table.index > 9000), "hiddenton", "Oslo"),
        income=np.where(table.index == 11_000, 987654.25, table["seats"] * 10.0),
    )
    return write_jsonl(path, records(table))


def has_an_id(text):
    return bool(re.search(r"order-\d+-x", text))


def assert_no_row_shows(**outputs):
    assert_private(**outputs)
    for name, text in outputs.items():
        assert not re.findall(r"hidden(?:\d|ton)|987654\.2|4\.11\d*e|customer_id|nickname", text), (
            name
        )


def test_causes_in_watch(tmp_path):
    log, state = write_revealing_log(tmp_path / "log.jsonl"), tmp_path / "state"
    (tmp_path / "token").write_text("open-sesame")
    (tmp_path / "config.toml").write_text("examples = true")
    options = "--token-file", tmp_path / "token", "--config", tmp_path / "config.toml"
    with watching(log, "--state", state, *options) as watch:
        eventually(lambda: watch.sample("streameval_alert_cause"))
        paths = "/", "/metrics", "/api/results", "/api/page", "/api/history"
        pages = {path: fetch(watch.url + path) for path in paths}
        with pytest.raises(urllib.error.HTTPError, match="401"):
            fetch(f"{watch.url}/api/examples")
        asked = streameval("examples", "--listen", f"127.0.0.1:{watch.port}", *options).stdout
    assert "carrier=UA" in pages["/metrics"]
    assert "id order-" in asked
    assert not any(has_an_id(text) for text in (watch.log(), *pages.values()))
    assert_no_row_shows(log=watch.log(), asked=asked, **pages)
    assert_private(state=stored(state))
    assert not re.search(r"hidden(\d|ton)", stored(state))


@pytest.mark.parametrize("asked", [False, True])
def test_causes_in_a_report(tmp_path, capsys, asked):
    from streameval.cli.main import main

    log, page = write_revealing_log(tmp_path / "log.jsonl"), tmp_path / "report.html"
    outputs = {}
    for name, options in {"table": ["--html", str(page)], "json": ["--json"]}.items():
        assert main(["report", str(log), *options, *["--examples"] * asked]) == 0
        outputs[name] = "".join(capsys.readouterr())
    outputs["page"] = report_data(page)
    assert_no_row_shows(**outputs)
    for name, text in outputs.items():
        assert ("carrier=UA" in text, has_an_id(text)) == (True, asked), name


@pytest.mark.parametrize(
    ("host", "headers", "status"),
    [("127.0.0.1", {}, None), ("127.0.0.1", {"Via": "proxy"}, 403), ("0.0.0.0", {}, 403)],
)
def test_examples_without_a_token_are_for_this_machine(host, headers, status, monkeypatch):
    monkeypatch.delenv("STREAMEVAL_TOKEN", raising=False)
    auth = Auth(load_settings(listen=f"{host}:1"))
    refusal = auth.refusal("GET", "/api/examples", {"Host": "localhost", **headers})
    assert (refusal and refusal.status) == status
