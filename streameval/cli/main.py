"""Turn arguments into settings and run one command. Heavy imports wait until one is chosen."""

import argparse
import gc
import logging
import os
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

from streameval.errors import StreamevalError
from streameval.settings import flag, load_settings, read_config
from streameval.settings.schema import OPTIONS
from streameval.utils import heap
from streameval.values.classes import printable

COMMANDS = {
    "demo": "watch a real online model drift and recover, on the live page",
    "watch": "follow logs; serve /metrics, the page, /api/results and /healthz",
    "report": "evaluate finished files: a table, --json or --html FILE",
    "inspect": "show how the first records are understood",
    "baseline": "show or reset what a running monitor judges drift against",
    "examples": "print a running monitor's typical wrong rows, with their ids",
}
_OPERANDS = {"demo": "", "examples": "", "baseline": " show|reset"}
GROUPS = {"source": "reading", "model": "evaluating", "process": "running"}
_INTERRUPTED = 130
_BROKEN_PIPE = 141


class _Printable(logging.Formatter):
    """Log lines quote users' data, which must not steer the terminal."""

    def format(self, record: logging.LogRecord) -> str:
        lines = super().format(record).split("\n")
        return "\n".join(map(printable, lines))


def _command_parser(command: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=f"streameval {command}",
        description=COMMANDS[command],
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    if command == "baseline":
        parser.add_argument("action", choices=("show", "reset"))
    parser.add_argument("--config", metavar="FILE", help="TOML with a key for any option")
    groups = {reach: parser.add_argument_group(title) for reach, title in GROUPS.items()}
    for key, option in OPTIONS.items():
        if command not in option.commands:
            continue
        help = option.help.replace("%", "%%")
        if key == "sources":
            parser.add_argument(key, nargs="*", metavar=option.metavar, help=help)
        elif not option.metavar:
            groups[option.reach].add_argument(flag(key), action="store_true", help=help)
        else:
            action = "append" if option.repeats else "store"
            help += "; repeats" if option.repeats and key != "classes" else ""
            groups[option.reach].add_argument(
                flag(key), action=action, metavar=option.metavar, help=help
            )
    parser.usage = parser.prog + _OPERANDS.get(command, " SOURCE...")
    parser.usage += " [options]"
    return parser


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        print("streameval", import_module("importlib.metadata").version("streameval"))
        parser.exit()


def _choose_command(arguments: Sequence[str]) -> str:
    if arguments and arguments[0] in COMMANDS:
        return arguments[0]
    parser = argparse.ArgumentParser(
        prog="streameval",
        description="Rolling accuracy, F1, AUC and drift alerts from prediction logs.",
        epilog="Run 'streameval COMMAND --help' for a command's options.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, help in COMMANDS.items():
        commands.add_parser(name, help=help)
    return str(parser.parse_args(arguments[:1] or ["--help"]).command)


def _start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Printable("streameval: %(message)s"))
    logger = logging.getLogger("streameval")
    logger.handlers = [handler]
    logger.setLevel(logging.INFO)


def _load(command: str) -> Callable[..., int]:
    """Import a command without the set-up costs that would be a third of a short run."""
    # Nothing here gains from BLAS threads, or from Arrow and NumPy reserving memory ahead.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
    heap.configure()
    with heap.uncollected():
        run: Callable[..., int] = import_module(f"streameval.cli.{command}").run
        gc.freeze()
    return run


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit codes: 0 done, 1 a gate failed, 2 bad usage, input or output."""
    arguments = sys.argv[1:] if arguments is None else arguments
    command = _choose_command(arguments)
    options = vars(_command_parser(command).parse_intermixed_args(arguments[1:]))
    action = options.pop("action", None)
    _start_logging()
    try:
        configured = read_config(options.pop("config")) if "config" in options else {}
        given = configured | {k: v for k, v in options.items() if v != []}
        settings = load_settings(**given)
        extra = {"baseline": (action, "model" in given), "examples": ("model" in given,)}
        code = _load(command)(settings, *extra.get(command, ()))
        sys.stdout.flush()
        return code
    except StreamevalError as error:
        logging.getLogger("streameval").error("error: %s", error)
        return 2
    except KeyboardInterrupt:
        return _INTERRUPTED
    except OSError as error:
        # So that Python's own last flush does not fail too, and change the exit code.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):  # The reader has gone, as after `| head`.
            return _BROKEN_PIPE
        logging.getLogger("streameval").error("error: %s", error)
        return 2
