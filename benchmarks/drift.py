"""False alerts and delays of drift detection at its defaults, beside river's detectors.

Every change follows 50,000 stable outcomes. river's detectors see the same stream's errors, and
any change that they signal counts as an alert.
"""

import logging
import time
from collections.abc import Iterator
from statistics import median

import numpy as np
from river import drift as river_drift

from benchmarks.harness import Row, main
from testkit.data import DATA
from testkit.drift_streams import (
    STABLE,
    alerts,
    estimate_errors,
    feed,
    labels_only,
    monitor,
    one_class,
    one_slice,
    rare_positives,
    read_census,
    scored,
    sliced,
)

PIECE = 250_000
PEERS = {
    "ADWIN": river_drift.ADWIN,
    "DDM": river_drift.binary.DDM,
    "Page-Hinkley": lambda: river_drift.PageHinkley(mode="up"),
}
CAUSES = {
    "flips": "labels flip at random",
    "noise": "inputs get noisier",
    "harder": "cases get harder and the scores say so",
    "closer": "classes move closer and the scores do not say so",
}
INCIDENT = (202_400, 213_000)


def errors(*batches):
    return np.concatenate(
        [batch.label.codes != batch.prediction.codes for batch in batches]
    ).tolist()


def peer_alarms(name, stream):
    detector, found = PEERS[name](), []
    for count, error in enumerate(stream, 1):
        detector.update(error)
        if detector.drift_detected:
            found.append(count)
    return found


def delay(alarms):
    return next((count - STABLE for count in alarms if count > STABLE), float("inf"))


def shown(delays):
    missed = sum(np.isinf(delays))
    middle = "not found" if np.isinf(median(delays)) else f"{median(delays):,.0f}"
    return middle + (f" (missed {missed} of {len(delays)})" if missed else "")


def delays(make, runs, peers=tuple(PEERS), **options):
    """Ours and each peer's delays on streams from ``make(random) -> (stable, changed)``."""
    found = {name: [] for name in ("ours", *peers)}
    for seed in range(runs):
        stream = make(np.random.default_rng([4, seed]))
        fired = [alert.fired_at_outcome for alert in alerts(monitor(*stream, **options))]
        found["ours"].append(delay(fired))
        for name in peers:
            found[name].append(delay(peer_alarms(name, errors(*stream))))
    return found


def beside(found):
    return "; ".join(f"{name} {shown(each)}" for name, each in found.items() if name != "ours")


def false_alerts(scale) -> Iterator[Row]:
    """Each run learns its own baseline, since a lucky or unlucky one lasts."""
    runs, pieces = max(round(20 * scale), 1), 8
    for slices, accuracy, work in (
        (0, 0.9, "False alerts on stable outcomes"),
        (50, 0.9, "The same, with 50 slices"),
        (0, 0.895, "Alerts for a drop of half the tolerance"),
        (50, 0.895, "The same, with 50 slices"),
    ):
        ours = 0
        peers = dict.fromkeys(() if slices else PEERS, 0)
        for seed in range(runs):
            random = np.random.default_rng([slices, int(accuracy * 1000), seed])
            stream = [
                scored(random, STABLE),
                *(scored(random, PIECE, accuracy) for _ in range(pieces)),
            ]
            if slices:
                stream = [sliced(b, random.integers(slices, size=b.size), slices) for b in stream]
            ours += len(monitor(*stream, by=["region"] if slices else []).status(0, False).alerts)
            # river is too slow for the whole of every run.
            for name in peers:
                peers[name] += sum(n > STABLE for n in peer_alarms(name, errors(*stream[:2])))
        outcomes = runs * pieces * PIECE
        detail = "; ".join(f"{name} {count:,}" for name, count in peers.items())
        target, allowed = ("≤ 1 per 10M", outcomes / 1e7) if accuracy == 0.9 else ("none", 0)
        detail = detail and f"in {runs * PIECE / 1e6:g}M: {detail}"
        yield Row(work, f"{ours} in {outcomes / 1e6:g}M", target, ours <= allowed, detail)


