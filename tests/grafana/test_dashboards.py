"""The dashboards are current, follow Grafana's conventions, and every query of theirs has data."""

import json
import random
import re
import time

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix

from grafana.build import FOLDER, rendered
from streameval import Monitor
from streameval.export.prometheus import families
from tests.grafana.fleet import CLASSES, MODEL, REGIONS, live_fleet
from tests.grafana.transform import shown
from tests.support import eventually

BOARDS = {path.stem: json.loads(path.read_text()) for path in sorted(FOLDER.glob("*.json"))}
PANEL_TYPES = {"timeseries", "stat", "table", "trend"}
UNITS = {"percentunit", "locale", "rowsps", "suffix: days", "decbytes", "s", "none", "string"}
TRANSFORMATIONS = {"merge", "organize", "groupingToMatrix", "convertFieldType", "sortBy"}
OF_TASK = {"Tags": "tagger", "Top-k accuracy": "ranker"}  # panels that need such a model
each_board = pytest.mark.parametrize("board", BOARDS.values(), ids=BOARDS)


def panels(board):
    return [panel for panel in board["panels"] if panel["type"] != "row"]


def queries(board):
    """Each query with the title of its panel or annotation, and whether it is instant."""
    for panel in panels(board):
        for target in panel["targets"]:
            yield panel["title"], target["expr"], target["instant"]
    for annotation in board["annotations"].get("list", []):
        yield annotation["name"], annotation["expr"], False


def interpolate(expr, values):
    """Fill in variables as Grafana does, whose regex format escapes these characters."""

    def regex(match):
        return re.sub(r"[\\^$*+?.()|\[\]{}/]", r"\\\g<0>", values[match[1]])

    expr = re.sub(r"\$(\w+)", lambda match: values[match[1]], expr)
    return re.sub(r"\$\{(\w+):regex\}", regex, expr)


def choose(board, server):
    """Run each variable's query in turn, and pick the odd model or else the first option."""
    values = {"__rate_interval": "20s"}
    for variable in board["templating"]["list"][1:]:
        selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        options = server.api(f"label/{label}/values", **{"match[]": interpolate(selector, values)})
        assert options, variable["name"]
        values[variable["name"]] = variable.get("allValue") or (
            MODEL if MODEL in options else options[0]
        )
    return values


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with live_fleet(tmp_path_factory.mktemp("fleet")) as running:
        yield running


def test_the_committed_json_is_current():
    committed = {path.name: path.read_text() for path in FOLDER.iterdir()}
    assert committed == rendered(), "run python -m grafana"


@each_board
def test_variables_and_queries_follow_the_linters_conventions(board):
    datasource, job, instance, *_ = board["templating"]["list"]
    assert (datasource["type"], datasource["query"]) == ("datasource", "prometheus")
    for variable, name in ((job, "job"), (instance, "instance")):
        assert (variable["name"], variable["multi"], variable["allValue"]) == (name, True, ".+")
    for title, expr, _ in queries(board):
        matched = re.findall(r'\{job=~"\$job", instance=~"\$instance"', expr)
        assert len(matched) == expr.count("streameval_") > 0, title
        live = expr.replace('instance="report"}[1d]', "")
        assert set(re.findall(r"\[(.*?)\]", live)) <= {"$__rate_interval"}, title
        assert "avg" not in expr, "gauges must not be averaged across replicas"
        for counter in re.findall(r"rate\((\w+)", expr):
            assert counter.endswith(("_total", "_bucket")), title


@each_board
def test_panels_have_known_types_and_units_and_do_not_overlap(board):
    taken = set()
    for panel in panels(board):
        config, place = panel["fieldConfig"], panel["gridPos"]
        overrides = [each for rule in config.get("overrides", []) for each in rule["properties"]]
        units = {config["defaults"]["unit"], *(o["value"] for o in overrides if o["id"] == "unit")}
        assert panel["title"]
        assert panel["description"]
        assert panel["datasource"]["uid"] == "${datasource}"
        assert panel["type"] in PANEL_TYPES
        assert units <= UNITS
        assert {step["id"] for step in panel.get("transformations", [])} <= TRANSFORMATIONS
        assert place["x"] + place["w"] <= 24
        cells = {
            (place["x"] + x, place["y"] + y) for x in range(place["w"]) for y in range(place["h"])
        }
        assert not cells & taken, panel["title"]
        taken |= cells


