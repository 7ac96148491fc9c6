"""Writes reference.md from the docstrings and the commands' options: python docs/make_reference.py"""

import argparse
import inspect
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import conjucheck as cc
from conjucheck.catalogue import FAMILIES
from conjucheck.cli import _COMMANDS
from conjucheck.sampling.target import Target
from conjucheck.symbolic.update import Update

PAGE = Path(__file__).with_name("reference.md")
CLASSES = (cc.Solution, cc.Result, cc.Problem, Target, Update, cc.ExponentialFamily)
CONSTRUCTED = (cc.Problem, cc.ExponentialFamily)
# Other packages of the project call these, so they have no underscore.
INTERNAL = {"Solution.panels"}

HEAD = """# Reference

Made from the docstrings by `python docs/make_reference.py`. `cc` is `import conjucheck as cc`.

[Functions](#functions) · [Classes](#classes) · [Testing](#testing) · [Families](#families) ·
[Commands](#commands)"""
ABOUT_FAMILIES = """Each is `cc.analytic.NAME`, which returns a Solution, and `cc.models.NAME`, the PyMC
model; see the [conventions](choose-a-family.md#conventions). N is the number of observations and D their
dimension. `_N` marks a posterior parameter, and Student's t is written t(degrees, centre, squared scale)."""


def signature(name: str, function: Any) -> str:
    """Without annotations, whose text depends on the libraries' versions."""
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return f"{name}{inspect.Signature(bare)}"


def described(name: str, thing: Any) -> Iterator[str]:
    """A docstring's paragraphs. Columns and formulas keep their layout."""
    if not thing.__doc__:
        raise ValueError(f"{name} is public, and has no docstring")
    for paragraph in inspect.cleandoc(thing.__doc__).split("\n\n"):
        laid_out = re.search(r"\S  +\S|^[^`]* [~∝] |^\S+ = ", paragraph)
        yield f"```text\n{paragraph}\n```" if laid_out else paragraph


def function(name: str, thing: Any, level: int = 3) -> Iterator[str]:
    yield f"{'#' * level} {name}"
    if inspect.isroutine(thing) or thing in CONSTRUCTED:
        yield f"`{signature(name.rpartition('.')[2], thing)}`"
    yield from described(name, thing)


def members(kind: type) -> Iterator[str]:
    yield from function(kind.__name__, kind)
    if kind in (Update, cc.ExponentialFamily):
        return
    for name, member in sorted(vars(kind).items()):
        title = f"{kind.__name__}.{name}"
        if not name.startswith("_") and title not in INTERNAL and hasattr(member, "__get__"):
            yield f"#### {title}"
            if inspect.isfunction(member):
                yield f"`{signature(name, member)}`"
            yield from described(title, member)


def command(name: str, about: str) -> Iterator[str]:
    parser = argparse.ArgumentParser(add_help=False)
    import_module(f"conjucheck.cli.{name}_command").add_arguments(parser)
    rows = []
    for action in parser._actions:
        choices = ",".join(action.choices or ())
        value = action.metavar or (f"{{{choices}}}" if choices else action.dest.upper())
        words = [*action.option_strings, f"{value}{'…' * (action.nargs in ('*', '+'))}" * (action.nargs != 0)]
        meaning = (action.help or "") % vars(action)
        rows.append(f"| `{' '.join(words).strip()}` | {meaning} |")
    yield f"### conjucheck {name}"
    yield f"{about[0].upper()}{about[1:]}."
    if rows:
        yield "\n".join(["| argument | meaning |", "|---|---|", *rows])


def paragraphs() -> Iterator[str]:
    yield from (HEAD, "## Functions")
    for name in sorted(cc.__all__):
        if inspect.isfunction(thing := getattr(cc, name)):
            yield from function(name, thing)
    yield "## Classes"
    for kind in CLASSES:
        yield from members(kind)
    yield "## Testing"
    yield from described("testing", cc.testing)
    for name in cc.testing.__all__:
        yield from function(f"testing.{name}", getattr(cc.testing, name))
    yield from ("## Families", ABOUT_FAMILIES)
    for name in sorted(FAMILIES):
        yield from function(name, FAMILIES[name].closed_form)
    yield from ("## Commands", "Each also takes `--json`. `conjucheck --version` gives the version.")
    for name, about in _COMMANDS.items():
        yield from command(name, about)


def reference() -> str:
    return "\n\n".join(paragraphs()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
