"""A real PostgreSQL server on a loopback port, which asks for a password and can be restarted."""

import os
import shutil
import subprocess
import tempfile
from itertools import count
from pathlib import Path

from testkit.watch import free_port

USER, PASSWORD = "tester", "correct-horse-battery"
# PostgreSQL refuses to run as root.
_ACCOUNT = {"user": "nobody", "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}


def programs():
    """The folder of the server's programs, or None. Debian keeps it off PATH."""
    found = [shutil.which("pg_ctl"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))]
    return next((Path(each).resolve().parent for each in found if each), None)


class Postgres:
    def __init__(self):
        self.port = free_port()
        self._names = (f"test{number}" for number in count())
        self._folder = Path(tempfile.mkdtemp(prefix="streameval-postgres-"))
        (self._folder / "password").write_text(PASSWORD)
        if _ACCOUNT:
            shutil.chown(self._folder, _ACCOUNT["user"])
        login = ("--username", USER, "--pwfile", "password", "--auth", "scram-sha-256")
        self._run("initdb", *login, "--no-sync", "--no-locale", "--encoding", "UTF8")
        with (self._folder / "data" / "postgresql.conf").open("a") as settings:
            settings.write(f"listen_addresses = '127.0.0.1'\nport = {self.port}\n")
            settings.write("unix_socket_directories = ''\nfsync = off\n")
        self.start()

    def _run(self, program, *arguments, check=True):
        command = [programs() / program, "--pgdata", "data", *arguments]
        done = subprocess.run(command, cwd=self._folder, capture_output=True, **_ACCOUNT)
        assert not (check and done.returncode), done.stderr.decode()

    def start(self):
        self._run("pg_ctl", "start", "--log", "log")

    def stop(self, mode="fast"):
        """The mode ``immediate`` is a crash."""
        self._run("pg_ctl", "stop", "--mode", mode)

    def url(self, database):
        return f"postgresql://{USER}@127.0.0.1:{self.port}/{database}"

    def create_database(self):
        """The URL of a new, empty database. It holds no password."""
        self.execute(self.url("postgres"), f"CREATE DATABASE {(name := next(self._names))}")
        return self.url(name)

    def connect(self, url, autocommit=True):
        import psycopg  # It is optional, and every test module must load without it.

        return psycopg.connect(url, password=PASSWORD, autocommit=autocommit)

    def execute(self, url, statement, values=None):
        """Run and commit a statement, and return its rows if it has any."""
        with self.connect(url) as connection:
            cursor = connection.execute(statement, values)
            return cursor.fetchall() if cursor.description else None

    def close(self):
        self._run("pg_ctl", "stop", "--mode", "immediate", check=False)
        shutil.rmtree(self._folder)
