"""Structured-mode CloudEvents, in which KServe and Seldon log their payloads."""

from __future__ import annotations

import binascii
import re

import msgspec

from streameval.formats.platforms.base import parse
from streameval.formats.platforms.unwrapped import Refusal


class CloudEvent(msgspec.Struct, gc=False):
    type: str = ""
    id: str | int | None = None
    time: str | None = None
    data: msgspec.Raw = msgspec.Raw()
    data_base64: str | None = None
    inferenceservicename: str | None = None
    namespace: str | None = None
    endpoint: str | None = None

    def body(self) -> bytes | msgspec.Raw:
        """The payload's JSON, whether it was embedded, held as text or encoded."""
        if self.data_base64 is not None:
            return binascii.a2b_base64(self.data_base64)
        if not self.data:
            raise Refusal("malformed", "a CloudEvent has no data")
        if memoryview(self.data)[0] == ord('"'):
            text: str = parse(bytes(self.data))
            return text.encode()
        return self.data


def has_event(sample: bytes, type_prefix: str) -> bool:
    """Whether a stream's first lines hold an event of this family."""
    pattern = rb'"(?:type|reqType)"\s*:\s*"' + re.escape(type_prefix.encode())
    return re.search(pattern, sample) is not None
