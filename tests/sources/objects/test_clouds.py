"""``gs://`` and ``az://``, against emulators on loopback."""

import base64
import subprocess
import sys
from contextlib import contextmanager

import pytest

from streameval.errors import InputError
from streameval.sources.objects import clouds
from testkit.http import ask
from tests.pipeline.driving import open_pipeline
from tests.pipeline.watcher import settle
from tests.sources.objects.rows import csv, records, report, totals
from tests.support import eventually, free_port, program


@contextmanager
def serving(command, port, folder):
    with subprocess.Popen(list(map(str, command)), cwd=folder) as process:
        try:
            eventually(lambda: ask(f"http://127.0.0.1:{port}", "/"))
            yield
        finally:
            process.kill()


def check_reading(scheme, put):
    url = f"{scheme}://logs/p"
    with open_pipeline(url) as pipeline:
        assert "holds no data files" in settle(pipeline).sources[0].problem
        put("p/1/a.csv", csv(records(0, 30)))
        put("p/2/x/b.csv", csv(records(30, 50)))
        assert totals(settle(pipeline))[0] == 50
        put("p/1/a.csv", csv([*records(50, 55), *records(0, 30)]))
        assert totals(settle(pipeline)) == totals(report(url))
    assert [totals(report(url + end))[0] for end in ("", "/*/x", "/1/a.csv")] == [55, 20, 35]


def test_google_cloud_storage(tmp_path, monkeypatch):
    port = free_port()
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", address := f"http://127.0.0.1:{port}")
    command = [sys.executable, "-m", "gcp_storage_emulator", "start", "--host", "127.0.0.1"]
    command += ["--port", port, "--in-memory", "--default-bucket", "logs", "--quiet"]

    def put(key, data):
        path = f"/upload/storage/v1/b/logs/o?uploadType=media&name={key}"
        assert ask(address, path, data, {"Content-Type": "text/csv"}).status == 200

    with serving(command, port, tmp_path):
        check_reading("gs", put)


def test_azure(tmp_path, monkeypatch):
    port, key = free_port(), base64.b64encode(b"the key of this emulator").decode()
    command = [program("azurite-blob"), "--blobHost", "127.0.0.1", "--blobPort", port, "--silent"]
    command += ["--disableTelemetry", "--inMemoryPersistence", "--skipApiVersionCheck"]
    login = f"AccountName=me;BlobEndpoint=http://127.0.0.1:{port}/me;AccountKey="
    monkeypatch.setenv("AZURITE_ACCOUNTS", f"me:{key}")
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", login + key)

    def put(name, data):
        with files.open_output_stream(f"logs/{name}") as blob:
            blob.write(data)

    with serving(command, port, tmp_path):
        (files := clouds.connect("az", "logs")).create_dir("logs")
        check_reading("az", put)
        monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", login + "YW5vdGhlciBrZXk=")
        with pytest.raises(InputError, match="access was refused; check AZURE_STORAGE_KEY"):
            report("az://logs/p/")
