import numpy as np
import pandas as pd

from streameval.pipeline.report import evaluate_files
from streameval.settings import load_settings
from testkit.comparisons import START


def shadow(seed=0, size=3000, separations=(1.5, 2.0)):
    """Two versions' scores for the same ids, one frame each."""
    rng = np.random.default_rng(seed)
    label, shared = (rng.random(size) < 0.3) * 1, rng.normal(size=size)
    rows = {
        "id": [f"request-{number}" for number in range(size)],
        "timestamp": START + 10 * np.arange(size),
        "label": label,
    }
    logits = [s * (label - 0.5) + shared + rng.normal(0, 0.4, size) for s in separations]
    return [
        pd.DataFrame(rows | {"version": f"v{number}", "score": 1 / (1 + np.exp(-logit))})
        for number, logit in enumerate(logits, start=1)
    ]


def written(folder, frames, name="log"):
    paths = [str(folder / f"{name}{number}.csv") for number in range(len(frames))]
    for frame, path in zip(frames, paths, strict=True):
        frame.to_csv(path, index=False)
    return paths


def comparisons(folder, *frames, labels=(), **options):
    sources = {"sources": written(folder, frames), "labels": written(folder, labels, "labels")}
    return evaluate_files(load_settings(**sources, **options)).comparisons


def compared(folder, *frames, **options):
    (only,) = comparisons(folder, *frames, **options)
    return only


def canary_frame(rows):
    version = np.where(rows["candidate"], "v2", "v1")
    columns = {"label": rows["label"], "prediction": rows["prediction"], "version": version}
    return pd.DataFrame({"id": range(len(version)), "timestamp": rows["time"], **columns})
