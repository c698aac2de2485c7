"""How often an alert names its staged cause, beside a decision tree and a KS test, and the cost."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.tree import DecisionTreeClassifier

from benchmarks import cause_costs
from benchmarks.harness import Row, main
from streameval.causes import Causes
from streameval.pipeline.report import evaluate_files
from streameval.settings import load_settings
from streameval.status import Alert, Explanation
from testkit.data import DATA
from testkit.staged_faults import FAULTY_ROWS, LOGGED, ROWS, TUNING, UNSEEN, Fault, matching, staged

ONSET = ROWS - FAULTY_ROWS
STAND_IN = Alert("", None, "accuracy", ROWS + 1, None, Explanation("", 1, 0, onset_outcome=ONSET))
LEAST_OVERLAP = 0.5  # of a right segment's rows with the staged ones, as intersection over union


class Answer(NamedTuple):
    feature: str | None
    fields: set[str]  # of the segment
    rows: np.ndarray | None


class Trial(NamedTuple):
    fault: Fault
    feature: bool  # whether the first feature is right, or rightly absent
    segment: bool
    decoy: bool
    ks: bool
    tree: bool
    raised: bool
    text: str

    @property
    def right(self) -> bool:
        return self.feature if self.fault.field else self.feature and self.segment


def alert_for(rows: pd.DataFrame) -> Alert:
    """Of the quality alerts that fired after the fault began, the one that lasted longest.

    A fault that is too mild to have raised one yet is explained under a stand-in.
    """
    added_to = Causes.added_to

    def with_stand_in(causes, status, *rest):
        raised = [each for each in status.drift.alerts if each.fired_at_outcome > ONSET]
        if not any(each.kind == "quality" for each in raised):
            drift = replace(status.drift, alerts=(*status.drift.alerts, STAND_IN))
            status = replace(status, drift=drift)
        return added_to(causes, status, *rest)

    with TemporaryDirectory() as folder, mock.patch.object(Causes, "added_to", with_stand_in):
        rows.to_parquet(path := Path(folder) / "log.parquet")
        alerts = evaluate_files(load_settings(sources=str(path))).alerts
    raised = [each for each in alerts if each.fired_at_outcome > ONSET and each.kind == "quality"]
    return max(raised, key=lambda a: (a.resolved_at_outcome or ROWS) - a.fired_at_outcome)


def ks_test(fields: pd.DataFrame, onset: int) -> str | None:
    """The field with the largest distance, among those that pass Bonferroni's correction."""
    found = []
    for name, column in fields.items():
        if pd.api.types.is_numeric_dtype(column):
            values = column.fillna(-1e18).to_numpy()  # so that it sees missing values
            distance, p = stats.ks_2samp(values[:onset], values[onset:], method="asymp")
        else:
            table = pd.crosstab(np.arange(len(column)) >= onset, column).to_numpy()
            distance = abs(np.diff(table / table.sum(axis=1, keepdims=True), axis=0)).sum() / 2
            p = stats.chi2_contingency(table).pvalue
        found += [(distance, name)] if p < 0.05 / fields.shape[1] else []
    return max(found)[1] if found else None


def decision_tree(fields: pd.DataFrame, wrong: np.ndarray, onset: int) -> Answer:
    """The leaf of a tree on the errors since the onset that rose most, if it stands out."""
    table = pd.get_dummies(fields, prefix_sep="=", dtype=np.float32)
    tree = DecisionTreeClassifier(max_depth=2, min_samples_leaf=50, random_state=0)
    paths = tree.fit(table[onset:], wrong[onset:]).decision_path(table).toarray().astype(bool)

    def rise(rows: np.ndarray) -> float:
        before = wrong[:onset][rows[:onset]] if rows[:onset].any() else wrong[:onset]
        return float(wrong[onset:][rows[onset:]].mean() - before.mean())

    leaves = np.flatnonzero(tree.tree_.feature < 0)
    rows = paths[:, max(leaves, key=lambda leaf: rise(paths[:, leaf]))]
    if rise(rows) < 1.5 * rise(~rows):
        return Answer(None, set(), None)
    columns = tree.tree_.feature[paths[rows.argmax()]]
    return Answer(None, {table.columns[c].split("=")[0] for c in columns if c >= 0}, rows)


