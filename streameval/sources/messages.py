"""The body of a request or a message as JSON Lines.

Records are only cut apart here, never parsed, so one that is invalid costs none of the others.
Time is linear in the body, and memory is a few copies of it.
"""

import base64
import codecs
import re
from collections.abc import Iterable

import msgspec
import numpy as np

_BLOCK_BYTES = 2**18
_MARKS = bytes(byte in b'"[]{},' for byte in range(256))
_DEPTH_CHANGE = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)
_UNBROKEN = bytes.maketrans(b"\r\n", b"  ")
_OBJECTS_BACK_TO_BACK = re.compile(rb"}\s*{")


def as_lines(body: bytes) -> bytes:
    r"""One record a line, from JSON Lines, an array, indented JSON or objects back to back.

    >>> as_lines(b'[{"a": [1, 2]},{"a": NaN}]')
    b'{"a": [1, 2]}\n{"a": NaN}\n'
    >>> as_lines(b'{"a":\n"}{"}{"a":2}')
    b'{"a": "}{"}\n{"a":2}\n'
    """
    body = body.removeprefix(codecs.BOM_UTF8).strip()
    if body.startswith(b"[") and body.endswith(b"]"):
        lines = _split_array(body)
    elif body.startswith(b"{") and _is_document(body):
        lines = _split_objects(body)
    else:
        lines = body
    return lines + b"\n" if lines else b""


def cloud_event(headers: Iterable[tuple[str, str]], body: bytes) -> bytes:
    """A binary-mode CloudEvent, from HTTP or Kafka, as one line in structured mode."""
    attributes = {
        name[3:].lower(): value.encode(errors="replace").decode()
        for name, value in headers
        if name[:3].lower() in ("ce-", "ce_") and name.isascii()
    }
    if body.lstrip().startswith((b"{", b"[")):
        data: dict[str, object] = {"data": msgspec.Raw(body.translate(_UNBROKEN))}
    else:
        data = {"data_base64": base64.b64encode(body).decode()}
    return msgspec.json.encode(attributes | data) + b"\n"


def _is_document(body: bytes) -> bool:
    """Whether objects run over lines or share one, unlike those of JSON Lines."""
    end = body.find(b"\n")
    if end < 0:
        return _OBJECTS_BACK_TO_BACK.search(body) is not None
    first = body[:end].rstrip()
    return not first.endswith(b"}") or first.count(b"{") > first.count(b"}")


def _split_array(body: bytes) -> bytes:
    inside = body[1:-1].strip().removesuffix(b",")
    commas, closed = _outermost(inside, b",")
    if not closed and b"\n" in body:
        # Brackets that do not pair up say nothing about where records end, but lines might.
        return body
    lines = np.frombuffer(bytearray(inside.translate(_UNBROKEN)), np.uint8)
    lines[commas] = ord("\n")
    return lines.tobytes()


def _split_objects(body: bytes) -> bytes:
    ends, closed = _outermost(body, b"}")
    if not closed and b"\n" in body:
        return body  # JSON Lines whose first record is cut short
    text = np.frombuffer(body.translate(_UNBROKEN), np.uint8)
    return np.insert(text, ends + 1, ord("\n")).tobytes().rstrip()


def _outermost(text: bytes, mark: bytes) -> tuple[np.ndarray, bool]:
    """Where a mark leaves no string or bracket open, and whether the brackets pair up."""
    if b"\\" in text:
        text = text.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    found = [np.empty(0, np.int32)]
    depth, quoted, closed = 0, False, True
    for start in range(0, len(text), _BLOCK_BYTES):
        block = text[start : start + _BLOCK_BYTES]
        places = np.flatnonzero(np.frombuffer(block.translate(_MARKS), bool))
        if not len(places):
            continue
        marks = np.frombuffer(block, np.uint8).take(places)
        outside = np.logical_xor.accumulate(marks == ord('"')) == quoted
        depths = np.cumsum(_DEPTH_CHANGE.take(marks) * outside, dtype=np.int32) + depth
        wanted = places[(marks == mark[0]) & outside & (depths == 0)]
        found.append((wanted + start).astype(np.int32))
        depth, quoted = int(depths[-1]), not outside[-1]
        closed = closed and bool(depths.min() >= 0)
    return np.concatenate(found), closed and not depth and not quoted
