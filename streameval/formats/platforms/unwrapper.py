"""One stream's lines through the platforms that it has shown, with every line accounted for.

Each line goes to the first platform that takes it for its own, and otherwise passes unchanged.
So a line of one platform changes nothing for other lines, and a bad one costs one exception.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from io import BytesIO
from itertools import chain, compress, filterfalse
from typing import Any

import msgspec
import numpy as np

from streameval.batch import Floats
from streameval.formats.platforms.base import Platform, PlatformState
from streameval.formats.platforms.frames import Pandas
from streameval.formats.platforms.huggingface import HuggingFace
from streameval.formats.platforms.kserve import KServe
from streameval.formats.platforms.otlp import Otlp
from streameval.formats.platforms.printed_records import Logfmt, PythonDict
from streameval.formats.platforms.responses import ServingPlatform
from streameval.formats.platforms.sagemaker import SageMaker
from streameval.formats.platforms.seldon import Seldon
from streameval.formats.platforms.text_logs import (
    FILTERED,
    HELD,
    SHIPPED_FIELDS,
    ContainerLog,
    Cri,
    Docker,
    Prefixed,
    Shipped,
    UnfinishedError,
)
from streameval.formats.platforms.unpack import Unpack
from streameval.formats.rejections import RecordError, RejectionCounts
from streameval.formats.syntax import json_split
from streameval.settings.schema import Role, Settings
from streameval.utils.limits import MAX_RECORD_BYTES

# In the order in which they are offered a line. A text log may carry any of the others.
TEXT_LOGS: tuple[type[Platform], ...] = (Docker, Cri, Shipped, Prefixed, PythonDict, Logfmt)
SERVING: tuple[type[ServingPlatform], ...] = (
    Otlp,
    SageMaker,
    KServe,
    Seldon,
    Pandas,
    HuggingFace,
    Unpack,
)

_SAMPLE_LINES = 100
# Lines are read in groups of about so many rows. With more, their Python objects leave the
# processor's cache and outlive a garbage collection, which then leads to full ones.
_GROUP_ROWS = 200
_GROUP_BYTES = 128 * 1024
_BAD_RECORD = (
    RecordError,
    ValueError,
    OverflowError,
    RecursionError,
    TypeError,
)  # TypeError: a list as a class
_encode_lines = msgspec.json.Encoder().encode_lines


class Unwrapper:
    def __init__(self, settings: Settings, role: Role, format: str | None, detect: bool) -> None:
        """``format`` names a platform outright. With ``detect``, lines may show others."""
        requested = {format}
        fields = tuple(field for field in settings.unpack if field not in SHIPPED_FIELDS)
        if fields != settings.unpack:
            requested.add(Shipped.name)
        if fields:
            requested.add(Unpack.name)
        settings = replace(settings, unpack=fields)
        self._platforms = {
            kind.name: kind(settings, role, kind.name in requested)
            for kind in (*TEXT_LOGS, *SERVING)
            if kind.name in requested or (detect and kind is not Unpack)
        }
        self._in_use = requested & self._platforms.keys()
        self._rejected = RejectionCounts()

    @property
    def name(self) -> str | None:
        """Of the outermost platform in use."""
        return next((name for name in self._platforms if name in self._in_use), None)

    @property
    def holds_fragments(self) -> bool:
        return any(each.state.fragments for each in self._platforms.values())

    @property
    def fractions(self) -> dict[str, int]:
        """As in `PlatformState`, over all platforms."""
        states = self.save().values()
        return {model: count for each in states for model, count in each.fractions.items()}

    def begin(self, fractions: Mapping[str, int]) -> None:
        """Start on a file. One with a few requests cannot show what its model's 0 and 1 mean."""
        for platform in self._platforms.values():
            platform.state = PlatformState(fractions=dict(fractions))

    def marks_in(self, line: bytes) -> tuple[str, ...]:
        return tuple(name for name, each in self._platforms.items() if each.mark.search(line))

    def unwrap(
        self, data: bytes, numbers: Floats, rejected: RejectionCounts, sample_bytes: int
    ) -> tuple[bytes, Floats]:
        """The rows in lines with these numbers, and each row's. So many bytes are sampled."""
        self._rejected = rejected
        if text_logs := self._for(TEXT_LOGS, data, sample_bytes):
            data, numbers = _in_groups(self._records, text_logs, data, numbers)
        return self._unwrap_serving(data, numbers, sample_bytes)

    def _unwrap_serving(
        self, data: bytes, numbers: Floats, sample_bytes: int
    ) -> tuple[bytes, Floats]:
        if serving := self._for(SERVING, data, sample_bytes):
            data, numbers = _in_groups(self._rows, serving, data, numbers)
        return data, numbers

    def flush(self, line: float, rejected: RejectionCounts, torn: bool) -> tuple[bytes, Floats]:
        """End the held lines that look whole and, with ``torn``, the others too."""
        self._rejected, records = rejected, []
        for log in self._platforms.values():
            for stream in list(log.state.fragments):
                if isinstance(log, ContainerLog) and (torn or log.is_whole(stream)):
                    records += self._each(log, log.flush, [stream], [line], HELD)
        rejected.filtered += records.count(FILTERED)
        lines = [record + b"\n" for record in records if record.strip()]
        return self._unwrap_serving(b"".join(lines), np.full(len(lines), float(line)), 0)

    def take_fragments(self, earlier: "Unwrapper") -> None:
        """Go on with the lines that were unfinished when a log was rotated."""
        for name, platform in earlier._platforms.items():
            if platform.state.fragments and name in self._platforms:
                self.restore({name: platform.state})
                platform.state = PlatformState()

    def save(self) -> dict[str, PlatformState]:
        return {name: each.state for name, each in self._platforms.items() if name in self._in_use}

    def restore(self, saved: Mapping[str, PlatformState]) -> None:
        for name in saved.keys() & self._platforms.keys():
            self._platforms[name].state = saved[name]
            self._in_use.add(name)

    def _for(self, kinds: Sequence[type[Platform]], data: bytes, sample_bytes: int) -> list[Any]:
        """The platforms of these kinds that are in use, with any that the first lines show."""
        if not (sample_bytes or self._in_use):
            return []
        platforms = [each for each in self._platforms.values() if type(each) in kinds]
        sample = data[: data.find(b"\n", sample_bytes) + 1 or len(data)] if sample_bytes else b""
        for position, each in enumerate(platforms):
            if each.name not in self._in_use and each.mark.search(sample):
                lines = _sample_lines(sample)
                for earlier in platforms[:position]:
                    if earlier.name in self._in_use:
                        lines = list(filterfalse(_owning(earlier), lines))
                if _shows(each, lines):
                    self._in_use.add(each.name)
        return [each for each in platforms if each.name in self._in_use and each.may_hold(data)]

    def _records(
        self, logs: list[Platform], lines: list[bytes], numbers: Floats
    ) -> tuple[bytes, Floats]:
        records = self._read(logs, lines, numbers, HELD)
        if None in records:
            lines, numbers, records = self._read_parts(logs, lines, numbers, records, HELD)
            records = [
                (line.strip() or HELD) if r is None else r
                for r, line in zip(records, lines, strict=True)
            ]
        if FILTERED in records or HELD in records:
            self._rejected.filtered += records.count(FILTERED)
            kept = [record not in (FILTERED, HELD) for record in records]
            records, numbers = list(compress(records, kept)), numbers[kept]
        return b"\n".join([*records, b""]), numbers

    def _rows(
        self, platforms: list[Any], lines: list[bytes], numbers: Floats
    ) -> tuple[bytes, Floats]:
        groups = self._read(platforms, lines, numbers, ())
        if None in groups:
            lines, numbers, groups = self._read_parts(platforms, lines, numbers, groups, ())
            groups = [
                ([msgspec.Raw(line.strip())] if line.strip() else ()) if rows is None else rows
                for rows, line in zip(groups, lines, strict=True)
            ]
        self._rejected.filtered += groups.count([])
        for platform in platforms:
            platform.settle(chain.from_iterable(groups))
        try:
            data = _encode_lines(chain.from_iterable(groups))
        except _BAD_RECORD:
            encoded = self._each(None, _encode_lines, groups, numbers, b"")
            groups = [rows if text else () for rows, text in zip(groups, encoded, strict=True)]
            data = b"".join(encoded)
        return data, np.repeat(numbers, np.fromiter(map(len, groups), int, len(groups)))

    def _read(
        self, platforms: list[Platform], lines: list[bytes], numbers: Floats, failed: Any
    ) -> list[Any]:
        """What the first platform to take each line makes of it, or None."""
        first, *others = platforms
        found = self._each(first, first.read, lines, numbers, failed)
        if others and (rest := [at for at, each in enumerate(found) if each is None]):
            later = self._read(others, [lines[at] for at in rest], numbers[rest], failed)
            for at, each in zip(rest, later, strict=True):
                found[at] = each
        return found

    def _read_parts(
        self,
        platforms: list[Platform],
        lines: list[bytes],
        numbers: Floats,
        found: list[Any],
        failed: Any,
    ) -> tuple[list[bytes], Floats, list[Any]]:
        """Offer the platforms each record of the lines that hold several."""
        parts = [
            (each is None and json_split.cut_apart(line)) or [line]
            for line, each in zip(lines, found, strict=True)
        ]
        results = [
            [each]
            if own[0] is line
            else self._read(platforms, own, np.full(len(own), number), failed)
            for line, own, number, each in zip(lines, parts, numbers.tolist(), found, strict=True)
        ]
        return [*chain(*parts)], np.repeat(numbers, list(map(len, parts))), [*chain(*results)]

    def _each(
        self,
        platform: Platform | None,
        read: Callable[[Any], Any],
        lines: list[Any],
        numbers: Any,
        failed: Any,
    ) -> list[Any]:
        """``read`` of every line, or ``failed`` for one that is rejected."""
        found: list[Any] = []
        remaining = map(read, lines)
        while len(found) < len(lines):
            try:
                found.extend(remaining)  # keeps what came before an error, and resumes after it
            except _BAD_RECORD as error:
                if _is_foreign(platform, lines[len(found)], error):
                    found.append(None)
                    continue
                known = RecordError.of(error)
                self._rejected.add(known.reason, numbers[len(found)], str(known))
                found.append(error.record if isinstance(error, UnfinishedError) else failed)
        return found


