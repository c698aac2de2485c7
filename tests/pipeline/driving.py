"""A live pipeline in the test's own process, stepped by hand."""

import threading

from streameval.pipeline.live import Pipeline
from streameval.settings import load_settings


def open_pipeline(*sources, **options):
    return Pipeline(load_settings(sources=sources, **options))


class Drained(threading.Event):
    """A stop signal that is set once the pipeline has read all there is."""

    def __init__(self, pipeline):
        super().__init__()
        while pipeline.step():
            pass
        self.set()


def run_once(*sources, **options):
    """Start, catch up, stop cleanly, and return the last snapshot."""
    with open_pipeline(*sources, **options) as pipeline:
        pipeline.run(Drained(pipeline))
        return pipeline.monitor.snapshot()


def outcomes(count, right=True, **fields):
    return [
        {"label": n % 2, "prediction": n % 2 if right else 1 - n % 2, **fields}
        for n in range(count)
    ]
