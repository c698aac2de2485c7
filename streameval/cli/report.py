"""``streameval report``: evaluate finished files, print the result and apply the gates."""

import json
import logging
import math
import os
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from streameval.errors import InputError, SettingsError
from streameval.metrics import CATALOGUE
from streameval.pipeline.report import Progress, evaluate_files
from streameval.pipeline.status_log import chosen_fields
from streameval.result import Result
from streameval.settings import Settings, did_you_mean
from streameval.snapshot import Snapshot
from streameval.sources.paths import FilePattern
from streameval.values.classes import printable

logger = logging.getLogger(__name__)

_PROGRESS_AFTER_SECONDS = 0.7
_DEFAULT_MAX_REJECTED = 0.05


def run(settings: Settings) -> int:
    _check_gates(settings)
    if settings.html:
        _check_page_path(settings.html)
    _check_no_output_is_an_input(settings)
    if settings.openmetrics:
        _check_backfill(settings, settings.openmetrics)
    with _progress_bar() as progress:
        snapshot = evaluate_files(settings, progress)
    if settings.html:
        _write_page(snapshot, settings.html)
    if settings.openmetrics:
        _write_backfill(snapshot, settings.openmetrics)
    if settings.json:
        print(json.dumps(snapshot.to_dict(), allow_nan=False))
    else:
        from streameval.export.terminal import print_report

        for line in chosen_fields(snapshot.sources):
            logger.info("%s", line)
        print_report(snapshot)
    sys.stdout.flush()
    _check_something_is_defined(snapshot)
    if unmatched := [note for note in snapshot.notes if note.startswith("--compare ")]:
        raise InputError("\n  ".join(unmatched))
    checks = (_failed_gates, _worse_candidates, _too_many_rejected)
    failures = [failure for check in checks for failure in check(settings, snapshot)]
    for failure in failures:
        logger.error("failed: %s", failure)
    return 1 if failures else 0


def _check_gates(settings: Settings) -> None:
    for each in (settings, *map(settings.for_model, settings.models)):
        for key, _ in each.fail_under:
            if key not in CATALOGUE:
                hint = did_you_mean(key, CATALOGUE)
                raise SettingsError(f"--fail-under names no metric {key!r}; {hint}")
            if not CATALOGUE[key].higher_is_better:
                raise SettingsError(
                    f"--fail-under {key} would fail good models, since a lower {key} is better; "
                    "gate on a metric such as accuracy, f1_macro or roc_auc"
                )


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


def _failed_gates(settings: Settings, snapshot: Snapshot) -> Iterator[str]:
    most = _max_rejected(settings)
    gated = [name for name, table in settings.models.items() if table.get("fail_under")]
    for model in dict.fromkeys([*snapshot.models, *gated]):
        whose = f" of {model}" if len(snapshot.models) > 1 or model in gated else ""
        for key, floor in settings.for_model(model).fail_under:
            value = getattr(snapshot.result(model), key) if model in snapshot.models else math.nan
            if math.isnan(value):
                yield f"{key}{whose} is undefined, and must be at least {floor}"
            elif value < floor and not math.isclose(value, floor, rel_tol=1e-12):
                shown = f"{value:.4f}" if round(value, 4) < floor else repr(value)
                yield f"{key}{whose} is {shown}, under {floor}"
            elif CATALOGUE[key].from_scores:
                total = snapshot.result(model)
                left_out = total.outcomes - (
                    scores.rows if (scores := total.resolved.scores) else 0
                )
                if left_out / total.outcomes > most:
                    yield (
                        f"{key}{whose} leaves out {left_out:,} of {total.outcomes:,} outcomes, "
                        f"which have no usable score; --max-rejected allows {most:g}"
                    )


def _worse_candidates(settings: Settings, snapshot: Snapshot) -> Iterator[str]:
    """As with an undefined metric, the gate also fails if a newest version cannot be judged."""
    if not settings.fail_if_worse:
        return
    comparisons = snapshot.comparisons
    yield from (printable(each.text) for each in comparisons if each.verdict == "worse")
    if not comparisons:
        yield "--fail-if-worse has nothing to compare; give --version-field or --compare"
    newest = {each.model: each for each in comparisons}
    for each in comparisons if settings.compare else newest.values():
        if not each.metrics:
            yield printable(f"{each.candidate} against {each.champion}: {each.text}")


def _max_rejected(settings: Settings) -> float:
    return _DEFAULT_MAX_REJECTED if settings.max_rejected is None else settings.max_rejected


