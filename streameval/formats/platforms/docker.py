"""Docker's json-file logs. A piece that does not end in a newline is a fragment."""

from __future__ import annotations

from typing import Any

import msgspec
import numpy as np

from streameval.formats.cells import arrays
from streameval.formats.platforms import bulk
from streameval.formats.platforms.base import each_line, sample_records, split_lines
from streameval.formats.platforms.block import Block
from streameval.formats.platforms.bulk import TEXT, require
from streameval.formats.platforms.logs import FragmentedLog, column_of, emit, quoted
from streameval.formats.platforms.unwrapped import Unwrapped
from streameval.settings.schema import Settings


class _Entry(msgspec.Struct, gc=False):
    time: msgspec.Raw
    log: str = ""
    stream: str = "stdout"


_decode = msgspec.json.Decoder(_Entry).decode


class Docker(FragmentedLog):
    name = "docker"

    @staticmethod
    def recognises(sample: bytes, settings: Settings) -> bool:
        return b'"stream"' in sample and any(
            type(record.get("log")) is str
            and record.get("stream") in ("stdout", "stderr")
            and "time" in record
            for record in sample_records(sample)
        )

    def unwrap(self, data: bytes, last: bool) -> Unwrapped:
        if not self.held and (found := self.in_bulk(data)):
            return found[0]
        result = Unwrapped()
        entries = each_line(_decode, split_lines(data, result), result, None)
        times = arrays.text_column([entry.time if entry else b"" for entry in entries])
        emit(column_of(self._joined(entries, result)), times, result)
        return self.flush(result, max(len(entries) - 1, 0)) if last else result

    def usual(self, block: Block) -> Unwrapped:
        """Entries that are each one whole line."""
        block.read(dict.fromkeys(("log", "stream", "time"), TEXT))
        require(block.keeps_all())
        logs = bulk.whole(block["log"])
        content, bounds = arrays.content(logs), arrays.offsets(logs)
        newlines = np.flatnonzero(content[: bounds[-1]] == ord("\n"))
        require(np.array_equal(newlines + 1, bounds[1:]))
        return emit(
            arrays.spans(content, bounds[:-1], newlines), quoted(block["time"]), Unwrapped()
        )

    def _joined(self, entries: list[Any], result: Unwrapped) -> list[bytes | None]:
        texts: list[bytes | None] = []
        for entry in entries:
            text = entry and entry.log.encode()
            if text is not None and (self.held or text[-1:] != b"\n"):
                ends = text[-1:] == b"\n"
                text = self.join(entry.stream.encode(), text, ends, len(texts), result)
            # The driver writes one line an entry, so a newline within one is not a record's end.
            texts.append(text and text[:-1].replace(b"\n", b" "))
        return texts
