"""Multi-label speed beside river, scikit-learn and torchmetrics, and memory with many tags."""

import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
from river.metrics import F1, multioutput
from sklearn import metrics

from benchmarks.harness import Row, main, race
from streameval import Evaluator
from testkit.tasks import as_lists, tagged

TAGS = [f"tag{at}" for at in range(20)]
KEYS = ("accuracy", "f1_micro", "f1_macro")

MEMORY = """
import re, sys
import numpy as np
import streameval

random, now = np.random.default_rng(0), 1.8e9
counter = getattr(streameval, sys.argv[1])(multilabel=True, clock=lambda: now)
for seconds in sys.argv[2:]:
    now += float(seconds)
    truth = random.random((500, 1000)) < 0.005
    counter.update_many(truth, score=(0.55 * random.random(truth.shape) + 0.45 * truth))
assert len(counter.result().classes) == 1000 and counter.result().roc_auc > 0.9
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def agree(ours, theirs):
    return np.allclose(ours, theirs, atol=1e-4)


def figures(evaluator, keys=KEYS):
    result = evaluator.result()
    return [getattr(result, key) for key in keys]


def row_by_row(rows, form):
    """river takes only a flag for every tag."""
    sides = tagged(rows, len(TAGS))[:2]
    flags = [[dict(zip(TAGS, row, strict=True)) for row in each.tolist()] for each in sides]
    own = flags if form == "flags" else [as_lists(each, TAGS) for each in sides]

    def ours():
        evaluator = Evaluator(multilabel=True)
        for label, prediction in zip(*own, strict=True):
            evaluator.update(label, prediction)
        return figures(evaluator)

    def river():
        peers = multioutput.ExactMatch(), multioutput.MicroAverage(F1())
        peers += (multioutput.MacroAverage(F1()),)
        for label, prediction in zip(*flags, strict=True):
            for peer in peers:
                peer.update(label, prediction)
        return [peer.get() for peer in peers]

    return race(f"`update()`, 20 tags as {form}", ours, {"river": river}, agree, rows, 10)


def by_scikit_learn(truth, predicted, scores):
    found = [metrics.accuracy_score(truth, predicted)]
    found += [metrics.f1_score(truth, predicted, average=each) for each in ("micro", "macro")]
    return found if scores is None else [*found, metrics.roc_auc_score(truth, scores)]


def by_torchmetrics(truth, predicted, scores):
    """Its quickest way: no input checks, and both F1s from one pass."""
    import torch
    from torchmetrics.functional import classification

    truth, predicted = torch.from_numpy(truth), torch.from_numpy(predicted)
    options = {"num_labels": len(TAGS), "validate_args": False}
    cells = classification.multilabel_stat_scores(predicted, truth, average=None, **options)
    tp, fp, _, fn, _ = cells.double().T
    exact = classification.multilabel_exact_match(predicted, truth, **options)
    found = [exact, 2 * tp.sum() / (2 * tp + fp + fn).sum(), (2 * tp / (2 * tp + fp + fn)).mean()]
    if scores is not None:
        found.append(classification.multilabel_auroc(torch.from_numpy(scores), truth, **options))
    return list(map(float, found))


def columns(rows, scored):
    truth, predicted, scores = tagged(rows, len(TAGS))
    data = truth, predicted, scores if scored else None

    calls = max(100_000 // rows, 1)

    def ours(*data):
        evaluator = Evaluator(multilabel=True)
        evaluator.update_many(*data)
        return figures(evaluator, (*KEYS, "roc_auc") if scored else KEYS)

    def repeated(side):
        return lambda: [side(*data) for _ in range(calls)][-1]

    peers = {"scikit-learn": repeated(by_scikit_learn)}
    if find_spec("torchmetrics"):
        peers["torchmetrics"] = repeated(by_torchmetrics)
    work = f"`update_many` and a read, 20 tags{' with scores' * scored}, {rows:,} rows a call"
    row = race(work, repeated(ours), peers, agree, rows * calls, target=2)
    return replace(row, detail=f"{row.detail}; raced {', '.join(peers)}")


def memory(kind, pauses, spread=""):
    """500 rows come after each pause."""
    command = [sys.executable, "-c", MEMORY, kind, *map(str, pauses)]
    megabytes = int(subprocess.check_output(command)) * 1024 / 1e6
    work = f"`{kind}`, 1,000 tags with scores, {500 * len(pauses):,} rows{spread}"
    return Row(work, f"{megabytes:.0f} MB", "300 MB", megabytes <= 300, "the whole process's peak")


def run(scale: float) -> Iterator[Row]:
    for form in ("lists", "flags"):
        yield row_by_row(int(20_000 * scale), form)
    for rows in (10_000, int(200_000 * scale)):
        for scored in (False, True):
            yield columns(rows, scored)
    calls, buckets = int(100 * scale), int(60 * scale)
    for kind in ("Evaluator", "Monitor"):
        yield memory(kind, [0] * calls)
    yield memory("Monitor", [86_400 / calls] * calls, " in 24 hours")
    yield memory("Monitor", np.repeat([1440, 60, 5], buckets), " that fill every window")


if __name__ == "__main__":
    main(run)
