"""What every command prints, and the status it exits with."""

import codecs
import io
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from conjucheck.results.report import results_document, to_json
from conjucheck.results.result import Result, Verdict, combine, reason_of

if TYPE_CHECKING:
    from rich.text import Text

BAD_INPUT = 2
INTERRUPTED = 130
EXIT_STATUS = {Verdict.PASS: 0, Verdict.FAIL: 1, Verdict.INCONCLUSIVE: 3}
_COLOURS = {Verdict.PASS: "green", Verdict.FAIL: "bold red", Verdict.INCONCLUSIVE: "yellow"}
_IN_ASCII = {"−": "-", "×": "x", "·": "*", "²": "^2", "³": "^3", "ᵀ": "'", "⁻": "^-", "¹": "1", "½": "1/2"}
_IN_ASCII |= {"±": "+/-", "√": "sqrt ", "‖": "||", "…": "...", "Σ": "sum ", "π": "pi", "≤": "<=", "≥": ">="}
_IN_ASCII |= {"∝": "propto", "′": "'", "Γ": "Gamma", "∞": "inf"}


def write_in_any_encoding() -> None:
    """Where the output's encoding lacks a character, a symbol is spelt in ASCII and any other is escaped."""

    def spelt(error: Any) -> tuple[str, int]:
        text = error.object[error.start : error.end].translate(str.maketrans(_IN_ASCII))
        return text.encode("ascii", "backslashreplace").decode(), error.end

    codecs.register_error("conjucheck", spelt)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="conjucheck")


def printable(text: str) -> str:
    """Users' labels stay text: a control character is shown, not obeyed."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)


def say(text: str = "", *, stderr: bool = False) -> None:
    print(printable(text), file=sys.stderr if stderr else sys.stdout, flush=True)


def say_notes(notes: Iterable[str]) -> None:
    for note in notes:
        say(f"note: {note}", stderr=True)


def save_report(results: Sequence[Result], folder: Path, **settings: Any) -> None:
    from conjucheck.results.report import write_report

    write_report(results, folder, **settings)
    say(f"wrote {folder / 'report.html'}", stderr=True)


def print_json(document: Mapping[str, Any]) -> None:
    print(to_json(document))


def verdict_line(result: Result, width: int = 0, reason: str = "") -> "Text":
    from rich.text import Text

    verdict = (f"{result.verdict:<4}", _COLOURS[result.verdict])
    return Text.assemble(verdict, "  ", printable(f"{result.name:<{width}}  {reason or reason_of(result)}"))


def finish(results: Sequence[Result], *, as_json: bool, **settings: Any) -> int:
    """Print the results, a line each or as one document, and give the exit status."""
    if as_json:
        print_json(results_document(results, **settings))
    else:
        from rich.console import Console

        for result in results:
            Console(soft_wrap=True).print(verdict_line(result))
    return EXIT_STATUS[combine(results).verdict]
