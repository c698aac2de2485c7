"""``streameval baseline show|reset``: what a running monitor judges drift against."""

from __future__ import annotations

import json
import urllib.error
import urllib.request
from collections.abc import Iterator, Mapping
from typing import Any

from streameval.errors import InputError
from streameval.settings import Settings
from streameval.values.classes import printable
from streameval.web.auth import read_token

_TIMEOUT_SECONDS = 60
_LISTED_CLASSES = 20
_ANY_ADDRESS = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}


def run(settings: Settings, action: str, model_given: bool) -> int:
    model = settings.model if model_given else None
    if action == "reset":
        answer = _ask(settings, "/api/baseline/reset", {"model": model})
        whose = "every model" if model is None else f"model {model}"
        lines = [f"Reset the baseline of {whose}. A new one is learned from the next outcomes."]
    else:
        models = _ask(settings, "/api/results")["models"]
        if model is not None and model not in models:
            raise InputError(f"no model is called {model!r}; the models are {list(models)}")
        answer = {
            name: models[name]["drift"]["baseline"] for name in ([model] if model else models)
        }
        lines = [line for each in answer.items() for line in _describe(*each)]
    if settings.json:
        print(json.dumps(answer, indent=2))
    else:
        print("\n".join(map(printable, lines or ["The monitor has seen no model yet."])))
    return 0


def _ask(settings: Settings, path: str, body: Mapping[str, Any] | None = None) -> Any:
    host, port = settings.listen
    host = _ANY_ADDRESS.get(host, host)
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    request = urllib.request.Request(f"http://{address}{path}")
    if body is not None:
        request.data = json.dumps(body).encode()
        request.add_header("Content-Type", "application/json")
    if token := read_token(settings):
        request.add_unredirected_header("Authorization", f"Bearer {token}")
    # The monitor is reached directly: a proxy from the environment must not see the token.
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(request, timeout=_TIMEOUT_SECONDS) as response:
            return json.load(response)
    except urllib.error.HTTPError as error:
        raise InputError(f"{address} answered {error.code}: {_reason(error)}") from error
    except OSError as error:
        raise InputError(
            f"no monitor answers at {address} ({getattr(error, 'reason', error)}); "
            "start 'streameval watch', or give its address with --listen"
        ) from error
    except ValueError as error:
        raise InputError(f"what answers at {address} is not a streameval monitor") from error


def _reason(error: urllib.error.HTTPError) -> str:
    try:
        return str(json.load(error)["error"])
    except (ValueError, KeyError, TypeError):
        return str(error.reason)


def _describe(model: str, baseline: Mapping[str, Any]) -> Iterator[str]:
    if not baseline.get("outcomes"):
        yield f"{model}: no baseline yet; it is learned from the first outcomes"
        return
    source = "learned" if baseline["source"] == "learned" else f"from {baseline['source']}"
    growing = ", still growing" if baseline["growing"] else ""
    yield f"{model}: {baseline['outcomes']:,} outcomes, {source}{growing}"
    figures = {
        "detector": baseline["detector"],
        "tolerance": f"{baseline['tolerance']:g}",
        "slices watched": f"{baseline['slices']:,}",
        **{metric: f"{value:.4f}" for metric, value in baseline["metrics"].items()},
    }
    recalls = list(baseline["recall"].items())
    figures |= {f"recall of {name}": f"{value:.4f}" for name, value in recalls[:_LISTED_CLASSES]}
    width = max(map(len, figures))
    yield from (f"  {name:<{width}}  {value}" for name, value in figures.items())
    if len(recalls) > _LISTED_CLASSES:
        yield f"  and {len(recalls) - _LISTED_CLASSES:,} more classes; --json lists them"
