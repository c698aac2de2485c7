"""Kubernetes container logs: ``time stream tag text``, where tag ``P`` marks a fragment."""

from __future__ import annotations

import re

import numpy as np
import pyarrow.compute as pc

from streameval.formats.cells import arrays, convert
from streameval.formats.platforms import bulk
from streameval.formats.platforms.base import split_lines
from streameval.formats.platforms.block import Block
from streameval.formats.platforms.bulk import require
from streameval.formats.platforms.logs import FragmentedLog, column_of, emit
from streameval.formats.platforms.unwrapped import Refusal, Unwrapped
from streameval.settings.schema import Settings

# The tag is a list separated by colons, of which only the first is defined.
_ENTRY = re.compile(rb"(\d{4}-[-+:.\dTZ]+) (stdout|stderr) ([FP])(?::[^ ]*)?(?: |\r?$)")
_WHOLE = r"^\d{4}-[-+:.\dTZ]+ std(?:out|err) F "


class Cri(FragmentedLog):
    name = "cri"

    @staticmethod
    def recognises(sample: bytes, settings: Settings) -> bool:
        return any(map(_ENTRY.match, sample.split(b"\n", 2)[:2]))

    def unwrap(self, data: bytes, last: bool) -> Unwrapped:
        if not self.held and (found := self.in_bulk(data)):
            return found[0]
        result = Unwrapped()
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
        emit(column_of(texts), arrays.text_column(times), result)
        return self.flush(result, max(len(lines) - 1, 0)) if last else result

    def usual(self, block: Block) -> Unwrapped:
        """Entries that are each one whole line."""
        require(convert.matching(block.texts, _WHOLE))
        bounds = arrays.offsets(block.texts)
        spaces = bounds[:-1] + arrays.to_numpy(pc.find_substring(block.texts, " "), np.int32)
        texts = arrays.spans(block.data, spaces + len(" stdout F "), bounds[1:] - 1)
        times = bulk.joined(b'"', arrays.spans(block.data, bounds[:-1], spaces), b'"')
        return emit(texts, times, Unwrapped())
