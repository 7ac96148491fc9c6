"""The power, the false alarms and the cost of `check_kernel`.

python -m benchmarks.kernels {power,slight,alarms,cost} [--runs N] [--alpha A] [--chains N] [--only TEXT]
"""

import argparse
import time
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

import conjucheck as cc
from benchmarks.kernel_steps import (
    birth_and_death,
    metropolis,
    normal_model,
    rotation,
    schools_model,
    stretch,
    walk_on,
)
from benchmarks.zoo import ZOO

NORMAL = {"x": stats.norm()}
Case = tuple[str, Any, Any, dict[str, Any]]


def faults() -> Iterator[Case]:
    for specimen in ZOO:
        if specimen.in_one_step:
            yield (
                specimen.fault,
                partial(specimen.step, faulty=True),
                specimen.exact(),
                {"init": specimen.init},
            )


def slight_faults() -> Iterator[Case]:
    step = partial(metropolis, variance=1.01)
    yield "Metropolis for a variance 1% off, a million chains", step, NORMAL, {"chains": 10**6}
    model, step = normal_model()
    yield "Model: Gibbs shape short by a half", partial(step, slip="shape"), model, {}
    yield "Model: a conditional 10% too wide", partial(step, slip="wide"), model, {}
    problem = cc.problem("diabetes_selection")
    step = partial(birth_and_death(problem.inputs), slip="count")
    yield "Birth and death, with k for k + 1", step, problem.exact(), {}


def right_kernels() -> Iterator[Case]:
    yield "Claim: Metropolis", metropolis, NORMAL, {}
    yield "Claim: 0.4% accepted", partial(metropolis, scale=300), NORMAL, {}
    yield "Claim: steps of 0.02 sd", partial(metropolis, scale=0.02), NORMAL, {}
    yield "Claim: creeps up, seldom jumps down", rotation, NORMAL, {}
    yield "Claim: one uniform for all chains", partial(metropolis, shared=True), NORMAL, {}
    yield "Solution: Gibbs on midge", partial(ZOO[-1].step, faulty=False), ZOO[-1].exact(), {}
    problem = cc.problem("diabetes_selection")
    yield "Solution: birth and death", birth_and_death(problem.inputs), problem.exact(), {}
    yield "Ensemble: stretch move", stretch, {"x": stats.norm(np.zeros(3))}, {"group": 16}
    target = cc.problem("midge").target()
    yield "Target: random walk on midge", walk_on(target, np.array([0.7, 0.07])), target, {}
    model, step = normal_model()
    yield "Model: Gibbs on a mean and a precision", step, model, {}
    model, step = schools_model(0.05, 0.05)
    yield "Model: Gibbs on eight schools, vague prior", step, model, {}


def count(cases: Iterator[Case], options: argparse.Namespace) -> None:
    columns = ("fail", "inconclusive", "pass")
    print(f"{options.runs} runs of {options.chains:,} chains, at alpha {options.alpha:g}\n")
    print(f"| kernel | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    for label, step, on, own in cases:
        if options.only in label:
            settings = {"chains": options.chains, "alpha": options.alpha, **own}
            results = (cc.check_kernel(step, on, seed=seed, **settings) for seed in range(options.runs))
            found = Counter(str(result.verdict) for result in results)
            print(f"| {label} | {' | '.join(str(found[column]) for column in columns)} |", flush=True)


def cost(runs: int) -> None:
    """The step hands back stored exact draws, so all the time is the check's own."""
    print("| posterior | check_kernel | check_draws, 4 × 12,500 |\n|---|---|---|")
    rng = np.random.default_rng(0)
    for name in ("horse_kicks", "midge", "diabetes"):
        exact = cc.problem(name).exact()
        seconds = np.zeros((runs, 2))
        for seed, row in enumerate(seconds):
            stored = iter([exact.sample(10_000, rng) for _ in range(10)])
            draws = {key: x.reshape(4, -1, *x.shape[1:]) for key, x in exact.sample(50_000, rng).items()}
            checks = (
                partial(cc.check_kernel, lambda *_, stored=stored: next(stored), exact, seed=seed),
                partial(cc.check_draws, draws, exact),
            )
            for place, check in enumerate(checks):
                start = time.process_time()
                check()
                row[place] = time.process_time() - start
        print(f"| {name} | {' | '.join(f'{1000 * each:.0f} ms' for each in np.median(seconds, axis=0))} |")


def main() -> None:
    studies = {"power": faults, "slight": slight_faults, "alarms": right_kernels}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study", choices=[*studies, "cost"])
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--alpha", type=float, default=1e-3)
    parser.add_argument("--chains", type=int, default=10_000)
    parser.add_argument("--only", default="", help="the kernels whose label holds this text")
    options = parser.parse_args()
    if options.study == "cost":
        cost(options.runs)
    else:
        count(studies[options.study](), options)


if __name__ == "__main__":
    main()
