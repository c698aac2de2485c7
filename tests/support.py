"""What many tests share: the command line, a running monitor, and waiting."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from testkit.watch import COMMAND, Watch, eventually, fetch, free_port, watching  # noqa: F401

ROOT = Path(__file__).resolve().parent.parent
IN_CI = bool(os.environ.get("CI"))


def unavailable(reason):
    """Skip on a user's machine; fail in CI, which must install what it needs."""
    (pytest.fail if IN_CI else pytest.skip)(reason)


def program(*names):
    """The path of the first of these programs that is installed."""
    found = next(filter(None, map(shutil.which, names)), None)
    return found or unavailable(f"{names[0]} is not installed")


def streameval(*arguments, **options):
    """Run the command line to its end."""
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=240, **options)


def report(*arguments):
    """The JSON of a report that must succeed."""
    done = streameval("report", *arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def write_jsonl(path, records):
    """Append records to a JSON Lines file."""
    with open(path, "a") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)
    return path
