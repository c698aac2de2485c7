"""The series of comparisons and of operating points."""

from streameval.export.prometheus import series
from streameval.export.prometheus.samples import Samples
from streameval.result import Result
from streameval.status import Comparison
from streameval.status.comparisons import VERDICTS


def write_comparison(samples: Samples, comparison: Comparison) -> None:
    labels = (comparison.model, comparison.champion, comparison.candidate)
    for verdict in VERDICTS:
        samples.set(series.VERDICT, (*labels, verdict), verdict == comparison.verdict)
    samples.set(series.COMPARED_OUTCOMES, labels, comparison.outcomes)
    samples.set(series.OUTCOMES_NEEDED, labels, comparison.outcomes_needed)
    samples.set(series.PAIRED, labels, comparison.paired)
    for key, metric in comparison.metrics.items():
        samples.set(series.DIFFERENCE, (*labels, key), metric.difference)
        samples.set(series.DIFFERENCE_LOWER, (*labels, key), metric.interval[0])
        samples.set(series.DIFFERENCE_UPPER, (*labels, key), metric.interval[1])


def write_operating_points(samples: Samples, result: Result, labels: tuple[str, str]) -> None:
    for point in result.operating_points:
        own = (*labels, point.at)
        if point.reachable or point.nearest:
            samples.set(series.POINT_REACHABLE, own, point.reachable)
        samples.set(series.POINT_THRESHOLD, own, point.threshold)
        for key, (lower, upper) in point.intervals.items():
            samples.set(series.POINT, (*own, key), getattr(point, key))
            samples.set(series.POINT_LOWER, (*own, key), lower)
            samples.set(series.POINT_UPPER, (*own, key), upper)
