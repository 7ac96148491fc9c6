"""`conjucheck map [NAME...] [--data FILE --y COLUMN]`"""

import argparse
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from conjucheck.cli.options import REPEATED, TABLE_HELP, add_decimal, add_out, assignments
from conjucheck.cli.output import EXIT_STATUS, INTERRUPTED, finish, save_report, say, say_notes
from conjucheck.penalties.table import EQUIVALENCES, equivalence
from conjucheck.results.result import Result, combine, reason_of
from conjucheck.sampler_checks.runner import Checks, broken, finished
from conjucheck_arguments import choice

_MOST_SHOWN = 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "names", metavar="NAME", nargs="*", help=f"of {', '.join(EQUIVALENCES)} (default all)"
    )
    parser.add_argument("--data", metavar="FILE", type=Path, help=TABLE_HELP)
    parser.add_argument("--y", metavar="COLUMN", help="the response: numbers, or two categories")
    parser.add_argument("--x", metavar="COLUMN", help="the inputs (default all other numbers)", **REPEATED)
    parser.add_argument("--prior", metavar="NAME=VALUE", help="such as sigma=2 scale=0.5", **REPEATED)
    parser.add_argument("--no-intercept", action="store_true", help="fit no intercept")
    add_decimal(parser)
    add_out(parser)


def execute(arguments: argparse.Namespace) -> int:
    names = [choice("equivalence", name, EQUIVALENCES) for name in dict.fromkeys(arguments.names)]
    stated = assignments(arguments.prior)
    checks = _on_file(names, stated, arguments) if arguments.data else _built_in(names, stated, arguments)
    if arguments.out:
        arguments.out.mkdir(parents=True, exist_ok=True)
    results: list[Result] = []
    try:
        for result in finished(checks):
            results.append(result)
            # Input that one equivalence refuses may suit the others. If all refuse it, it is bad input.
            if sum(each.details.get("refused", False) for each in results) == len(checks):
                raise ValueError(results[0].details["error"])
            if not arguments.json:
                _show(result, with_estimates=bool(arguments.data))
    except KeyboardInterrupt:
        say("conjucheck: interrupted", stderr=True)
    is_complete = len(results) == len(checks)
    results += [broken(name, "interrupted") for name in list(checks)[len(results) :]]
    if arguments.out:
        save_report(results, arguments.out)
    if arguments.json:
        finish(results, as_json=True)
    return EXIT_STATUS[combine(results).verdict] if is_complete else INTERRUPTED


def _built_in(names: list[str], stated: Mapping[str, Any], arguments: argparse.Namespace) -> Checks:
    if arguments.y or arguments.x or arguments.no_intercept or arguments.decimal:
        raise ValueError("--y, --x, --no-intercept and --decimal describe a file: name it with --data FILE")
    shares = _share_out(stated, names or list(EQUIVALENCES))
    return {name: partial(equivalence, name, **share) for name, share in shares.items()}


def _on_file(names: list[str], stated: dict[str, Any], arguments: argparse.Namespace) -> Checks:
    from conjucheck.fitting.columns import Request
    from conjucheck.fitting.equivalences import read_regression

    if not arguments.y:
        raise ValueError("--data needs the response: name it with --y COLUMN")
    trials = {"trials": stated.pop("trials")} if "trials" in stated else {}
    request = Request(arguments.x, arguments.y, trials, not arguments.no_intercept, arguments.decimal)
    data = read_regression(arguments.data, request)
    shares = _share_out(stated, data.suited(names))
    say_notes(data.notes)
    return {name: partial(data.check, name, **share) for name, share in shares.items()}


def _share_out(stated: Mapping[str, Any], names: list[str]) -> dict[str, dict[str, Any]]:
    """To each equivalence, those of the stated values that it takes."""
    takes = {name: EQUIVALENCES[name].prior_arguments for name in names}
    known = list(dict.fromkeys(argument for each in takes.values() for argument in each))
    for argument in stated:
        if not known:
            raise ValueError(f"{', '.join(names)} takes no --prior, but {argument} is given")
        choice("--prior", argument, known)
    return {name: {key: value for key, value in stated.items() if key in takes[name]} for name in names}


def _show(result: Result, *, with_estimates: bool) -> None:
    finish([result], as_json=False)
    details = result.details
    lines = [f"{part.verdict}  {part.name}: {reason_of(part)}" for part in result.parts]
    if with_estimates and "mode" in details:
        shown = [
            f"{label}={value + 0.0:.6g}"
            for label, value in zip(details["labels"], details["mode"], strict=True)
        ]
        more = f" and {len(shown) - _MOST_SHOWN:,} more" * (len(shown) > _MOST_SHOWN)
        lines = [*details["notes"], f"mode: {', '.join(shown[:_MOST_SHOWN])}{more}", *lines]
        lines += [details["conversion"]] if "conversion" in details else []
    for line in lines:
        say(f"      {line}")
