"""The report as a person reads it in a terminal.

A long table keeps the rows that matter most, and says how many it left out.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from streameval.export.descriptions import (
    alert_subject,
    by_urgency,
    floor_text,
    mistakes,
    pattern_text,
    period_name,
    place,
)
from streameval.export.terminal import decisions
from streameval.export.terminal.blocks import (
    Renderable,
    TableCell,
    Terminal,
    amount,
    bounds,
    counted,
    figure,
    heading,
    notes,
    show,
    table,
    text,
    unfolded_width,
)
from streameval.export.terminal.causes import example_lines, mistake_examples, weak_segments
from streameval.metrics import CATALOGUE, HEADLINE
from streameval.result import Result
from streameval.snapshot import Snapshot
from streameval.status import Alert, Band, DriftStatus, ModelStatus, Rejection
from streameval.utils.units import format_time
from streameval.values.classes import natural_order

MAX_CLASS_ROWS = 30
MAX_SLICE_ROWS = 50
MAX_PERIOD_ROWS = 400
MAX_ALERTS = 20
MAX_REJECTION_ROWS = 50
MAX_MISTAKE_ROWS = 10
MAX_MATRIX_CLASSES = 20

_COMPARED = ("accuracy", "f1_macro", "roc_auc")


def print_report(snapshot: Snapshot, console: Console | None = None) -> None:
    """Print every model's figures, then where each record went."""
    console = console or Terminal()
    for block in _report(snapshot, console.width):
        show(block, console)


def _report(snapshot: Snapshot, width: int) -> Iterator[Renderable]:
    by_model = defaultdict(list)
    for result in snapshot.results:
        by_model[result.model].append(result)
    if len(by_model) > 1:
        yield text("Models", "bold")
        yield _comparison("Model", [(name, results[0]) for name, results in by_model.items()])
        yield Text()
    yield from decisions.comparisons(snapshot.comparisons, len(by_model) > 1)
    for name, (total, *parts) in by_model.items():
        status = snapshot.models.get(name) or ModelStatus(name)
        yield from _headline(total, status)
        yield from decisions.operating_points(total, parts)
        yield from _classes(total)
        yield from _confusion(total, width)
        yield from _slices([part for part in parts if part.slice and not part.window])
        periods = [part for part in parts if part.window and part.outcomes and not part.slice]
        yield from _periods(periods, status.drift.bands, status.timezone)
        yield from weak_segments(total.weak_segments)
        yield from _expectations(status.drift)
        yield from _alerts(status.drift.alerts)
        yield from mistake_examples(status.mistakes)
        yield Text()
    yield from _record_counts(snapshot)


def _headline(total: Result, status: ModelStatus) -> Iterator[Renderable]:
    yield text(f"Model {total.model}: {counted(total.outcomes, 'outcome')}", "bold cyan")
    if options := [
        f"{flag} {value}"
        for flag, values in status.options.items()
        for value in values
        if flag != "--by"
    ]:
        yield text(f"Evaluated with {' '.join(options)}")
    estimates = outlook.estimates if (outlook := status.drift.outlooks.get("all")) else {}
    rows = [
        (
            text(CATALOGUE[key].title, "bold" if key in HEADLINE else ""),
            text(figure(getattr(total, key)), "bold" if key in HEADLINE else ""),
            bounds(total.interval(key)),
        )
        for key in dict.fromkeys((*HEADLINE, *total.catalogue))
        if key in HEADLINE or (_worth_a_row(key, total))
    ]
    if total.outcomes:
        yield Text()
        yield table(("Metric", "Value", "95% interval"), rows)
        yield Text()
    if not math.isnan(total.majority_accuracy):
        beaten = total.accuracy > total.majority_accuracy
        sentence = f"The majority class alone would score {figure(total.majority_accuracy)}"
        ending = " accuracy." if beaten else " accuracy: the model does no better."
        yield text(sentence + ending, "" if beaten else "yellow")
    if total.positive is not None:
        yield text(f"The positive class is {total.positive}.")
    if estimates and status.pending:
        figures = (f"{CATALOGUE[key].title} {figure(value)}" for key, value in estimates.items())
        yield text(f"Estimated from scores, without labels: {', '.join(figures)}.")
    yield from notes((*total.notes, *status.notes, *status.drift.notes))


