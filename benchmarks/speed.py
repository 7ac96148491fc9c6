"""`conjucheck run` beside a plain PyMC script, as whole processes, with empty caches and then with full ones.

python benchmarks/speed.py           eight problems
python benchmarks/speed.py --tests   also `pytest`, from empty caches

The two take turns, and each figure is the median of the runs. Processor time and memory (the peak of the
proportional set size) are summed over the process and its children, which works on Linux only.
"""

import argparse
import os
import sys
import tempfile
import time
from contextlib import suppress
from importlib.metadata import version
from itertools import count
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

HERE = Path(__file__).resolve().parents[1]
CONJUCHECK = [sys.executable, "-m", "conjucheck"]
PLAIN = [sys.executable, str(HERE / "benchmarks" / "plain_pymc.py")]
PYTEST = [sys.executable, "-m", "pytest"]
EIGHT = ["coin", "bernoulli", "placenta_previa", "poll", "horse_kicks", "midge", "newcomb", "diabetes"]
PACKAGES = ("analytic", "comparisons", "models")
STATES = ("cold", "warm")


class Cost(NamedTuple):
    seconds: float
    processor_seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s ({self.processor_seconds:.1f} s of processor), {self.megabytes:,.0f} MB"


def measure(command: list[str], folder: str) -> Cost:
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(str(HERE / name) for name in PACKAGES),
        "CONJUCHECK_CACHE": f"{folder}/conjucheck",
        "NUMBA_CACHE_DIR": f"{folder}/numba",
        "PYTENSOR_FLAGS": f"base_compiledir={folder}/pytensor",
    }
    log = Path(folder) / "output.txt"
    start, peak, busy = time.perf_counter(), 0, {}
    with log.open("w") as output:
        place = HERE if command is PYTEST else folder
        process = psutil.Popen(command, cwd=place, env=environment, stdout=output, stderr=output)
    for look in count():
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            busy |= {member.pid: sum(member.cpu_times()[:2]) for member in family}
            # This takes long enough to slow a program that uses every core, so it is done less often.
            if look % 3 == 0:
                peak = max(peak, sum(member.memory_full_info().pss for member in family))
        with suppress(psutil.TimeoutExpired):
            status = process.wait(0.2)
            break
    if status:
        raise SystemExit(f"{log.read_text()}\n{' '.join(command)} exited with {status}")
    return Cost(time.perf_counter() - start, sum(busy.values()), peak / 1e6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tests", action="store_true")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", nargs="+", metavar="NAME", help="these checks alone")
    options = parser.parse_args()
    names = options.only or EIGHT
    programs = [
        ("plain script", [*PLAIN, *names], STATES),
        ("conjucheck run", [*CONJUCHECK, "run", *names], STATES),
    ]
    tests = [("pytest", PYTEST, STATES[:1])] * options.tests

    costs: dict[tuple[str, str], list[Cost]] = {}
    for _ in range(options.runs):
        for name, command, states in (*programs, *tests):
            with tempfile.TemporaryDirectory() as folder:
                for state in states:
                    costs.setdefault((name, state), []).append(cost := measure(command, folder))
                    print(f"{name}, {state}: {cost}", file=sys.stderr)

    medians = {key: Cost(*map(median, zip(*runs, strict=True))) for key, runs in costs.items()}
    print(f"{len(names)} checks on {os.cpu_count()} cores, the median of {options.runs}\n")
    print("| PyMC | caches | plain script | `conjucheck run` | times faster |\n|---|---|---|---|---|")
    for state in STATES:
        theirs, ours = (medians[name, state] for name, *_ in programs)
        print(f"| {version('pymc')} | {state} | {theirs} | {ours} | {theirs.seconds / ours.seconds:.1f} |")
    if options.tests:
        print(f"\npytest, cold: {medians['pytest', 'cold']}")


if __name__ == "__main__":
    main()
