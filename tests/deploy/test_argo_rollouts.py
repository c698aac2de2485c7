"""The shipped Argo Rollouts query, asked of real Prometheus."""

import re

import pandas as pd
import yaml

from tests.comparison.logs import shadow, written
from tests.deploy.servers import prometheus
from tests.support import ROOT, eventually, watching

TEMPLATE = yaml.safe_load((ROOT / "deploy/argo-rollouts/analysis.yaml").read_text())["spec"]


def test_the_query_gives_one_number_for_each_verdict(tmp_path):
    (metric,) = TEMPLATE["metrics"]
    same = shadow(size=4000)[0]
    models = {
        "better": shadow(),
        "worse": shadow(separations=(2.0, 1.5)),
        "equivalent": [same, same.assign(version="v2")],
        "undecided": shadow(size=50),
    }
    rows = pd.concat([each.assign(model=name) for name, pair in models.items() for each in pair])

    def phase(model):
        arguments = {"model": model, "champion": "v1", "candidate": "v2"}
        query = metric["provider"]["prometheus"]["query"]
        result = [server.value(re.sub(r"{{args\.(\w+)}}", lambda m: arguments[m[1]], query))]
        assert result != [None]
        met = (
            k for k in ("failure", "success") if eval(metric[f"{k}Condition"], {"result": result})
        )
        return next(met, "inconclusive")

    arguments = *written(tmp_path, [rows]), "--state", tmp_path / "state"
    with watching(*arguments) as watch, prometheus(tmp_path, [watch.port]) as server:
        eventually(lambda: server.value("sum(streameval_comparison_outcomes)") == len(rows) / 2)
        phases = [phase(model) for model in (*models, "absent")]
    assert phases == ["success", "failure", "success", "inconclusive", "inconclusive"]
