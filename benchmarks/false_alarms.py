"""How often check_draws fails right draws, and how often it catches small faults.

python -m benchmarks.false_alarms [ROW ...] [--runs N] [--alpha A]
python -m benchmarks.false_alarms --power [--runs N]
"""

import argparse
import zlib
from collections import Counter
from collections.abc import Callable

import numpy as np
from scipy import stats

import conjucheck as cc
from benchmarks import zoo
from benchmarks.right_draws import HIDDEN, KINDS, normal_gamma
from conjucheck_arguments import Array

ALPHA = 1e-3
ROWS = KINDS | HIDDEN


def verdicts(name: str, runs: int, alpha: float = ALPHA, seed: int = 1) -> Counter[str]:
    """Seeded by the row's name, so that it can be run alone."""
    rng, exact = np.random.default_rng([seed, zlib.crc32(name.encode())]), ROWS[name].exact()
    return Counter(
        cc.check_draws(draws, exact, alpha, seed=run).verdict
        for run, draws in enumerate(ROWS[name].each_run(rng, runs))
    )


def alarms(names: list[str], runs: int | None, alpha: float, seed: int) -> None:
    print(f"Right draws at alpha {alpha:g} and tolerance 0.2. A count is allowed up to its 99% point.\n")
    print("| row | draws | runs | false alarms | allowed | pass |\n|---|---|---|---|---|---|")
    for name in names:
        count = runs or ROWS[name].runs
        found, allowed = verdicts(name, count, alpha, seed), stats.binom.isf(0.01, count, alpha)
        print(
            f"| {name} | {ROWS[name].about} | {count:,} | {found['fail']} | {allowed:.0f} "
            f"| {found['pass'] / count:.1%} |",
            flush=True,
        )


def tally(
    make: Callable[[], dict[str, Array]], exact: cc.Solution, runs: int, tolerance: float = 0.2
) -> Counter[str]:
    return Counter(cc.check_draws(make(), exact, ALPHA, tolerance).verdict for _ in range(runs))


def power(runs: int, seed: int) -> None:
    rng, normal, midge = np.random.default_rng(seed), zoo.standard_normal(), zoo.midge()

    def scores(*shape: int) -> Array:
        return zoo.autoregressive(rng, 0.4, shape)

    def unpaired() -> dict[str, Array]:
        draws = normal_gamma(*scores(2, 4, 10_000))
        return {"lam": draws["lam"], "mu": np.roll(draws["mu"], 1, axis=0)}

    cases = [
        ("none", normal, 1_000, 0.2, lambda: {"mu": scores(4, 1_000)}),
        ("shift of 0.15 sd", normal, 1_000, 0.2, lambda: {"mu": scores(4, 1_000) + 0.15}),
        ("sd 10% too wide", normal, 1_000, 0.2, lambda: {"mu": scores(4, 1_000) * 1.1}),
        ("none", normal, 10_000, 0.05, lambda: {"mu": scores(4, 10_000)}),
        ("none (NormalGamma)", midge, 10_000, 0.05, lambda: normal_gamma(*scores(2, 4, 10_000))),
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
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"default: all of {', '.join(ROWS)}")
    parser.add_argument("--power", action="store_true", help="the table of faults instead")
    parser.add_argument("--runs", type=int, help="default: each row's own")
    parser.add_argument("--alpha", type=float, default=ALPHA, help="for the false alarms")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if unknown := [name for name in options.rows if name not in ROWS]:
        parser.error(f"no row is named {unknown[0]}")
    if options.power:
        power(options.runs or 1_000, options.seed)
    else:
        alarms(options.rows or list(ROWS), options.runs, options.alpha, options.seed)


if __name__ == "__main__":
    main()