def test_the_fleet_links_to_variables_of_the_model_dashboard():
    [url] = re.findall(r'"url": "(/d/.*?)"', json.dumps(BOARDS["fleet"]))
    assert url.startswith(f"/d/{BOARDS['model']['uid']}?")
    names = {variable["name"] for variable in BOARDS["model"]["templating"]["list"]}
    assert set(re.findall(r"var-(\w+)", url)) == {"model", "replica"} <= names


@each_board
def test_links_to_the_other_dashboards_are_not_hidden_in_a_menu(board):
    [link] = board["links"]
    assert "placement" not in link


@pytest.mark.parametrize("seed", range(3))
def test_the_confusion_matrix_keeps_its_diagonal(seed):
    """One class is never predicted, one is never true, and Prometheus answers in any order."""
    truth = ["ant", "ant", "bee", "cat", "cat", "cat", "dog"]
    predicted = ["cat", "cat", "bee", "cat", "eel", "dog", "dog"]
    with Monitor(window="1h") as monitor:
        monitor.update_many(truth, predicted)
        exported = {family.name: family for family in families(monitor.snapshot())}
    answer = [
        ({name: sample.labels[name] for name in ("label", "prediction")}, sample.value)
        for sample in exported["streameval_confusion_outcomes"].samples
    ]
    random.Random(seed).shuffle(answer)
    [panel] = [each for each in panels(BOARDS["model"]) if each["title"] == "Confusion matrix"]
    columns = shown(panel, [answer])
    assert columns.pop("label\\prediction") == list(columns) == sorted({*truth, *predicted})
    assert (np.transpose(list(columns.values())) == confusion_matrix(truth, predicted)).all()


@pytest.mark.kafka
@each_board
def test_every_table_has_the_columns_that_its_options_name(board, server):
    values = choose(board, server)

    def answer(target):
        found = eventually(lambda: server.query(interpolate(target["expr"], values)))
        return [(each["metric"], float(each["value"][1])) for each in found]

    for panel in panels(board):
        if "transformations" in panel:
            matchers = [rule["matcher"] for rule in panel["fieldConfig"]["overrides"]]
            named = {matcher["options"] for matcher in matchers if matcher["id"] == "byName"}
            columns = shown(panel, list(map(answer, panel["targets"])))
            assert named <= columns.keys(), panel["title"]
            assert not any(name.startswith(("Value", "Time")) for name in columns), panel["title"]


@pytest.mark.kafka
@each_board
def test_every_query_has_data(board, server):
    values = choose(board, server)

    def has_data(title, expr, instant):
        expr = interpolate(expr, values | {"model": OF_TASK[title]} if title in OF_TASK else values)
        found = server.query(expr) if instant else server.history(expr, seconds=10)
        points = [point for each in found for point in each.get("values") or [each["value"]]]
        return any(value != "NaN" for _, value in points)

    empty = list(queries(board))
    deadline = time.monotonic() + 30
    while empty and time.monotonic() < deadline:
        empty = [each for each in empty if not has_data(*each)]
        time.sleep(0.2)
    assert empty == []


@pytest.mark.kafka
def test_names_with_quotes_and_regex_characters_stay_themselves(server):
    values = choose(BOARDS["model"], server)
    first = {title: expr for title, expr, _ in reversed(list(queries(BOARDS["model"])))}
    classes, slices = (interpolate(first[title], values) for title in ("Classes", "Worst slices"))
    assert server.by("class", classes).keys() == set(CLASSES)
    eventually(lambda: server.by("value", slices).keys() == set(REGIONS))
    # The other model's name is one that this name would match as a regex.
    selector = re.search(r"streameval_\w+\{.*?\}(?= or )", interpolate(first["Accuracy"], values))[
        0
    ]
    assert server.by("model", selector).keys() == {MODEL}
