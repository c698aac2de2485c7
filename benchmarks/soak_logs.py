"""The soak's logs: the same rows each round, under new ids and times, for models of every kind."""

import json
import time
from collections import Counter, deque
from collections.abc import Iterable
from pathlib import Path

import numpy as np

_ROUND, _TIME = "@round@", "@time@"
# In each cycle of rounds, the last few have a faulty carrier, which raises alerts with causes.
_CYCLE, _FAULTY = 25, 3
_PAIRS_PER_OTHER_ROW = 100
_CONFIG = """
sources = ["{folder}/fraud.jsonl"]
labels = ["{folder}/labels.jsonl"]
model = "fraud"
by = ["region"]
label_wait = "20s"

[models.fraud]
floor = {{ accuracy = 0.8 }}
at = ["precision=0.9"]

[models.topics]
sources = ["{folder}/topics.jsonl"]
label_field = "label"
top_k = [3]

[models.tags]
sources = ["{folder}/tags.jsonl"]
multilabel = true

[models.answers]
sources = ["{folder}/answers.jsonl"]
map = ["approve=yes", "decline=no"]
"""


def _lines(rows: Iterable[dict]) -> bytes:
    return "".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows).encode()


def _log(prefix: str, **columns: np.ndarray | list) -> bytes:
    values = zip(*(np.array(each, object).tolist() for each in columns.values()), strict=True)
    return _lines(
        {"id": f"{prefix}-{_ROUND}-{number}", "timestamp": _TIME}
        | dict(zip(columns, row, strict=True))
        for number, row in enumerate(values)
    )


class Round:
    """Each log's lines, and by model, the weight of each label and prediction."""

    def __init__(self, pairs: int, faulty: bool) -> None:
        self.logs: dict[str, bytes] = {}
        self.cells: dict[str, Counter] = {}
        self._random = np.random.default_rng(0)
        self._fraud(pairs, faulty)
        for model in (self._topics, self._tags, self._answers):
            model(max(pairs // _PAIRS_PER_OTHER_ROW, 1))
        self.records = sum(log.count(b"\n") for log in self.logs.values())

    def _expect(self, model: str, labels: np.ndarray, predictions: np.ndarray, weights=1) -> None:
        cells = (map(str, np.repeat(each, weights)) for each in (labels, predictions))
        self.cells[model] = Counter(zip(*cells, strict=True))

    def _fraud(self, size: int, faulty: bool) -> None:
        random = self._random
        truth, carrier = (random.random(size) < 0.3).astype(int), random.choice(list("ABCD"), size)
        logits = random.normal(2.4 * truth - 1.2, 1.2) * np.where(faulty & (carrier == "A"), -1, 1)
        score = (1 / (1 + np.exp(-logits))).round(6)
        self.logs["fraud"] = _log(
            "pay",
            model_version=random.choice(["v1", "v2"], size),
            region=random.choice([f"r{number}" for number in range(20)], size),
            prediction=(prediction := (score >= 0.5).astype(int)),
            score=score,
            sample_weight=(weights := random.integers(1, 4, size)),
            carrier=carrier,
            amount=random.exponential(50, size).round(2),
        )
        labels = _log("pay", label=truth).splitlines(keepends=True)
        self.logs["labels"] = b"".join(labels[row] for row in random.permutation(size))
        self._expect("fraud", truth, prediction, weights)

    def _topics(self, size: int) -> None:
        scores = self._random.dirichlet(np.full(10, 0.3), size)
        truth = (scores.cumsum(axis=1) > self._random.random((size, 1))).argmax(axis=1)
        self.logs["topics"] = _log("topics", label=truth, scores=scores, region=["r0"] * size)
        self._expect("topics", truth, scores.argmax(axis=1))

    def _tags(self, size: int) -> None:
        right = self._random.random(size) < 0.8
        predicted = [["a", "b"] if each else ["a", "c"] for each in right]
        self.logs["tags"] = _log(
            "tags", label=[["a", "b"]] * size, prediction=predicted, region=["r0"] * size
        )
        self.tags = Counter(rows=size, exact=int(right.sum()))

    def _answers(self, size: int) -> None:
        truth = self._random.random(size) < 0.5
        said = truth ^ (self._random.random(size) < 0.1)
        text, label = np.where(said, "I approve", "I must decline"), np.where(truth, "yes", "no")
        self.logs["answers"] = _log("answers", label=label, prediction=text, region=["r0"] * size)
        self._expect("answers", label, np.where(said, "yes", "no"))


class Writer:
    """Rotates every log before each round, and keeps the totals of what it wrote."""

    def __init__(self, folder: Path, pairs: int) -> None:
        self._folder, self.config = folder, folder / "soak.toml"
        self.config.write_text(_CONFIG.format(folder=folder))
        self._rounds = Round(pairs, faulty=False), Round(pairs, faulty=True)
        self.cells = {model: Counter() for model in self._rounds[0].cells}
        self.tags = Counter()
        self.records = self.outcomes = self.rotations = 0
        self.outcomes_per_round = self._rounds[0].records - pairs
        self._rotated: deque[tuple[int, Path]] = deque()

    def write(self, number: int) -> None:
        rows = self._rounds[number % _CYCLE >= _CYCLE - _FAULTY]
        now = b"%.3f" % time.time()
        for name, lines in rows.logs.items():
            path = self._folder / f"{name}.jsonl"
            if number:
                self._rotated.append((number - 1, path.rename(f"{path}-2027010{number:07}")))
                self.rotations += 1
            lines = lines.replace(_ROUND.encode(), b"%07d" % number)
            path.write_bytes(lines.replace(b'"%s"' % _TIME.encode(), now))
        for model, cells in rows.cells.items():
            self.cells[model] += cells
        self.tags += rows.tags
        self.records += rows.records
        self.outcomes += self.outcomes_per_round

    def delete_before(self, number: int) -> None:
        while self._rotated and self._rotated[0][0] < number:
            self._rotated.popleft()[1].unlink()
