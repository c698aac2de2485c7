"""An OTLP export of spans in protobuf, which is all that most SDKs send, as a line of OTLP JSON."""

from base64 import b64decode

import msgspec

from streameval.errors import InputError


def spans_as_json(body: bytes) -> bytes:
    # Slow to import, and only these requests need them.
    from google.protobuf.json_format import MessageToDict
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    try:
        request = MessageToDict(ExportTraceServiceRequest.FromString(body))
    except DecodeError:
        raise InputError("the body is not an OTLP export of spans in protobuf") from None
    for group in request.get("resourceSpans", ()):
        for scope in group.get("scopeSpans", ()):
            for span in scope.get("spans", ()):
                # OTLP JSON has ids in hexadecimal, where protobuf's own JSON has base64.
                span |= {k: b64decode(span[k]).hex() for k in ("traceId", "spanId") if k in span}
    return msgspec.json.encode(request) + b"\n" if request else b""
