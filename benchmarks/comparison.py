"""How often a comparison is wrong, how soon it decides, what it costs, and how good --at is."""

import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from msgspec.json import encode
from pyarrow import csv
from scipy.stats import chi2, norm
from sklearn.metrics import precision_recall_curve, precision_score

from benchmarks.harness import Row, main
from streameval import Evaluator, Monitor
from streameval.pipeline.report import evaluate_files
from streameval.settings import load_settings
from testkit import comparisons as simulated
from testkit.data import DATA

OUTCOMES = 100_000
# The consumer of comparisons does nothing, and ids are left unread.
_WITHOUT = """
from streameval.comparison import ArmConsumer
from streameval.formats.fields.chooser import FieldChooser
ArmConsumer._hold = lambda *_: None
FieldChooser._pairs_rows = lambda *_: False
"""
_REPORT = """
import sys
from streameval.pipeline.report import evaluate_files
from streameval.settings import load_settings
print(len(evaluate_files(load_settings(sources=sys.argv[1], labels=sys.argv[2:])).comparisons))
"""
_WATCH = """
import sys, tempfile, threading
from streameval.pipeline.live import Pipeline
from streameval.settings import load_settings
with tempfile.TemporaryDirectory() as state:
    with Pipeline(load_settings(sources=sys.argv[1], labels=sys.argv[2:], state=state)) as pipeline:
        while pipeline.step():
            pass
        (stop := threading.Event()).set()
        pipeline.run(stop)
        print(len(pipeline.snapshot().comparisons))
"""


def _false_verdicts(work: str, wrong: list[bool], detail: str = "") -> Row:
    share = float(np.mean(wrong))
    return Row(work, f"{share:.1%} of {len(wrong):,} runs", "at most 5%", share <= 0.05, detail)


