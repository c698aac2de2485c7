"""How rarely a floor fires on a model that is exactly at it, and how soon on one under it."""

import logging
from collections.abc import Iterator

import numpy as np

from benchmarks.harness import Row, main
from streameval import Monitor

FLOORS = {"accuracy": 0.9, "f1_macro": 0.9, "recall_binary": 0.9}


def alerts(seed, size, accuracy, floors):
    random, monitor = np.random.default_rng(seed), Monitor(floor=floors, drift_detector="none")
    truth = random.integers(2, size=size)
    monitor.update_many(truth, truth ^ (random.random(size) >= accuracy))
    return monitor.snapshot().alerts


def run(scale: float) -> Iterator[Row]:
    logging.disable(logging.WARNING)
    seeds = range(max(round(20 * scale), 1))
    false = sum(len(alerts(seed, 100_000, 0.9, FLOORS)) for seed in seeds)
    figure = f"{false} alerts in {len(seeds) / 10:g}M outcomes"
    yield Row("Accuracy, macro F1 and recall exactly at floors of 0.9", figure, "none", not false)
    for accuracy, size in ((0.7, 400), (0.85, 5_000), (0.89, 100_000)):
        runs = (alerts(seed, size, accuracy, {"accuracy": 0.9}) for seed in seeds)
        delays = [each[0].fired_at_outcome if each else np.inf for each in runs]
        detail = f"at most {max(delays):,}"
        yield Row(
            f"Median outcomes to an alert, at {accuracy}",
            f"{np.median(delays):,.0f}",
            detail=detail,
        )


if __name__ == "__main__":
    main(run)
