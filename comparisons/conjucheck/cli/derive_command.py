"""`conjucheck derive FILE.py`: the exact posterior of the file's model, or its updates as formulas."""

import argparse
from pathlib import Path
from typing import Any

from conjucheck.cli.model_file import as_script, definitions, model_among
from conjucheck.cli.output import print_json, say

_ROWS_PRINTED = 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", type=Path, metavar="FILE.py", help="a Python file that defines model; it is run"
    )
    parser.add_argument("--conditionals", action="store_true", help="print each variable's Gibbs step")
    parser.add_argument("--mean-field", action="store_true", help="print each variable's mean-field update")
    parser.add_argument(
        "--latex", action="store_true", help="print the updates as LaTeX; alone, the Gibbs steps"
    )


def execute(arguments: argparse.Namespace) -> int:
    kinds = [kind for kind in ("conditionals", "mean_field") if getattr(arguments, kind)]
    kinds = kinds or ["conditionals"] * arguments.latex
    # The model may hold the user's own functions, so it is evaluated under the same guard.
    with as_script(arguments.file):
        model = model_among(definitions(arguments.file), arguments.file)
        document, text = _updates(model, kinds, arguments.latex) if kinds else _posterior(model)
    if arguments.json:
        print_json(document)
    else:
        say(text)
    return 0


def _posterior(model: Any) -> tuple[dict[str, Any], str]:
    from conjucheck.elimination.derive import derive

    solution = derive(model)
    summary, evidence = solution.summary(), solution.log_evidence
    document = {
        "formula": solution.formula,
        "log_evidence": evidence,
        "error": solution.error,
        "summary": summary.to_dict("index"),
    }
    note = "no evidence, as the prior is improper" if evidence is None else f"log evidence {evidence:.6g}"
    table = summary.to_string(max_rows=_ROWS_PRINTED, float_format="{:.6g}".format)
    return document, f"{solution.formula}\n\n{table}\n\n{note}"


def _updates(model: Any, kinds: list[str], as_latex: bool) -> tuple[dict[str, Any], str]:
    from conjucheck.derivation_checks import derived

    found = {kind: getattr(derived, f"derive_{kind}")(model) for kind in kinds}
    document = {
        kind: {name: update.to_dict() for name, update in each.items()} for kind, each in found.items()
    }
    return document, "\n\n".join(each.latex if as_latex else repr(each) for each in found.values())
