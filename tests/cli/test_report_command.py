"""``streameval report`` as a user runs it."""

import gzip
import json
import logging
import os
import pty
import subprocess
import threading
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streameval.cli import report as command
from streameval.cli.main import main
from streameval.pipeline.prefetch import prefetch
from tests.pipeline.driving import outcomes
from tests.support import COMMAND, streameval, write_jsonl

ROWS = outcomes(6) + outcomes(2, right=False)


@pytest.fixture
def log(tmp_path):
    return write_jsonl(tmp_path / "log.jsonl", ROWS)


@pytest.fixture
def run(capsys, monkeypatch):
    monkeypatch.setattr(logging.getLogger("streameval"), "handlers", [])  # main() replaces them

    def run(*arguments):
        code = main(["report", *map(str, arguments)])
        return code, *capsys.readouterr()

    return run


def test_the_table_comes_with_the_chosen_fields(tmp_path, run):
    (tmp_path / "a.csv").write_text("y_true,y_pred\n1,1\n0,1\n")
    code, table, said = run(tmp_path / "a.csv")
    assert (code, "0.5000" in table) == (0, True)
    assert "(csv): label from y_true, prediction from y_pred" in said


def test_every_kind_of_file_in_a_folder_counts_once(log, tmp_path, run):
    table = "label,prediction\n" + "\n".join(f"{r['label']},{r['prediction']}" for r in ROWS)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(table.encode()))
    (tmp_path / "b.tsv.zst").write_bytes(pa.compress(table.replace(",", "\t").encode(), "zstd"))
    (tmp_path / "c.csv.1").write_text(table)
    (tmp_path / "d.json").write_text(json.dumps(ROWS))
    (tmp_path / "empty.jsonl").touch()
    pq.write_table(pa.Table.from_pylist(ROWS), tmp_path / "e.parquet")
    code, out, _ = run(tmp_path, log, tmp_path / "empty.jsonl", "--json")
    (result,) = json.loads(out)["results"]
    assert (code, result["outcomes"], result["metrics"]["accuracy"]) == (0, 48, 0.75)


def test_standard_input_is_read_without_the_heavy_imports(log):
    done = streameval(
        "report", "-", "--json",
        input=log.read_text().rstrip(), env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"},
    )  # fmt: skip
    assert json.loads(done.stdout)["records"]["evaluated"] == 8
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {"aiohttp", "pandas", "plotly", "rich", "river", "scipy"}


def test_compressed_standard_input_is_named(log):
    packed = gzip.compress(log.read_bytes())
    done = subprocess.run([*COMMAND, "report", "-"], input=packed, capture_output=True)
    assert (done.returncode, b"gzip data" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("gate", "code", "message"),
    [
        ("accuracy=0.75", 0, ""),
        ("accuracy=0.76", 1, "accuracy is 0.7500, under 0.76"),
        ("roc_auc=0", 1, "roc_auc is undefined"),
        ("acuracy=0.5", 2, "did you mean accuracy?"),
        ("log_loss=0.5", 2, "lower log_loss is better"),
    ],
)
def test_gates(log, run, gate, code, message):
    got, out, error = run(log, "--json", "--fail-under", gate)
    assert (got, message in error, bool(out)) == (code, True, code < 2)


def test_every_model_must_pass_and_a_gated_model_must_be_there(tmp_path, run):
    rows = outcomes(4, model="good") + outcomes(4, right=False, model="bad")
    log = write_jsonl(tmp_path / "log.jsonl", rows)
    (tmp_path / "c.toml").write_text("[models.absent]\nfail_under = {accuracy = 0.1}\n")
    code, _, error = run(log, "--fail-under", "accuracy=0.5", "--config", tmp_path / "c.toml")
    assert code == 1
    assert "accuracy of bad is 0.0000" in error
    assert "accuracy of absent is undefined" in error
    assert "good" not in error


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        ("", [], ["no records"]),
        ('{"colour": "red", "size": 3}\n', [], ["colour", "--prediction-field"]),
        ('{"prediction": 1}\n', [], ["--label-field", "--labels"]),
        ("not json\n", [], ["--format"]),
        ('{"label": 1, "prediction": 1, "at": "x"}\n', ["--where", "at=y"], ["--where"]),
    ],
)
def test_nothing_usable_exits_2_with_what_was_found(tmp_path, run, content, options, words):
    (tmp_path / "a.log").write_text(content)
    code, out, error = run(tmp_path / "a.log", *options)
    assert (code, out) == (2, "")
    assert all(word in error for word in words), error


