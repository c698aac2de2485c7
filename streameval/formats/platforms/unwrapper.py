"""Which platforms one stream's lines have shown, and what those remember."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from streameval.batch import Floats
from streameval.formats.platforms.base import BAD_RECORD, Platform, PlatformState
from streameval.formats.platforms.frames import Pandas
from streameval.formats.platforms.huggingface import HuggingFace
from streameval.formats.platforms.kserve import KServe
from streameval.formats.platforms.lines import LineReader, Numbered, in_groups
from streameval.formats.platforms.otlp import Otlp
from streameval.formats.platforms.printed_records import Logfmt, PythonDict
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
)
from streameval.formats.platforms.unpack import Unpack
from streameval.formats.rejections import RejectionCounts
from streameval.formats.syntax import json_split
from streameval.settings.schema import Role, Settings

# In the order in which they are offered a line. A text log may carry any of the others.
TEXT_LOGS = (Docker, Cri, Shipped, Prefixed, PythonDict, Logfmt)
SERVING = (Otlp, SageMaker, KServe, Seldon, Pandas, HuggingFace, Unpack)

_SAMPLE_LINES = 100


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
    ) -> Numbered:
        """The rows in lines with these numbers, and each row's. So many bytes are sampled."""
        if logs := self._for(TEXT_LOGS, data, sample_bytes):
            data, numbers = in_groups(LineReader(logs, rejected).records, data, numbers)
        return self._unwrap_serving(data, numbers, rejected, sample_bytes)

    def _unwrap_serving(
        self, data: bytes, numbers: Floats, rejected: RejectionCounts, sample_bytes: int
    ) -> Numbered:
        if serving := self._for(SERVING, data, sample_bytes):
            return in_groups(LineReader(serving, rejected).rows, data, numbers)
        return data, numbers

    def flush(self, line: float, rejected: RejectionCounts, torn: bool) -> Numbered:
        """End the held lines that look whole and, with ``torn``, the others too."""
        records = []
        for log in self._platforms.values():
            if isinstance(log, ContainerLog):
                ended = [each for each in log.state.fragments if torn or log.is_whole(each)]
                numbers = [line] * len(ended)
                records += LineReader([log], rejected).each(log, log.flush, ended, numbers, HELD)
        rejected.filtered += records.count(FILTERED)
        lines = [record + b"\n" for record in records if record.strip()]
        return self._unwrap_serving(b"".join(lines), np.full(len(lines), float(line)), rejected, 0)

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
                        trial = _trial(earlier)
                        lines = [line for line in lines if not _owns(trial, line)]
                trial = _trial(each)
                if trial.is_common(sum(_owns(trial, line) for line in lines), lines):
                    self._in_use.add(each.name)
        return [each for each in platforms if each.name in self._in_use and each.may_hold(data)]


def _sample_lines(sample: bytes) -> list[bytes]:
    lines = sample.split(b"\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
    return [
        part for line in lines for part in (json_split.cut_apart(line) or [line])[:_SAMPLE_LINES]
    ]


def _trial(platform: Platform) -> Platform:
    """A fresh one, since reading changes its state."""
    return type(platform)(platform.settings, platform.role, False)


def _owns(platform: Platform, line: bytes) -> bool:
    try:
        return bool(platform.mark.search(line)) and platform.read(line) is not None
    except BAD_RECORD as error:
        return type(error) not in (msgspec.DecodeError, json.JSONDecodeError)
