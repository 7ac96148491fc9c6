"""`conjucheck run`"""

import os
import tempfile
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from conjucheck.catalogue import FAMILIES, PROBLEMS
from conjucheck.checks.runner import finished
from conjucheck.cli.output import EXIT_STATUS, INTERRUPTED, print_json, say, verdict_line
from conjucheck.cli.run_tasks import Settings, broken
from conjucheck.penalties import EQUIVALENCES
from conjucheck.results.result import Result, Verdict, worst
from conjucheck_arguments import choice, positive, whole_number

_ALPHA = 1e-3
_MAX_DEFAULT_JOBS = 4


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="PROBLEM", help="problems or equivalences (default: all)")
    parser.add_argument(
        "--out", type=Path, default=Path("conjucheck-report"), metavar="DIR", help="default: %(default)s"
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: %(default)s")
    parser.add_argument(
        "--sampler", choices=("nutpie", "pymc"), default="nutpie", help="default: %(default)s"
    )
    parser.add_argument(
        "--tolerance",
        type=float,
        default=0.05,
        metavar="T",
        help="the error that a pass rules out, in posterior sds (default: %(default)s)",
    )
    parser.add_argument(
        "--jobs",
        type=int,
        default=min(os.cpu_count() or 1, _MAX_DEFAULT_JOBS),
        metavar="N",
        help="processes at a time (default here: %(default)s)",
    )


def execute(arguments: Namespace) -> int:
    known = [*PROBLEMS, *EQUIVALENCES]
    names = list(dict.fromkeys(_known(name, known) for name in arguments.names)) or known
    settings = Settings(
        whole_number("--seed", arguments.seed),
        arguments.sampler,
        float(positive("--tolerance", arguments.tolerance)),
        _ALPHA / max(1, sum(name in PROBLEMS for name in names)),
    )
    jobs = whole_number("--jobs", arguments.jobs, 1)
    _require_writable(arguments.out)

    done = _run(names, settings, jobs, arguments.json)
    results = [done.get(name, broken(name, "interrupted")) for name in names]

    from conjucheck.results.report import write_report

    document = write_report(
        results,
        arguments.out,
        seed=settings.seed,
        sampler=settings.sampler,
        tolerance=settings.tolerance,
        alpha=_ALPHA,
    )
    if arguments.json:
        print_json(document)
    tally = Counter(result.verdict for result in results)
    counts = ", ".join(f"{tally[verdict]} {verdict}" for verdict in Verdict if tally[verdict])
    say(f"{counts}. Report: {arguments.out / 'report.html'}", stderr=arguments.json)
    return INTERRUPTED if len(done) < len(names) else EXIT_STATUS[worst(tally)]


def _known(name: str, known: Sequence[str]) -> str:
    if name in FAMILIES and name not in known:
        problems = ", ".join(problem.name for problem in FAMILIES[name].problems)
        raise ValueError(f"{name} is a family, not a problem. Its problems are {problems}")
    return choice("problem", name, known)


def _require_writable(folder: Path) -> None:
    """Find out before the sampling, not after it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise ValueError(f"--out {folder} is not a folder that can be written: {error.strerror}") from None


def _run(names: Sequence[str], settings: Settings, jobs: int, as_json: bool) -> dict[str, Result]:
    """Everything that finished before any Ctrl-C."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress, SpinnerColumn, TimeElapsedColumn

    errors = Console(stderr=True, soft_wrap=True)
    lines = errors if as_json else Console(soft_wrap=True)
    columns = (
        SpinnerColumn(),
        "checking (a family's first run compiles it)",
        MofNCompleteColumn(),
        TimeElapsedColumn(),
    )
    progress = Progress(
        *columns, console=errors, transient=True, redirect_stdout=False, disable=not errors.is_terminal
    )
    task = progress.add_task("", total=len(names))
    done: dict[str, Result] = {}
    try:
        with closing(finished(_compile_order(names), settings, jobs)) as results:
            progress.start()
            for result in results:
                done[result.name] = result
                progress.stop()
                lines.print(verdict_line(result, max(map(len, names))))
                progress.advance(task)
                progress.start()
    except KeyboardInterrupt:
        say("Interrupted: keeping what has finished.", stderr=True)
    finally:
        progress.stop()
    return done


def _compile_order(names: Sequence[str]) -> list[str]:
    """One problem of each family first, so that two processes seldom compile the same model."""
    families = [PROBLEMS[name].family if name in PROBLEMS else name for name in names]
    return sorted(names, key=lambda name: families[: names.index(name)].count(families[names.index(name)]))
