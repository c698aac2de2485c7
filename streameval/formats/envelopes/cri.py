"""Kubernetes container logs: ``time stream tag text``, where tag ``P`` marks a fragment."""

from __future__ import annotations

import re

from streameval.formats.envelopes.base import Refusal, Unwrapped, split_lines
from streameval.formats.envelopes.logs import FragmentedLog, emit
from streameval.limits import MAX_RECORD_BYTES
from streameval.settings.schema import Settings

# The tag is a list separated by colons, of which only the first is defined.
_ENTRY = re.compile(rb"(\d{4}-[-+:.\dTZ]+) (stdout|stderr) ([FP])(?::[^ ]*)?(?: |\r?$)")
_WHOLE = re.compile(rb"\n(\d{4}-[-+:.\dTZ]+) std(?:out|err) F ")


class Cri(FragmentedLog):
    name = "cri"

    @staticmethod
    def recognises(sample: bytes, settings: Settings) -> bool:
        return any(map(_ENTRY.match, sample.split(b"\n", 2)[:2]))

    def unwrap(self, data: bytes, last: bool) -> Unwrapped:
        result = Unwrapped()
        found = [] if self.held or len(data) > MAX_RECORD_BYTES else _WHOLE.split(b"\n" + data[:-1])
        if data[-1:] == b"\n" and len(found) == 2 * data.count(b"\n") + 1:
            return emit(found[2::2], map(b'"%b"'.__mod__, found[1::2]), result)
        lines = split_lines(data, result)
        texts: list[bytes | None] = []
        times = []
        for line, entry in zip(lines, map(_ENTRY.match, lines), strict=True):
            text, time = None, b""
            if entry:
                time, stream, tag = entry.groups()
                text = line[entry.end() :]
                if self.held or tag == b"P":
                    piece = text.removesuffix(b"\r")
                    text = self.join(stream, piece, tag == b"F", len(texts), result)
            elif line.strip():
                result.reject(len(texts), Refusal("malformed", "not a 'time stream tag' line"))
            texts.append(text)
            times.append(b'"%b"' % time)
        emit(texts, times, result)
        return self.flush(result, max(len(lines) - 1, 0)) if last else result
