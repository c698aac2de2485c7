"""Real Prometheus and Alertmanager on loopback, with the Compose stack's own configuration.

Only addresses and intervals are changed. The rules are the shipped file itself.
"""

import json
import subprocess
import threading
import time
import urllib.error
import urllib.parse
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml

from tests.support import ROOT, eventually, fetch, free_port, program

CONFIG = ROOT / "deploy" / "prometheus"
RULES = [
    rule
    for group in yaml.safe_load((CONFIG / "rules.yml").read_text())["groups"]
    for rule in group["rules"]
]


class Prometheus:
    def __init__(self, address):
        self.url = f"http://{address}"

    def api(self, path, **parameters):
        try:
            answer = fetch(f"{self.url}/api/v1/{path}?{urllib.parse.urlencode(parameters)}")
        except urllib.error.HTTPError as error:
            raise AssertionError(f"{parameters}: {error.read().decode()}") from None
        return json.loads(answer)["data"]

    def query(self, expr):
        """Asked at a moment when every target is up: on a busy machine a scrape can time out."""

        def attempt():
            now = time.time()
            found = self.api("query", query=expr, time=now)
            return self.api("query", query="min(up) == 1", time=now)["result"] and found

        return eventually(attempt)["result"]

    def history(self, expr, seconds=120, step=1):
        now = time.time()
        return self.api("query_range", query=expr, start=now - seconds, end=now, step=step)[
            "result"
        ]

    def value(self, expr):
        """The value of the one series that a query gives, or None if it gives none."""
        found = self.query(expr)
        assert len(found) <= 1, found
        return float(found[0]["value"][1]) if found else None

    def by(self, label, expr):
        return {each["metric"][label]: float(each["value"][1]) for each in self.query(expr)}


@contextmanager
def prometheus(folder, ports, alertmanager=None):
    """A Prometheus that scrapes these loopback ports every second."""
    config = yaml.safe_load((CONFIG / "prometheus.yml").read_text())
    config["global"] |= {"scrape_interval": "1s", "evaluation_interval": "500ms"}
    config["rule_files"] = [str(CONFIG / name) for name in config["rule_files"]]
    [job], [alerting] = config["scrape_configs"], config["alerting"]["alertmanagers"]
    job["static_configs"] = [{"targets": [f"127.0.0.1:{port}" for port in ports]}]
    alerting["static_configs"] = [{"targets": [alertmanager] if alertmanager else []}]
    storage = f"--storage.tsdb.path={folder / 'tsdb'}", "--storage.tsdb.retention.time=1y"
    with _server(folder, "prometheus", [program("prometheus"), *storage], config) as address:
        yield Prometheus(address)


@contextmanager
def alertmanager(folder, webhook):
    """The address of an Alertmanager whose receivers each post to ``webhook``/NAME."""
    config = yaml.safe_load((CONFIG / "alertmanager.yml").read_text())
    config["route"] |= {"group_wait": "100ms", "group_interval": "500ms"}
    for receiver in config["receivers"]:
        receiver["webhook_configs"] = [{"url": f"{webhook}/{receiver['name']}"}]
    command = [
        program("prometheus-alertmanager", "alertmanager"),
        f"--storage.path={folder / 'alerts'}",
        "--cluster.listen-address=",
    ]
    with _server(folder, "alertmanager", command, config) as address:
        yield address


@contextmanager
def webhook():
    """A URL, and the list that the JSON posted to it is added to."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", received
        finally:
            server.shutdown()


@contextmanager
def _server(folder, name, command, config):
    address = f"127.0.0.1:{free_port()}"
    config_file, log_file = folder / f"{name}.yml", folder / f"{name}.log"
    config_file.write_text(yaml.safe_dump(config))
    command = [*command, f"--config.file={config_file}", f"--web.listen-address={address}"]
    with log_file.open("w") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)

    def ready():
        assert process.poll() is None, log_file.read_text()
        return fetch(f"http://{address}/-/ready")

    try:
        eventually(ready)
        yield address
    finally:
        process.kill()
        process.wait()


def run(*command, **options):
    """The output of a tool that must succeed."""
    command = [program(command[0]), *map(str, command[1:])]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr
