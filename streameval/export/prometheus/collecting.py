"""A snapshot as Prometheus series, for prometheus-client to register or encode.

An undefined figure is no series. Only live windows are exported, since counters hold the totals.
"""

from collections.abc import Callable, Iterable
from importlib.metadata import version

from prometheus_client.metrics_core import Metric

from streameval.export.prometheus import figures, series
from streameval.export.prometheus.details import MAX_DETAIL_SERIES, ModelView, write_details
from streameval.export.prometheus.sheet import Sheet, empty_family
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
    sheet = Sheet()
    sheet.set(series.BUILD_INFO, (_VERSION,), 1)
    sheet.set(series.SNAPSHOT_TIME, (), snapshot.time)
    models = _by_model(snapshot)
    for name, model in models.items():
        figures.write_model(sheet, model.status)
        for window, result in model.windows.items():
            figures.write_window(sheet, result, (name, window))
    if snapshot.join is not None:
        figures.write_join(sheet, snapshot.join)
    figures.write_accounts(sheet, snapshot)
    write_details(sheet, models.values(), limit)
    return sheet.families()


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
