"""The body of a request or a message as JSON Lines, so that many can share one chunk.

Records are only cut apart here, never parsed, so one that is invalid costs none of the others.
"""

import base64
from collections.abc import Iterable

import msgspec

from streameval.formats.syntax import json_split
from streameval.utils.text import encodable


def as_lines(body: bytes) -> bytes:
    r"""One record a line, from JSON Lines, an array, indented JSON or objects back to back.

    >>> as_lines(b'[{"a": [1, 2]},{"a": NaN}]')
    b'{"a": [1, 2]}\n{"a": NaN}\n'
    >>> as_lines(b'{"a":\n"}{"}')
    b'{"a": "}{"}\n'
    """
    # Bodies are large, so one that is already JSON Lines is not copied.
    lines = body.removeprefix(json_split.BOM).lstrip()
    if not lines:
        return b""
    if not lines.endswith(b"}\n"):
        lines = lines.rstrip() + b"\n"
    if (records := json_split.cut_apart(lines)) is not None:
        lines = b"\n".join([*records, b""])
    # A lone bracket must not be taken to open a record that the next sender's lines continue.
    return b"? " + lines if json_split.spans_lines(lines) else lines


def one_object_each(bodies: list[bytes]) -> bool:
    r"""Whether each is one line that opens an object, so that none needs `as_lines`.

    >>> one_object_each([b'{"a": 1}', b"{}"]), one_object_each([b"{}", b'{"a":\n1}'])
    (True, False)
    """
    return (
        bool(bodies)
        and b"{" <= min(bodies) <= max(bodies) < b"|"
        and b"\n" not in b"".join(bodies)
        and not json_split.spans_lines(bodies[0] + b"\n")
    )


def cloud_event(headers: Iterable[tuple[str, str]], body: bytes) -> bytes:
    """A binary-mode CloudEvent, from HTTP or Kafka, as one line in structured mode."""
    attributes = {
        name[3:].lower(): encodable(value)
        for name, value in headers
        if name[:3].lower() in ("ce-", "ce_") and name.isascii()
    }
    if body.lstrip().startswith((b"{", b"[")):
        data: dict[str, object] = {
            "data": msgspec.Raw(body.translate(json_split.LINE_BREAKS_TO_SPACES))
        }
    else:
        data = {"data_base64": base64.b64encode(body).decode()}
    return msgspec.json.encode(attributes | data) + b"\n"
