"""A snapshot as Prometheus series, for prometheus-client to register or encode.

An undefined figure is no series. Only live windows are exported, since counters hold the totals.
"""

from collections.abc import Callable, Iterable
from importlib.metadata import version

from prometheus_client.metrics_core import Metric

from streameval.export.prometheus import decision_series, model_series, series
from streameval.export.prometheus.cause_series import write_causes
from streameval.export.prometheus.class_series import MAX_DETAIL_SERIES, ModelView, write_details
from streameval.export.prometheus.samples import Samples, empty_family
from streameval.snapshot import Snapshot

_VERSION = version("streameval")


class Collector:
    """Registers in a prometheus-client registry, and takes a snapshot for each scrape."""

    def __init__(self, snapshot: Callable[[], Snapshot]) -> None:
        self._snapshot = snapshot

    def collect(self) -> Iterable[Metric]:
        return families(self._snapshot())

    def describe(self) -> Iterable[Metric]:
        """Every name, so that a registry refuses a clash without taking a snapshot."""
        return map(empty_family, series.ALL)


def families(snapshot: Snapshot, limit: int = MAX_DETAIL_SERIES) -> Iterable[Metric]:
    return samples_of(snapshot, limit).families()


def samples_of(snapshot: Snapshot, limit: int = MAX_DETAIL_SERIES) -> Samples:
    samples = Samples()
    samples.set(series.BUILD_INFO, (_VERSION,), 1)
    samples.set(series.SNAPSHOT_TIME, (), snapshot.time)
    models = _by_model(snapshot)
    for name, model in models.items():
        model_series.write_model(samples, model.status)
        for window, result in model.windows.items():
            model_series.write_window(samples, result, (name, window))
            decision_series.write_operating_points(samples, result, (name, window))
    write_causes(samples, snapshot.models.values())
    for comparison in snapshot.comparisons:
        decision_series.write_comparison(samples, comparison)
    if snapshot.join is not None:
        model_series.write_join(samples, snapshot.join)
    model_series.write_record_counts(samples, snapshot)
    write_details(samples, models.values(), limit)
    return samples


def _by_model(snapshot: Snapshot) -> dict[str, ModelView]:
    models = {name: ModelView(status) for name, status in snapshot.models.items()}
    for result in snapshot.results:
        if result.window is None:
            continue
        if result.slice is None:
            models[result.model].windows[result.window] = result
        else:
            labels = (result.model, result.window, *result.slice)
            models[result.model].slices.append((labels, result))
    return models
