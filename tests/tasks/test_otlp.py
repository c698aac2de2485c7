"""Spans from the real SDK, with the attribute names of the conventions' own package."""

import json
import subprocess
import sys

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes as gen_ai
from opentelemetry.semconv.attributes.error_attributes import ERROR_TYPE

from streameval import Client
from streameval.errors import InputError
from streameval.sources.otlp import spans_as_json
from testkit.tasks import answers
from tests.support import eventually, watching
from tests.tasks.logs import report, write

OPERATIONS = gen_ai.GenAiOperationNameValues
LABELS, WRITTEN, MEANT = answers(200)
ACCURACY = sum(map(str.__eq__, LABELS, MEANT)) / 200


def call(id, *parts, operation=OPERATIONS.CHAT):
    message = {"role": "assistant", "parts": parts, "finish_reason": "stop"}
    return {
        gen_ai.GEN_AI_OPERATION_NAME: operation.value,
        gen_ai.GEN_AI_REQUEST_MODEL: "small",
        gen_ai.GEN_AI_RESPONSE_MODEL: "small-0613",
        gen_ai.GEN_AI_RESPONSE_ID: f"reply-{id}",
        gen_ai.GEN_AI_INPUT_MESSAGES: json.dumps([{"role": "user", "parts": [text("secret")]}]),
    } | ({gen_ai.GEN_AI_OUTPUT_MESSAGES: json.dumps([message])} if parts else {})


def text(content, kind="text"):
    return {"type": kind, "content": content}


def spans(*attributes):
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    for each in attributes:
        provider.get_tracer("test").start_span("span", attributes=each).end()
    return exporter.get_finished_spans()


def traffic():
    return spans(
        *(call(id, text("secret", "reasoning"), text(each)) for id, each in enumerate(WRITTEN)),
        call(0, text("negative"), operation=OPERATIONS.INVOKE_AGENT),
        call("vector", operation=OPERATIONS.EMBEDDINGS),
        call("failed") | {ERROR_TYPE: "timeout"},
        {"http.request.method": "POST"},
    )


def saved(path, found):
    path.write_bytes(spans_as_json(encode_spans(found).SerializeToString()))
    return str(path)


def test_the_sdk_exports_to_a_monitor_that_restarts_before_the_labels(tmp_path):
    arguments, found = ("http", "--state", tmp_path), traffic()
    with watching(*arguments) as watch:
        exporter = OTLPSpanExporter(f"{watch.url}/v1/traces", compression=Compression.Gzip)
        for _ in range(2):  # The second is a retry.
            assert exporter.export(found) == SpanExportResult.SUCCESS
    with watching(*arguments) as watch, Client(watch.url) as client:
        for id, label in enumerate(LABELS):
            client.log_label(f"reply-{id}", label)
        eventually(lambda: watch.sample("streameval_outcomes_total", model="small") == 200)
        results = watch.results()
        assert watch.sample("streameval_predictions_total", model="small") == 200
        assert watch.sample("streameval_slice_accuracy", value="small-0613") == ACCURACY
    assert not results["records"]["rejected"]
    assert "secret" not in json.dumps(results)


def test_a_file_of_spans_is_joined_to_its_labels(tmp_path):
    labels = write(tmp_path / "l.csv", id=[f"reply-{id}" for id in range(200)], label=LABELS)
    snapshot = report(saved(tmp_path / "spans.json", traffic()), labels=[labels])
    result = snapshot.result("small")
    assert (result.outcomes, result.accuracy, snapshot.records.pending) == (200, ACCURACY, 0)


def test_the_answer_may_be_in_a_tool_call_and_the_truth_in_an_attribute(tmp_path):
    calls = [{"type": "tool_call", "name": "rate", "arguments": {"mood": m}} for m in "aab"]
    found = spans(*(call(id, each) | {"app.label": "a"} for id, each in enumerate(calls)))
    snapshot = report(saved(tmp_path / "spans.jsonl", found), prediction_field="prediction.mood")
    assert snapshot.result("small").accuracy == 2 / 3


def test_spans_without_content_name_the_cause(tmp_path):
    labels = write(tmp_path / "l.csv", id=["reply-0"], label=["a"])
    with pytest.raises(InputError, match="capture message content"):
        report(saved(tmp_path / "spans.jsonl", spans(call(0))), labels=[labels])


def test_protobuf_is_not_imported_until_it_is_sent():
    check = "import sys, streameval.web.push; sys.exit('google.protobuf' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
