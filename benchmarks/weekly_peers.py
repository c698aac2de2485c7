"""The peers of `benchmarks.weekly`. Each prints every week's accuracy, F1 and AUC as JSON."""

import json
import os
import sys

import pandas as pd

TELEMETRY_OFF = ("DO_NOT_TRACK", "EVIDENTLY_DISABLE_TELEMETRY", "NML_DISABLE_USAGE_LOGGING")
REFERENCE_DAYS = 56


def evidently(rows):
    from evidently import BinaryClassification, DataDefinition, Dataset, Report
    from evidently.metrics import Accuracy, F1Score, RocAuc

    task = BinaryClassification(
        target="label", prediction_labels="prediction", prediction_probas="score"
    )
    definition = DataDefinition(classification=[task])
    report = Report([Accuracy(), F1Score(), RocAuc()])
    for _, week in rows.groupby(rows.pop("timestamp").dt.to_period("W")):
        found = report.run(Dataset.from_pandas(week, definition)).dict()
        yield [metric["value"] for metric in found["metrics"]]


def nannyml(rows):
    from nannyml import PerformanceCalculator

    names = ["accuracy", "f1", "roc_auc"]
    calculator = PerformanceCalculator(
        metrics=names,
        y_true="label",
        y_pred="prediction",
        y_pred_proba="score",
        timestamp_column_name="timestamp",
        problem_type="classification_binary",
        chunk_period="W",
    )
    times = rows["timestamp"]
    calculator.fit(rows[times < times.min() + pd.Timedelta(days=REFERENCE_DAYS)])
    table = calculator.calculate(rows).filter(period="analysis").to_df()
    return table[[(name, "value") for name in names]].to_numpy().tolist()


if __name__ == "__main__":
    os.environ.update(dict.fromkeys(TELEMETRY_OFF, "1"))
    name, path = sys.argv[1:]
    rows = pd.read_parquet(path, columns=["timestamp", "label", "prediction", "score"])
    rows["timestamp"] = rows["timestamp"].dt.tz_localize(None)
    print(json.dumps(list({"evidently": evidently, "nannyml": nannyml}[name](rows))))