def equal_models(runs: int) -> Iterator[Row]:
    rng = np.random.default_rng(1)
    looks = "a look every 100 outcomes, to 100,000"
    parts = (simulated.shadow_counts(rng, 20, OUTCOMES) for _ in range(max(runs // 20, 1)))
    wrong = np.concatenate([simulated.ever_differ(simulated.paired_verdicts(*p)) for p in parts])
    yield _false_verdicts("Equal models called different: paired", list(wrong), looks)
    streams = (simulated.canary(rng, OUTCOMES) for _ in range(runs))
    wrong = [simulated.ever_differ(simulated.canary_verdicts(rows)) for rows in streams]
    yield _false_verdicts("The same: 5% canary, 40 classes, daily cycle, late labels", wrong, looks)
    parts = (simulated.rare_canary_verdicts(rng, 20, OUTCOMES) for _ in range(max(runs // 20, 1)))
    wrong = np.concatenate(list(map(simulated.ever_differ, parts)))
    yield _false_verdicts("The same: 5% canary, 1 positive in 500", list(wrong), looks)
    wrong = [_monitor_differs(rng) for _ in range(max(runs // 10, 1))]
    detail = "2 classes with scores, a share that grows from 2% to 50%; 8 looks, to 20,000"
    yield _false_verdicts("The same, through `Monitor`, with AUC", wrong, detail)


def _monitor_differs(rng: np.random.Generator) -> bool:
    rows = simulated.canary(rng, 20_000, classes=2, share=lambda t: 0.02 + 0.48 * t / t.max())
    score = (rows["prediction"] + rng.random(20_000)) / 2
    version = np.where(rows["candidate"], "v2", "v1")
    with Monitor(drift_detector="none", window="1h") as monitor:
        for part in np.split(np.arange(20_000), [200, 500, 1000, 2000, 4000, 8000, 14_000]):
            times, versions = rows["time"][part], version[part]
            monitor.update_many(
                rows["label"][part], score=score[part], timestamp=times, version=versions
            )
            if any(each.verdict in ("better", "worse") for each in monitor.comparisons()):
                return True
    return False


def pairing_saves(runs: int) -> Row:
    counts = simulated.shadow_counts(np.random.default_rng(2), max(runs, 2), 25_000, gain=0.02)
    paired, unpaired = (
        np.median(simulated.outcomes_until_better(verdicts(*counts)))
        for verdicts in (simulated.paired_verdicts, simulated.unpaired_verdicts)
    )
    detail = f"median {paired:,.0f} against {unpaired:,.0f} for each model; 0.85 against 0.87"
    work = "Outcomes until a verdict, paired ÷ unpaired, at 90% agreement"
    return Row(work, f"{paired / unpaired:.2f}", "at most 0.5", paired <= unpaired / 2, detail)


def _compared(path: Path, truth: np.ndarray, column: str, sides: list, **options: str) -> dict:
    size = len(truth)
    table = {"id": np.tile(np.arange(size), 2), "version": np.repeat(["v1", "v2"], size)}
    csv.write_csv(
        pa.table(table | {"label": np.tile(truth, 2), column: np.concatenate(sides)}), path
    )
    return evaluate_files(load_settings(sources=str(path), **options)).comparisons[0].metrics


def agreement(folder: Path) -> Iterator[Row]:
    rng, gaps = np.random.default_rng(3), []
    for size in rng.integers(50, 5000, 20):
        truth = rng.integers(0, 3, size)
        right = rng.random((2, size)) < [[0.8], [0.82]]
        sides = [simulated.answers(rng, truth, each, 3) for each in right]
        b, c = (right[0] > right[1]).sum(), (right[0] < right[1]).sum()
        found = _compared(folder / "pairs.csv", truth, "prediction", sides)["accuracy"]
        gaps.append(abs(found.p_value - chi2.sf((b - c) ** 2 / (b + c), 1)))
    yield Row(
        "p-value against McNemar's", f"{max(gaps):.0e} apart", "1e-9", max(gaps) < 1e-9, "20 logs"
    )
    if (source := DATA / "proc-asah/aSAH.csv").exists():
        data, gaps = csv.read_csv(source), []
        truth = data["outcome"].to_numpy() == "Poor"
        for names in (("s100b", "wfns"), ("ndka", "wfns"), ("ndka", "s100b")):
            sides = [data[name].to_numpy().astype(float) for name in names]
            difference, variance = simulated.exact_delong(truth, *sides)
            found = _compared(folder / "asah.csv", truth, "score", sides)["roc_auc"]
            gaps.append(abs(found.p_value - 2 * norm.sf(abs(difference) / variance**0.5)))
        work = "p-value against the exact paired DeLong test"
        yield Row(
            work, f"{max(gaps):.0e} apart", "1e-9", max(gaps) < 1e-9, "the three aSAH markers"
        )


def thresholds(size: int) -> Iterator[Row]:
    for kind in ("overconfident", "rare"):
        reached, lost = [], []
        for seed in range(3):
            truth, score = simulated.hard_scores(np.random.default_rng(seed), kind, size)
            evaluator = Evaluator()
            evaluator.update_many(truth, score=score)
            flagged = score >= evaluator.result().at(precision=0.9).threshold
            precision, recall, _ = precision_recall_curve(truth, score)
            reached.append(precision_score(truth, flagged))
            lost.append(recall[precision >= 0.9].max() - flagged[truth].mean())
        yield Row(
            f"`--at precision=0.9`, {kind} scores",
            f"precision {min(reached):.4f}, recall {max(lost):.4f} under the best",
            "0.9, within 0.01",
            min(reached) >= 0.9 and max(lost) <= 0.01,
            f"the worst of 3 × {size:,} rows, in scikit-learn",
        )


def write_logs(folder: Path, kind: str, size: int) -> list[Path]:
    rng = np.random.default_rng(4)
    ids = np.arange(size) // (2 if "shadow" in kind else 1)
    share = {"one version": 0, "5% canary": 0.05}.get(kind)
    second = np.arange(size) % 2 if share is None else rng.random(size) < share
    truth = (rng.random(size) < 0.3)[ids] * 1
    score = 1 / (1 + np.exp(1 - 2 * truth - rng.normal(size=size)))
    joined, paths = "--labels" in kind, [folder / "log.jsonl", folder / "labels.jsonl"]
    rows = list(zip(*(each.tolist() for each in (ids, second + 1, truth, score)), strict=True))
    with paths[0].open("w") as file:
        for id, version, label, value in rows:
            record = {"id": f"req-{id:012d}", "timestamp": simulated.START + id / 10}
            record["timestamp"] += version / 100  # A shadow logs a little later.
            record |= {"model": "fraud", "model_version": f"v{version}", "score": round(value, 6)}
            record |= {"prediction": int(value >= 0.5)} | ({} if joined else {"label": label})
            file.write(encode(record).decode() + "\n")
    if joined:
        paths[1].write_text(
            "".join(f'{{"id": "req-{r[0]:012d}", "label": {r[2]}}}\n' for r in rows[::2])
        )
    return paths[: 1 + joined]


def _cpu_seconds(script: str, paths: list[Path], comparisons: int) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    printed = subprocess.check_output([sys.executable, "-c", script, *paths])
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert int(printed) == comparisons
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def costs(folder: Path, size: int) -> Iterator[Row]:
    for kind in ("one version", "5% canary", "shadow", "shadow, with --labels"):
        paths, several = write_logs(folder, kind, size), kind != "one version"
        for command, script in (("report", _REPORT), ("watch", _WATCH)):
            runs = [
                (_cpu_seconds(script, paths, several), _cpu_seconds(_WITHOUT + script, paths, 0))
                for _ in range(3)
            ]
            ours, without = np.min(runs, axis=0)
            added, work = ours / without - 1, f"CPU added to `{command}`: {kind}"
            detail = f"{ours:.2f} against {without:.2f} CPU-seconds for {size:,} rows"
            yield Row(work, f"{added:+.0%}", "at most 20%", added <= 0.2, detail)


def run(scale: float) -> Iterator[Row]:
    yield from equal_models(int(1000 * scale))
    yield pairing_saves(int(1000 * scale))
    yield from thresholds(int(1_000_000 * scale))
    with tempfile.TemporaryDirectory() as folder:
        yield from agreement(Path(folder))
        yield from costs(Path(folder), int(1_000_000 * scale))


if __name__ == "__main__":
    main(run)
