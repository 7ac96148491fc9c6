"""How often check_draws fails right draws, and how often it catches small faults.

python -m benchmarks.false_alarms [ROW ...] [--runs N] [--alpha A]
python -m benchmarks.false_alarms --power [--runs N]
python -m benchmarks.false_alarms --wrong-weights [--runs N]
"""

import argparse
import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import stats

import conjucheck as cc
from benchmarks import zoo
from benchmarks.right_draws import KINDS, WEIGHTED, normal_gamma
from benchmarks.weighted_draws import (
    Method,
    Run,
    delta_error,
    importance,
    log_ratio,
    nested,
    reweighted,
    skilling_error,
    smc,
    together,
)
from conjucheck.sampler_checks.judge.evidence import TOLERANCE, as_estimate, judge_evidence
from conjucheck_arguments import Array

ALPHA = 1e-3
ROWS = KINDS | WEIGHTED


@dataclass(frozen=True)
class Evidence:
    """Estimates of a log evidence that is 0. They go straight to the judge behind `verify_evidence`."""

    about: str
    method: Method
    count: int = 1
    error: Callable[[Run], float] | None = None
    runs: int = 2_000
    single_weights: bool = False
    """Whether each weight is an estimate, and not their mean."""

    def verdict(self, rng: np.random.Generator, alpha: float) -> str:
        runs = [self.method(rng) for _ in range(self.count)]
        logs = runs[0].log_weights if self.single_weights else [run.log_evidence for run in runs]
        estimate = as_estimate(logs, self.error and list(map(self.error, runs)))
        assert estimate
        return judge_evidence(estimate, 0, 0, alpha, TOLERANCE).verdict


EVIDENCE = {
    "evidence-importance": Evidence("1,000 draws, with their error", importance(1_000, 3), error=delta_error),
    "evidence-nested": Evidence(
        "100 live points, with √(H/n)", nested(100), error=partial(skilling_error, live=100)
    ),
    "evidence-smc-runs": Evidence("5 runs of 100 particles", smc(100, 2), 5, runs=1_000),
    "evidence-biased": Evidence(
        "50 runs of 30 draws, biased by 3 errors", importance(30, 2, entries=8), 50, runs=500
    ),
    "evidence-skewed": Evidence(
        "1,000 single weights from N(0, 0.75²), 10 entries",
        importance(1_000, 0.75, entries=10),
        single_weights=True,
    ),
}


def verdicts(name: str, runs: int, alpha: float = ALPHA, seed: int = 1) -> Counter[str]:
    """Seeded by the row's name, so that it can be run alone."""
    rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
    if name in EVIDENCE:
        return Counter(EVIDENCE[name].verdict(rng, alpha) for _ in range(runs))
    exact = ROWS[name].exact()
    return Counter(
        cc.check_draws(draws, exact, alpha, seed=run).verdict
        for run, draws in enumerate(ROWS[name].each_run(rng, runs))
    )


def alarms(names: list[str], runs: int | None, alpha: float, seed: int) -> None:
    print(f"Right draws at alpha {alpha:g} and tolerance 0.2. A count is allowed up to its 99% point.\n")
    print("| row | draws | runs | false alarms | allowed | pass |\n|---|---|---|---|---|---|")
    for name in names:
        row = EVIDENCE.get(name) or ROWS[name]
        count = runs or row.runs
        found, allowed = verdicts(name, count, alpha, seed), stats.binom.isf(0.01, count, alpha)
        print(
            f"| {name} | {row.about} | {count:,} | {found['fail']} | {allowed:.0f} "
            f"| {found['pass'] / count:.1%} |",
            flush=True,
        )


class Fault(NamedTuple):
    name: str
    make: Callable[[], dict[str, Array]]
    tolerance: float = 0.2
    exact: Callable[[], cc.Solution] = zoo.standard_normal
    independent: bool = False


