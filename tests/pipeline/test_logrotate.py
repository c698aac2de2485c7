"""Real logrotate and ``kill -9``, as often as STREAMEVAL_KILLS says."""

import os
import random
import subprocess
import time
from collections import Counter

import pytest

from tests.pipeline.watcher import Watcher, confusion
from tests.sources.rig import append
from tests.support import program

KILLS = int(os.environ.get("STREAMEVAL_KILLS", "25"))
STYLES = [
    "create",
    "create\ncompress",
    "create\ncompress\ndelaycompress\nolddir old\ncreateolddir",
    "copytruncate\ncompress",
    "create\nextension .jsonl",
]


@pytest.mark.timeout(120 + 2 * KILLS)
@pytest.mark.parametrize("style", STYLES)
def test_kills_during_rotations_leave_exact_counts(tmp_path, style):
    chance, written = random.Random(style), Counter()
    log, config = tmp_path / "logs" / "app.jsonl", tmp_path / "rotate.conf"
    log.parent.mkdir()
    config.write_text(f"{log} {{\nrotate 8\n{style}\n}}\n")
    config.chmod(0o644)
    logrotate = [program("logrotate"), "--force", "--state", tmp_path / "status", config]

    def write():
        first, pairs = written.total(), chance.choices(range(4), k=chance.choice([1, 20, 500]))
        written.update(divmod(pair, 2) for pair in pairs)
        rows = enumerate(pairs, first)
        append(log, [f'{{"id":{n},"label":{p // 2},"prediction":{p % 2}}}' for n, p in rows])

    with Watcher(log, state=str(tmp_path / "state")) as watch:
        write()
        watch.settle()
        for kill in range(-(-KILLS // len(STYLES))):
            watch.start()
            write()
            with subprocess.Popen(logrotate) as rotation:
                time.sleep(chance.random() * 0.03)
                watch.kill()
            assert rotation.returncode == 0
            write()
            if chance.random() < 0.3:
                subprocess.run(logrotate, check=True)
            if kill % 3 == 2:  # before logrotate deletes what has not been committed
                assert confusion(watch.settle()) == written
        results = watch.settle()
    assert confusion(results) == written
    assert results["records"]["read"] == written.total()
    assert not results["losses"]
