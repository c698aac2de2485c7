"""Say how sources are being understood, once, and again only when that changes."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable

from streameval.export.descriptions import pattern_text
from streameval.pipeline.source_reader import SourceReader
from streameval.snapshot import Snapshot
from streameval.status import SourceStatus

logger = logging.getLogger(__name__)

_MAX_LOGGED = 1000
# A note is not logged again when only its counts and examples change.
_COUNTS_AND_EXAMPLES = re.compile(r"(?<!\w)'[^']*'|[\d,…\s]")


def title(source: str) -> str:
    return "standard input" if source == "-" else source


def chosen_fields(statuses: Iterable[SourceStatus]) -> list[str]:
    """One line for each set of sources that are read alike.

    >>> status = SourceStatus("a.csv", "predictions", format="csv", fields={"label": "y"})
    >>> chosen_fields([status, status])
    ['a.csv and 1 more (csv): label from y']
    """
    alike = defaultdict(list)
    for status in statuses:
        if fields := ", ".join(f"{role} from {name}" for role, name in status.fields.items()):
            alike[f"({status.format}): {fields}"].append(title(status.name))
    return [
        f"{first} and {len(rest):,} more {how}" if rest else f"{first} {how}"
        for how, (first, *rest) in alike.items()
    ]


class StatusLog:
    """The log of a live pipeline."""

    def __init__(self) -> None:
        self._logged: set[str] = set()
        self._with_problem: set[SourceReader] = set()
        self._noted: set[tuple[str, str]] = set()
        self._patterns: set[tuple[str, str, str]] = set()

    def log_sources(self, readers: Iterable[SourceReader]) -> None:
        statuses = {reader: reader.status({}) for reader in readers}
        for line in chosen_fields(statuses.values()):
            if line not in self._logged and len(self._logged) < _MAX_LOGGED:
                self._logged.add(line)
                logger.info("%s", line)
        for reader, status in statuses.items():
            if status.problem is None:
                self._with_problem.discard(reader)
            elif reader not in self._with_problem:
                self._with_problem.add(reader)
                logger.warning("%s: %s", title(reader.name), status.problem)

    def log_notes(self, snapshot: Snapshot) -> None:
        """Say why figures are missing or withheld, once for as long as each cause lasts."""
        notes = [("", note) for note in snapshot.notes]
        for name, model in snapshot.models.items():
            notes += [(f"model {name}: ", note) for note in model.notes]
        causes = [(whose, _COUNTS_AND_EXAMPLES.sub("", note)) for whose, note in notes]
        for cause, (whose, note) in zip(causes, notes, strict=True):
            if cause not in self._noted:
                logger.warning("%s%s", whose, note)
        self._noted = set(causes)
        self._log_patterns(snapshot)

    def _log_patterns(self, snapshot: Snapshot) -> None:
        for name, model in snapshot.models.items():
            for pattern in model.drift.patterns:
                if (key := (name, pattern.metric, pattern.cycle)) not in self._patterns:
                    self._patterns.add(key)
                    logger.info("model %s: %s That raises no alert.", name, pattern_text(pattern))
