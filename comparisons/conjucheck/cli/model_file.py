"""A user's FILE.py, which defines `model` and may define `claim`."""

import os
import runpy
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from conjucheck import catalogue, user_code
from conjucheck.catalogue.problems import Problem


def is_model_file(word: str) -> bool:
    return word.lower().endswith(".py")


def problem_named(word: str) -> Problem:
    """A built-in problem, or the one that a Python file defines. A model with no exact answer is refused."""
    if not is_model_file(word):
        return catalogue.problem(word)
    path = Path(word)
    with as_script(path):
        defined = definitions(path)
        problem = Problem(model_among(defined, path), defined.get("claim"), path.stem)
        problem.exact()
    # Worker processes unpickle the problem, which may hold functions of the file's neighbours.
    sys.path.append(str(path.resolve().parent))
    return problem


def model_among(defined: Mapping[str, Any], path: Path) -> Any:
    if "model" not in defined:
        raise ValueError(
            f"{path} does not define model; it must set `model` to a pm.Model, outside any "
            "`if __name__` block"
        )
    return defined["model"]


def definitions(path: Path) -> dict[str, Any]:
    """Run the file, and give the names that it defines."""
    if not path.is_file():
        raise ValueError(f"{path} is not a file")
    return user_code.call(path.name, runpy.run_path, str(path))


@contextmanager
def as_script(path: Path) -> Iterator[None]:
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
