"""A ``streameval watch`` process, and waiting for it."""

import json
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

COMMAND = [sys.executable, "-m", "streameval"]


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

    def __init__(self, *arguments, port=None, command=COMMAND, **options):
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._log = tempfile.NamedTemporaryFile("a")  # noqa: SIM115
        command = [*command, "watch", *map(str, arguments), "--listen", f"127.0.0.1:{self.port}"]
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
