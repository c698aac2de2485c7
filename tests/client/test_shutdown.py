"""A graceful stop of a real server delivers everything that its workers logged."""

import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.support import ROOT, eventually, fetch, free_port

# The long wait leaves every record queued until the stop.
APPLICATION = """
import asyncio, os
from streameval import Client

client = Client(os.environ["MONITOR"], flush_seconds=600)

def wsgi(environ, start_response):
    client.log_prediction(int(environ["QUERY_STRING"]), 1)
    start_response("200 OK", [])
    return [b""]

async def asgi(scope, receive, send):
    if scope["type"] == "http":
        # From a thread, as FastAPI runs a plain function.
        await asyncio.to_thread(client.log_prediction, int(scope["query_string"]), 1)
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body"})
"""
GUNICORN = "gunicorn --no-control-socket -w3 -b 127.0.0.1:{port}"
UVICORN_WORKERS = f"{GUNICORN} -k uvicorn_worker.UvicornWorker"
SERVERS = {
    "gunicorn": f"{GUNICORN} application:wsgi",
    "gunicorn-preload": f"{GUNICORN} --preload application:wsgi",
    "gunicorn-uvicorn": f"{UVICORN_WORKERS} application:asgi",
    "gunicorn-uvicorn-preload": f"{UVICORN_WORKERS} --preload application:asgi",
    "uvicorn": "uvicorn --port {port} --no-access-log application:asgi",
    "uvicorn-workers": "uvicorn --port {port} --no-access-log --workers 3 application:asgi",
}


@contextmanager
def running(server, *arguments, **options):
    environment = os.environ | {"MONITOR": server.url, "PYTHONPATH": str(ROOT)}
    with subprocess.Popen([sys.executable, *arguments], env=environment, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@pytest.mark.parametrize("name", SERVERS)
def test_sigterm_to_a_web_server_loses_nothing(server, tmp_path, name):
    (tmp_path / "application.py").write_text(APPLICATION)
    port = free_port()
    with running(server, "-m", *SERVERS[name].format(port=port).split(), cwd=tmp_path) as process:
        eventually(lambda: socket.create_connection(("127.0.0.1", port))).close()
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda n: fetch(f"http://127.0.0.1:{port}/?{n}"), range(1000)))
        assert server.records == []
        process.terminate()
        process.wait(60)
    assert sorted(record["id"] for record in server.records) == list(range(1000))


@pytest.mark.parametrize(
    ("handler", "status"),
    [("", -signal.SIGTERM), ("signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))", 7)],
    ids=["default", "own"],
)
def test_sigterm_to_a_script_flushes_and_keeps_its_exit_status(server, handler, status):
    script = f"""
import signal, sys, time
{handler}
{APPLICATION}
client.log_label(1, 1)
print(flush=True)
time.sleep(60)
"""
    with running(server, "-c", script, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
        assert (process.wait(30), len(server.records)) == (status, 1)
