"""Why a source gives nothing to evaluate: what was found, and the option that would help."""

import numpy as np
from msgspec import Struct, field

from streameval.batch import Reading
from streameval.formats.fields.chooser import FieldChooser, FieldUsage, option
from streameval.formats.rejections import NOT_TEXT, RejectionCounts
from streameval.formats.usual_names import FoundFields
from streameval.status import Rejection

# In a join, the other side may be the one that has these.
_EITHER_SIDE = ("label", "weight", "where")


class Diagnosis(Struct):
    chooser: FieldChooser
    source: str
    found: FoundFields = field(default_factory=FoundFields)
    _usable: bool = False
    _timed: bool = False
    _filtered: int = 0
    _rejected: RejectionCounts = field(default_factory=RejectionCounts)
    _bad_time: Rejection | None = None
    _file: str = ""

    def observe(self, reading: Reading) -> None:
        batch = reading.batch
        self._usable |= batch.size > 0
        if not self._timed:
            self._timed = batch.time is not None and not np.isnan(batch.time).all()
            bad_times = (each for each in reading.ignored_values if each.reason == "bad_time")
            self._bad_time = self._bad_time or next(bad_times, None)
        if not self._usable and self._file in ("", reading.file):
            self._filtered += reading.filtered
            self._rejected.extend(reading.rejections)
            self._file = reading.file if reading.rejections else self._file

    def problem(self, usage: FieldUsage, format: str | None) -> str | None:
        if not (self._usable or usage.rows.keys() - self._where_uses()):
            return self._nothing_usable(usage, format)
        if not self._usable:
            return None
        chooser, used = self.chooser, usage.most_used()
        for role, message in self.absent(usage).items():
            if not (chooser.joining and role.split()[0] in _EITHER_SIDE):
                return message
        if chooser.role == "labels":
            return None
        if "label" not in used and not chooser.joining:
            return (
                f"found no true label among {self.found.listing}; "
                "give --label-field, or --labels if the truth is in another source"
            )
        if chooser.settings.every and chooser.settings.every.seconds and not self._timed:
            cause = f"found no time among {self.found.listing}; give --time-field"
            return f"--every needs times: {self._bad_time.detail if self._bad_time else cause}"
        return None

    def absent(self, usage: FieldUsage) -> dict[str, str]:
        """A message for each option that names a field which no usable record has had."""
        chooser, used = self.chooser, usage.most_used()
        named = {role: (option(role), name) for role, name in chooser.given.items()}
        named |= {f"where {name}": ("--where", name) for name, _ in chooser.settings.where}
        if chooser.role == "labels":
            shared = [
                r for r in ("id", "time") if not getattr(chooser.settings, f"label_{r}_field")
            ] + ["model", "version"]
            named = {role: each for role, each in named.items() if role not in shared}
        else:
            named |= {f"by {name}": ("--by", name) for name in chooser.settings.by}
            for name, path in chooser.settings.score_field:
                if "score" not in chooser.given and name not in usage.class_scores:
                    named[f"score {name}"] = ("--score-field", path)
        return {
            role: f"{flag} names {name!r}, which is not among {self.found.listing}"
            for role, (flag, name) in named.items()
            if role not in used
        }

    def _where_uses(self) -> set[tuple[str, str]]:
        return {(f"where {name}", name) for name, _ in self.chooser.settings.where}

    def _nothing_usable(self, usage: FieldUsage, format: str | None) -> str | None:
        rejections = self._rejected.by_reason.values()
        if not rejections:
            if not self._filtered:
                return None
            absent = [text for role, text in self.absent(usage).items() if role.startswith("where")]
            cause = "--where" if self.chooser.settings.where else f"the {format} format"
            return absent[0] if absent else f"{cause} left out all {self._filtered:,} records"
        # A start-up line is malformed too, but the records after it say more.
        worst = max(rejections, key=lambda each: (each.count, each.reason != "malformed"))
        named = self._file in self.source or self.source == "-"
        place = f"line {worst.line}" + ("" if named else f" of {self._file}")
        if worst.detail == NOT_TEXT or "\0" in "".join(self.found.names):
            return f"{place} is {NOT_TEXT}"
        if worst.reason == "malformed":
            flag = "--format" if self.chooser.role == "predictions" else "--label-format"
            return f"{place}: {worst.detail}; it was read as {format}, and {flag} names another"
        return f"{place}: {worst.detail}"
