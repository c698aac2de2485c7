"""Run one stream twice, once killed again and again, and print how each run ended."""

import json
import os
import random
import signal
import sys
import time
from dataclasses import asdict
from pathlib import Path

import msgspec

from tests.join.driver import Driver, Label, Prediction

STEPS = 120
REMEMBERED = ("read", "first", "gauges", "corrections", "entries")


def work(folder):
    """Go on from the last checkpoint. The budget is small, so segments are sealed and dropped."""
    driver = Driver(folder / "join", label_wait="25s", disk_budget="110KB")
    checkpoint, step = folder / "checkpoint", 0
    if checkpoint.exists():
        step, remembered = msgspec.msgpack.decode(checkpoint.read_bytes())
        vars(driver).update(remembered)
        for outcomes in (driver.first, driver.gauges):
            outcomes.update({serial: tuple(outcome) for serial, outcome in outcomes.items()})
        driver.reopen()
    while step < STEPS:
        pick = random.Random(step).randrange
        rate = 80 if step % 60 < 30 else 10
        driver.send(*(Prediction(f"{step}/{n}", time=step) for n in range(rate)))
        ids = (f"{step + 2 - pick(20)}/{pick(rate)}" for _ in range(rate // 2))
        driver.send(*(Label(id, str(pick(3)), step) for id in ids))
        driver.advance()
        step += 1
        merged = driver.entries | driver.join.changes()
        driver.entries = {key: value for key, value in merged.items() if value is not None}
        remembered = {name: getattr(driver, name) for name in REMEMBERED}
        (folder / "draft").write_bytes(msgspec.msgpack.encode([step, remembered]))
        (folder / "draft").replace(checkpoint)
        driver.join.committed()
    files = sorted((path.name, path.stat().st_size) for path in (folder / "join").iterdir())
    outcomes = {name: sorted(getattr(driver, name).items()) for name in ("first", "gauges")}
    return {"status": asdict(driver.status), "counts": driver.counts(), "files": files, **outcomes}


def work_while_being_killed(folder, seconds_a_step):
    chance, kills = random.Random(0), 0
    while True:
        if not (child := os.fork()):
            work(folder)
            os._exit(0)
        # Lives lengthen, so that even a slow machine gets through.
        time.sleep(chance.uniform(0, seconds_a_step * (6 + kills / 5)))
        os.kill(child, signal.SIGKILL)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if code != -signal.SIGKILL:
            assert code == 0
            return kills, work(folder)
        kills += 1


if __name__ == "__main__":
    root, began = Path(sys.argv[1]), time.monotonic()
    calm = work(root / "calm")
    kills, killed = work_while_being_killed(root / "killed", (time.monotonic() - began) / STEPS)
    json.dump({"calm": calm, "killed": killed, "kills": kills}, sys.stdout)
