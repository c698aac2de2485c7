"""The files of ``--html`` and ``--openmetrics``, which must never overwrite anything else."""

import logging
import os
import stat
from contextlib import suppress

from streameval.errors import InputError, SettingsError
from streameval.settings import Settings
from streameval.snapshot import Snapshot
from streameval.sources.paths import FilePattern

logger = logging.getLogger(__name__)


def check_paths(settings: Settings) -> None:
    if settings.html:
        _check_page_path(settings.html)
    _check_no_output_is_an_input(settings)
    if settings.openmetrics:
        _check_backfill(settings, settings.openmetrics)


def write(settings: Settings, snapshot: Snapshot) -> None:
    if settings.html:
        from streameval.web.report import write_html

        write_html(snapshot, settings.html)
        logger.info("wrote %s", settings.html)
    if settings.openmetrics:
        _write_backfill(snapshot, settings.openmetrics)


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


def _check_page_path(path: str) -> None:
    _check_folder("--html", path)
    # `report --html a.jsonl b.jsonl` takes the first log for the page's name.
    if (
        os.path.isfile(path)
        and os.path.getsize(path)
        and not os.path.realpath(path).lower().endswith((".html", ".htm"))
    ):
        raise SettingsError(f"--html would overwrite {path}; give a name that ends in .html")


def _write_backfill(snapshot: Snapshot, path: str) -> None:
    from streameval.export.prometheus.backfill import openmetrics_lines

    try:
        with open(path, "w", encoding="utf-8", newline="\n") as file:
            file.writelines(openmetrics_lines(snapshot))
    except OSError as error:
        raise InputError(f"cannot write --openmetrics {path}: {error.strerror}") from None
    logger.info("wrote %s", path)
