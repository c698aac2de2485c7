"""The results of a stack's slices. Each takes its own summary out of the stack only if it must."""

from dataclasses import replace
from functools import cached_property
from math import nan
from typing import Any

from streameval.metrics import HEADLINE
from streameval.metrics.stacked import headlines
from streameval.result import Result
from streameval.status import Slice
from streameval.summary import Scoring, Summary
from streameval.summary.stack import SummaryStack
from streameval.summary.summary import VECTOR
from streameval.windows.consumer import Context

_LISTED = (*HEADLINE, "accuracy_interval")
_UNDEFINED = dict.fromkeys(HEADLINE, nan) | {"accuracy_interval": None}


class StackFigures:
    """What a list of slices shows, computed once for as long as their stack stays the same."""

    def __init__(self, stack: SummaryStack, scoring: Scoring, context: Context) -> None:
        self.stack, self.scoring, self.context = stack, scoring, context
        self.outcomes = stack.outcomes()
        if context.class_map.nulls:
            self.outcomes = [n and self.summary(at).outcomes for at, n in enumerate(self.outcomes)]
        self._listed: dict[int, dict[str, Any]] | None = None

    def summary(self, group: int) -> Summary:
        summary = self.stack[group].without(self.context.class_map.nulls)
        if self.context.slice_scores:
            return summary
        return replace(summary, scores={k: v for k, v in summary.scores.items() if k != VECTOR})

    def _alone(self, group: int) -> Result:
        return self.context.result(self.summary(group), self.scoring)

    def listed(self, group: int) -> dict[str, Any]:
        if not self.outcomes[group]:
            return _UNDEFINED
        if self._listed is None:
            class_map = self.context.class_map
            self._listed = headlines(self.stack, class_map, lambda at: self._alone(at).resolved)
        if group not in self._listed:
            result = self._alone(group)
            self._listed[group] = {key: getattr(result, key) for key in _LISTED}
        return self._listed[group]


class SliceResult(Result):
    def __init__(self, figures: StackFigures, group: int, key: Slice, window: str | None) -> None:
        self._figures, self._group, self.slice, self.window = figures, group, key, window
        self.scoring, context = figures.scoring, figures.context
        self.model, self._withheld = context.model, context.withheld
        self._class_map = context.class_map

    @cached_property
    def summary(self) -> Summary:  # type: ignore[override]
        return self._figures.summary(self._group)

    @property
    def outcomes(self) -> int:
        return self._figures.outcomes[self._group]


def _listed(key: str) -> property:
    return property(lambda result: result._figures.listed(result._group)[key])


for _key in _LISTED:
    setattr(SliceResult, _key, _listed(_key))
