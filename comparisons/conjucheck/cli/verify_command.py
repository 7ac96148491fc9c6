"""`conjucheck verify FILE.py`: verifies the `model` and the `claim` that the file defines."""

import argparse
from dataclasses import replace
from pathlib import Path

from conjucheck.cli.model_file import as_script, definitions
from conjucheck.cli.output import finish


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE.py", help="a Python file, which is run")
    parser.add_argument("--seed", type=int, default=0, help="chooses the points compared (default 0)")


def execute(arguments: argparse.Namespace) -> int:
    path: Path = arguments.file
    # The claim's functions are the user's code too, so they run under the same guard.
    with as_script(path):
        defined = definitions(path, "model", "claim")
        from conjucheck.verification import verify

        result = verify(defined["model"], defined["claim"], seed=arguments.seed)
    return finish([replace(result, name=path.stem)], as_json=arguments.json, seed=arguments.seed)
