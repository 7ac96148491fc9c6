"""Times `derive` with `summary` against `pm.sample` with nutpie, and prints Markdown tables.

    python -m benchmarks.derive_speed [--models NAME ...] [--only-derive] [--scaling]

Each figure is of one run in a fresh process. A short run beforehand caches the sampler's code. "To the same
error" is how long NUTS would take, at its measured rate of effective draws after warm-up, to bound every mean
as sharply 99 times in 100. "Apart" is the largest difference of a mean, in NUTS's standard errors.
"""

import argparse
import logging
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import arviz as az
import numpy as np
import pymc as pm
from scipy.special import ndtri

import conjucheck as cc
from benchmarks import everyday_models as models

FIRST_GRADE = ["regression", "schools", "intercepts", "slopes", "level", "long_level"]
SECOND_GRADE = ["logistic", "poisson", "negative_binomial", "ordinal", "two_groups"]
SECOND_GRADE += ["glmm", "binomial_glmm", "hidden_markov", "arma"]
SIZES = {
    "categories": 1000,
    "rates": 10_000,
    "intercepts": 85,
    "slopes": 85,
    "level": 2000,
    "glmm": 100,
    "hidden_markov": 100,
}


def _derived(name: str, **size: int) -> tuple[pm.Model, cc.Solution, float]:
    logging.getLogger("pymc").setLevel(logging.ERROR)
    with pm.Model() as model:
        getattr(models, name)(np.random.default_rng(0), **size)
    derive, start = cc.derive, time.perf_counter()
    (exact := derive(model)).summary()
    return model, exact, time.perf_counter() - start


def speed(name: str, with_sampler: bool) -> str:
    model, exact, ours = _derived(name)
    row = f"| {getattr(models, name).__doc__} | {exact.error:.1g} | {ours:.1f} s |"
    if not with_sampler:
        return row
    settings: dict[str, Any] = {
        "model": model,
        "random_seed": 0,
        "progressbar": False,
        "nuts_sampler": "nutpie",
    }
    pm.sample(draws=5, tune=5, chains=1, **settings)
    start = time.perf_counter()
    draws = pm.sample(**settings).posterior
    theirs = time.perf_counter() - start

    def entries(of: Callable[[str], Any]) -> np.ndarray:
        return np.concatenate([np.ravel(of(rv.name)) for rv in model.free_RVs])

    effective = entries(lambda name: az.ess(draws, var_names=[name], method="mean")[name])
    gaps = entries(
        lambda name: (
            (draws[name].values.mean(axis=(0, 1)) - exact.marginal(name).mean()) / exact.marginal(name).std()
        )
    )
    # nutpie's clock leaves out compiling. A draw of warm-up is taken to cost as much as any other.
    sampling = (
        draws.attrs["sampling_time"]
        * draws.sizes["draw"]
        / (draws.sizes["draw"] + draws.attrs["tuning_steps"])
    )
    needed = sampling * (ndtri(0.005 / len(effective)) / exact.error) ** 2 / effective.min()
    to_the_same_error = f"{needed:.0f} s" if name in SECOND_GRADE else ""
    return f"{row} {theirs:.1f} s | {to_the_same_error} | {np.abs(gaps * effective**0.5).max():.1f} |"


def cost(name: str, size: int) -> str:
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    seconds = _derived(name, size=size)[2]
    added = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    return f"{size:,}: {seconds:.1f} s, {added / 1024:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--models", nargs="+", choices={*FIRST_GRADE, *SECOND_GRADE, *SIZES})
    parser.add_argument("--only-derive", action="store_true")
    parser.add_argument("--scaling", action="store_true", help="time and added memory at two sizes")
    arguments = parser.parse_args()
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        if arguments.scaling:
            for name in arguments.models or SIZES:
                costs = pool.map(cost, [name] * 2, [SIZES[name], 10 * SIZES[name]])
                print(f"| {name} | {' | '.join(costs)} |", flush=True)
            return
        print(
            "| model | `error` | `derive` | `pm.sample` | to the same error | apart |",
            "|---" * 6 + "|",
            sep="\n",
        )
        for name in arguments.models or FIRST_GRADE + SECOND_GRADE:
            print(pool.submit(speed, name, not arguments.only_derive).result(), flush=True)


if __name__ == "__main__":
    main()
