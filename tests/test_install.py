"""The package installs and runs outside the checkout, from a wheel and from a git URL."""

import json
import os
import subprocess
import sys
import zipfile

import pytest

from tests.support import ROOT, program, unavailable, write_jsonl


def run(*command, cwd):
    environment = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "VIRTUAL_ENV")}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def uv():
    return program(os.environ.get("UV", "uv"))


def wheel(uv, folder):
    run(uv, "build", "--wheel", "--out-dir", folder, ROOT, cwd=folder)
    (built,) = folder.glob("*.whl")
    packed = {name.split("/")[0].split("-")[0] for name in zipfile.ZipFile(built).namelist()}
    assert packed == {"streameval"}
    return str(built)


def git_url(uv, folder):
    if not (ROOT / ".git").exists():
        unavailable("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("origin", [wheel, git_url])
def test_an_installed_copy_writes_a_report_and_a_page(uv, tmp_path, origin):
    run(uv, "venv", "--python", sys.executable, "env", cwd=tmp_path)
    run(uv, "pip", "install", "--python", "env", origin(uv, tmp_path), cwd=tmp_path)
    write_jsonl(tmp_path / "log.jsonl", [{"label": 1, "score": 0.9}, {"label": 0, "score": 0.7}])
    command = tmp_path / "env/bin/streameval"
    printed = run(command, "report", "log.jsonl", "--json", "--html", "out.html", cwd=tmp_path)
    assert json.loads(printed)["results"][0]["metrics"]["accuracy"] == 0.5
    assert "plotly" in (tmp_path / "out.html").read_text()
