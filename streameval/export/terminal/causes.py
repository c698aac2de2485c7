"""Weak segments and example rows, for a terminal."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from rich.text import Text

from streameval.export.terminal.blocks import Renderable, figure, heading, table, text
from streameval.status import Example, Mistake, ModelExamples, WeakSegment
from streameval.utils.units import LAST_TIME, format_time


def weak_segments(segments: Sequence[WeakSegment]) -> Iterator[Renderable]:
    if segments:
        rows = [(each.text, f"{each.outcomes:,}", figure(each.accuracy)) for each in segments]
        yield Text()
        yield table(("Weakest segments", "Outcomes", "Accuracy"), rows)


def mistake_examples(mistakes: Sequence[Mistake]) -> Iterator[Renderable]:
    if mistakes:
        yield from heading("Examples of the commonest mistakes")
        yield from example_lines(row for each in mistakes for row in each.examples)


def example_lines(examples: Iterable[Example]) -> Iterator[Renderable]:
    """One line for each, so that an id or a path is never folded."""
    for each in examples:
        parts = [f"{each.label} predicted as {each.prediction}"]
        parts += [f"score {figure(each.score)}"] if each.score is not None else []
        parts += [f"id {each.id}"] if each.id else []
        if each.time is not None and 0 <= each.time < LAST_TIME:
            parts.append(format_time(each.time))
        parts += [f"{each.file}:{each.line}"] if each.file else []
        yield text(f"    {', '.join(parts)}")


def monitor_examples(models: Mapping[str, ModelExamples]) -> Iterator[Renderable]:
    if not any(each.alerts or each.mistakes for each in models.values()):
        yield text("The monitor has sampled no wrong row.")
    for name, found in models.items():
        if found.alerts or found.mistakes:
            yield text(f"Model {name}", "bold cyan")
            for alert in found.alerts:
                yield Text()
                yield text(f"{'Active' if alert.active else 'Closed'} alert: {alert.text}")
                yield from example_lines(alert.examples)
            yield from mistake_examples(found.mistakes)
            yield Text()
