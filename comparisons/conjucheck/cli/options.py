"""Options that several commands share, and the values of those that are given as NAME=VALUE."""

import ast
import re
from argparse import ArgumentParser
from collections.abc import Iterable
from pathlib import Path
from typing import Any

REPEATED: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
"""For an option that takes several words, and may be given more than once."""
TABLE_HELP = "CSV, TSV or xlsx, with a header row"
PROBLEM_HELP = "see conjucheck list; or FILE.py, which defines model"

# A name may be any text, such as C(x, Sum) or =a. A value ends before the next plain name.
_PAIR = re.compile(r"(?P<name>.+?)=\s*(?P<value>\S.*?)(?:[,;\s]+(?=[A-Za-z_]\w*\s*=)|$)", re.DOTALL)


def add_decimal(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--decimal", choices=".,", metavar="MARK", help="'.' or ',', where cells leave it open"
    )


def add_out(parser: ArgumentParser) -> None:
    parser.add_argument("--out", metavar="DIR", type=Path, help="write report.html and results.json here")


def pairs(items: Iterable[str], form: str = "NAME=VALUE") -> dict[str, str]:
    """The two sides of each "NAME=VALUE", as text. "a=1,b=2" is two of them."""
    found: dict[str, str] = {}
    for item in items:
        rest = item.strip()
        while rest:
            if not (pair := _PAIR.match(rest)):
                raise ValueError(f"{rest!r} must have the form {form}")
            name, value, rest = pair["name"].strip(), pair["value"], rest[pair.end() :]
            if name in found:
                raise ValueError(f"{name} is given twice")
            found[name] = value
    return found


def assignments(items: Iterable[str]) -> dict[str, Any]:
    """By name: `a=1/3`, `m=0,1`, `m={dose:1,age:0}`, `W=[[2,0],[0,1]]`, `W=2,0;0,1` or `kernel=rbf`."""
    return {name: _value(name, text) for name, text in pairs(items).items()}


def _value(name: str, text: str) -> Any:
    if re.fullmatch(r"[A-Za-z_][\w.-]*", text):
        return text
    source = "[[" + text.replace(";", "],[") + "]]" if ";" in text else text
    try:
        return _evaluate(ast.parse(source.replace("−", "-"), mode="eval").body)
    except (SyntaxError, ValueError, TypeError, ArithmeticError, RecursionError, MemoryError):
        raise ValueError(
            f"cannot read {name}={text}: give a number, a vector such as {name}=1,2,3, "
            f"or a matrix such as {name}=[[2,0],[0,1]]"
        ) from None


def _evaluate(node: Any) -> Any:
    match node:
        case ast.List(items) | ast.Tuple(items):
            return [_evaluate(item) for item in items]
        case ast.Dict(keys, values):
            labels = [key.id if isinstance(key, ast.Name) else str(_evaluate(key)) for key in keys]
            if len(set(labels)) < len(labels):
                raise ValueError("a label stands twice")
            return dict(zip(labels, map(_evaluate, values), strict=True))
        case ast.BinOp(left, ast.Div(), right):
            return _evaluate(left) / _evaluate(right)
        case _:
            return ast.literal_eval(node)
