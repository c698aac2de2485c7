"""After a fork a monitor works or raises, and the child never harms its parent's files."""

import os
import subprocess
import sys
from textwrap import dedent

import pytest

from streameval import Monitor
from testkit.watch import eventually, fetch, free_port
from tests.support import ROOT, program

IMPORTS = "import os, sys, threading, time\nfrom streameval import Monitor, StateError\n"


def run(script, folder):
    done = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", IMPORTS + dedent(script)],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(ROOT), "TMPDIR": str(folder)},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.stderr == ""
    return done.stdout.split()


@pytest.mark.parametrize("state", ["'state'", "None"])
def test_a_child_cannot_use_or_harm_a_monitor_with_files(tmp_path, state):
    script = f"""
        monitor = Monitor(state={state})
        monitor.log_prediction(1, 1)
        monitor.snapshot(), monitor.save()
        monitor.log_prediction(2, 1)
        def files():
            return {{(d, n, os.path.getsize(d + '/' + n)) for d, _, ns in os.walk('.') for n in ns}}
        before = files()
        if not os.fork():
            for call in (lambda: monitor.update(1, 1), monitor.snapshot, monitor.save):
                try:
                    call()
                except StateError as error:
                    print('fork' in str(error))
            monitor.close()
            del monitor
            sys.exit()
        os.wait()
        print(bool(before) and files() == before)
        monitor.log_label(1, 1), monitor.log_label(2, 0)
        print(monitor.result().accuracy, flush=True)
        monitor.save()
        os._exit(0)
    """
    assert run(script, tmp_path) == ["True"] * 4 + ["0.5"]
    if state != "None":
        with Monitor(state=tmp_path / "state") as monitor:
            assert monitor.result().outcomes == 2


def test_a_child_does_not_keep_the_folder_locked(tmp_path):
    script = """
        monitor = Monitor(state='state')
        read, write = os.pipe()
        if not os.fork():
            os.read(read, 1)
            sys.exit()
        monitor.update(1, 1)
        monitor.close()
        print(Monitor(state='state').result().outcomes)
        os.write(write, b'.')
    """
    assert run(script, tmp_path) == ["1"]


def test_a_monitor_without_files_goes_on_in_each_process(tmp_path):
    script = """
        monitor = Monitor()
        monitor.update(1, 1)
        if os.fork():
            os.wait()
        else:
            monitor.log_prediction(1, 1), monitor.log_label(1, 0)
        print(monitor.result().accuracy)
    """
    assert run(script, tmp_path) == ["0.5", "1.0"]
    assert list(tmp_path.iterdir()) == []


def test_a_monitor_forked_in_the_middle_of_a_call_raises(tmp_path):
    script = """
        inside = threading.Event()
        monitor = Monitor(clock=lambda: (inside.set(), time.sleep(100)))
        threading.Thread(target=monitor.update, args=(1, 1), daemon=True).start()
        inside.wait()
        if not os.fork():
            try:
                monitor.update(1, 1)
            except StateError:
                print('raised')
    """
    assert run(script, tmp_path) == ["raised"]


def test_gunicorn_with_preload_names_the_cause(tmp_path):
    application = """
        monitor = Monitor(state='state')
        monitor.update(1, 1)
        def app(environ, start_response):
            start_response('200 OK', [])
            try:
                monitor.update(1, 0)
            except StateError as error:
                yield str(error).encode()
    """
    (tmp_path / "service.py").write_text(IMPORTS + dedent(application))
    address = f"127.0.0.1:{free_port()}"
    command = [program("gunicorn"), "--preload", "-w2", "--max-requests=1", "-b", address]
    environment = os.environ | {"PYTHONPATH": str(ROOT), "HOME": str(tmp_path)}
    with subprocess.Popen([*command, "service:app"], cwd=tmp_path, env=environment) as server:
        try:
            for _ in range(3):
                assert "--preload" in eventually(lambda: fetch(f"http://{address}"))
        finally:
            server.terminate()
    with Monitor(state=tmp_path / "state") as monitor:
        assert (monitor.result().outcomes, monitor.result().accuracy) == (1, 1)