@pytest.mark.parametrize(
    ("table", "remedy"),
    [("label,prediction\ncat,7\ndog,8", "share no class"), ("label,score\na,1\nb,2", "--positive")],
)
def test_a_report_with_no_metric_at_all_is_printed_and_exits_2(tmp_path, run, table, remedy):
    (tmp_path / "a.csv").write_text(table)
    code, out, error = run(tmp_path / "a.csv", "--json")
    assert (code, json.loads(out)["records"]["read"], remedy in error) == (2, 2, True)


def test_withheld_figures_are_no_fault_of_the_input(tmp_path, run):
    log = write_jsonl(tmp_path / "log.jsonl", [{"id": n, "prediction": n % 2} for n in range(3000)])
    labels = write_jsonl(tmp_path / "labels.jsonl", [{"id": n, "label": 1} for n in range(100)])
    code, out, _ = run(log, "--labels", labels, "--json")
    assert (code, json.loads(out)["results"][0]["metrics"]["accuracy"]) == (0, None)


def test_the_shapes_of_ids_that_never_match_are_shown(tmp_path, run):
    log = write_jsonl(tmp_path / "log.jsonl", [{"id": "order-1", "prediction": 1}])
    labels = write_jsonl(tmp_path / "labels.jsonl", [{"id": "ORD1", "label": 1}])
    code, _, error = run(log, "--labels", labels)
    assert (code, "'aaaaa-9'" in error, "'AAA9'" in error) == (2, True, True)
    assert "order-1" not in error


def test_the_page_is_written_and_never_over_a_log(log, tmp_path, run):
    assert run(log, "--html", tmp_path / "page.html")[0] == 0
    assert (tmp_path / "page.html").read_text().lower().startswith("<!doctype html")
    before = log.read_text()
    assert run("--html", log, log)[0] == 2
    assert log.read_text() == before
    assert "folder that exists" in run(log, "--html", tmp_path / "no" / "page.html")[2]


def test_a_long_read_draws_a_bar_on_a_terminal(log, run, monkeypatch):
    screen, terminal = pty.openpty()
    monkeypatch.setattr(command, "_PROGRESS_AFTER_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    with open(terminal, "w") as stderr, monkeypatch.context() as patch:
        patch.setattr("sys.stderr", stderr)
        assert main(["report", str(log), "--json"]) == 0
    drawn = b""
    with suppress(OSError):  # how a terminal that was closed ends
        while piece := os.read(screen, 65_536):
            drawn += piece
    os.close(screen)
    assert b"8 records" in drawn
    assert b"100%" in drawn


def test_reading_ahead_passes_errors_on_and_leaves_no_thread():
    def failing():
        yield 1
        raise KeyError

    threads = threading.active_count()
    with pytest.raises(KeyError), prefetch(failing()) as items:
        list(items)
    with prefetch(number for number in range(10**9)) as items:
        assert next(items) == 0
    assert threading.active_count() == threads


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
@pytest.mark.parametrize("command", [["report"], ["report", "--json"], ["inspect"]])
def test_output_that_cannot_be_written_is_no_failed_gate(log, command):
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONUNBUFFERED"}
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [*COMMAND, *command, log], stdout=full, stderr=subprocess.PIPE, env=environment
        )
    assert done.returncode == 2
    assert done.stderr.endswith(b"No space left on device\n")
    assert b"Traceback" not in done.stderr
