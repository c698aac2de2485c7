"""The sentences of an explanation."""

from __future__ import annotations

from collections.abc import Iterator

from streameval.drift.signals.blocks import SignalKey
from streameval.drift.signals.rates import Figure
from streameval.metrics import CATALOGUE
from streameval.status import Explanation
from streameval.utils.units import LAST_TIME, format_time

_TITLES = {
    "accuracy": "Accuracy",
    "f1_macro": "Macro F1",
    "roc_auc": "AUC",
    "recall": "Recall",
    "precision": "Precision",
}


def since(unit: str, onset: int, time: float | None) -> str:
    when = f" ({format_time(time)})" if time is not None and 0 <= time < LAST_TIME else ""
    return f"since about {unit} {onset:,}{when}"


def describe_shares(shares: dict[str, tuple[float, float]]) -> str:
    return ", ".join(f"{name} from {old:.1%} to {new:.1%}" for name, (old, new) in shares.items())


def sentences(key: SignalKey, before: Figure, now: Figure, facts: Explanation) -> Iterator[str]:
    subject = _TITLES.get(key.metric) or CATALOGUE[key.metric].title
    subject += f" of class {key.class_name}" if key.class_name is not None else ""
    subject += f" where {key.slice.field}={key.slice.value}" if key.slice else ""
    onset = since("outcome", facts.onset_outcome or 0, facts.onset_time)
    verb = "fell" if now.value < before.value else "went"
    yield f"{subject} {verb} from {before} to {now} {onset}."
    yield from contribution_sentences(facts)
    if facts.class_mix:
        yield f"The mix of true classes changed: {describe_shares(facts.class_mix)}."
    if facts.label_coverage:
        yield from coverage_sentence(*facts.label_coverage)


def contribution_sentences(facts: Explanation) -> Iterator[str]:
    for title, metric, found in (
        ("Classes", "recall", facts.classes),
        ("Slices", "accuracy", facts.slices),
    ):
        parts = (
            f"{each.name} ({each.share:.0%}; {metric} {each.baseline:.3g} to {each.current:.3g})"
            for each in found
        )
        if found:
            yield f"{title} with most of the extra errors: {', '.join(parts)}."


def coverage_sentence(before: float, now: float) -> Iterator[str]:
    if abs(now - before) >= 0.05:
        yield f"Label coverage went from {before:.0%} to {now:.0%}."
