"""`conjucheck fit FAMILY FILE`"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from conjucheck.cli.options import REPEATED, TABLE_HELP, add_decimal, add_out, assignments
from conjucheck.cli.output import EXIT_STATUS, finish, print_json, save_report, say, say_notes
from conjucheck.results.report import results_document

if TYPE_CHECKING:
    from conjucheck.fitting.answer import Answer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("family", metavar="FAMILY", help="see conjucheck list")
    parser.add_argument("file", metavar="FILE", type=Path, help=TABLE_HELP)
    parser.add_argument("--x", metavar="COLUMN", help="the data, or a regression's inputs", **REPEATED)
    parser.add_argument("--y", metavar="COLUMN", help="a regression's response, or successes or counts")
    parser.add_argument("--label", metavar="COLUMN", help="the names of groups, or the times of a series")
    parser.add_argument(
        "--prior", metavar="NAME=VALUE", help="arguments of the prior, and known constants", **REPEATED
    )
    parser.add_argument("--no-intercept", action="store_true", help="add no intercept to a regression")
    parser.add_argument("--predict", metavar="FILE", type=Path, help="predict for the rows of this file")
    parser.add_argument("--level", type=float, default=0.95, help="of the intervals (default 0.95)")
    add_decimal(parser)
    parser.add_argument("--check", action="store_true", help="also verify the answer, and check it with NUTS")
    parser.add_argument("--seed", type=int, help="of --check")
    add_out(parser)


def execute(arguments: argparse.Namespace) -> int:
    from conjucheck import catalogue
    from conjucheck.fitting.answer import Answer
    from conjucheck.fitting.columns import Request
    from conjucheck.fitting.fit import fit

    family, stated = catalogue.family(arguments.family), assignments(arguments.prior)
    request = Request(
        arguments.x, arguments.y, stated, not arguments.no_intercept, arguments.decimal, arguments.label
    )
    answer = Answer(fit(family, arguments.file, request), arguments.level, arguments.predict)
    say_notes(answer.notes)
    if not arguments.json:
        say("\n".join(answer.lines()))
    if arguments.check or arguments.out:
        return _check(answer, arguments)
    if arguments.json:
        print_json(answer.document())
    return 0


def _check(answer: "Answer", arguments: argparse.Namespace) -> int:
    """A report opens on a verdict, so --out verifies the answer even without --check."""
    result = answer.fit.check(sample=arguments.check, seed=arguments.seed)
    if arguments.out:
        save_report([answer.for_report(result)], arguments.out)
    if arguments.json:
        print_json({**answer.document(), **results_document([result])})
        return EXIT_STATUS[result.verdict]
    say()
    return finish(result.parts, as_json=False)
