"""Each platform gives the rows that it meant, and says why when it cannot."""

import base64
import json

import pytest

from streameval.batch import Chunk
from streameval.formats import Reader
from streameval.settings import Feed, load_settings
from streameval.utils.limits import MAX_RECORD_BYTES
from testkit import platform_logs as logs
from testkit.platform_logs import TIME, capture, compact, docker, feedback, kserve, tensor
from tests.formats.platforms.unwrapping import unwrap, unwrapper
from tests.formats.reading import Outcome, read


def rows(*lines, without=("timestamp", "log_time"), **options):
    result = unwrap(*lines, **options)
    assert not result.rejections
    records = map(json.loads, result.data.splitlines())
    return [{k: v for k, v in record.items() if k not in without} for record in records]


def refusal(*lines, **options):
    [rejection] = unwrap(*lines, **options).rejections
    return rejection


def encoded(text):
    return base64.b64encode(text.encode()).decode()


@pytest.mark.parametrize(
    "line",
    [
        '{"label": 1, "prediction": 0, "message": "scored", "truth": 1, "stream": "a"}',
        '{"label": "a", "prediction": "b", "top": [{"label": "b", "score": 0.6}]}',
        '[{"label": "yes", "score": 0.3}, {"label": "no", "score": 0.1}]',
        '{"label": 1, "score": 0.5, "message": "{\\"label\\": 0}"}',
        'starting\n{"label": 1, "score": 0.5}\n{"label": 1, "score": 0.5}\nINFO {"port": 80}',
    ],
)
def test_plain_json_lines_show_no_platform(line):
    assert unwrap(line).name is None


TWO_SCORES = [{"id": "a#0", "score": 0.2}, {"id": "a#1", "score": 0.8}]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (capture("a", "0.8125\n"), [{"id": "a", "score": 0.8125}]),
        (capture("a", "cat"), [{"id": "a", "prediction": "cat"}]),
        (capture("a", encoded("0.27\n"), "BASE64"), [{"id": "a", "score": 0.27}]),
        (capture("a", "0.2\n0.8\n"), TWO_SCORES),
        (capture("a", "0.2,0.8", inputs="1,2\n3,4\n"), TWO_SCORES),
        (capture("a", "0.2,0.8"), [{"id": "a", "scores": [0.2, 0.8]}]),
        (capture("a", "[0.2, 0.8]"), [{"id": "a", "scores": [0.2, 0.8]}]),
        (capture("a", "[0.2, 0.8]", "JSON", inputs="1,2\n3,4"), TWO_SCORES),
        (
            capture("a", "[0.2, 0.8],[0.9, 0.1]", inputs="1,2\n3,4"),
            [{"id": "a#0", "scores": [0.2, 0.8]}, {"id": "a#1", "scores": [0.9, 0.1]}],
        ),
        (capture("a", '{\n "predictions": [0.2,\n 0.8]}', "JSON"), TWO_SCORES),
        (capture("a", '{"score":0.2}\n{"score":0.8}\n', "JSON"), TWO_SCORES),
        (capture("a", '1,"[0.2, 0.8]"'), [{"id": "a", "prediction": 1, "scores": [0.2, 0.8]}]),
        (capture("a", "0,0.2"), [{"id": "a", "prediction": 0, "output": 0.2}]),
        (capture("a", "0.8", truth="01"), [{"id": "a", "score": 0.8, "label": "01"}]),
        (capture("a", '{"score": NaN}', "JSON"), [{"id": "a", "score": "NaN"}]),
        (
            capture("a", '[{"label":"NEGATIVE","score":0.98}]', "JSON"),
            [{"id": "a", "prediction": "NEGATIVE", "confidence": 0.98}],
        ),
    ],
)
def test_sagemaker_responses(line, expected):
    assert rows(line) == expected


def test_sagemaker_ground_truth_is_numbered_like_its_batch():
    batch = logs.ground_truth("b", '{"instances":[{"label":1},{"label":0}]}', "JSON")
    assert rows(logs.ground_truth("a", "250.10"), batch, role="labels") == [
        {"id": "a", "label": "250.10"},
        {"id": "b#0", "label": 1},
        {"id": "b#1", "label": 0},
    ]


def test_sagemaker_says_which_side_a_file_belongs_to():
    assert "--labels" in refusal(logs.ground_truth("a", "1")).detail
    assert refusal(capture("a", "0.5"), role="labels").reason == "no_label"
    assert refusal(capture("a", "0.2\n0.8", truth="1")).reason == "batch_mismatch"


