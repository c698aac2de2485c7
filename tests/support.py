"""What many tests share: the command line, a running monitor, and waiting."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("STREAMEVAL_TEST_DATA", ROOT.parent / "shared" / "data"))
IN_CI = bool(os.environ.get("CI"))
COMMAND = [sys.executable, "-m", "streameval"]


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


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def fetch(url):
    with urllib.request.urlopen(url, timeout=30) as response:
        return response.read().decode()


def eventually(check, seconds=60):
    """Poll until ``check`` returns something true. A server that is not up yet counts as false."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if value := check():
                return value
        except OSError as error:
            value = error
        assert time.monotonic() < deadline, f"still {value!r} after {seconds} s"
        time.sleep(0.05)


class Watch:
    """A ``streameval watch`` process on a loopback port."""

    def __init__(self, *arguments, port=None, **options):
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._log = tempfile.NamedTemporaryFile("a")  # noqa: SIM115
        command = [*COMMAND, "watch", *map(str, arguments), "--listen", f"127.0.0.1:{self.port}"]
        self.process = subprocess.Popen(command, stdout=self._log, stderr=self._log, **options)

    def wait_until_up(self):
        def healthy():
            assert self.process.poll() is None, self.log()
            return fetch(f"{self.url}/healthz")

        eventually(healthy)

    def log(self):
        return Path(self._log.name).read_text()

    def results(self):
        return json.loads(fetch(f"{self.url}/api/results"))

    def sample(self, name, **labels):
        """The value of the first series with this name and these labels, or None."""
        for family in text_string_to_metric_families(fetch(f"{self.url}/metrics")):
            for sample in family.samples:
                if sample.name == name and labels.items() <= sample.labels.items():
                    return sample.value
        return None

    def stop(self):
        self.process.terminate()
        try:
            return self.process.wait(30)
        finally:
            self.process.kill()


@contextmanager
def watching(*arguments, **options):
    watch = Watch(*arguments, **options)
    try:
        watch.wait_until_up()
        yield watch
    finally:
        watch.stop()
