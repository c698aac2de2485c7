"""``streameval report``: evaluate finished files, print the result and apply the gates."""

import json
import logging
import math
import re
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from streameval.cli import gates, output_files
from streameval.errors import InputError
from streameval.export.json_stream import json_pieces
from streameval.metrics import CATALOGUE
from streameval.pipeline.report import ProgressCallback, evaluate_files
from streameval.pipeline.status_log import chosen_fields
from streameval.result import Result
from streameval.settings import Settings
from streameval.snapshot import Snapshot

logger = logging.getLogger(__name__)

_PROGRESS_AFTER_SECONDS = 0.7


def run(settings: Settings) -> int:
    gates.check_options(settings)
    output_files.check_paths(settings)
    with _progress_bar() as progress:
        snapshot = evaluate_files(settings, progress)
    output_files.write(settings, snapshot)
    if settings.json:
        sys.stdout.writelines(map(_in_ascii, json_pieces(snapshot, snapshot.results)))
        print()
    else:
        from streameval.export.terminal.report import print_report

        for line in chosen_fields(snapshot.sources):
            logger.info("%s", line)
        print_report(snapshot)
    sys.stdout.flush()
    _check_something_is_defined(snapshot)
    if unmatched := [note for note in snapshot.notes if note.startswith("--compare ")]:
        raise InputError("\n  ".join(unmatched))
    failures = gates.failures(settings, snapshot)
    for failure in failures:
        logger.error("failed: %s", failure)
    return 1 if failures else 0


def _in_ascii(piece: bytes) -> str:
    """With escapes, so that any terminal can show it and no name can steer one."""
    text = piece.decode()
    return text if text.isascii() else re.sub(r"[^ -~]+", lambda m: json.dumps(m[0])[1:-1], text)


def _check_something_is_defined(snapshot: Snapshot) -> None:
    """A figure that the join withholds does not count as undefined: the input was understood."""
    if not snapshot.records.evaluated:  # There is only an early alert to show.
        return
    for total in map(snapshot.result, snapshot.models):
        for result in (total, Result(total.summary, total.scoring)):
            if not all(math.isnan(getattr(result, key)) for key in CATALOGUE):
                return
    notes = dict.fromkeys(note for model in snapshot.models.values() for note in model.notes)
    raise InputError("\n  ".join(["no metric is defined", *notes]))


@contextmanager
def _progress_bar() -> Iterator[ProgressCallback | None]:
    """A bar on the terminal, drawn only once the read has proved long."""
    if not sys.stderr.isatty():
        yield None
        return
    started = time.monotonic()
    bar: Any = None

    def show(records: int, done: int, total: int) -> None:
        nonlocal bar
        if bar is None and time.monotonic() - started > _PROGRESS_AFTER_SECONDS:
            bar = stack.enter_context(_new_bar())
            bar.add_task("", total=total or None)
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done, description=f"{records:,} records")

    with ExitStack() as stack:
        yield show


def _new_bar() -> Any:
    from rich.console import Console
    from rich.progress import Progress

    return Progress(console=Console(stderr=True), transient=True, refresh_per_second=4)
