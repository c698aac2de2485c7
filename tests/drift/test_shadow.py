import numpy as np
import pytest

from streameval import Monitor

IN_RUNS = "long runs of one class"


def shadowed(said, versions):
    monitor = Monitor()
    for row, prediction in enumerate(said.tolist()):
        for version in range(versions):
            monitor.log_prediction(row, prediction, version=version)
    return monitor.snapshot()


@pytest.mark.parametrize("versions", [2, 4])
def test_versions_that_score_the_same_ids_are_watched(versions):
    said = np.random.default_rng(0).random(4000) < np.repeat([0.5, 0.8], [3000, 1000])
    snapshot = shadowed(said, versions)
    assert IN_RUNS not in str(snapshot.to_dict())
    (alert,) = snapshot.alerts
    assert alert.kind == "prediction"
    assert alert.fired_at_outcome > 3000 * versions


def test_a_shadowed_log_can_still_be_in_runs():
    assert IN_RUNS in str(shadowed(np.arange(2000) // 50 % 2, 2).to_dict())
