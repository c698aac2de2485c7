"""A year of flights by week, beside Evidently and NannyML, as whole processes.

The peers are large, so they are no dependencies. STREAMEVAL_PEERS_PYTHON may name the interpreter
of another environment that has them.
"""

import json
import os
import sys
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.harness import Row, main, race
from benchmarks.logs import output, results
from testkit.data import DATA

FLIGHTS = DATA / "nyc-flights" / "predictions.parquet"
PYTHON = os.environ.get("STREAMEVAL_PEERS_PYTHON", sys.executable)
_IS_INSTALLED = "import importlib.util, sys; print(bool(importlib.util.find_spec(sys.argv[1])))"


def ours() -> list[list[float]]:
    weeks = [each["metrics"] for each in results(FLIGHTS, "--every", "1w") if each["window"]]
    return [[week[key] for key in ("accuracy", "f1_binary", "roc_auc")] for week in weeks]


def theirs(package: str) -> list[list[float]]:
    return json.loads(output(PYTHON, "-m", "benchmarks.weekly_peers", package, FLIGHTS))


def run(scale: float) -> Iterator[Row]:
    for name in ("Evidently", "NannyML"):
        work, package = f"The flights by week, against {name}", name.lower()
        if not FLIGHTS.exists():
            yield Row(work, f"not run: no data at {FLIGHTS}")
        elif output(PYTHON, "-c", _IS_INSTALLED, package).strip() != "True":
            yield Row(work, f"not run: {PYTHON} lacks {package}; see STREAMEVAL_PEERS_PYTHON")
        else:
            rows, agree = results(FLIGHTS)[0]["outcomes"], partial(np.allclose, atol=1e-4)
            yield race(work, ours, {name: partial(theirs, package)}, agree, rows, 10)


if __name__ == "__main__":
    main(run)