def test_a_saturated_probability_is_a_score_and_a_class_is_not():
    scored = rows(capture("a", "1.0"), capture("b", "0.4"), capture("c", "0"), without=["id"])
    assert [row["score"] for row in scored] == [1, 0.4, 0]
    classes = rows(*(capture("a", output) for output in ("1.0", "2.0", "0.5", "2.0")))
    assert [row.get("prediction") for row in classes] == [1, 2, None, 2]
    assert rows(capture("a", "7"), score_field="output") == [{"id": "a", "output": 7}]


def test_a_saturated_probability_is_a_score_beside_an_unpacked_request():
    line = logs.databricks("a", [{"x": 1}, {"x": 2}], [0.4, 1.0])
    assert [row.get("score") for row in rows(line, unpack=["request", "response"])] == [0.4, 1]


def test_whole_numbers_among_many_logits_are_scores():
    found = rows(capture("a", "\n".join(["-2.5", "1.25", "3.0"] * 50)))
    assert [row.get("score") for row in found] == [-2.5, 1.25, 3] * 50


def test_what_a_bare_number_means_survives_a_restart():
    lines = [capture("a", "0.4"), capture("b", "1.0")]
    assert read("\n".join(lines), lines=1)["score"] == [0.4, 1]


def test_kserve_keeps_responses_and_filters_the_rest():
    result = unwrap(
        kserve("a", {"instances": [[1], [2]]}, "request"),
        kserve("a", {"predictions": [[0.3, 0.7], [0.9, 0.1]]}),
        kserve("a", {"predictions": [1]}, component="explainer"),
    )
    shared = {"timestamp": TIME, "model": "churn"}
    assert list(map(json.loads, result.data.splitlines())) == [
        {"id": "a#0", "scores": [0.3, 0.7], **shared},
        {"id": "a#1", "scores": [0.9, 0.1], **shared},
    ]
    assert (result.filtered, result.lines.tolist()) == (2, [1, 1])


@pytest.mark.parametrize("values", [[0.3, 0.7, 0.9, 0.1], [[0.3, 0.7], [0.9, 0.1]]])
def test_kserve_v2_tensors_are_cut_by_shape(values):
    outputs = [tensor("proba", "FP32", [2, 2], values), tensor("class", "INT64", [2], [1, 0])]
    line = kserve("a", {"model_version": "3", "id": "mine", "outputs": outputs})
    assert rows(line, without=("timestamp", "model")) == [
        {"id": "a#0", "version": "3", "scores": [0.3, 0.7], "prediction": 1},
        {"id": "a#1", "version": "3", "scores": [0.9, 0.1], "prediction": 0},
    ]
    assert rows(line, id_field="response_id")[1]["response_id"] == "mine#1"


def test_kserve_object_storage_records():
    stored = {
        "id": "a",
        "reqType": "org.kubeflow.serving.inference.response",
        "bytes": encoded('{"predictions":["cat"]}'),
        "inferenceService": "pets",
        "component": "transformer",
        "occurrenceTime": TIME,
    }
    row = {"id": "a", "model": "pets-transformer", "prediction": "cat", "timestamp": TIME}
    assert rows(compact(stored), compact([stored, stored]), without=()) == [row] * 3


def test_kserve_names_what_it_cannot_read():
    wrong_shape = kserve("a", {"outputs": [tensor("p", "FP32", [10**9, 10**9], [0.5])]})
    assert "shape" in refusal(wrong_shape).detail
    body = '{"outputs":[{"shape":[1],"parameters":{"binary_data_size":4}}]}\x00\x01\x02\x03'
    assert refusal(kserve("a", None, data_base64=encoded(body))).reason == "binary_output"


@pytest.mark.parametrize("truth", [[[0, 1]], [[1]], [1], ["spam"], [0, 1]])
def test_seldon_truth_in_each_spelling(truth):
    assert rows(compact(feedback([[0.15, 0.85]], truth))) == [
        {"scores": {"ham": 0.15, "spam": 0.85}, "label": "spam"}
    ]


def test_seldon_events_join_on_the_request_id():
    answer = {"data": {"names": ["t:0", "t:1"], "tensor": {"shape": [1, 2], "values": [0.2, 0.8]}}}
    lines = (
        logs.seldon("inference.request", "a", {"data": {"ndarray": [[5]]}}),
        logs.seldon("inference.response", "a", answer),
        logs.seldon("feedback", "a", {"truth": {"data": {"ndarray": [[0, 1]]}}}),
    )
    both = {"sources": "log", "labels": "log"}
    assert rows(*lines, **both) == [
        {"id": "a", "model": "mail/classifier", "scores": {"0": 0.2, "1": 0.8}}
    ]
    assert rows(*lines, role="labels", **both) == [{"id": "a", "label": 1}]
    assert "--labels" in refusal(*lines).detail


