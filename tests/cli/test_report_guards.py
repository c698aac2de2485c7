"""``report`` passes no gate on a small remainder, and overwrites no input."""

import logging
import subprocess

import pytest

from streameval.cli.main import main
from tests.support import COMMAND, write_jsonl

TABLE = "label,prediction\n1,1\n0,0\n"
GATE = ("--fail-under", "accuracy=0.9")


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(logging.getLogger("streameval"), "handlers", [])  # main() replaces them
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: (main(["report", *arguments]), capsys.readouterr().err)


def write_log(path, good, bad):
    write_jsonl(path, [{"label": row % 2, "prediction": row % 2} for row in range(good)])
    write_jsonl(path, [{"label": 1, "prediction": None}] * bad)


@pytest.mark.parametrize(
    ("bad", "options", "code"),
    [
        (86, GATE, 1),
        (6, GATE, 1),
        (5, GATE, 0),
        (86, (), 0),
        (86, (*GATE, "--max-rejected", "1"), 0),
        (1, ("--max-rejected", "0"), 1),
        (0, ("--max-rejected", "0"), 0),
    ],
)
def test_a_gate_fails_when_too_much_is_rejected(run, bad, options, code):
    write_log("a.jsonl", 100 - bad, bad)
    exited, said = run("a.jsonl", *options)
    assert (exited, f"{bad} of 100 predictions" in said) == (code, code == 1)


def test_a_gate_on_scores_fails_when_too_many_are_unusable(run):
    scores = [0.1, 0.9] * 7 + ["error"] * 86
    rows = [{"label": n % 2, "prediction": n % 2, "score": s} for n, s in enumerate(scores)]
    write_jsonl("a.jsonl", rows)
    code, said = run("a.jsonl", "--fail-under", "roc_auc=0.9")
    assert (code, "leaves out 86 of 100" in said) == (1, True)
    assert run("a.jsonl", "--fail-under", "roc_auc=0.9", "--max-rejected", "0.9")[0] == 0
    assert run("a.jsonl", *GATE)[0] == 0


def test_a_large_model_does_not_hide_the_rejections_of_a_small_one(run, tmp_path):
    write_log("large.jsonl", 1000, 0)
    write_log("small.jsonl", 10, 10)
    (tmp_path / "a.toml").write_text('[models.small]\nsources = ["small.jsonl"]')
    code, said = run("large.jsonl", "--config", "a.toml", *GATE)
    assert (code, "10 of 20 predictions of small" in said) == (1, True)


@pytest.mark.parametrize("page", ["in.html", "./in.html", "soft.html", "hard.html"])
@pytest.mark.parametrize(
    "inputs",
    ["in.html", "i*.html", "logs", "a.csv --labels in.html", "a.csv --baseline in.html"],
)
def test_the_page_never_overwrites_an_input(run, tmp_path, inputs, page):
    (tmp_path / "logs").mkdir()
    for name in ("in.html", "a.csv"):
        (tmp_path / name).write_text(TABLE)
    (tmp_path / "soft.html").symlink_to("in.html")
    for name in ("hard.html", "logs/b.csv"):
        (tmp_path / name).hardlink_to("in.html")
    code, said = run(*inputs.split(), "--format", "csv", "--html", page)
    assert (code, "would overwrite the input" in said) == (2, True)
    assert (tmp_path / "in.html").read_text() == TABLE


@pytest.mark.parametrize("ending", ["- --html in.html < in.html", "in.html >> in.html"])
def test_redirections_count_as_inputs_and_outputs(tmp_path, ending):
    (tmp_path / "in.html").write_text(TABLE)
    command = ["sh", "-c", f'"$@" report --format csv {ending}', "sh", *COMMAND]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "would overwrite the input" in done.stderr) == (2, True)
    assert (tmp_path / "in.html").read_text() == TABLE
