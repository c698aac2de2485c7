"""The docs say what the product does."""

import doctest
import os
import re
import shlex
import sqlite3
import subprocess
import sys
import tomllib
from contextlib import closing
from pathlib import Path

import pytest

from docs import reference
from streameval.settings import flag, load_settings
from streameval.settings.schema import OPTIONS
from streameval.utils import limits
from tests.support import ROOT, eventually, streameval, watching, write_jsonl

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def text(name):
    return (ROOT / "docs" / name).read_text()


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "pycon")], ids=lambda p: p.name)
def test_python_sessions_print_what_they_show(page):
    session = "\n".join(blocks(page, "pycon"))
    example = doctest.DocTestParser().get_doctest(session, {}, page.name, str(page), 0)
    assert doctest.DocTestRunner().run(example).failed == 0


def test_the_readme_example_prints_what_it_shows(tmp_path):
    (shown,) = blocks(PAGES[0], "text")
    (script,) = [each for each in blocks(PAGES[0], "sh") if "cat >" in each]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    printed = subprocess.check_output(
        ["sh", "-ec", script],
        cwd=tmp_path,
        env=os.environ | {"PATH": path, "TMPDIR": str(tmp_path)},
        text=True,
    )
    for part in shown.split("…\n"):
        assert " ".join(part.split()) in " ".join(printed.split())


def commands(*names):
    """Each use of these commands in a shell block. tests/formats/platforms runs the recipes."""
    scripts = [each for page in PAGES if page.name != "platforms.md" for each in blocks(page, "sh")]
    lines = "".join(scripts).replace("\\\n", "").splitlines()
    uses = [shlex.split(line, comments=True) for line in dict.fromkeys(lines)]
    return [words[1:] for words in uses if words[0] == "streameval" and words[1] in names]


@pytest.fixture
def logs(tmp_path, monkeypatch):
    """A working folder with the files that the examples name."""
    monkeypatch.chdir(tmp_path)
    rows = [
        {"id": n, "time": 1_740_000_000 + 3600 * n, "prediction": int(n % 3 == 0), "region": "eu"}
        for n in range(100)
    ]
    write_jsonl("predictions.jsonl", [row | {"model": "fraud"} for row in rows])
    write_jsonl("champion.jsonl", [row | {"version": "v1"} for row in rows])
    write_jsonl("candidate.jsonl", [row | {"version": "v2"} for row in rows])
    write_jsonl("tags.jsonl", [{"label": ["spam"], "scores": {"spam": 0.9, "news": 0.1}}])
    write_jsonl("answers.jsonl", [{"label": "ham", "prediction": "This is not spam."}])
    Path("labels.csv").write_text("id,label\n" + "".join(f"{n},{n % 2}\n" for n in range(100)))
    Path("chargebacks.csv").write_text("id\n3\n4\n")
    Path("token").write_text("a" * 64)
    with closing(sqlite3.connect("runs.db")) as database:
        database.execute("CREATE TABLE predictions AS SELECT 1 AS label, 1 AS prediction")


@pytest.mark.parametrize("arguments", commands("report", "inspect"), ids=" ".join)
def test_reports_run(arguments, logs):
    done = streameval(*arguments)
    assert done.returncode == 0, done.stderr


# Those that name a server are left to that source's tests.
@pytest.mark.parametrize(
    "arguments", [each for each in commands("watch") if "://" not in " ".join(each)], ids=" ".join
)
def test_monitors_run(arguments, logs):
    with watching(*arguments[1:], "--state", "state") as watch:
        if "http" not in arguments:
            eventually(lambda: watch.sample("streameval_matched_labels_total"))
        assert not any(source["problem"] for source in watch.results()["sources"])


def test_the_client_and_the_commands_that_ask_a_monitor_run(logs, capsys):
    (example,) = blocks(ROOT / "docs/python.md", "python")
    with watching("http", "--state", "state") as watch:
        exec(example.replace("http://127.0.0.1:19637", watch.url), {})
        assert capsys.readouterr().out == "2 0\n"
        for arguments in commands("baseline", "examples"):
            done = streameval(*arguments, "--listen", f"127.0.0.1:{watch.port}")
            assert done.returncode == 0, done.stderr


def test_the_reference_is_current():
    assert reference.PAGE.read_text() == reference.rendered(), "run make docs"


@every_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@every_page
def test_commands_use_options_that_exist(page):
    known = {*map(flag, OPTIONS), "--config", "--help", "--version", "--scale"}
    uses = re.findall(r"streameval [a-z]+ ((?:.*\\\n)*[^`|\n]*)", page.read_text())
    uses += re.findall(r"`(--[^`]*)`", page.read_text())
    assert set(re.findall(r"(?<!\S)--[a-z-]+", " ".join(uses))) <= known


def test_the_example_config_loads():
    (example,) = blocks(ROOT / "docs/configuration.md", "toml")
    assert load_settings(**tomllib.loads(example)).for_model("fraud").assume_label == "0"


STATED_LIMITS = {
    "One record": f"{limits.MAX_RECORD_BYTES / 2**20:g} MiB",
    "Nesting": f"{limits.MAX_NESTING} levels",
    "A class, model or slice name": f"{limits.MAX_NAME_LENGTH} characters",
    "A record's time, in `watch`": f"{limits.MAX_SECONDS_AHEAD / 60:g} minutes ahead",
    "Models": f"{limits.MAX_MODELS}",
    "Classes, over all models": f"{limits.MAX_CLASSES:,} as truth, and as many as prediction",
    "Values of one slice field, in one model": f"{limits.MAX_SLICE_VALUES:,}",
    "Slices, over all models": f"{limits.MAX_SLICES:,}",
    "Time that an idle name keeps its place": f"{limits.IDLE_DAYS} days",
    "Names kept, idle ones included": f"{limits.MAX_TIMES_LIMIT_KEPT} times each limit",
    "A model's slices × its scored classes": f"{limits.MAX_SLICE_HISTOGRAMS:,}",
    "Fields that explain one model's alerts": f"{limits.MAX_FEATURES}",
    "Rows that share a value before it is named": f"{limits.MIN_ROWS_TO_NAME}",
    "Sampled rows, in memory and on disk": (
        f"{limits.MAX_SAMPLE_BYTES >> 20} MiB a model, "
        f"and {limits.MAX_SAMPLES_BYTES >> 20} MiB in all"
    ),
    "K in `--top-k`": f"{limits.MAX_TOP_K}",
    "A weight": f"{limits.MAX_WEIGHT:g}".replace("+", ""),
    "Rows in a count window": f"{limits.MAX_WINDOW_ROWS:,}",
    "Periods in a report": f"{limits.MAX_PERIODS:,}",
}


def test_the_shared_limits_are_stated():
    rows = dict(re.findall(r"^\| (.*?) \| (.*?) \|", text("limits.md"), re.MULTILINE))
    assert {name: rows.get(name) for name in STATED_LIMITS} == STATED_LIMITS
    checked = re.findall(r"\{limits\.(\w+)", Path(__file__).read_text())
    assert set(checked) == {name for name in vars(limits) if name.isupper()}


def test_the_architecture_page_matches_the_folders():
    parts = {path.stem for path in (ROOT / "streameval").glob("[a-z]*")} - {"py"}
    layers = text("architecture.md").split("## Layers")[1].split("\n## ")[0]
    first_cells = re.findall(r"^\| (`.*?) \|", layers, re.MULTILINE)
    assert set(re.findall(r"`(\w+)", " ".join(first_cells))) == parts
