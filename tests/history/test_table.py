"""A table of many periods and slices holds what `Summary.of` makes of each."""

from dataclasses import fields

import numpy as np
import pytest

from streameval.batch import Batch, Names
from streameval.batch.arrays import distinct
from streameval.history import tabulate
from streameval.history.summaries import TableSummaries
from streameval.history.table import PeriodTable
from streameval.history.tabulate import Tabulator
from streameval.result import Result
from streameval.summary import ScoreSummary, Scoring, Summary, decide

SIZE, SCORING = 3000, Scoring()


def outcomes(kind, weighted, seed=0):
    random = np.random.default_rng(seed)
    classes = ("dog", "cat", "eel")[:: 1 if seed else -1] if kind == "vector" else ("1", "0")

    def names(values, lowest=0):
        return Names(random.integers(lowest, len(values), SIZE, np.int32), values)

    score = random.integers(50, size=SIZE) / 50
    columns = {
        "single": {"score": np.where(random.random(SIZE) < 0.1, np.nan, score)},
        "cut": {"score": score, "prediction": None},
        "unbounded": {"score": score * 4 - 1},
        "confidence": {"confidence": np.maximum(score, 0.5)},
        "vector": {
            "scores": random.choice([0.1, 0.2, 0.3, 0.6, np.nan], (SIZE, 3)),
            "score_classes": classes,
        },
        "none": {},
    }[kind]
    rows = Batch(
        SIZE,
        names(classes),
        weight=random.random(SIZE) if weighted else None,
        time=random.choice([-3.0, 4, 5, 90], SIZE),
        slices={"shop": names(("b", "a", f"c{seed}")), "version": names(("v1",), -1)},
        **{"prediction": names(classes)} | columns,
    )
    return decide(rows, SCORING)


def tables(rows):
    return list(Tabulator(rows, *distinct(rows.time.astype(int))).outcomes(SCORING))


def flat(value, path=""):
    if isinstance(value, dict | list | tuple):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {k: v for key, item in items for k, v in flat(item, f"{path}/{key}").items()}
    return {path: value}


@pytest.mark.parametrize(("weighted", "one_by_one"), [(False, False), (True, False), (True, True)])
@pytest.mark.parametrize("kind", ["single", "cut", "unbounded", "confidence", "vector", "none"])
def test_merged_stored_and_retracted_tables_give_every_figure(
    kind, weighted, one_by_one, monkeypatch
):
    monkeypatch.setattr(tabulate, "needs_summaries", lambda _: one_by_one)
    first, second, taken_back = (outcomes(kind, weighted and n != 1, n) for n in range(3))
    parts = [*tables(first), *tables(taken_back), *tables(second)]
    stored = PeriodTable.from_bytes(PeriodTable.merge(parts, 256).to_bytes())
    retractions = [each.negated() for each in tables(taken_back)]
    table = TableSummaries(
        PeriodTable.merge([stored, *retractions], 256, lambda periods: periods // 2)
    )
    rows = Batch.concat([first, second])
    assert sum(table.summary(row).outcomes > 0 for row, _, _ in table) == 3 * 6
    for row, period, key in table:
        own = rows.time // 2 == period
        if key:
            own &= np.array(rows.slices[key.field].to_list()) == key.value
        if not own.any():
            continue
        expected = Result(Summary.of(rows[own], SCORING), SCORING).to_dict()
        found = Result(table.summary(row), SCORING).to_dict()
        assert flat(found) == pytest.approx(flat(expected), abs=1e-9)


def test_every_part_of_a_summary_is_in_the_table():
    """A new part needs a matrix, or `needs_summaries` to say so, or history would lose it."""
    in_matrices, kept_whole = ["confusion", "scores", "cut_rows", "bins"], ["ranks", "tags"]
    from_the_total = ["agreement"]
    assert [each.name for each in fields(Summary)] == in_matrices + kept_whole + from_the_total
    assert ScoreSummary.__struct_fields__ == ("histograms", "sums", "truths")
