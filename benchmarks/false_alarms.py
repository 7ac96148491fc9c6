"""How often check_draws fails right draws, and how often it catches small faults.

python -m benchmarks.false_alarms [--part alarms|power] [--autocorrelation R ...] [--runs N]
"""

import argparse
from collections import Counter
from collections.abc import Callable

import numpy as np
from scipy import special, stats

import conjucheck as cc
from benchmarks import zoo
from conjucheck_arguments import Array

ALPHA = 1e-3


def from_scores(exact: cc.Solution, lam_score: Array, mu_score: Array) -> dict[str, Array]:
    """The NormalGamma draws that have these normal scores."""
    p = exact.parameters
    lam = special.gammaincinv(p["a"], special.ndtr(lam_score)) / p["b"]
    return {"lam": lam, "mu": p["m"] + mu_score / np.sqrt(p["kappa"] * lam)}


def tally(
    make: Callable[[], dict[str, Array]], exact: cc.Solution, runs: int, tolerance: float = 0.2
) -> Counter[str]:
    return Counter(cc.check_draws(make(), exact, ALPHA, tolerance).verdict for _ in range(runs))


def alarms(autocorrelations: list[float], runs: int, seed: int) -> None:
    exact = zoo.midge()
    print(f"Right draws of a NormalGamma, 4 × 1,000, alpha {ALPHA:g}, tolerance 0.2\n")
    print("| autocorrelation | runs | false alarms | rate | 95% interval | pass | inconclusive |")
    print("|---|---|---|---|---|---|---|")
    for rho in autocorrelations:
        rng = np.random.default_rng([seed, round(1000 * (1 + rho))])
        found = tally(
            lambda r=rho, g=rng: from_scores(exact, *zoo.autoregressive(g, r, (2, 4, 1000))), exact, runs
        )
        low, high = stats.binomtest(found["fail"], runs).proportion_ci()
        print(
            f"| {rho:g} | {runs:,} | {found['fail']} | {found['fail'] / runs:.2%} | {low:.3%}–{high:.3%} "
            f"| {found['pass'] / runs:.1%} | {found['inconclusive'] / runs:.1%} |",
            flush=True,
        )


def power(runs: int, seed: int) -> None:
    rng, normal, midge = np.random.default_rng(seed), zoo.standard_normal(), zoo.midge()

    def scores(*shape: int) -> Array:
        return zoo.autoregressive(rng, 0.4, shape)

    def unpaired() -> dict[str, Array]:
        draws = from_scores(midge, *scores(2, 4, 10_000))
        return {"lam": draws["lam"], "mu": np.roll(draws["mu"], 1, axis=0)}

    cases = [
        ("none", normal, 1_000, 0.2, lambda: {"mu": scores(4, 1_000)}),
        ("shift of 0.15 sd", normal, 1_000, 0.2, lambda: {"mu": scores(4, 1_000) + 0.15}),
        ("sd 10% too wide", normal, 1_000, 0.2, lambda: {"mu": scores(4, 1_000) * 1.1}),
        ("none", normal, 10_000, 0.05, lambda: {"mu": scores(4, 10_000)}),
        ("none (NormalGamma)", midge, 10_000, 0.05, lambda: from_scores(midge, *scores(2, 4, 10_000))),
        ("shift of 0.05 sd", normal, 10_000, 0.05, lambda: {"mu": scores(4, 10_000) + 0.05}),
        ("sd 5% too wide", normal, 10_000, 0.05, lambda: {"mu": scores(4, 10_000) * 1.05}),
        ("sd 5% too narrow", normal, 10_000, 0.05, lambda: {"mu": scores(4, 10_000) * 0.95}),
        ("dependence destroyed (NormalGamma)", midge, 10_000, 0.05, unpaired),
        ("variance 1% too large", normal, 250_000, 0.05, lambda: {"mu": scores(4, 250_000) * 1.01**0.5}),
    ]
    print(f"Autocorrelation 0.4, alpha {ALPHA:g}\n")
    print("| fault | draws | tolerance | runs | fail | pass | inconclusive |\n|---|---|---|---|---|---|---|")
    for fault, exact, draws, tolerance, make in cases:
        count = runs if draws <= 10_000 else max(runs // 10, 1)
        found = tally(make, exact, count, tolerance)
        shares = " | ".join(f"{found[verdict] / count:.1%}" for verdict in ("fail", "pass", "inconclusive"))
        print(f"| {fault} | 4 × {draws:,} | {tolerance} | {count:,} | {shares} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--part", choices=["alarms", "power"], help="default: both")
    parser.add_argument("--autocorrelation", type=float, nargs="+", default=[0, 0.5, 0.9, 0.99])
    parser.add_argument("--runs", type=int, help="default: 10,000 for alarms and 1,000 for power")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if options.part != "power":
        alarms(options.autocorrelation, options.runs or 10_000, options.seed)
        print()
    if options.part != "alarms":
        power(options.runs or 1_000, options.seed)


if __name__ == "__main__":
    main()
