"""`conjucheck fit FAMILY FILE`"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from conjucheck.cli.options import assignments
from conjucheck.cli.output import EXIT_STATUS, finish, print_json, say
from conjucheck.results.report import results_document

if TYPE_CHECKING:
    from conjucheck.fitting.presentation import Answer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    several: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    parser.add_argument("family", metavar="FAMILY", help="see conjucheck list")
    parser.add_argument("file", metavar="FILE", type=Path, help="CSV, TSV or xlsx, with a header row")
    parser.add_argument("--x", metavar="COLUMN", help="the data, or a regression's inputs", **several)
    parser.add_argument("--y", metavar="COLUMN", help="a regression's response, or successes or counts")
    parser.add_argument("--label", metavar="COLUMN", help="the names of groups, or the times of a series")
    parser.add_argument(
        "--prior", metavar="NAME=VALUE", help="arguments of the prior, and known constants", **several
    )
    parser.add_argument("--no-intercept", action="store_true", help="add no intercept to a regression")
    parser.add_argument("--predict", metavar="FILE", type=Path, help="predict for the rows of this file")
    parser.add_argument("--level", type=float, default=0.95, help="of the intervals (default 0.95)")
    parser.add_argument(
        "--decimal", choices=".,", metavar="MARK", help="'.' or ',', where cells leave it open"
    )
    parser.add_argument("--check", action="store_true", help="also verify the answer, and check it with NUTS")
    parser.add_argument("--seed", type=int, help="of --check")
    parser.add_argument("--out", metavar="DIR", type=Path, help="write report.html and results.json here")


def execute(arguments: argparse.Namespace) -> int:
    from conjucheck import catalogue
    from conjucheck.fitting import prediction
    from conjucheck.fitting.columns import Request
    from conjucheck.fitting.fit import fit
    from conjucheck.fitting.presentation import Answer

    family, level = catalogue.family(arguments.family), arguments.level
    stated = assignments(arguments.prior)
    request = Request(
        arguments.x, arguments.y, stated, not arguments.no_intercept, arguments.decimal, arguments.label
    )
    fitted = fit(family, arguments.file, request)
    summary, new = fitted.solution.summary(level), arguments.predict
    predicted = prediction.for_file(fitted, new, level) if new else prediction.typical(fitted, level)
    answer = Answer(fitted, level, summary, predicted)
    for note in answer.notes:
        say(f"note: {note}", stderr=True)
    if not arguments.json:
        say("\n".join(answer.lines()))
    if arguments.check or arguments.out:
        return _check(answer, arguments)
    if arguments.json:
        print_json(answer.document())
    return 0


def _check(answer: "Answer", arguments: argparse.Namespace) -> int:
    """A report opens on a verdict, so --out verifies the answer even without --check."""
    from conjucheck.results.report import write_report

    result = answer.fit.check(sample=arguments.check, seed=arguments.seed)
    if arguments.out:
        write_report([answer.for_report(result)], arguments.out)
        say(f"wrote {arguments.out / 'report.html'}", stderr=True)
    if arguments.json:
        print_json({**answer.document(), **results_document([result])})
        return EXIT_STATUS[result.verdict]
    say()
    return finish(result.parts, as_json=False)