def _too_many_rejected(settings: Settings, snapshot: Snapshot) -> Iterator[str]:
    """A gate says little about a model when much of its log was not evaluated.

    A rejected record names no model, so models that share their sources are judged together.
    """
    most = _max_rejected(settings)
    owners = {feed.source: feed.model for feed in settings.feeds()}
    sources = [each.name for each in snapshot.sources if each.role == "predictions"]
    for owner in dict.fromkeys(map(owners.get, sources)):
        models = [owner] if owner else [m for m in snapshot.models if m not in owners.values()]
        gated = settings.fail_if_worse or any(
            settings.for_model(name).fail_under for name in models
        )
        if not gated and settings.max_rejected is None:
            continue
        own = [name for name in sources if owners.get(name) == owner]
        rejections = [each for each in snapshot.rejections if each.source in own]
        rejected = sum(each.count for each in rejections)
        read = rejected + sum(
            snapshot.models[m].predictions for m in models if m in snapshot.models
        )
        if rejected and rejected / read > most:
            yield (
                f"{rejected:,} of {read:,} predictions{f' of {owner}' if owner else ''} "
                f"({rejected / read:.1%}) were rejected, most often as "
                f"{max(rejections, key=lambda each: each.count).reason}; "
                f"--max-rejected allows {most:g}"
            )


def _check_no_output_is_an_input(settings: Settings) -> None:
    """Files are compared by device and inode, so no other name or link hides one."""
    outputs = {"the standard output": _inode(1), f"--html {settings.html}": _inode(settings.html)}
    outputs[f"--openmetrics {settings.openmetrics}"] = _inode(settings.openmetrics)
    written = {inode: name for name, inode in outputs.items() if inode}
    if not written:
        return
    baselines = (each.baseline for each in (settings, *map(settings.for_model, settings.models)))
    for source in (*(feed.source for feed in settings.feeds()), *filter(None, baselines)):
        read = [_inode(0)] if source == "-" else [each.inode for each in FilePattern(source).find()]
        for inode in written.keys() & read:
            raise SettingsError(f"{written[inode]} would overwrite the input {source}")


def _inode(file: str | int | None) -> tuple[int, int] | None:
    """Of a regular file that has something to lose."""
    with suppress(OSError):
        if file is not None and stat.S_ISREG((found := os.stat(file)).st_mode) and found.st_size:
            return found.st_dev, found.st_ino
    return None


def _check_folder(option: str, path: str) -> None:
    """Refuse now, not after a long read."""
    if os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or "."):
        raise SettingsError(f"{option} cannot be {path!r}: give a file in a folder that exists")


def _check_backfill(settings: Settings, path: str) -> None:
    _check_folder("--openmetrics", path)
    spans = [each.every for each in (settings, *map(settings.for_model, settings.models))]
    if not any(spans) or any(span and span.rows for span in spans):
        raise SettingsError("--openmetrics needs periods of time; give --every 1d or the like")
    if settings.html and os.path.realpath(settings.html) == os.path.realpath(path):
        raise SettingsError(f"--html and --openmetrics both name {path}")
    # `report --openmetrics a.jsonl b.jsonl` takes the first log for the output's name.
    if _inode(path):
        with suppress(OSError), open(path, "rb") as file:
            if not file.read(32).startswith((b"# HELP streameval_", b"# EOF")):
                raise SettingsError(f"--openmetrics would overwrite {path}, which it did not write")


def _write_backfill(snapshot: Snapshot, path: str) -> None:
    from streameval.export.prometheus.backfill import openmetrics_lines

    try:
        with open(path, "w", encoding="utf-8", newline="\n") as file:
            file.writelines(openmetrics_lines(snapshot))
    except OSError as error:
        raise InputError(f"cannot write --openmetrics {path}: {error.strerror}") from None
    logger.info("wrote %s", path)


def _check_page_path(path: str) -> None:
    _check_folder("--html", path)
    # `report --html a.jsonl b.jsonl` takes the first log for the page's name.
    if (
        os.path.isfile(path)
        and os.path.getsize(path)
        and not os.path.realpath(path).lower().endswith((".html", ".htm"))
    ):
        raise SettingsError(f"--html would overwrite {path}; give a name that ends in .html")


def _write_page(snapshot: Snapshot, path: str) -> None:
    from streameval.web.report import write_html

    try:
        write_html(snapshot, path)
    except OSError as error:
        raise InputError(f"cannot write --html {path}: {error.strerror}") from None
    logger.info("wrote %s", path)


@contextmanager
def _progress_bar() -> Iterator[Progress | None]:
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
    from rich.progress import Progress as Bar

    return Bar(console=Console(stderr=True), transient=True, refresh_per_second=4)
