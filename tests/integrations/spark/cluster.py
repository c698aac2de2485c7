"""A standalone cluster with two workers gives one process's figures, whatever is killed.

This takes minutes and 3 GB, so it runs only by name:
``pytest tests/integrations/spark/cluster.py``.
"""

import json
import os
import signal
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from importlib.resources import files
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

from testkit.spark import ENVIRONMENT, OPTIONS, session
from tests.integrations.spark.figures import totals
from tests.support import ROOT, eventually, fetch, free_port, program, report

pytestmark = [pytest.mark.spark, pytest.mark.timeout(1200)]

PIECES = 6
SMALL = {"spark.executor.memory": "600m", "spark.sql.shuffle.partitions": "4"}


def kill(process):
    """Kill a process that `running` started, with its children, as a lost machine would."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@contextmanager
def running(log, script, *arguments):
    home = files("pyspark")
    environment = os.environ | ENVIRONMENT | {"SPARK_HOME": str(home)}
    environment["SPARK_MASTER_OPTS"] = "-Dspark.master.rest.enabled=false"
    with open(log, "a") as output:
        process = subprocess.Popen(
            [home / "bin" / script, *map(str, arguments)],
            env=environment,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        kill(process)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    program("java")
    folder, port, page = tmp_path_factory.mktemp("cluster"), free_port(), free_port()
    url = f"spark://127.0.0.1:{port}"

    def start(kind, *arguments):
        name = f"org.apache.spark.deploy.{kind.lower()}.{kind}"
        command = ("spark-class", name, "--host", "127.0.0.1", *arguments)
        return stack.enter_context(running(folder / f"{kind}.log", *command))

    def start_worker():
        size = ("--cores", 1, "--memory", "1g", "--work-dir", folder / str(free_port()))
        return start("Worker", "--webui-port", free_port(), *size, url)

    def workers():
        text = fetch(f"http://127.0.0.1:{page}/json/")
        listed = json.loads(text)["workers"] if text.startswith("{") else []  # HTML while starting
        return [worker for worker in listed if worker["state"] == "ALIVE"]

    with ExitStack() as stack:
        start("Master", "--port", port, "--webui-port", page)
        processes = [start_worker(), start_worker()]
        eventually(lambda: len(workers()) == 2, 240)
        yield SimpleNamespace(url=url, processes=processes, workers=workers, add=start_worker)


@pytest.fixture(scope="module")
def census(data):
    folder = data / "census-employment"
    return folder, report(folder / "predictions_*", "--labels", folder / "labels_*", "--by", "SEX")


def test_evaluate_gives_one_process_s_figures(cluster, census, data):
    from streameval.integrations.spark import evaluate

    with session(cluster.url, **SMALL) as spark:

        def read(*paths):
            return spark.read.csv(list(map(str, paths)), header=True, inferSchema=True)

        folder, expected = census
        sides = (read(*folder.glob(f"{side}_*")) for side in ("predictions", "labels"))
        found = evaluate(*sides, by="SEX").to_dict()
        assert (totals(found), found["records"]) == (totals(expected), expected["records"])

        cifar = data / "cifar10" / "predictions.csv"
        found = evaluate(read(cifar).repartition(4)).to_dict()
        assert totals(found) == totals(report(cifar))
        assert found["results"][0]["metrics"]["roc_auc"] == pytest.approx(0.996449, abs=1e-4)
        assert [worker["coresused"] for worker in cluster.workers()] == [1, 1]


def in_pieces(paths, folder, order):
    table = pa.concat_tables(map(pyarrow.csv.read_csv, sorted(paths)))
    size = -(-table.num_rows // PIECES)
    folder.mkdir()
    for age, piece in enumerate(order):
        pyarrow.parquet.write_table(table.slice(piece * size, size), folder / f"{age}.parquet")
        os.utime(folder / f"{age}.parquet", (1_700_000_000 + age,) * 2)
    return folder


@pytest.mark.parametrize("victim", ["worker", "driver"])
def test_watch_survives_a_kill(victim, cluster, census, tmp_path):
    folder, expected = census
    # Some labels come before their predictions, and some several micro-batches after.
    predictions = in_pieces(folder.glob("predictions_*"), tmp_path / "p", range(PIECES))
    labels = in_pieces(folder.glob("labels_*"), tmp_path / "l", [1, 5, 2, 4, 0, 3])
    port = free_port()
    config = tmp_path / "streameval.toml"
    config.write_text(f'by = ["SEX"]\ntrigger = "1s"\nlisten = "127.0.0.1:{port}"\n')
    submit = [
        *("spark-submit", "--master", cluster.url),
        *(part for item in (OPTIONS | SMALL).items() for part in ("--conf", "=".join(item))),
        *(ROOT / "deploy" / "spark" / "monitor.py", "--config", config, "--files", 1),
        *("--predictions", predictions, "--labels", labels, "--checkpoint", tmp_path / "state"),
    ]
    log, total = tmp_path / "driver.log", expected["records"]["read"]

    def having_read(driver, records):
        def results():
            assert driver.poll() is None, log.read_text()[-5000:]
            found = json.loads(fetch(f"http://127.0.0.1:{port}/api/results"))
            return found if found["records"]["read"] >= records else None

        return eventually(results, 500)

    with ExitStack() as stack:
        driver = stack.enter_context(running(log, *submit))
        assert having_read(driver, total // 4)["records"]["read"] < total
        if victim == "worker":
            assert [worker["coresused"] for worker in cluster.workers()] == [1, 1]
            kill(cluster.processes.pop())
            cluster.processes.append(cluster.add())
        else:
            kill(driver)
            driver = stack.enter_context(running(log, *submit))
        found = having_read(driver, total)
    assert (totals(found), found["records"]) == (totals(expected), expected["records"])
    assert victim == "driver" or "Lost executor" in log.read_text()
