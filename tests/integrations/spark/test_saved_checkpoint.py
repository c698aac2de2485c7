"""A checkpoint from the release opens with the same figures, and goes on counting."""

from importlib.metadata import version
from pathlib import Path

import pytest

from tests.integrations.spark.saved_checkpoint import STOP, Stream, second_half, unpack

pytestmark = pytest.mark.spark

ARCHIVE = Path(__file__).parent / "saved_checkpoints" / "format-1.zip"
RECORDS = ("read", "evaluated", "pending", "duplicates", "matched_labels", "rejected")


def figures(found):
    results = {
        (each["model"], str(each["slice"]), each["window"]): (
            each["confusion"],
            each["metrics"]["roc_auc"] and round(each["metrics"]["roc_auc"], 12),
        )
        for each in found["results"]
    }
    corrections = {name: model["label_corrections"] for name, model in found["models"].items()}
    return results, corrections, {key: found["records"][key] for key in RECORDS}


def test_a_released_checkpoint_opens_and_goes_on_counting(spark, tmp_path):
    if tuple(map(int, version("pyspark").split(".")[:2])) < (4, 3):
        pytest.skip("Spark cannot read the checkpoint of a later Spark")
    released = unpack(ARCHIVE, tmp_path)
    stream = Stream(spark, tmp_path, STOP)
    with stream.monitor as monitor:
        assert figures(monitor.snapshot().to_dict()) == figures(released["stopped"])
        assert monitor.result("churn").outcomes == 150
        assert figures(stream.feed(second_half())) == figures(released["continued"])
        assert (monitor.result("churn").outcomes, monitor.result("fraud").outcomes) == (201, 200)
