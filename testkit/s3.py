"""SeaweedFS on loopback ports. Its S3 gateway is a process of its own, so it restarts quickly.

For its first 15 s it holds up most writes.
"""

import json
import os
import socket
import subprocess
import uuid
from contextlib import suppress
from pathlib import Path

from testkit.watch import eventually, free_port

BUCKET = "logs"
ACCESS_KEY = "TESTACCESSKEY0000001"
SECRET_KEY = "test-secret-key-of-the-loopback-server"
_LOOPBACK = "127.0.0.1"


class S3Server:
    def __init__(self, folder: Path, weed: str = "weed"):
        self._folder, self._weed = folder, weed
        (self._port, self._gateway_grpc), (self._filer, self._filer_grpc) = _ports(), _ports()
        self.endpoint = f"http://{_LOOPBACK}:{self._port}"
        self.filer = f"http://{_LOOPBACK}:{self._filer}"
        names = ("master.port", "master.port.grpc", "volume.port", "volume.port.grpc")
        self._ports = dict(zip(names, (*_ports(), *_ports()), strict=True))
        self._ports["filer.port.grpc"] = self._filer_grpc
        self._gateway = None
        self._storage = self._run(
            *("server", "-filer", f"-dir={folder}", f"-ip={_LOOPBACK}", "-master.telemetry=false"),
            *("-master.peers=none", "-master.volumeSizeLimitMB=4096", "-volume.max=8"),
            *(f"-filer.port={self._filer}", f"-filer.localSocket={folder}/filer.sock"),
            "-filer.saveToFilerLimit=256",
            *(f"-{name}={port}" for name, port in self._ports.items()),
        )
        try:
            eventually(lambda: _listens(self._filer_grpc))
            self.start()
            self.client = self.new_client()
            self.client.create_bucket(Bucket=BUCKET)
        except BaseException:
            self.close()
            raise

    @property
    def environment(self):
        """Leaves an AWS SDK nothing to look up, so that it talks to this server alone."""
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ENDPOINT_URL_S3": self.endpoint,
            "AWS_REGION": "us-east-1",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def new_client(self):
        import boto3

        return boto3.client(
            "s3",
            "us-east-1",
            endpoint_url=self.endpoint,
            aws_access_key_id=ACCESS_KEY,
            aws_secret_access_key=SECRET_KEY,
        )

    def new_prefix(self):
        return Prefix(self.client, uuid.uuid4().hex[:12])

    def start(self, secret=SECRET_KEY, actions=("Admin", "Read", "Write", "List")):
        """Start the gateway afresh, for one user with this secret and these rights."""
        self.stop()
        keys = [{"accessKey": ACCESS_KEY, "secretKey": secret}]
        users = {"identities": [{"name": "test", "credentials": keys, "actions": actions}]}
        (config := self._folder / "users.json").write_text(json.dumps(users))
        self._gateway = self._run(
            *("s3", f"-config={config}", f"-filer={_LOOPBACK}:{self._filer}.{self._filer_grpc}"),
            *(f"-port={self._port}", f"-port.grpc={self._gateway_grpc}", "-port.iceberg=0"),
            f"-localSocket={self._folder}/s3.sock",
        )
        eventually(lambda: _listens(self._port))

    def stop(self):
        """An outage, until `start`."""
        _kill(self._gateway)

    def close(self):
        self.stop()
        _kill(self._storage)
        for port in self._ports.values():  # It has no option for where these go.
            for left in Path("/tmp").glob(f"seaweedfs-*-grpc-{port}.sock"):
                left.unlink()

    def _run(self, command, *options):
        with open(self._folder / f"{command}.log", "ab") as log:
            return subprocess.Popen(
                [self._weed, f"-logdir={self._folder}", command, f"-ip.bind={_LOOPBACK}", *options],
                cwd=self._folder,
                # It would admit any AWS keys that it inherited.
                env={"PATH": os.environ["PATH"], "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"},
                stdout=log,
                stderr=log,
            )


class Prefix:
    def __init__(self, client, name):
        self._client, self.name, self.url = client, name, f"s3://{BUCKET}/{name}"

    def put(self, key, data):
        self._client.put_object(Bucket=BUCKET, Key=f"{self.name}/{key}", Body=data)
        return f"{self.url}/{key}"

    def delete(self, key):
        self._client.delete_object(Bucket=BUCKET, Key=f"{self.name}/{key}")

    def upload(self, folder: Path):
        for path in folder.rglob("*"):
            if path.is_file():
                self.put(str(path.relative_to(folder)), path.read_bytes())


def _ports():
    """Free ports for HTTP and gRPC. SeaweedFS expects them 10,000 apart."""
    while True:
        grpc = free_port()
        with suppress(OSError), socket.create_server((_LOOPBACK, grpc - 10_000)):
            return grpc - 10_000, grpc


def _listens(port):
    with suppress(OSError), socket.create_connection((_LOOPBACK, port), 1):
        return True


def _kill(process):
    if process:
        process.kill()
        process.wait()
