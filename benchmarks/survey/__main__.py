"""Runs the survey of released samplers, and prints its tables. It needs the `survey` extra.

    python -m benchmarks.survey [PATTERN ...] [--rows FILE] [--table] [--messages] [--page]

A pattern is matched against 'library method problem', as in 'emcee *' or '* midge'. Each row is added to the
file as soon as it is known, and is not run again while the library's version stays the same.
"""

import argparse
import json
import logging
import re
import time
import warnings
from fnmatch import fnmatch
from importlib.metadata import version
from pathlib import Path

from benchmarks import cmdstan
from benchmarks.survey import LIBRARIES, PROBLEMS, methods

ROWS = Path(__file__).with_name("rows.jsonl")
PAGE = Path(__file__).parents[2] / "docs" / "survey.md"
_DETAILS = ("chains", "draws", "min_ess", "evaluations", "ess_per_evaluation")
Rows = dict[tuple[str, str, str], dict]


def stored(path: Path) -> Rows:
    rows = map(json.loads, path.read_text(encoding="utf-8").splitlines() if path.exists() else [])
    return {(row["library"], row["method"], row["problem"]): row for row in rows}


def run(pattern: str, path: Path) -> None:
    known = stored(path)
    cases = [
        ((library, name, problem), method)
        for library in LIBRARIES
        if fnmatch(library, pattern.split()[0])
        for name, method in methods(library).items()
        for problem in method.problems
    ]
    for key, method in cases:
        release = version(package) if (package := LIBRARIES[key[0]]) else cmdstan.version()
        if not fnmatch(" ".join(key), f"{pattern}*") or known.get(key, {}).get("version") == release:
            continue
        start = time.process_time()
        result = method.check(key[2])
        row = dict(zip(("library", "method", "problem"), key, strict=True), version=release)
        row |= {"verdict": str(result.verdict), "seconds": round(time.process_time() - start, 1)}
        row |= {name: result.details.get(name) for name in _DETAILS} | {"message": result.message}
        with path.open("a", encoding="utf-8") as file:
            print(json.dumps(row, ensure_ascii=False), file=file)
        print(f"{' '.join(key)}, {row['seconds']} s: {result.message}", flush=True)


def cell(row: dict | None) -> str:
    if row is None:
        return "not run"
    if row["verdict"] == "fail":
        return "**fail**"
    rate = row["ess_per_evaluation"]
    return row["verdict"] + (f" {1000 * rate:.3g}" if rate and row["verdict"] == "pass" else "")


def tables(rows: Rows) -> tuple[str, str]:
    """The methods that take a Target, and the others."""
    wide = [["library", "method", *(f"`{problem}`" for problem in PROBLEMS)]]
    narrow = [["library", "method", "problem", "verdict"]]
    for library, name, problem in sorted(rows, key=lambda key: ([*LIBRARIES].index(key[0]), key[1].lower())):
        row = rows[library, name, problem]
        start = [f"{library} {row['version']}", name]
        if problem not in PROBLEMS:
            narrow.append([*start, f"`{problem}`", cell(row)])
        elif (line := [*start, *(cell(rows.get((library, name, each))) for each in PROBLEMS)]) not in wide:
            wide.append(line)
    return _markdown(wide), _markdown(narrow)


def _markdown(lines: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in [lines[0], ["---"] * len(lines[0]), *lines[1:]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--rows", type=Path, default=ROWS, help="give a new file to run everything afresh")
    parser.add_argument("--table", action="store_true", help="print what the file holds, and run nothing")
    parser.add_argument("--messages", action="store_true", help="also print why a row did not pass")
    parser.add_argument("--page", action="store_true", help="also write the tables into docs/survey.md")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    for pattern in [] if arguments.table else arguments.patterns:
        run(pattern, arguments.rows)
    rows = stored(arguments.rows)
    print(*tables(rows), sep="\n\n")
    if arguments.page:
        fresh, text = iter(tables(rows)), PAGE.read_text(encoding="utf-8")
        text = re.sub(r"(?m)^\| library .*(\n\|.*)*", lambda _: next(fresh), text)
        PAGE.write_text(text, encoding="utf-8")
    for key, row in rows.items():
        if arguments.messages and row["verdict"] != "pass":
            print(f"\n{' '.join(key)}: {row['message']}")


if __name__ == "__main__":
    main()
