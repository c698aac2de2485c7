"""A stack holds for each group the summary, and gives the figures, of the group by itself."""

from dataclasses import replace

import numpy as np
import pytest

from streameval.batch import Batch, Names
from streameval.result import Result
from streameval.summary import ClassMap, Scoring, Summary
from streameval.summary.stack import GROUP, SummaryStack
from streameval.windows.consumer import Context
from streameval.windows.slice_results import StackFigures

ROWS, BINS = 3000, 64
ANSWERS = ("yes", "No.", "(invalid)", "NO")
KINDS = ("score", "cut", "logits", "extreme", "confidence", "mixed", "high", "flipped")


def outcomes(kind, weighted):
    random = np.random.default_rng(0)
    # Groups of every size down to none, and the last, whose number takes every bit.
    group = (31 - random.geometric(0.25, ROWS).clip(max=32) + 1).astype(np.int8)
    score = random.random(ROWS)
    label = Names((random.random(ROWS) < score).astype(np.int32), ("0", "1"))
    guess = Names((score >= 0.5).astype(np.int32), ("0", "1"))
    sure, odd = np.maximum(score, 1 - score), group % 2 == 1
    columns = {
        "score": {"score": np.where(group % 5 == 0, np.nan, score)},
        "cut": {"prediction": None, "score": score},
        "logits": {"prediction": None, "score": np.where(odd, score, 9 * score - 4)},
        "extreme": {"score": (score - 0.5) * 10.0 ** random.integers(-300, 309, ROWS)},
        "confidence": {"confidence": sure},
        "mixed": {
            "score": np.where(random.random(ROWS) < 0.5, score, np.nan),
            "confidence": np.where(random.random(ROWS) < 0.5, sure, np.nan),
        },
        "high": {"score": np.where(odd, sure, score)},
        "flipped": {"score": np.where(odd, 1 - score, score**3), "confidence": score},
        "answers": {
            "label": Names(label.codes, ("no", "yes")),
            "prediction": Names(random.integers(4, size=ROWS, dtype=np.int32), ANSWERS),
        },
        "vectors": {"scores": np.column_stack([1 - score, score]), "score_classes": ("0", "1")},
    }[kind]
    weight = random.exponential(size=ROWS) * 10.0 ** (group - 20) * (group != 25)
    rows = Batch(ROWS, label, guess, weight=weight if weighted else None, **{GROUP: group})
    return rows.replace(**columns)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", [*KINDS, "answers", "vectors"])
def test_groups_agree_with_their_own_summaries_through_merging_retracting_and_storing(
    kind, weighted
):
    rows, scoring = outcomes(kind, weighted), Scoring()
    parts, gone = [rows[:10], rows[10:900], rows[900:2000], rows[2000:]], rows[5:300]

    def alone(part, group):
        return Summary.of(part.keep(part[GROUP] == group), scoring, BINS)

    stacks = [SummaryStack.of(part, scoring, BINS) for part in parts[1:]]
    stacks.append(SummaryStack.of_summaries({g: alone(parts[0], g) for g in range(32)}))
    stacks = [SummaryStack.from_bytes(each.to_bytes()) for each in stacks]
    stack = SummaryStack.merge(
        [SummaryStack.merge(stacks), SummaryStack.of(gone, scoring, BINS).negated()]
    )
    class_map = ClassMap.of(Summary.of(rows, scoring).confusion, scoring)
    class_map = replace(class_map, contradictions={})
    figures = StackFigures(stack, scoring, Context("m", class_map, None, True, {}))
    for group in range(32):
        whole = Summary.merge(alone(part, group) for part in parts)
        wanted = Result(Summary.merge([whole, alone(gone, group).negated()]), scoring, class_map)
        found = Result(stack[group], scoring, class_map)
        assert found.metrics == pytest.approx(wanted.metrics, nan_ok=True)
        assert (figures.outcomes[group], found.notes) == (wanted.outcomes, wanted.notes)
        for key, value in figures.listed(group).items():
            assert value == pytest.approx(getattr(wanted, key), nan_ok=True), (group, key)
