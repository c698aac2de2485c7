"""Run streameval beside its peers and print the ratios: ``python -m benchmarks [NAME...]``."""

import argparse
import os
import platform
import subprocess
import sys
from importlib.metadata import version

BENCHMARKS = (
    "library",
    "tasks",
    "columns",
    "logs",
    "backlog",
    "weekly",
    "watching",
    "sources",
    "sql",
    "objects",
    "platforms",
    "push",
    "join",
    "drift",
    "late_labels",
    "floors",
    "drift_traffic",
    "causes",
    "comparison",
    "scrape",
    "growth",
)
# These take many minutes, so they run only when named.
LONG = ("history", "keeping_up", "routes", "scans", "soak", "spark")
PEERS = ("river", "duckdb", "rapidstats", "scikit-learn", "numpy", "pyarrow")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS + LONG))
    parser.add_argument("--scale", default="1", help="shrink or grow the inputs")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - {*BENCHMARKS, *LONG}:
        parser.error(f"no benchmark is called {', '.join(unknown)}")
    print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores;")
    print(", ".join(f"{name} {version(name)}" for name in PEERS))
    failed = False
    # Each gets its own process, so that none inherits another's heap.
    for name in arguments.names or BENCHMARKS:
        print(f"\n## {name}\n", flush=True)
        command = [sys.executable, "-m", f"benchmarks.{name}", "--scale", arguments.scale]
        failed |= subprocess.run(command).returncode != 0
    return int(failed)


if __name__ == "__main__":
    raise SystemExit(main())
