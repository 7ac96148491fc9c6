"""`conjucheck export PROBLEM... --out DIR`"""

import argparse
from pathlib import Path

from conjucheck.cli.options import PROBLEM_HELP
from conjucheck.cli.output import print_json, say

_MOST_DRAWS = 1_000_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("problems", metavar="PROBLEM", nargs="+", help=PROBLEM_HELP)
    parser.add_argument(
        "--out", metavar="DIR", type=Path, required=True, help="gets a folder for each problem"
    )
    parser.add_argument("--draws", type=int, default=2500, help="in each of four chains (default 2500)")
    parser.add_argument("--seed", type=int, default=0, help="of the draws (default 0)")


def execute(arguments: argparse.Namespace) -> int:
    from conjucheck.cli.model_file import problem_named
    from conjucheck.fitting.export import export
    from conjucheck_arguments import whole_number

    draws, seed = whole_number("--draws", arguments.draws, 1), whole_number("--seed", arguments.seed)
    if draws > _MOST_DRAWS:
        raise ValueError(f"--draws is {draws:,}, and the limit is {_MOST_DRAWS:,}")
    problems = [problem_named(word) for word in dict.fromkeys(arguments.problems)]
    if len({problem.name for problem in problems}) < len(problems):
        raise ValueError("two of the problems have one name, and so one folder; rename a file")
    files = {}
    for problem in problems:
        paths = export(problem, arguments.out / problem.name, draws=draws, seed=seed)
        files[problem.name] = [str(path) for path in paths]
        if not arguments.json:
            say(f"{problem.name}: wrote {', '.join(files[problem.name])}")
    if arguments.json:
        print_json({"files": files})
    return 0
