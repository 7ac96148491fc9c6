"""Times `derive` against `pm.sample`, with its defaults, on the same models, and prints a Markdown table.

    python benchmarks/derive_speed.py [--models NAME ...] [--only-derive] [--runs N]

Both sides end with every mean and standard deviation. Each run is measured in a fresh process, so the peak
memory is that of importing PyMC and deriving it. A short run beforehand caches the sampler's code.
"""

import argparse
import logging
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import numpy as np
import pymc as pm

import conjucheck as cc


def regression(rng: np.random.Generator) -> None:
    """Regression, 1,350 rows"""
    X = rng.normal(size=(1350, 6))
    y = rng.normal(X @ rng.normal(size=6))
    pm.Normal("y", X @ pm.Normal("w", 0, 10, shape=6), pm.HalfCauchy("sigma", 2.5), observed=y)


def schools(rng: np.random.Generator) -> None:
    """Eight schools"""
    theta = pm.Normal("mu", 0, 5) + pm.HalfCauchy("tau", 5) * pm.Normal("z", shape=8)
    pm.Normal("y", theta, [15, 10, 16, 11, 9, 11, 10, 18], observed=[28, 8, -3, 7, -1, 1, 18, 12])


def _intercepts(rng: np.random.Generator, mean: Any) -> None:
    group, x = rng.integers(85, size=900), rng.random(900) < 0.2
    y = rng.normal(rng.normal(1.5, 0.3, 85)[group] - 0.7 * x, 0.75)
    intercept = pm.Normal("intercept", mean, pm.HalfCauchy("tau", 1), shape=85)
    pm.Normal("y", intercept[group] + pm.Normal("slope", 0, 10) * x, pm.HalfCauchy("sigma", 1), observed=y)


def groups(rng: np.random.Generator) -> None:
    """85 groups, 900 rows"""
    _intercepts(rng, pm.Normal("mu", 0, 10))


def robust_groups(rng: np.random.Generator) -> None:
    """The same, with a Student-t prior on the mean"""
    _intercepts(rng, pm.StudentT("mu", nu=3, sigma=10))


MODELS = {build.__name__: build for build in (regression, schools, groups, robust_groups)}


def seconds(job: Callable[[], Any]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def measure(name: str, with_sampler: bool) -> tuple[str, list[float]]:
    logging.getLogger("pymc").setLevel(logging.ERROR)
    with pm.Model() as model:
        MODELS[name](np.random.default_rng(0))
    derive, methods = cc.derive, []

    def exact() -> None:
        solution = derive(model)
        methods.append(solution.formula.splitlines()[-2].split(" by ")[0])
        for variable in solution.net.conditionals:
            solution.marginal(variable).std()

    def sample(**options: int) -> None:
        pm.sample(model=model, random_seed=0, progressbar=False, **options).posterior.std()

    ours = seconds(exact)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    theirs = np.nan
    if with_sampler:
        sample(draws=5, tune=5, chains=1)
        theirs = seconds(sample)
    return methods[0], [ours, theirs, megabytes]


def row(name: str, with_sampler: bool, runs: int) -> str:
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        methods, figures = zip(*pool.map(measure, [name] * runs, [with_sampler] * runs), strict=True)
    ours, theirs, megabytes = np.median(figures, axis=0)
    return (
        f"| {MODELS[name].__doc__} | {methods[0]} | {ours:.1f} s | {theirs:.1f} s | {ours / theirs:.2f} "
        f"| {megabytes:.0f} MB |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--models", nargs="+", choices=list(MODELS), default=list(MODELS))
    parser.add_argument("--only-derive", action="store_true")
    parser.add_argument("--runs", type=int, default=3, help="each figure is their median")
    arguments = parser.parse_args()
    print("| model | integrated | `derive` | `pm.sample` | ratio | peak memory |\n|---|---|---|---|---|---|")
    for name in arguments.models:
        print(row(name, not arguments.only_derive, arguments.runs), flush=True)


if __name__ == "__main__":
    main()
