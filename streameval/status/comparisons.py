"""A candidate model against a champion. Every difference is candidate minus champion."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from streameval.status.slices import Interval

Verdict = Literal["better", "worse", "equivalent", "undecided"]
VERDICTS: tuple[Verdict, ...] = ("undecided", "better", "worse", "equivalent")


@dataclass(frozen=True)
class Difference:
    champion: float
    candidate: float
    difference: float
    interval: Interval
    verdict: Verdict
    p_value: float | None = None  # only in a report, since it is not valid for repeated looks


@dataclass(frozen=True)
class GroupDifference:
    """The share of a class's or a slice's outcomes that are predicted correctly."""

    name: str  # the class, or "field=value"
    outcomes: int
    champion: float
    candidate: float
    difference: float
    interval: Interval


@dataclass(frozen=True)
class PairCounts:
    both_right: int
    only_champion_right: int
    only_candidate_right: int
    both_wrong: int


@dataclass(frozen=True)
class Comparison:
    model: str  # the candidate's
    champion: str
    candidate: str
    verdict: Verdict = "undecided"
    text: str = ""  # the verdict and its reason, as a sentence
    paired: bool = False
    outcomes: int = 0  # pairs, or else the outcomes of both sides
    champion_outcomes: int = 0
    candidate_outcomes: int = 0
    outcomes_needed: int | None = None  # about how many more, while undecided
    metrics: dict[str, Difference] = field(default_factory=dict)  # empty if none can be judged
    pairs: PairCounts | None = None
    # Those that surely gained or lost, strongest first.
    classes: tuple[GroupDifference, ...] = ()
    slices: tuple[GroupDifference, ...] = ()
    sequential: bool = False  # whether the intervals hold however often one looks
    tolerance: float = 0.0
    notes: tuple[str, ...] = ()

    @property
    def basis(self) -> str:
        """Which outcomes were compared, in words."""
        if not self.paired:
            return (
                f"Unpaired: {self.champion_outcomes:,} outcomes of {self.champion} and "
                f"{self.candidate_outcomes:,} of {self.candidate}, from the time when both served."
            )
        text = f"Paired: {self.outcomes:,} outcomes that both scored."
        if self.pairs is None:
            return text
        return (
            f"{text} Only {self.candidate} was right on {self.pairs.only_candidate_right:,}, "
            f"and only {self.champion} on {self.pairs.only_champion_right:,}."
        )
