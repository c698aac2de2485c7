"""Comparisons and operating points, for the terminal."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from streameval.export.terminal.blocks import (
    Renderable,
    TableCell,
    bounds,
    figure,
    heading,
    notes,
    table,
    text,
)
from streameval.metrics import CATALOGUE
from streameval.metrics.operating_points import FIGURES
from streameval.result import Result
from streameval.status import Comparison, Difference, GroupDifference

_STYLES = {"better": "green", "worse": "red", "equivalent": "", "undecided": "yellow"}
_TITLES = {"precision": "Precision", "recall": "Recall", "fpr": "FPR", "flagged": "Flagged"}


def comparisons(found: Sequence[Comparison], several_models: bool) -> Iterator[Renderable]:
    for each in found:
        whose = f" ({each.model})" if several_models and each.model != each.candidate else ""
        yield Text.assemble(
            text(f"{each.candidate} against {each.champion}{whose}: ", "bold cyan"),
            text(each.verdict, f"bold {_STYLES[each.verdict]}"),
        )
        yield text(each.text)
        if each.metrics:
            yield text(each.basis)
            yield Text()
            header = (each.champion, each.candidate, "Difference", "95% interval")
            rows: list[Sequence[TableCell]] = [
                (
                    CATALOGUE[key].title,
                    *_figures(metric),
                    text(metric.verdict, _STYLES[metric.verdict]),
                )
                for key, metric in each.metrics.items()
            ]
            yield table(("Metric", *header, "Verdict"), rows)
            for title, groups in (("Recall of class", each.classes), ("Accuracy in", each.slices)):
                if groups:
                    yield Text()
                    yield table(
                        (title, *header[:3], "Interval"), [(g.name, *_figures(g)) for g in groups]
                    )
        yield from notes(each.notes)
        yield Text()


def _figures(each: Difference | GroupDifference) -> tuple[str, ...]:
    interval = "{:+.4f} to {:+.4f}".format(*each.interval)
    return figure(each.champion), figure(each.candidate), f"{each.difference:+.4f}", interval


def operating_points(total: Result, parts: Sequence[Result]) -> Iterator[Renderable]:
    """Each version's scores have a scale of their own, so each gets its own thresholds."""
    versions = {
        f" of version {part.slice.value}": part
        for part in parts
        if part.slice and part.slice.field == "version" and not part.window
    }
    for whose, result in (versions if len(versions) > 1 else {"": total}).items():
        yield from _points(result, whose)


def _points(result: Result, whose: str) -> Iterator[Renderable]:
    rows: list[tuple[TableCell, ...]] = []
    for point in result.operating_points:
        if shown := point if point.reachable else point.nearest:
            name = point.at if point.reachable else f"{point.at} (nearest)"
            rows.append(
                (name, repr(shown.threshold), *(figure(getattr(shown, k)) for k in FIGURES))
            )
            intervals = (
                bounds(shown.intervals.get(key), 3).replace(" to ", "-") for key in FIGURES
            )
            rows.append(("", "", *(text(each, "dim") for each in intervals)))
    if rows:
        yield from heading(f"Operating points{whose} (score >= threshold), with 95% intervals")
        yield table(("Target", "Threshold", *_TITLES.values()), rows)
    yield from notes(point.note for point in result.operating_points if point.note)
