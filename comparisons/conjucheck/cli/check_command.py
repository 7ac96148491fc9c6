"""`conjucheck check PROBLEM FILE...`"""

import argparse
from pathlib import Path

from conjucheck.cli.options import PROBLEM_HELP, REPEATED, add_out, pairs
from conjucheck.cli.output import finish, save_report, say_notes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("problem", metavar="PROBLEM", help=PROBLEM_HELP)
    parser.add_argument(
        "files",
        metavar="FILE",
        nargs="+",
        type=Path,
        help="ArviZ netCDF, CmdStan CSV, CODA, Cobaya, a plain table or .npz",
    )
    parser.add_argument(
        "--var",
        metavar="THEIRS=OURS",
        help="the file's name for a variable; OURS may also be .weight, .log_weight or .unused",
        **REPEATED,
    )
    parser.add_argument(
        "--warmup", metavar="N", type=int, default=0, help="leave out N more draws at the start of each chain"
    )
    parser.add_argument(
        "--tolerance", type=float, default=0.2, help="the error that a pass rules out, in sds (default 0.2)"
    )
    parser.add_argument(
        "--approximate", action="store_true", help="fail only an error beyond the tolerance, as for ADVI"
    )
    parser.add_argument(
        "--independent", action="store_true", help="the draws of one run are independent: judge at full power"
    )
    parser.add_argument("--alpha", type=float, default=1e-3, help="the false-alarm rate (default 0.001)")
    add_out(parser)


def execute(arguments: argparse.Namespace) -> int:
    from conjucheck.cli.model_file import problem_named
    from conjucheck.sampler_checks.draws import check_files

    problem, renames = problem_named(arguments.problem), pairs(arguments.var, "THEIRS=OURS")
    settings = {"tolerance": arguments.tolerance, "alpha": arguments.alpha}
    settings |= {name: True for name in ("approximate", "independent") if getattr(arguments, name)}
    result = check_files(problem, arguments.files, renames, warm_up=arguments.warmup, **settings)
    say_notes(result.details["notes"])
    if arguments.out:
        save_report([result], arguments.out, **settings)
    return finish([result], as_json=arguments.json, **settings)