def _worth_a_row(key: str, total: Result) -> bool:
    """Micro and weighted precision and recall repeat other rows; --json has them."""
    if math.isnan(value := getattr(total, key)) or (key == "invalid_rate" and not value):
        return False
    repeats = ("_weighted",) if total.scoring.multilabel else ("_micro", "_weighted")
    return key.startswith("f1_") or not key.endswith(repeats)


def _classes(total: Result) -> Iterator[Renderable]:
    classes = total.classes
    if not classes:
        return
    names = sorted(classes, key=natural_order)
    title = "Classes"
    if len(names) > MAX_CLASS_ROWS:
        title = f"Classes: the {MAX_CLASS_ROWS} of {len(names):,} with the most errors"
        names.sort(key=lambda name: -classes[name]["fp"] - classes[name]["fn"])
    titles = {"precision": "Precision", "recall": "Recall", "f1": "F1"}
    if len(total.resolved.rankings.classes) > 1:
        titles |= {"roc_auc": "AUC", "average_precision": "AP"}
    rows = [
        (
            name,
            *(figure(classes[name][key]) for key in titles),
            *(amount(classes[name][key]) for key in ("support", "fp", "fn")),
        )
        for name in names[:MAX_CLASS_ROWS]
    ]
    yield from heading(title)
    yield table(("Class", *titles.values(), "Support", "FP", "FN"), rows)
    yield from _left_out(len(names) - len(rows))


def _confusion(total: Result, width: int) -> Iterator[Renderable]:
    if matrix := _matrix(total, width):
        yield from heading("Confusion matrix: truth down, prediction across")
        yield matrix
    elif wrong := mistakes(total, MAX_MISTAKE_ROWS):
        rows = [(label, prediction, amount(count)) for label, prediction, count in wrong]
        yield from heading("Confusion: the most frequent mistakes (--json has every cell)")
        yield table(("Truth", "Prediction", "Count"), rows, names=2)


def _matrix(total: Result, width: int) -> Table | None:
    """The whole matrix if it fits, with numbered columns if the names are too wide."""
    if total.scoring.multilabel or not 0 < len(total.classes) <= MAX_MATRIX_CLASSES:
        return None
    names = sorted(total.classes, key=natural_order)
    counts = {(cell["label"], cell["prediction"]): cell["count"] for cell in total.confusion}

    def cell(label: str, prediction: str) -> Text:
        count = counts.get((label, prediction), 0)
        return text(amount(count), "dim" if not count else "green" if label == prediction else "")

    cells = [[cell(label, prediction) for prediction in names] for label in names]
    marks = [f"#{position + 1}" for position in range(len(names))]
    numbered = [f"{mark} {name}" for mark, name in zip(marks, names, strict=True)]
    for across, down in ((names, names), (marks, numbered)):
        rows: list[Sequence[TableCell]] = [
            (name, *row) for name, row in zip(down, cells, strict=True)
        ]
        header = ("", *across)
        if unfolded_width(header, rows) <= width:
            return table(header, rows)
    return None


def _slices(results: Sequence[Result]) -> Iterator[Renderable]:
    by_field = defaultdict(list)
    for result in results:
        if result.slice:
            by_field[result.slice.field].append((result.slice.value, result))
    for field, rows in by_field.items():
        title = f"Slices by {field}"
        rows.sort(key=lambda row: natural_order(row[0]))
        if len(rows) > MAX_SLICE_ROWS:
            title += f": the {MAX_SLICE_ROWS} of {len(rows):,} that are most surely inaccurate"
            # By the interval's upper end, or slices of one wrong outcome would fill the table.
            rows.sort(key=lambda row: (row[1].interval("accuracy") or (1, 1))[1])
        yield from heading(title)
        yield _comparison("Value", rows[:MAX_SLICE_ROWS])
        yield from _left_out(len(rows) - MAX_SLICE_ROWS)


def _periods(
    results: Sequence[Result], bands: Sequence[Band], timezone: str
) -> Iterator[Renderable]:
    if not results:
        return
    shown = results[-MAX_PERIOD_ROWS:]
    title = f"Periods of {results[0].window}"
    if len(shown) < len(results):
        title += f": the last {len(shown)} of {len(results):,}"
    yield from heading(title)
    header = "Rows" if str(results[0].window).endswith("rows") else f"From ({timezone})"
    ranges = {band.start: (band.low, band.high) for band in bands if band.metric == "accuracy"}
    expected = [bounds(ranges.get(result.start), digits=3) for result in shown] if ranges else []
    yield _comparison(
        header, [(period_name(result, timezone), result) for result in shown], expected
    )
    yield from _left_out(len(results) - len(shown))


