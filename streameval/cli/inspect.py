"""``streameval inspect``: show how the first records are understood.

Users' text is printed with its control characters spelt out, and never as markup.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from streameval.cli.inspection import examine
from streameval.settings import Settings
from streameval.values.classes import printable

_SHOWN_NAMES = 20
_SHOWN_SCORES = 3
_CELL_WIDTH = 40

Findings = Mapping[str, Any]


def run(settings: Settings) -> int:
    findings = examine(settings)
    if settings.json:
        print(json.dumps(findings, indent=2))
    else:
        print("\n".join(map(printable, _lines(findings))))
    return 0


def _lines(findings: Findings) -> Iterator[str]:
    for source in findings["sources"]:
        yield from _source(source)
        yield ""
    for model in findings["models"]:
        facts = [f"{model['outcomes']:,} outcomes"]
        if model["classes"]:
            facts.append(f"classes {_listed(model['classes'])}")
        if model["positive"] is not None:
            facts.append(f"the positive class is {model['positive']}")
        yield f"Model {model['name']}: {'; '.join(facts)}"
    if findings["ids"]:
        yield from _ids(findings["ids"], all(each["complete"] for each in findings["sources"]))
    yield from (f"To fix: {advice}" for advice in findings["advice"])
    if evaluated := findings["records"]["evaluated"]:
        yield f"{evaluated:,} of these records can be evaluated."
    else:
        yield "None of these records can be evaluated yet."


def _source(source: Findings) -> Iterator[str]:
    amount = f"{'' if source['complete'] else 'the first '}{source['records']:,} records"
    read_as = f", read as {source['format']}" if source["format"] else ""
    yield f"{source['name']} ({source['role']}): {amount}{read_as}"
    facts = {
        "Fields found": _listed(source["found"]),
        "Fields used": ", ".join(f"{role} from {name}" for role, name in source["fields"].items()),
        "Labels": _listed([f"{name} ({n:,})" for name, n in source["labels"].items()]),
        "Predictions": _listed([f"{name} ({n:,})" for name, n in source["predictions"].items()]),
    }
    yield from (f"  {title}: {text}" for title, text in facts.items() if text)
    for title, key in (("Rejected", "rejections"), ("Values ignored", "ignored_values")):
        for each in source[key]:
            place = each["file"] + (f":{each['line']}" if each["line"] else "")
            yield f"  {title}: {each['count']:,} {each['reason']} ({place}: {each['detail']})"
            if each["text"]:
                yield f"    {each['text']}"
    if source["rows"]:
        yield ""
        yield from _table(source["rows"])


def _ids(ids: Findings, complete: bool) -> Iterator[str]:
    yield (
        f"Ids: {ids['matching']:,} match, of {ids['predictions']:,} in predictions "
        f"and {ids['labels']:,} in labels"
    )
    for side in ("prediction", "label"):
        if (example := ids[f"unmatched_{side}"]) is not None:
            yield f"  An unmatched {side}: {example}"
    if not complete and ids["matching"] < min(ids["predictions"], ids["labels"]):
        yield "  Later records were not read, and may hold more matches."


def _table(rows: Sequence[Findings]) -> Iterator[str]:
    names = list(dict.fromkeys(name for row in rows for name in row))
    cells = [[printable(name) for name in names]]
    cells += [[printable(_cell(row.get(name))) for name in names] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()


def _cell(value: object) -> str:
    if isinstance(value, dict):
        scored = sorted((name for name in value if value[name] is not None), key=value.__getitem__)
        best = [f"{_cell(name)}={value[name]:.3g}" for name in scored[::-1][:_SHOWN_SCORES]]
        return " ".join(best) + (" ..." if len(scored) > len(best) else "")
    text = "-" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
    return text if len(text) <= _CELL_WIDTH else text[: _CELL_WIDTH - 3] + "..."


def _listed(names: Sequence[str]) -> str:
    rest = len(names) - _SHOWN_NAMES
    return ", ".join(map(_cell, names[:_SHOWN_NAMES])) + (f" and {rest:,} more" if rest > 0 else "")
