"""``streameval examples``: a running monitor's typical wrong rows."""

import json
from urllib.parse import urlencode

import msgspec

from streameval.cli.remote import ask
from streameval.export.terminal.blocks import Terminal, show
from streameval.export.terminal.causes import monitor_examples
from streameval.settings import Settings
from streameval.status import ModelExamples


def run(settings: Settings, model_given: bool) -> int:
    query = f"?{urlencode({'model': settings.model})}" if model_given else ""
    answer = ask(settings, f"/api/examples{query}")
    if settings.json:
        print(json.dumps(answer, indent=2))
        return 0
    console = Terminal()
    for block in monitor_examples(msgspec.convert(answer, dict[str, ModelExamples])):
        show(block, console)
    return 0
