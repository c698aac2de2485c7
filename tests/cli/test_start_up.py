"""What a command loads, and how its process ends."""

import json
import os
import subprocess
import sys

import pytest

from tests.support import write_jsonl

ROWS = [{"label": n % 2, "prediction": n % 3 % 2, "score": n % 3 / 4} for n in range(100)]
HEAVY = {"pandas", "river", "scipy", "sklearn", "plotly", "pyarrow.parquet", "google.protobuf"}
ONLY_FOR_WATCH = {"aiohttp", "asyncio", "prometheus_client", "sqlite3", "ssl"}
UNUSED_PARTS = ("join", "journal", "state", "sources.objects", "sources.sql", "sources.tailer")


def python(code, *arguments, **environment):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def modules_after(code, *arguments):
    done = python(f"import sys; {code}; print(*sys.modules, file=sys.stderr)", *arguments)
    assert done.returncode == 0, done.stderr
    return set(done.stderr.split())


@pytest.mark.parametrize("ending", ["jsonl", "csv"])
def test_a_plain_report_loads_only_what_it_needs(ending, tmp_path):
    path = write_jsonl(tmp_path / f"log.{ending}", ROWS)
    if ending == "csv":
        path.write_text("label,prediction,time\n" + "1,0,2025-01-01\n0,0,2025-01-02\n" * 50)
    run = "from streameval.cli.main import main; assert main(sys.argv[1:]) == 0"
    loaded = modules_after(run, "report", "--json", path)
    assert "numpy" in loaded
    assert not loaded & {*HEAVY, *ONLY_FOR_WATCH, "rich", "tomllib"}
    assert not loaded & {f"streameval.{name}" for name in UNUSED_PARTS}


def test_watch_loads_only_what_it_needs():
    loaded = modules_after("import streameval.cli.watch")
    assert loaded >= ONLY_FOR_WATCH
    assert not loaded & {*HEAVY, "rich"}


def test_json_is_ascii_whatever_the_names(tmp_path):
    name = "é\x9b😀"
    rows = [row | {"model": name} for row in ROWS]
    path = write_jsonl(tmp_path / os.fsdecode(b"\xff.jsonl"), [*rows, *ROWS])
    code = "from streameval.cli.main import main; main()"
    done = python(code, "report", path, "--json", "--baseline", path, "--model", b"\xff")
    assert done.stdout.isascii()
    assert set(json.loads(done.stdout)["models"]) == {name, "?"}
