"""What a table panel shows, computed by the @grafana/data that .ci/install-tools installs."""

import json
import os
import subprocess
from pathlib import Path

from tests.support import ROOT, program, unavailable

_MODULES = ROOT / ".tools" / "npm" / "node_modules"


def shown(panel, answers):
    """The columns by heading. ``answers`` has (labels, value) pairs for each of the queries."""
    node = program("node")
    if not (_MODULES / "@grafana" / "data").is_dir():
        unavailable("@grafana/data is not installed; run .ci/install-tools")
    frames = [
        _table(target["refId"], answer, len(answers) > 1)
        for target, answer in zip(panel["targets"], answers, strict=True)
    ]
    done = subprocess.run(
        [node, Path(__file__).with_suffix(".cjs")],
        input=json.dumps({"transformations": panel["transformations"], "frames": frames}),
        env=os.environ | {"NODE_PATH": str(_MODULES)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    [columns] = json.loads(done.stdout)
    return dict(columns)


def _table(query, answer, several):
    """An instant query's answer as Grafana's Prometheus data source lays it out."""
    names = sorted({name for labels, _ in answer for name in labels})
    columns = [
        ("Time", "time", [0] * len(answer)),
        *((name, "string", [labels.get(name, "") for labels, _ in answer]) for name in names),
        (f"Value #{query}" if several else "Value", "number", [value for _, value in answer]),
    ]
    fields = [{"name": name, "type": kind, "values": values} for name, kind, values in columns]
    return {"refId": query, "fields": fields}
