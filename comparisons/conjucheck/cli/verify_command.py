"""`conjucheck verify FILE.py`: verifies the `model` and the `claim` that the file defines."""

import argparse
import os
import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

from conjucheck.cli.output import finish


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE.py", help="a Python file, which is run")
    parser.add_argument("--seed", type=int, default=0, help="chooses the points compared (default 0)")


def execute(arguments: argparse.Namespace) -> int:
    path: Path = arguments.file
    if not path.is_file():
        raise ValueError(f"{path} is not a file")
    # The claim's functions are the user's code too, so they run under the same guard.
    with _as_script(path):
        defined = _run(path)
        if missing := [name for name in ("model", "claim") if name not in defined]:
            raise ValueError(
                f"{path} does not define {' or '.join(missing)}; it must set `model` to a pm.Model and "
                "`claim` to its posterior, outside any `if __name__` block"
            )
        from conjucheck.verification import verify

        result = verify(defined["model"], defined["claim"], seed=arguments.seed)
    return finish([replace(result, name=path.stem)], as_json=arguments.json, seed=arguments.seed)


def _run(path: Path) -> dict[str, Any]:
    try:
        return runpy.run_path(str(path))
    except (Exception, SystemExit) as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
        ]
        where = f"{path}, line {lines[-1]}" if lines else str(path)
        raise ValueError(f"{where}: {type(error).__name__}: {error}") from None


@contextmanager
def _as_script(path: Path) -> Iterator[None]:
    """The file may import its neighbours, and whatever it prints, even from C, goes to stderr."""
    search_path, argv, stdout = sys.path, sys.argv, os.dup(1)
    sys.path, sys.argv = [str(path.resolve().parent), *search_path], [str(path)]
    sys.stdout.flush()
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(stdout, 1)
        os.close(stdout)
        sys.path, sys.argv = search_path, argv