def test_docker_joins_fragments_within_each_stream():
    result = unwrap(
        docker('{"id":"a","sco'),
        docker("cache refreshed\n", "stderr"),
        docker('re":0.66}\r\n'),
        docker('INFO {main} {"id":"b"}\n'),
    )
    assert list(map(json.loads, result.data.splitlines())) == [
        {"log_time": TIME, "id": "a", "score": 0.66},
        {"log_time": TIME, "id": "b"},
    ]
    assert (result.filtered, result.lines.tolist()) == (1, [2, 3])


def test_fluent_bit_forwards_cri_lines_with_their_tag():
    pieces = [("P", '{"id"'), ("F", ':"a"}'), ("F", "up"), ("F", '{"id":"b"}')]
    lines = [compact({"time": TIME, "stream": "stdout", "_p": p, "log": log}) for p, log in pieces]
    assert rows(*lines) == [{"id": "a"}, {"id": "b"}]


def test_cri_joins_bytes_before_decoding_them():
    head, tail = b'{"label":"caf\xc3', b'\xa9"}'
    lines = (
        b"2025-03-04T11:15:08.1234+01:00 stdout P " + head,
        b"2025-03-04T11:15:08.12345+01:00 stderr F ",
        b"2025-03-04T11:15:08.123456789+01:00 stdout F:x " + tail,
    )
    assert rows(*lines) == [{"label": "café"}]


def test_a_log_that_ends_within_a_line_keeps_or_rejects_it():
    assert rows(docker('{"id":"a"}')) == [{"id": "a"}]
    assert "middle of a record" in refusal(docker('{"id":"a')).detail
    assert unwrap(docker('{"id":"a"}'), last=False).data == b""


def test_an_endless_line_is_refused_once_and_not_held():
    log = unwrapper()
    piece = f"{TIME} stdout P ".encode() + b"x" * (MAX_RECORD_BYTES // 4)
    results = [unwrap(piece, through=log, last=False) for _ in range(8)]
    assert [each.reason for result in results for each in result.rejections] == ["too_large"]
    assert log.save()["cri"].fragments == {"stdout": None}
    after = unwrap(f"{TIME} stdout F x", f'{TIME} stdout F {{"id":1}}', through=log)
    assert json.loads(after.data)["id"] == 1


@pytest.mark.parametrize("ends", [True, False])
@pytest.mark.parametrize("restart", [True, False])
def test_fragments_join_across_a_rotation(ends, restart):
    feed = Feed("0.log", "predictions", load_settings())
    reader = Reader(feed)
    head, tail = f'{TIME} stdout P {{"label":1,\n', f'{TIME} stdout F "score":0.5}}\n'
    readings = list(reader.read([Chunk(head.encode(), "old", "0.log", last=ends)]))
    if restart:
        saved, reader = reader.save(), Reader(feed)
        reader.restore(saved)
    readings += reader.read([Chunk(tail.encode(), "new", "0.log", last=True)])
    outcome = Outcome(reader, [*readings, *reader.finish()])
    assert (outcome.rows("label", "score"), outcome.rejected) == ([("1", 0.5)], {})


def test_a_fragment_that_is_never_ended_is_rejected_and_costs_no_other():
    torn, whole = docker('{"label":1,"sco'), docker('{"label":0,"score":0.5}\n')
    outcome = read("\n".join([torn, whole, torn]), lines=1)
    assert (outcome["label"], outcome.rejected) == (["0"], {"malformed": 2})


def test_seldon_feedback_takes_its_classes_from_an_earlier_response():
    answer = {"data": {"names": ["yes", "no"], "ndarray": [[0.8, 0.2]]}}
    truth = {"truth": {"data": {"ndarray": [[1, 0]]}}}
    lines = [logs.seldon("inference.response", "a", answer), logs.seldon("feedback", "a", truth)]
    assert read("\n".join(lines), role="labels", lines=1)["label"] == ["yes"]


@pytest.mark.parametrize(("request_id", "ids"), [(42.0, ["42#0", "42#1"]), ("null", [None] * 2)])
def test_a_batch_is_numbered_after_its_id_is_read(request_id, ids):
    line = capture(str(request_id), "0.2\n0.8", truth="0\n1")
    assert read(line, joining=True)["id"] == ids


def test_a_container_log_may_carry_a_serving_platform():
    lines = [docker("up\n"), docker(capture("a", "0.2\n0.8") + "\n"), docker('{"a\n')]
    outcome = read("\n".join(lines), joining=True)
    assert (outcome.rows("id", "line"), outcome.filtered) == ([("a#0", 2), ("a#1", 2)], 1)
    assert [(each.reason, each.line) for each in outcome.rejections] == [("malformed", 3)]


def test_a_prefix_is_dropped_and_its_time_used_on_request():
    line = '2025-03-04 10:15:00,123 INFO [app] scored {"label": 1, "score": 0.5}\x1b[0m'
    assert rows("starting up", line, without=()) == [{"label": 1, "score": 0.5}]
    assert rows(line, without=(), time_field="log_time")[0]["log_time"] == "2025-03-04 10:15:00.123"


def test_a_shipped_line_keeps_its_own_time():
    vector = compact({"message": '{"ts":5,"label":1,"score":0.4}', "timestamp": TIME})
    fluent_bit = compact({"date": 1.5, "log": 'INFO {"label":0,"score":0.2}'})
    plain = compact({"message": "scored", "label": 1, "score": 0.9})
    assert rows(vector, fluent_bit, compact({"log": "up"}), plain, without=()) == [
        {"log_time": TIME, "ts": 5, "label": 1, "score": 0.4},
        {"log_time": 1.5, "label": 0, "score": 0.2},
        json.loads(plain),
    ]


def ranked(**scores):
    return [{"label": label, "score": score} for label, score in scores.items()]


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (
            {"label": "POSITIVE", "output": ranked(NEGATIVE=0.98)},
            [{"label": "POSITIVE", "prediction": "NEGATIVE", "confidence": 0.98}],
        ),
        (
            {"label": "LABEL_1", "output": [ranked(LABEL_1=0.7, LABEL_0=0.3)]},
            [{"label": "1", "prediction": "1", "scores": {"1": 0.7, "0": 0.3}}],
        ),
        (
            {"id": 7, "output": ranked(a=0.5, b=0.3)},
            [{"id": 7, "prediction": "a", "confidence": 0.5}],
        ),
        (
            {"id": 7, "labels": ["a", "a"], "output": ranked(a=0.5, b=0.3)},
            [
                {"id": "7#0", "label": "a", "prediction": "a", "confidence": 0.5},
                {"id": "7#1", "label": "a", "prediction": "b", "confidence": 0.3},
            ],
        ),
        (
            {"ids": [1, 2], "output": ranked(a=0.9, b=0.8)},
            [
                {"id": 1, "prediction": "a", "confidence": 0.9},
                {"id": 2, "prediction": "b", "confidence": 0.8},
            ],
        ),
    ],
)
def test_hugging_face_output(record, expected):
    assert rows(compact(record)) == expected


