"""The pipeline of ``watch`` in a process that is cheap to start and to kill, with short waits."""

import multiprocessing
import time
from collections import Counter

from streameval.pipeline import live, schedule
from streameval.settings import load_settings
from streameval.sources.objects import followed
from streameval.sources.tailer import audit, registry, rotation, unlisted
from streameval.sources.tailer import source as tailer
from testkit.watch import eventually

SETTLING_SECONDS = 0.05
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload([__name__, "streameval.join", "pyarrow.csv", "pyarrow.parquet"])


def shorten_waits(set_value=setattr):
    set_value(schedule, "CHECKPOINT_SECONDS", 0.0)
    set_value(schedule, "_CHECKPOINT_SHARE", 0.5)
    set_value(schedule, "_LARGER_SHARE", 0.5)
    set_value(schedule, "_IDLE_CHECKPOINT_SECONDS", 0.0)
    set_value(schedule, "LONGEST_CHECKPOINT_SECONDS", 0.0)
    set_value(tailer, "_LOOK_SECONDS", (0.0, 30.0))
    set_value(tailer, "_LOOK_SHARE", float("inf"))
    set_value(audit, "_SHARE", float("inf"))
    set_value(rotation, "SETTLING_SECONDS", SETTLING_SECONDS)
    set_value(unlisted, "SETTLING_SECONDS", SETTLING_SECONDS)
    set_value(registry, "SETTLING_SECONDS", SETTLING_SECONDS)
    set_value(followed, "SETTLING_SECONDS", 0.0)
    set_value(followed, "RETRY_SECONDS", 0.05)
    set_value(followed, "SECONDS_PER_REQUEST", 0.0)


def prefixes_of(pipeline):
    return [e.source for e in pipeline._sources if isinstance(e.source, followed.FollowedPrefix)]


def _sweep(pipeline, prefix):
    began = time.monotonic()

    def swept():
        if prefix._listed_at < began or not (prefix.listing or prefix._current):
            prefix._sweep_at = 0.0
        pipeline.step()
        return prefix._listed_at >= began and not (prefix.listing or prefix.behind)

    eventually(swept)


def settle(pipeline):
    """Read and commit all that the files hold, and return the snapshot."""
    for prefix in prefixes_of(pipeline):
        _sweep(pipeline, prefix)
    for _ in range(2):
        for _ in range(4):
            while pipeline.step():
                pass
        time.sleep(SETTLING_SECONDS)
    while pipeline.step():
        pass
    pipeline._checkpoint()
    pipeline.monitor._snapshots.hurry()
    return pipeline.monitor.snapshot()


def _follow(requests, sources, options):
    shorten_waits()
    with live.Pipeline(load_settings(sources=sources, **options)) as pipeline:
        requests.send("up")
        while True:
            pipeline.step()
            if requests.poll(0.003) and requests.recv():
                requests.send(settle(pipeline).to_dict())


class Watcher:
    def __init__(self, *sources, **options):
        self._arguments = [str(each) for each in sources], options
        self._process = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def running(self):
        return self._process is not None

    def start(self):
        if not self.running:
            self._pipe, theirs = PROCESSES.Pipe()
            self._process = PROCESSES.Process(target=_follow, args=(theirs, *self._arguments))
            self._process.start()
            theirs.close()
            self._pipe.recv()

    def kill(self):
        if self.running:
            alive = self._process.is_alive()
            self._process.kill()
            self._process.join()
            self._process = None
            assert alive, "the pipeline had failed"

    def settle(self):
        """The form of /api/results, once everything is read and committed."""
        self.start()
        self._pipe.send(True)
        return self._pipe.recv()


def confusion(results, window=None):
    """The whole model's outcomes, counted by label and prediction."""
    whole = (r for r in results["results"] if r["slice"] is None and r["window"] == window)
    cells = next(whole, {"confusion": []})["confusion"]
    return +Counter({(int(c["label"]), int(c["prediction"])): c["count"] for c in cells})