def accuracy_drops(scale) -> Iterator[Row]:
    runs = max(round(41 * scale), 3)
    for accuracy, target, size in ((0.85, 1_500, 8_000), (0.7, 120, 2_000)):
        found = delays(
            lambda r, a=accuracy, n=size: (labels_only(r, STABLE), labels_only(r, n, a)), runs
        )
        work = f"Median delay, accuracy 0.90 → {accuracy:.2f}, no scores"
        met = median(found["ours"]) <= target
        yield Row(work, shown(found["ours"]), f"≤ {target:,}", met, beside(found))
        for cause, story in CAUSES.items():
            found = delays(
                lambda r, a=accuracy, n=size, c=cause: (scored(r, STABLE), scored(r, n, a, c)),
                runs,
                ["ADWIN"],
            )
            share = median(found["ours"]) / median(found["ADWIN"])
            figure = f"{shown(found['ours'])}, {share:.2f} of ADWIN's"
            yield Row(f"With scores, when {story}", figure, "aim 0.5", share <= 0.5, beside(found))


def harmless_score_changes(scale) -> Iterator[Row]:
    """The price of using scores: they can change while accuracy holds."""
    runs, raised = max(round(100 * scale), 4), 0
    for seed in range(runs):
        random = np.random.default_rng([5, seed])
        stable, later = scored(random, STABLE), scored(random, 30_000)
        odds = (later.score / (1 - later.score)) ** (0.5, 2)[seed % 2]
        raised += bool(alerts(monitor(stable, later.replace(score=odds / (1 + odds)))))
    yield Row("Quality alerts when scores are only recalibrated", f"{raised} of {runs} runs")


def narrow_failures(scale) -> Iterator[Row]:
    for work, make, options in (
        ("one class of 40 falls to 0.45", one_class, {}),
        ("one slice of 20 falls to 0.45", one_slice, {"by": ["region"]}),
        ("recall halves at 0.2% positives", rare_positives, {}),
    ):
        found = delays(make, max(round(15 * scale), 3), **options)
        met = bool(np.isfinite(median(found["ours"])))
        yield Row(f"Median delay, {work}", shown(found["ours"]), "found", met, beside(found))


def census_stream() -> Iterator[Row]:
    folder = DATA / "census-employment"
    if not folder.is_dir():
        yield Row("The census incident", f"not run: no data at {folder}")
        return
    census = read_census(folder)
    found = alerts(monitor(census))
    start, end = INCIDENT
    spans = [(alert.fired_at_outcome, alert.resolved_at_outcome) for alert in found]
    met = len(spans) == 1 and start <= spans[0][0] <= start + 1_000 and (spans[0][1] or 0) > end
    peers = []
    for name in PEERS:
        alarms = peer_alarms(name, errors(census))
        during = [count - start for count in alarms if start <= count <= end]
        elsewhere = sum(not start <= count <= end + 5_000 for count in alarms)
        peers.append(f"{name} after {min(during, default='none')}, with {elsewhere} elsewhere")
    figure = "; ".join(f"raised after {a - start:,}, resolved at {b or 0:,}" for a, b in spans)
    yield Row("The census incident", figure, "within 1,000, alone", met, "; ".join(peers))
    for metric, misses in estimate_errors(census).items():
        (ours, unchanged), (ours_worst, unchanged_worst) = misses.mean(axis=0), misses.max(axis=0)
        yield Row(
            f"Error of the label-free {metric} there, per 5,000 rows",
            f"mean {ours:.4f}, worst {ours_worst:.4f}",
            detail=f"assuming no change: mean {unchanged:.4f}, worst {unchanged_worst:.4f}",
        )


def cost(scale) -> Iterator[Row]:
    random = np.random.default_rng(6)
    pieces = max(round(16 * scale), 1)
    for work, make, options in (
        ("a binary model with scores", lambda: scored(random, PIECE), {}),
        ("1,000 classes", lambda: labels_only(random, PIECE, classes=1_000), {}),
        (
            "a binary model with scores and 50 slices",
            lambda: sliced(scored(random, PIECE), random.integers(50, size=PIECE), 50),
            {"by": ["region"]},
        ),
    ):
        drift, stream = monitor(make(), **options), [make() for _ in range(pieces)]
        start = time.process_time()
        feed(drift, *stream).finish()
        each = (time.process_time() - start) / (pieces * PIECE)
        stored = sum(map(len, drift.changes().values()))
        yield Row(
            f"Cost of detection for {work}",
            f"{each * 1e9:.0f} ns a row",
            detail=f"{stored / 1e6:.1f} MB of state",
        )


def run(scale: float) -> Iterator[Row]:
    logger = logging.getLogger("streameval.drift")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        for part in (false_alerts, accuracy_drops, harmless_score_changes, narrow_failures, cost):
            yield from part(scale)
        yield from census_stream()
    finally:
        logger.setLevel(level)


if __name__ == "__main__":
    main(run)