def _comparison(
    header: str, results: Sequence[tuple[str, Result]], expected: Sequence[TableCell] = ()
) -> Table:
    scored = any(not math.isnan(result.roc_auc) for _, result in results)
    keys = [key for key in _COMPARED if scored or key != "roc_auc"]
    rows = []
    for at, (name, result) in enumerate(results):
        accuracy, *others = (figure(getattr(result, key)) for key in keys)
        interval = bounds(result.interval("accuracy"), digits=3)
        rows.append(
            (name, amount(result.outcomes), accuracy, interval, *expected[at : at + 1], *others)
        )
    first, *titles = (CATALOGUE[key].title for key in keys)
    titles = ["Expected", *titles] if expected else titles
    return table((header, "Outcomes", first, "95% interval", *titles), rows)


def _expectations(drift: DriftStatus) -> Iterator[Renderable]:
    if drift.patterns:
        yield from heading("Patterns, which raise no alert")
        yield from (text(pattern_text(pattern)) for pattern in drift.patterns)
    if drift.floors:
        yield from heading("Floors")
    for floor in drift.floors:
        yield text(
            floor_text(floor), {"breached": "red", "unjudged": "yellow"}.get(floor.state, "")
        )


def _alerts(alerts: Sequence[Alert]) -> Iterator[Renderable]:
    if alerts:
        yield from heading("Alerts")
    for alert in by_urgency(alerts)[:MAX_ALERTS]:
        unit = alert.unit
        course = f"fired at {_moment(unit, alert.fired_at_outcome, alert.fired_at)}"
        state = text("ACTIVE", "bold red")
        if alert.resolved_at_outcome is not None:
            end = _moment(unit, alert.resolved_at_outcome, alert.resolved_at)
            course += f", {alert.closed_as} at {end}"
            recovered = alert.closed_as == "resolved"
            state = text("resolved", "green") if recovered else text("closed", "yellow")
        yield Text.assemble(state, " ", text(alert_subject(alert), "bold"), f": {course}")
        yield text(f"  {alert.explanation.text}")
        yield from example_lines(alert.explanation.examples)
    yield from _left_out(len(alerts) - MAX_ALERTS)


def _moment(unit: str, position: int, time: float | None) -> str:
    when = "" if time is None else f" ({format_time(time, seconds=False)})"
    return f"{unit} {position:,}{when}"


def _record_counts(snapshot: Snapshot) -> Iterator[Renderable]:
    records = snapshot.records
    counts = {
        "still without a label": records.pending,
        "expired without a label": records.expired,
        "filtered out": records.filtered,
        "duplicates": records.duplicates,
        "labels matched": records.matched_labels,
        "labels without a prediction": records.unmatched_labels + records.expired_labels,
        "rejected": sum(records.rejected.values()),
    }
    parts = [f"{records.read:,} read", f"{records.evaluated:,} evaluated"]
    parts += [f"{count:,} {what}" for what, count in counts.items() if count]
    yield Text.assemble(("Records: ", "bold"), ", ".join(parts))
    yield from _rejections("Rejected records", snapshot.rejections)
    yield from _rejections("Values ignored in records that were used", snapshot.ignored_values)
    limits = (
        f"the limit on {limit} affected {counted(rows, 'row')}"
        for limit, rows in snapshot.limits_hit.items()
        if rows
    )
    problems = (f"{each.name}: {each.problem}" for each in snapshot.sources if each.problem)
    yield from notes((*problems, *snapshot.notes, *limits))


def _rejections(title: str, rejections: Sequence[Rejection]) -> Iterator[Renderable]:
    if rejections:
        yield from heading(title)
    for each in sorted(rejections, key=lambda each: -each.count)[:MAX_REJECTION_ROWS]:
        where = f", {'first ' if each.count > 1 else ''}at {place(each)}" if place(each) else ""
        why = f": {each.detail}" if each.detail else ""
        yield Text.assemble(text(f"{each.count:,} {each.reason}", "yellow"), text(where + why))
    yield from _left_out(len(rejections) - MAX_REJECTION_ROWS)


def _left_out(rows: int) -> Iterator[Renderable]:
    if rows > 0:
        yield text(f"and {rows:,} more, which --json lists", "dim")
