"""Writers of each platform's log, shared by the tests and the benchmark."""

import json

TIME = "2025-03-04T10:15:00Z"


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def capture(request, output, encoding="CSV", inputs="41,0,3.5", time=TIME, truth=None):
    record = {
        "captureData": {
            "endpointInput": {
                "observedContentType": "text/csv",
                "mode": "INPUT",
                "data": inputs,
                "encoding": "CSV",
            },
            "endpointOutput": {
                "observedContentType": "text/csv; charset=utf-8",
                "mode": "OUTPUT",
                "data": output,
                "encoding": encoding,
            },
        },
        "eventMetadata": {
            "eventId": "11111111-2222-4333-8444-000000000001",
            "inferenceId": request,
            "inferenceTime": time,
        },
        "eventVersion": "0",
    }
    if truth is not None:
        record["groundTruthData"] = {"data": truth, "encoding": "CSV"}
    return compact(record)


def ground_truth(request, data, encoding="CSV"):
    return compact(
        {
            "groundTruthData": {"data": data, "encoding": encoding},
            "eventMetadata": {"eventId": request},
            "eventVersion": "0",
        }
    )


def kserve(request, body, kind="response", time=TIME, **attributes):
    return compact(
        {
            "specversion": "1.0",
            "type": f"org.kubeflow.serving.inference.{kind}",
            "id": request,
            "source": "http://localhost:9081/",
            "time": time,
            "inferenceservicename": "churn",
            "namespace": "shop",
            "component": "predictor",
            "data": body,
            **attributes,
        }
    )


def tensor(name, datatype, shape, data):
    return {"name": name, "shape": shape, "datatype": datatype, "data": data}


def feedback(answers, truths, names=("ham", "spam")):
    response = {"data": {"names": list(names), "ndarray": answers}}
    return {"response": response, "truth": {"data": {"ndarray": truths}}, "reward": 1}


def seldon(kind, request, body):
    return compact(
        {
            "specversion": "1.0",
            "type": f"io.seldon.serving.{kind}",
            "id": "random-for-each-event",
            "requestid": request,
            "inferenceservicename": "mail",
            "modelid": "classifier",
            "data": body,
        }
    )


def docker(text, stream="stdout", time=TIME):
    return compact({"log": text, "stream": stream, "time": time})


def databricks(request, inputs, predictions, status=200):
    return compact(
        {
            "databricks_request_id": "aaaa0000-0000-4000-8000-000000000004",
            "client_request_id": request,
            "date": "2025-03-04",
            "timestamp_ms": 1741083305000,
            "status_code": status,
            "execution_time_ms": 12,
            "sampling_fraction": 1.0,
            "request": json.dumps({"dataframe_records": inputs}),
            "response": json.dumps(
                {"predictions": predictions} if status == 200 else {"error_code": "BAD_REQUEST"}
            ),
            "request_metadata": {"model_name": "main.ml.churn", "model_version": "4"},
        }
    )


def ai_gateway(request, inputs, predictions):
    return compact(
        {
            "request_date": "2025-03-04",
            "databricks_request_id": "aaaa0000-0000-4000-8000-000000000004",
            "client_request_id": request,
            "request_time": "2025-03-04T10:15:05.000Z",
            "status_code": 200,
            "sampling_fraction": 1.0,
            "execution_duration_ms": 12,
            "request": json.dumps({"dataframe_records": inputs}),
            "response": json.dumps({"predictions": predictions}),
            "served_entity_id": "0a1b",
            "logging_error_codes": [],
            "requester": "scoring@example.com",
        }
    )


def vertex(request, instances, predictions):
    return compact(
        {
            "endpoint": "projects/1/locations/us-central1/endpoints/22",
            "deployed_model_id": "333",
            "logging_time": "2025-03-04 10:15:06.5 UTC",
            "request_id": request,
            "request_payload": list(map(compact, instances)),
            "response_payload": list(map(compact, predictions)),
        }
    )
