"""The command line. Each command is a module with `add_arguments(parser)` and `execute(arguments)`."""

import argparse
import atexit
import gc
import signal
import sys
import threading
import traceback
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import NoReturn

from conjucheck.cli.output import BAD_INPUT, EXIT_STATUS, INTERRUPTED, print_json, say, write_in_any_encoding
from conjucheck.results.result import Verdict

_COMMANDS = {
    "run": "check NUTS against the closed forms, and priors against penalties",
    "list": "name the problems, families and equivalences",
    "map": "show that priors are penalties, on built-in data or yours",
    "fit": "the exact posterior, predictive and evidence for a data file",
    "check": "judge another sampler's saved draws",
    "derive": "the exact posterior of the model in a Python file, or its updates as formulas",
    "verify": "verify the derivations that a Python file defines",
    "export": "write data, prior and exact answers for other languages",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message} (see {self.prog} --help)")


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="conjucheck",
        description="Exact answers for Bayesian code.",
        epilog="Exit status: 0 pass, 1 fail, 2 bad input, 3 inconclusive.",
    )
    if "--version" in argv:  # looking it up would slow every other command
        from importlib.metadata import version

        parser.add_argument("--version", action="version", version=f"conjucheck {version('conjucheck')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, about in _COMMANDS.items():
        command = commands.add_parser(name, help=about, description=f"{about[0].upper()}{about[1:]}.")
        if name in argv[:1]:
            module = import_module(f"conjucheck.cli.{name}_command")
            module.add_arguments(command)
            command.add_argument("--json", action="store_true", help="print one JSON document to stdout")
            command.set_defaults(execute=module.execute)
    return parser.parse_args(argv)


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        argv = sys.argv[1:]
        # The process is ours. Looking for garbage takes a fifth of the imports' time, and most of the exit's.
        gc.set_threshold(20_000)
        atexit.register(gc.freeze)
    write_in_any_encoding()
    try:
        arguments = _parse(argv)
        with _interruptible():
            status: int = arguments.execute(arguments)
    except ValueError as error:
        return _refuse(str(error), argv)
    except OSError as error:
        return _refuse(f"{error.filename}: {error.strerror}" if error.filename else str(error), argv)
    except KeyboardInterrupt:
        say("conjucheck: interrupted", stderr=True)
        return INTERRUPTED
    except Exception:
        # Python would exit with 1, which here means that a check failed.
        say(f"{traceback.format_exc()}conjucheck: this is a fault in conjucheck, not a verdict", stderr=True)
        return EXIT_STATUS[Verdict.INCONCLUSIVE]
    return status


@contextmanager
def _interruptible() -> Iterator[None]:
    """A request to terminate, as from a CI timeout, is taken as Ctrl-C: what has finished is kept."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGTERM, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGTERM, before)
        yield


def _refuse(message: str, argv: Sequence[str]) -> int:
    say(f"conjucheck: {message}", stderr=True)
    if "--json" in argv:
        print_json({"error": message})
    return BAD_INPUT