def _is_foreign(platform: Platform | None, line: bytes, error: Exception) -> bool:
    """Whether a line that could not be parsed is no single record of this platform."""
    if platform is None or isinstance(error, RecordError):
        return False
    return not platform.mark.search(line) or json_split.cut_apart(line) is not None


def _sample_lines(sample: bytes) -> list[bytes]:
    lines = sample.split(b"\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
    return [
        part for line in lines for part in (json_split.cut_apart(line) or [line])[:_SAMPLE_LINES]
    ]


def _owning(platform: Platform) -> Callable[[bytes], bool]:
    """A test of whether a line is this platform's."""
    trial = type(platform)(platform.settings, platform.role, False)  # Reading changes its state.

    def is_own(line: bytes) -> bool:
        try:
            return bool(trial.mark.search(line)) and trial.read(line) is not None
        except _BAD_RECORD as error:
            return type(error) not in (msgspec.DecodeError, json.JSONDecodeError)

    return is_own


def _shows(platform: Platform, lines: list[bytes]) -> bool:
    trial = type(platform)(platform.settings, platform.role, False)
    return trial.is_common(sum(map(_owning(platform), lines)), lines)


def _in_groups(
    read: Callable[[list[Any], list[bytes], Floats], tuple[bytes, Floats]],
    platforms: list[Any],
    data: bytes,
    numbers: Floats,
) -> tuple[bytes, Floats]:
    texts, places, row, stream = [], [numbers[:0]], 0, BytesIO(data)
    size = _GROUP_BYTES
    while lines := stream.readlines(size):
        own, row = numbers[row : row + len(lines)], row + len(lines)
        # Only the last line of a group can be too large. The parser rejects it.
        large = [lines.pop()] if len(lines[-1]) > MAX_RECORD_BYTES + 1 else []
        text, place = read(platforms, lines, own[: len(lines)])
        texts += [text, *large]
        places += [place, own[len(lines) :]]
        size = min(size * _GROUP_ROWS // (len(place) or 1) + 1, _GROUP_BYTES)
    return b"".join(texts), np.concatenate(places)
