"""One incident is one alert, however many signals it sets off. The structs are stored forms."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import replace

import msgspec

from streameval.drift.signals.blocks import SignalKey
from streameval.status import Alert, Resolution
from streameval.values.classes import printable

MAX_ALERTS = 200

log = logging.getLogger(__name__)


def _scope(key: SignalKey) -> tuple[str | None, bool]:
    return key.slice and key.slice.field, key.class_name is not None


def is_model_wide(key: SignalKey) -> bool:
    return key.slice is None and key.class_name is None


class Incident(msgspec.Struct):
    alert: Alert
    key: SignalKey  # the signal that the alert is named after
    onset: int
    members: list[SignalKey] = msgspec.field(default_factory=list)
    # Whether it was ever seen outside a backlog. From then on a restart must not silence it.
    announced: bool = False
    explained_to: int = 0
    first_onset: int | None = None  # of the incidents that this one superseded

    @property
    def began(self) -> int:
        return self.onset if self.first_onset is None else self.first_onset

    def covers(self, key: SignalKey) -> bool:
        return is_model_wide(self.key) or key in self.members

    def add(self, key: SignalKey) -> None:
        if key not in self.members:
            self.members.append(key)

    def lasts(self, is_active: Callable[[SignalKey], bool]) -> bool:
        """Narrower signals see few rows and recover slowly, so they do not hold an alert open."""
        scopes = {_scope(self.key), (None, False)}
        return any(is_active(key) for key in self.members if _scope(key) in scopes)

    def shows(self, key: SignalKey) -> bool:
        """Whether a member is part of the cause, not one of the slices that merely share in it."""
        own = self.key.slice
        return key.slice is None or (own is not None and key.slice.field == own.field)


class Incidents(msgspec.Struct):
    open: list[Incident] = msgspec.field(default_factory=list)
    closed: list[Alert] = msgspec.field(default_factory=list)
    forgotten: int = 0

    def alerts(self) -> list[Alert]:
        alerts = [*self.closed, *(incident.alert for incident in self.open)]
        return sorted(alerts, key=lambda alert: alert.fired_at_outcome)

    def start(self, alert: Alert, key: SignalKey, onset: int, live: bool) -> Incident:
        _log(alert, live)
        self.open.append(Incident(alert, key, onset, [key], explained_to=alert.fired_at_outcome))
        return self.open[-1]

    def resolve(
        self,
        incident: Incident,
        count: int,
        time: float | None,
        resolution: Resolution,
        live: bool,
        end_time: float | None = None,
    ) -> None:
        self.open.remove(incident)
        alert = replace(incident.alert, end_time=time if end_time is None else end_time)
        time = None if time is None else max(time, alert.fired_at or time)
        self.closed.append(
            replace(alert, resolved_at_outcome=count, resolved_at=time, resolution=resolution)
        )
        _log(self.closed[-1], live)
        if len(self.closed) > MAX_ALERTS:
            del self.closed[0]
            self.forgotten += 1


def _log(alert: Alert, live: bool) -> None:
    """Say that an alert has fired or, if it is closed, how it ended."""
    what = "floor alert" if alert.kind == "floor" else f"{alert.kind} drift"
    count = alert.fired_at_outcome if alert.closed_as is None else alert.resolved_at_outcome
    line = (
        f"{what} of model {alert.model} {alert.closed_as or 'firing'} at {alert.unit} {count:,}: "
    )
    level = logging.WARNING if alert.closed_as is None else logging.INFO
    # A report prints its alerts itself.
    log.log(level if live else logging.DEBUG, "%s", printable(line + alert.explanation.text))