def faults(rng: np.random.Generator) -> list[Fault]:
    def scores(*shape: int) -> Array:
        return zoo.autoregressive(rng, 0.4, shape)

    def unpaired() -> dict[str, Array]:
        draws = normal_gamma(*scores(2, 4, 10_000))
        return {"lam": draws["lam"], "mu": np.roll(draws["mu"], 1, axis=0)}

    def fresh(chains: int, shift: float = 0, sd: float = 1) -> Callable[[], dict[str, Array]]:
        return lambda: {"mu": rng.normal(shift, sd, (chains, 4_000 // chains))}

    return [
        Fault("none", lambda: {"mu": scores(4, 1_000)}),
        Fault("shift of 0.15 sd", lambda: {"mu": scores(4, 1_000) + 0.15}),
        Fault("sd 10% too wide", lambda: {"mu": scores(4, 1_000) * 1.1}),
        Fault("none", lambda: {"mu": scores(4, 10_000)}, 0.05),
        Fault("none (NormalGamma)", lambda: normal_gamma(*scores(2, 4, 10_000)), 0.05, zoo.midge),
        Fault("shift of 0.05 sd", lambda: {"mu": scores(4, 10_000) + 0.05}, 0.05),
        Fault("sd 5% too wide", lambda: {"mu": scores(4, 10_000) * 1.05}, 0.05),
        Fault("sd 5% too narrow", lambda: {"mu": scores(4, 10_000) * 0.95}, 0.05),
        Fault("dependence destroyed (NormalGamma)", unpaired, 0.05, zoo.midge),
        Fault("variance 1% too large", lambda: {"mu": scores(4, 250_000) * 1.01**0.5}, 0.05),
        Fault("shift of 0.15 sd", lambda: {"mu": scores(1, 4_000) + 0.15}),
        *(Fault("no autocorrelation, shift of 0.15 sd", fresh(chains, 0.15)) for chains in (4, 2)),
        *(
            Fault(f"no autocorrelation, {name}", make, independent=independent)
            for name, make in [
                ("none", fresh(1)),
                ("shift of 0.15 sd", fresh(1, 0.15)),
                ("sd 10% too wide", fresh(1, sd=1.1)),
                ("shift of 0.5 sd", fresh(1, 0.5)),
            ]
            for independent in (False, True)
        ),
    ]


def power(runs: int, seed: int) -> None:
    print(f"Autocorrelation 0.4 unless stated, alpha {ALPHA:g}\n")
    print("| fault | draws | tolerance | runs | fail | pass | inconclusive |\n|---|---|---|---|---|---|---|")
    for fault in faults(np.random.default_rng(seed)):
        exact, (chains, draws) = fault.exact(), fault.make()["mu"].shape
        count = runs if draws <= 10_000 else max(runs // 10, 1)
        found = Counter(
            cc.check_draws(fault.make(), exact, ALPHA, fault.tolerance, independent=fault.independent).verdict
            for _ in range(count)
        )
        size = f"{chains} × {draws:,}" + ", independent=True" * fault.independent
        shares = " | ".join(f"{found[verdict] / count:.1%}" for verdict in ("fail", "pass", "inconclusive"))
        print(f"| {fault.name} | {size} | {fault.tolerance} | {count:,} | {shares} |", flush=True)


def wrong_weights(runs: int, seed: int) -> None:
    rng, exact = np.random.default_rng(seed), {"w": stats.norm([0, 0])}
    wide, climbed = importance(1_000, 1.5, 0.5), nested(500)
    cases = {
        "ignored": (reweighted(wide, lambda run: 0 * run.log_weights), 4),
        "not divided by the proposal": (reweighted(wide, lambda run: -np.sum(run.draws**2, axis=1) / 2), 4),
        "raised to the power 0.8": (reweighted(wide, lambda run: 0.8 * run.log_weights), 4),
        "the proposal's sd taken as 1.3": (reweighted(wide, lambda run: log_ratio(run.draws, 1.3, 0.5)), 4),
        "tilted by 0.2 sd": (reweighted(wide, lambda run: run.log_weights + 0.2 * run.draws[:, 0]), 4),
        "tilted by 0.1 sd": (reweighted(wide, lambda run: run.log_weights + 0.1 * run.draws[:, 0]), 4),
        "of the wrong sign": (reweighted(wide, lambda run: -run.log_weights), 4),
        "zero above 2 sd": (
            reweighted(wide, lambda run: np.where(run.draws[:, 0] > 2, -np.inf, run.log_weights)),
            4,
        ),
        "nested: volumes shrink 20% too fast": (
            reweighted(climbed, lambda run: run.log_weights - 0.2 * np.arange(len(run.draws)) / 500),
            1,
        ),
    }
    print("| weights | runs | fail | pass | inconclusive |\n|---|---|---|---|---|")
    for fault, (method, count) in cases.items():
        found = Counter(
            cc.check_draws(together([method(rng) for _ in range(count)]), exact).verdict for _ in range(runs)
        )
        print(
            f"| {fault} | {runs:,} | {found['fail']} | {found['pass']} | {found['inconclusive']} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    names = [*ROWS, *EVIDENCE]
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"default: all of {', '.join(names)}")
    parser.add_argument("--power", action="store_true", help="the table of faults instead")
    parser.add_argument("--wrong-weights", action="store_true", help="the table of faults in weights instead")
    parser.add_argument("--runs", type=int, help="default: each row's own")
    parser.add_argument("--alpha", type=float, default=ALPHA, help="for the false alarms")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if unknown := [name for name in options.rows if name not in names]:
        parser.error(f"no row is named {unknown[0]}")
    if options.power:
        power(options.runs or 1_000, options.seed)
    elif options.wrong_weights:
        wrong_weights(options.runs or 100, options.seed)
    else:
        alarms(options.rows or names, options.runs, options.alpha, options.seed)


if __name__ == "__main__":
    main()
