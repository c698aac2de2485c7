"""Which arms are compared, and when the work is done."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import product
from math import inf
from re import findall, sub
from time import thread_time

from streameval.comparison.arms import FrozenArm, ServingTimes
from streameval.comparison.consumer import ArmConsumer, SharedArms, is_named
from streameval.comparison.sides import ModelContext, Side
from streameval.settings import Settings
from streameval.status import Comparison
from streameval.utils.pacing import Pacer

_SHARE_OF_TIME, _FREE_SECONDS = 0.02, 0.02
# An arm began later if it was silent for this many times its usual gap between predictions.
_SILENT_GAPS = 20
_MORE_TRAFFIC = 2


class LazyComparisons:
    """The comparisons of one moment. They are computed when first called for, on any thread."""

    def __init__(self, pairs: Sequence[tuple[Side, Side]], sequential: bool) -> None:
        self._pairs, self._sequential = pairs, sequential
        self.pacer = Pacer(_SHARE_OF_TIME, free=_FREE_SECONDS)

    def __call__(self) -> list[Comparison]:
        return self._comparisons

    @cached_property
    def _comparisons(self) -> list[Comparison]:
        if not self._pairs:
            return []
        from streameval.comparison.compare import compare  # Most runs compare nothing.

        began = thread_time()
        comparisons = [compare(*sides, self._sequential) for sides in self._pairs]
        self.pacer.note_work(thread_time() - began)
        return comparisons


class Comparer:
    def __init__(self, settings: Settings, live: bool) -> None:
        self._shared = SharedArms(settings, live)
        self._look, self._seen = LazyComparisons((), live), (0, [False])

    def consumer(self, model: str, hit_limit: Callable[[str, int], None]) -> ArmConsumer:
        return ArmConsumer(model, self._shared, hit_limit)

    def flush(self, now: float) -> None:
        for consumer in self._shared.consumers.values():
            consumer.flush(now)
            consumer.forget_retired(now)

    def look(
        self, now: float, context: Callable[[str], ModelContext], paced: bool
    ) -> LazyComparisons:
        """If ``paced``, a costly look is repeated seldom enough to take 2% of the time."""
        if paced and not self._look.pacer.is_due():
            return self._look
        self.flush(now)
        consumers = self._shared.consumers
        least = 1 if self._shared.settings.compare else 2
        contexts = {m: context(m) for m in sorted(consumers) if len(consumers[m].arms) >= least}
        seen = self._shared.revision, [bool(each.withheld) for each in contexts.values()]
        if seen != self._seen:
            arms = {model: consumers[model].frozen_arms() for model in contexts}
            pairs = [
                (Side(a, a_name, contexts[a.model]), Side(b, b_name, contexts[b.model]))
                for (a_name, a), (b_name, b) in self._pairs_of(arms)
            ]
            self._look, self._seen = LazyComparisons(pairs, self._shared.live), seen
        return self._look

    def _pairs_of(
        self, arms: Mapping[str, list[FrozenArm]]
    ) -> Iterator[tuple[tuple[str, FrozenArm], tuple[str, FrozenArm]]]:
        if not self._shared.settings.compare:
            for champion, candidate in (pair for own in arms.values() for pair in _successors(own)):
                yield (champion.version or "", champion), (candidate.version or "", candidate)
        every = [arm for own in arms.values() for arm in own]
        for first, second in self._shared.settings.compare:
            named = ([a for a in every if is_named(n, a.model, a.version)] for n in (first, second))
            pairs = [(a, b) for a, b in product(*named) if a is not b]
            within = [(a, b) for a, b in pairs if a.model == b.model]
            # Versions of different models are compared only if the names leave no doubt.
            for a, b in within or (pairs if len(pairs) == 1 else ()):
                yield (first, a), (second, b)

    def unmatched(self) -> list[str]:
        """Why each --compare that gives no comparison does not."""
        if not self._shared.settings.compare:
            return []
        arms = {model: each.frozen_arms() for model, each in self._shared.consumers.items()}
        matched = {(a, b) for (a, _), (b, _) in self._pairs_of(arms)}
        notes = []
        for pair in (pair for pair in self._shared.settings.compare if pair not in matched):
            absent = [
                name
                for name in pair
                if not any(is_named(name, m, arm.version) for m, own in arms.items() for arm in own)
            ]
            cause = "it is not plain which two are meant; write a version as MODEL/VERSION"
            if absent:
                cause = f"no record has the model or version {' or '.join(map(repr, absent))}"
            notes.append(f"--compare {','.join(pair)}: {cause}.")
        return notes


def _successors(arms: list[FrozenArm]) -> Iterator[tuple[FrozenArm, FrozenArm]]:
    """Each later version, after the earlier one that served the most beside it."""
    ordered: list[FrozenArm] = []
    for arm in sorted(arms, key=lambda arm: arm.service.order):
        later = (at for at, other in enumerate(ordered) if _precedes(arm, other, len(arms) == 2))
        ordered.insert(next(later, len(ordered)), arm)
    for place, candidate in enumerate(ordered[1:], start=1):
        earlier = reversed(ordered[:place])
        yield max(earlier, key=lambda arm: _traffic(arm.service, candidate.service)), candidate


def _precedes(arm: FrozenArm, other: FrozenArm, only_two: bool) -> bool:
    """By which joined the other, else by the numbers in their names, else by time or traffic.

    Two that never served together were scored offline, in any order, so they stay as read.
    """
    own, others = arm.service, other.service
    apart = -inf < min(own.last, others.last) < max(own.first, others.first) < inf
    for first, later in () if apart else ((own, others), (others, own)):
        silence = _SILENT_GAPS * (later.last - later.first) / max(later.predictions, 1)
        if later.first < inf and later.first - first.first > silence:
            return first is own
    names = arm.version or "", other.version or ""
    if len({sub(r"[\d.]+", "", name) for name in names}) == 1:
        numbers = [[int(number) for number in findall(r"\d+", name)] for name in names]
        return numbers[0] < numbers[1]
    if apart:
        return own.first < others.first and not only_two
    return own.predictions > _MORE_TRAFFIC * others.predictions


def _traffic(service: ServingTimes, beside: ServingTimes) -> float:
    """About how many predictions were made while the other served."""
    if not (service.first < service.last and beside.first <= beside.last):
        return service.predictions * (service.first >= beside.first)
    shared = min(service.last, beside.last) - max(service.first, beside.first)
    return service.predictions * max(shared, 0) / (service.last - service.first)
