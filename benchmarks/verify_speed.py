"""Times `verify` against `pm.sample`, with its defaults, on the same models.

    python benchmarks/verify_speed.py [--problems NAME ...] [--repeats N] [--draws N]

Every run gets a freshly built model, so both sides pay for turning it into a log density. Each runs once
beforehand, so that imports are done and the sampler's compiled code is cached.
"""

import argparse
import logging
import statistics
import time
from collections.abc import Callable
from typing import Any

import pymc as pm

import conjucheck as cc


def median_seconds(job: Callable[..., Any], problem: Any, repeats: int) -> float:
    times = []
    for _ in range(repeats):
        model = problem.model()
        start = time.perf_counter()
        job(model)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure(problem: Any, repeats: int, draws: int) -> Any:
    exact = problem.exact()

    def verify(model: Any) -> Any:
        result = cc.verify(model, exact)
        if not result:
            raise SystemExit(f"{problem.name}: {result}")

    def sample(model: Any) -> Any:
        pm.sample(draws=draws, tune=draws, model=model, random_seed=0, progressbar=False)

    verify(problem.model())
    sample(problem.model())
    return median_seconds(verify, problem, repeats), median_seconds(sample, problem, repeats)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--problems", nargs="+", default=["coin", "horse_kicks", "midge", "diabetes"])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--draws", type=int, default=1000)
    arguments = parser.parse_args()
    logging.getLogger("pymc").setLevel(logging.ERROR)
    print(f"PyMC {pm.__version__}, median of {arguments.repeats}\n")
    print("| problem | verify | pm.sample | ratio |\n|---|---|---|---|")
    for name in arguments.problems:
        verify, sample = measure(cc.problem(name), arguments.repeats, arguments.draws)
        print(f"| {name} | {verify:.3f} s | {sample:.2f} s | {sample / verify:.0f}× |", flush=True)


if __name__ == "__main__":
    main()
