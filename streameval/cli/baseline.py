"""``streameval baseline show|reset``: what a running monitor judges drift against."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

from streameval.cli.remote import ask
from streameval.errors import InputError
from streameval.settings import Settings
from streameval.values.classes import printable

_LISTED_CLASSES = 20


def run(settings: Settings, action: str, model_given: bool) -> int:
    model = settings.model if model_given else None
    if action == "reset":
        answer = ask(settings, "/api/baseline/reset", {"model": model})
        whose = "every model" if model is None else f"model {model}"
        lines = [f"Reset the baseline of {whose}. A new one is learned from the next outcomes."]
    else:
        models = ask(settings, "/api/results")["models"]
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
