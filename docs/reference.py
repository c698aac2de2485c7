"""The reference page, from the lists of commands, options, field names, metrics and series."""

from pathlib import Path

from streameval.cli.main import COMMANDS, GROUPS
from streameval.export.prometheus import series
from streameval.formats.usual_names import USUAL_NAMES
from streameval.metrics import CATALOGUE
from streameval.settings import flag
from streameval.settings.schema import OPTIONS

PAGE = Path(__file__).parent / "reference.md"

# The series with which each section begins.
SECTIONS = {
    series.BUILD_INFO: "The monitor",
    series.TAGS: "Windows",
    series.CLASS_METRICS["precision"]: "Classes and slices",
    series.POINT_THRESHOLD: "Operating points and comparisons",
    series.TRUE_POSITIVES: "Counts",
    series.DRIFT_ACTIVE: "Alerts",
    series.WINDOW_PREDICTIONS: "Before labels arrive",
    series.LABELLED: "The join",
    series.RECORDS_READ: "Sources and limits",
}


def rendered():
    parts = (_commands(), _options(), _field_names(), _metrics(), _series())
    top = "# Reference\n\n`make docs` generates this page from the code."
    return "\n".join([top, *(line for part in parts for line in part)]) + "\n"


def _table(first, second, rows):
    yield f"\n| {first} | {second} |\n|---|---|"
    yield from (f"| {name} | {text[0].upper()}{text[1:]} |" for name, text in rows)


def _commands():
    yield "\n## Commands"
    yield from _table("Command", "Does", ((f"`{name}`", help) for name, help in COMMANDS.items()))


def _options():
    yield "\n## Options\n"
    yield "One that is marked `watch` or `report` does not apply to the other."
    for reach, title in GROUPS.items():
        yield f"\n### {title.capitalize()}"
        keys = [key for key, each in OPTIONS.items() if each.reach == reach and key != "sources"]
        yield from _table("Option", "Meaning", map(_option, keys))


def _option(key):
    option = OPTIONS[key]
    help = option.help + "; repeats" * (option.repeats and key != "classes")
    commands = {"watch", "report"} & set(option.commands)
    if len(commands) == 1:
        help += f" (`{commands.pop()}`)"
    return f"`{flag(key)} {option.metavar}".strip() + "`", help


def _field_names():
    yield "\n## Field names\n"
    yield "A name after a semicolon counts only if none before it is present."
    names = {
        role.capitalize(): "; ".join(", ".join(f"`{name}`" for name in tier) for tier in tiers)
        for role, tiers in USUAL_NAMES.items()
    }
    yield from _table("Field", "Usual names", names.items())


def _metrics():
    yield "\n## Metrics\n"
    yield "Those marked ± have a 95% interval. `--top-k K` adds `top_K_accuracy`±."
    rows = ((f"`{key}`" + "±" * bool(each.interval), each.help) for key, each in CATALOGUE.items())
    yield from _table("Key", "Meaning", rows)


def _series():
    yield "\n## Series\n"
    yield "Each metric is the gauge `streameval_KEY{model,window}`. Of the other series, those that"
    yield "end in `_total` are counters, and the rest are gauges unless marked."
    for each in series.ALL:
        if each in series.METRICS.values():
            continue
        if each in SECTIONS:
            yield f"\n### {SECTIONS[each]}\n"
        labels = "{" + ",".join(each.labels) + "}" if each.labels else ""
        kind = " (histogram)" * (each.kind == "histogram")
        yield f"- `{each.name}{labels}`{kind}: {each.help}"