def test_a_score_too_large_for_a_float_costs_only_its_record():
    assert refusal(compact({"output": ranked(a=10**400, b=0.3)})).reason == "malformed"


def test_hugging_face_entries_at_the_top_level_need_the_format():
    lines = ('{"id":1,"label":"NEGATIVE","score":0.98}', compact(ranked(POSITIVE=0.6)))
    assert rows(*lines, format="huggingface") == [
        {"id": 1, "prediction": "NEGATIVE", "confidence": 0.98},
        {"prediction": "POSITIVE", "confidence": 0.6},
    ]


def test_unpack_matches_lists_by_position():
    line = compact({"id": 42.0, "scores": [0.2, 0.9], "labels": [0, 1]})
    assert rows(line, unpack=["scores", "labels"]) == [
        {"id": "42#0", "score": 0.2, "label": 0},
        {"id": "42#1", "score": 0.9, "label": 1},
    ]
    assert "--unpack labels" in refusal(line, unpack="scores").detail
    uneven = compact({"scores": [0.2, 0.9], "labels": [0]})
    assert refusal(uneven, unpack=["scores", "labels"]).reason == "batch_mismatch"


@pytest.mark.parametrize(
    "request_body",
    [
        {"dataframe_records": [{"region": "eu", "score": 7}, {"region": "us", "score": 8}]},
        {"dataframe_split": {"columns": ["region", "score"], "data": [["eu", 7], ["us", 8]]}},
        {"inputs": {"region": ["eu", "us"], "score": [7, 8]}},
    ],
)
def test_a_feature_is_never_taken_for_the_answer(request_body):
    line = compact({"request": compact(request_body), "response": '{"predictions": ["a", "b"]}'})
    assert rows(line, unpack=["request", "response"], by="request.region") == [
        {"request.region": "eu", "prediction": "a"},
        {"request.region": "us", "prediction": "b"},
    ]


def test_records_past_a_limit_cost_only_themselves():
    deep = capture("a", "[" * 10_000 + "]" * 10_000, "JSON")
    long_batch = capture("a", "1\n" * 100_001)
    swelling = capture("a" * 100_000, "1\n" * 50_000)
    lines = [deep, long_batch, swelling, "x" * (MAX_RECORD_BYTES + 1), capture("b", "0.5")]
    outcome = read("\n".join(lines))
    assert (outcome.rejected, outcome["line"]) == ({"too_deep": 1, "too_large": 3}, [5])
