"""The causes of active alerts, and each field's shift."""

from collections.abc import Collection
from heapq import nlargest

from streameval.export.prometheus import series
from streameval.export.prometheus.samples import Samples
from streameval.status import ModelStatus

MAX_SHIFT_SERIES = 4000


def write_causes(samples: Samples, models: Collection[ModelStatus]) -> None:
    each_gets = MAX_SHIFT_SERIES // max(sum(bool(each.feature_shifts) for each in models), 1)
    for model in models:
        for field in nlargest(each_gets, model.feature_shifts, model.feature_shifts.__getitem__):
            samples.set(series.FEATURE_SHIFT, (model.name, field), model.feature_shifts[field])
        # A notification tells one cause: that of the latest alert of its kind.
        latest = {
            (alert.kind, *(alert.slice or ("", ""))): alert.explanation.cause
            for alert in sorted(model.drift.alerts, key=lambda alert: alert.fired_at_outcome)
            if alert.resolved_at_outcome is None and alert.explanation.cause
        }
        for labels, cause in latest.items():
            samples.set(series.ALERT_CAUSE, (model.name, *labels, cause), 1)
