"""How often the check for contradiction withholds figures, of sound logs and of misread ones.

Run ``python -m benchmarks.contradictions [TRIALS]``.
"""

import sys
from collections import Counter

import numpy as np

from streameval import Evaluator
from testkit.readings import LEANS, misread_logs, sound_logs


def is_withheld(log: dict[str, np.ndarray]) -> bool:
    evaluator = Evaluator()
    evaluator.update_many(**log)
    resolved = evaluator.result().resolved
    return bool(resolved.contradicted) or not resolved.counts.classes


def main(trials: int = 200) -> None:
    random = np.random.default_rng(0)
    cases = [(size, lean) for size in (30, 1000) for lean in LEANS]
    for logs in (sound_logs, misread_logs):
        withheld = [Counter[str]() for _ in cases]
        for counts, (size, lean) in zip(withheld, cases, strict=True):
            for _ in range(trials):
                counts.update(
                    {n: int(is_withheld(log)) for n, log in logs(random, size, LEANS[lean]).items()}
                )
        print(f"{logs.__name__:28}", *(f"{size:>5} {lean:8}" for size, lean in cases))
        for name in withheld[0]:
            print(f"{name:28}", *(f"{counts[name] / trials:14.1%}" for counts in withheld))
        total = sum(counts.total() for counts in withheld)
        print(f"withheld: {total:,} of {trials * len(cases) * len(withheld[0]):,}\n")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
