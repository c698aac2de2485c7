"""Structured-mode CloudEvents, in which KServe and Seldon log their payloads."""

import binascii

import msgspec

from streameval.formats.platforms.base import parse
from streameval.formats.rejections import RecordError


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
            raise RecordError("malformed", "a CloudEvent has no data")
        if bytes(self.data)[:1] == b'"':
            text: str = parse(bytes(self.data))
            return text.encode()
        return self.data