def is_the_segment(answer: Answer, fault: Fault, inside: np.ndarray) -> bool:
    if answer.rows is None or fault.kind == "everywhere":
        return answer.rows is None and fault.kind == "everywhere"
    found, wanted = answer.rows[ONSET:], inside[ONSET:]
    overlap = (found & wanted).sum() / (found | wanted).sum()
    return answer.fields == fault.segment_fields and overlap >= LEAST_OVERLAP


def trial(fault: Fault, seed: int, peers: bool = True) -> Trial:
    rows, inside = staged(fault, seed)
    alert = alert_for(rows)
    facts = alert.explanation
    where = list(facts.segments[0].where) if facts.segments else []
    first = facts.features[0].field if facts.features else None
    ours = Answer(
        first, {each["field"] for each in where}, matching(rows, where) if where else None
    )
    named = [each.field for each in facts.features]
    named += [each["field"] for segment in facts.segments for each in segment.where]
    fields = rows[[name for name in rows if name in LOGGED[fault.data] or "decoy" in name]]
    wrong = (rows["label"] != rows["prediction"]).to_numpy()
    # The peers are told the true onset.
    tree = decision_tree(fields, wrong, ONSET) if peers and not fault.field else None
    return Trial(
        fault,
        ours.feature == fault.field,
        is_the_segment(ours, fault, inside),
        any("decoy" in name for name in named),
        peers and ks_test(fields, ONSET) == fault.field,
        tree is not None and is_the_segment(tree, fault, inside),
        alert.model != STAND_IN.model,
        f"[{alert.kind} {alert.metric} {facts.onset_outcome}] {facts.cause}",
    )


def share(work: str, found: list[bool], target: str = "", met: bool | None = None) -> Row:
    return Row(work, f"{sum(found)} of {len(found)} ({np.mean(found):.0%})", target, met)


def against(work: str, ours: list[bool], peer: str, theirs: list[bool]) -> Row:
    wrong, their_wrong = ours.count(False), theirs.count(False)
    figure = f"{wrong} against {their_wrong} for {peer}, of {len(ours)}"
    return Row(work, figure, "half", 2 * wrong <= their_wrong)


def accuracy(seeds: int) -> Iterator[Row]:
    trials = []
    for name, faults, first_seed in (("tuning", TUNING, 0), ("unseen", UNSEEN, 1000)):
        own = [
            trial(fault, first_seed + 100 * repeat + number)
            for repeat in range(seeds)
            for number, fault in enumerate(faults)
        ]
        for each in own:
            if not each.right or each.decoy:
                print(f"{each.fault}: {each.text}", file=sys.stderr)
        yield share(f"Faults that raised a quality alert, {name}", [each.raised for each in own])
        right = [each.right for each in own]
        yield share(f"Right first answer, {name}", right, "90%", np.mean(right) >= 0.9)
        raised = [each.right for each in own if each.raised]
        yield share("The same, of those that raised one", raised, "90%", np.mean(raised) >= 0.9)
        trials += own
    decoys = [each.decoy for each in trials]
    yield share("A decoy is named anywhere", decoys, "under 5%", np.mean(decoys) < 0.05)
    general = [each.right for each in trials if each.fault.kind == "everywhere"]
    yield share("A fall everywhere names nothing", general, "all", all(general))
    flips = [each for each in trials if not each.fault.field]
    yield against(
        "Wrong first segment", [t.segment for t in flips], "a tree", [t.tree for t in flips]
    )
    inputs = [each for each in trials if each.fault.field]
    for work, some in (
        ("Wrong first feature", trials),
        ("The same, faults in inputs only", inputs),
    ):
        yield against(work, [t.feature for t in some], "a KS test", [t.ks for t in some])


def run(scale: float) -> Iterator[Row]:
    if DATA.exists():
        yield from accuracy(max(round(scale), 1))
    else:
        yield Row("Staged faults", "not run", detail="set STREAMEVAL_TEST_DATA")
    yield from cause_costs.run(scale)


if __name__ == "__main__":
    main(run)
