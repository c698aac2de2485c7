"""What the page's comparison and threshold panels show."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streameval.metrics.curves import evenly_spaced
from streameval.metrics.operating_points import Cuts
from streameval.result import MAX_CURVE_CLASSES, Result
from streameval.snapshot import plain
from streameval.status import Comparison
from streameval.values.classes import natural_order

# All of a result's classes share these cuts.
_CUTS = 2000
_MOST_CUTS_OF_A_CLASS = 500


def comparisons_view(comparisons: Sequence[Comparison], model: str) -> list[dict[str, Any]]:
    """The newest candidate comes first."""
    own = [each for each in comparisons if model in (each.model, each.champion)]
    return [plain(each) | {"basis": each.basis} for each in reversed(own)]


def cuts_view(result: Result, points: int | None) -> list[dict[str, Any]]:
    """Thresholds, falling, with the true and false positives at each, for every scored class.

    With few ``points``, as in a report's periods, only the positive class has them.
    """
    resolved = result.resolved
    positive, names = resolved.scored_class(None), resolved.rankings.classes
    if points is not None or len(names) > MAX_CURVE_CLASSES:
        names = [] if positive is None else [positive]
    views = []
    for name in sorted(names, key=lambda name: (name != positive, natural_order(name))):
        cuts = Cuts(resolved, name)
        most = min(points or _CUTS // len(names), _MOST_CUTS_OF_A_CLASS)
        kept = evenly_spaced(cuts.figures["recall"] + cuts.figures["fpr"], most)
        # The usual threshold is always among them, so that the control can start there.
        usual = 0.5 if result.scoring.threshold is None else result.scoring.threshold
        start, exact = cuts.cut_at(usual)
        kept = np.union1d(kept[kept > 0], [max(start, 1)])
        thresholds, place = cuts.thresholds(kept), int(kept.searchsorted(start))
        if start and exact is not None:
            thresholds[place] = exact
        views.append(
            {
                "name": name or result.positive,
                "start": place,
                "thresholds": thresholds,
                "true": cuts.true[kept].tolist(),
                "false": cuts.false[kept].tolist(),
                "positives": cuts.positives,
                "negatives": cuts.negatives,
            }
        )
    return views
