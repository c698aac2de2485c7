"""Docker's json-file logs. A piece that does not end in a newline is a fragment."""

from __future__ import annotations

from itertools import repeat
from typing import Any

import msgspec

from streameval.formats.envelopes.base import Unwrapped, each_line, sample_records, split_lines
from streameval.formats.envelopes.logs import FragmentedLog, emit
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
        result = Unwrapped()
        entries = each_line(_decode, split_lines(data, result), 0, result, None)
        texts = self._whole_lines(entries) or self._joined(entries, result)
        emit(texts, [entry and entry.time for entry in entries], result)
        return self.flush(result, max(len(entries) - 1, 0)) if last else result

    def _whole_lines(self, entries: list[Any]) -> list[bytes] | None:
        """The text of each entry, if each is one whole line."""
        if self.held or not all(entries):
            return None
        logs = [entry.log for entry in entries]
        *texts, rest = "".join(logs).encode().split(b"\n")
        whole = len(texts) == len(logs) and all(map(str.endswith, logs, repeat("\n")))
        return texts if whole and not rest else None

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
