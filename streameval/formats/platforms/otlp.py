"""OpenTelemetry spans in OTLP JSON. Each call to a language model is a prediction.

Attribute names are those of the semantic conventions for generative AI.
"""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from streameval.formats.platforms.base import Row, parse
from streameval.formats.platforms.responses import ServingPlatform
from streameval.formats.rejections import RecordError
from streameval.formats.usual_names import role_of

# An agent's span repeats the answer of the call inside it, and other operations have none.
_ANSWERING = ("chat", "text_completion", "generate_content", None)
_MESSAGES = "gen_ai.output.messages"
# Instrumentation that predates the attribute above writes this.
_COMPLETION = "gen_ai.completion.0.content"
_NO_CONTENT = (
    f"the spans have no {_MESSAGES}; make the instrumentation capture message content in spans, "
    "or name an attribute with --prediction-field"
)
_ANSWER_ROLES = ("label", "prediction", "score", "scores", "confidence")


class Otlp(ServingPlatform):
    name = "otlp"
    mark = re.compile(rb'"resourceSpans"\s*:')

    def read(self, line: bytes) -> list[Row] | None:
        request = parse(line)
        if type(request) is not dict or "resourceSpans" not in request:
            return None
        rows = []
        for group in _objects(request, "resourceSpans"):
            resource = _attributes(group.get("resource"))
            shared = {name: resource[name] for name in self.named.intersection(resource)}
            for scope in _objects(group, "scopeSpans"):
                found = map(self._row, _objects(scope, "spans"))
                rows += [shared | row for row in found if row]
        if rows and self.role == "predictions" and not any(map(self._is_answered, rows)):
            raise RecordError("missing_prediction", _NO_CONTENT)
        return rows

    def _is_answered(self, row: Row) -> bool:
        return self.has_answer([*row, *(name.rpartition(".")[2] for name in row)])

    def _row(self, span: Row) -> Row | None:
        attributes = _attributes(span)
        own = {
            name: value
            for name, value in attributes.items()
            if name in self.named or (not name.startswith("gen_ai.") and _has_role(name))
        }
        calls_model = any(name.startswith("gen_ai.") for name in attributes)
        if calls_model and attributes.get("gen_ai.operation.name") not in _ANSWERING:
            return None
        if calls_model and "error.type" in attributes:  # A failed call predicts nothing.
            return None
        if not (calls_model or self.has_answer(name.rpartition(".")[2] for name in own)):
            return None
        usual = {
            "id": attributes.get("gen_ai.response.id") or str(span.get("spanId", "")).lower(),
            "time": span.get("endTimeUnixNano") or None,
            "model": attributes.get("gen_ai.request.model"),
            "version": attributes.get("gen_ai.response.model"),
        }
        if calls_model and self.role == "predictions":
            usual["prediction"] = _answer(span, attributes)
        taken = {role_of(name) or role_of(name.rpartition(".")[2]) for name in own}
        return {
            k: value for k, value in usual.items() if k not in taken and value is not None
        } | own


def _has_role(name: str) -> bool:
    return bool(role_of(name)) or role_of(name.rpartition(".")[2]) in _ANSWER_ROLES


def _answer(span: Row, attributes: Row) -> Any:
    """The text of the first choice, or None if the span does not record it."""
    for each in (attributes, *map(_attributes, _objects(span, "events"))):
        if (messages := each.get(_MESSAGES)) is not None:
            try:
                messages = parse(messages) if type(messages) is str else messages
            except ValueError:  # An SDK cuts long attributes short.
                return ""
            first = messages[0] if type(messages) is list and messages else {}
            return _content(list(_objects(first, "parts")))
    return attributes.get(_COMPLETION)


def _content(parts: list[Row]) -> str:
    """The text, or else the arguments of the first tool call. Reasoning is no answer."""
    text = "".join(str(part.get("content") or "") for part in parts if part.get("type") == "text")
    calls = (part.get("arguments") for part in parts if part.get("type") == "tool_call")
    found = text or next(calls, None) or ""
    return found if type(found) is str else msgspec.json.encode(found).decode()


def _objects(holder: Any, key: str) -> Iterator[Row]:
    found = holder.get(key) or [] if type(holder) is dict else []
    if type(found) is not list:
        raise RecordError("malformed", f"OTLP's {key} is not a list")
    return (each for each in found if type(each) is dict)


def _attributes(holder: Any, key: str = "attributes") -> Row:
    return {str(each.get("key")): _value(each.get("value")) for each in _objects(holder, key)}


def _value(wrapped: Any) -> Any:
    for kind, value in wrapped.items() if type(wrapped) is dict else ():
        if kind == "arrayValue":
            return list(map(_value, _objects(value, "values")))
        return _attributes(value, "values") if kind == "kvlistValue" else value
    return None
