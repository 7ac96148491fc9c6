"""Time and memory of check_draws, as the draws and the coordinates grow.

python -m benchmarks.scaling [--small]
"""

import argparse
import timeit
import tracemalloc
from statistics import median
from typing import Any

import numpy as np

import conjucheck as cc
from benchmarks.zoo import autoregressive

SIZES = [(1, 10_000), (1, 100_000), (1, 1_000_000), (10, 1_000), (10, 10_000), (100, 1_000), (1_000, 1_000)]


def correlated_draws(coordinates: int, draws: int) -> Any:
    """A Gaussian with every pair correlated, so that each entry is scored twice: alone and given others."""
    precision = np.eye(coordinates) + 1 / coordinates
    exact = cc.analytic.linear_regression(np.empty((0, coordinates)), [], sigma=1, m=0, precision=precision)
    scores = autoregressive(np.random.default_rng(1), 0.4, (coordinates, 4, draws))
    return {"w": np.moveaxis(scores, 0, -1) @ np.linalg.cholesky(np.linalg.inv(precision)).T}, exact


def measure(coordinates: int, draws: int) -> Any:
    sampled, exact = correlated_draws(coordinates, draws)
    seconds = median(timeit.repeat(lambda: cc.check_draws(sampled, exact), number=1, repeat=3))
    tracemalloc.start()
    verdict = cc.check_draws(sampled, exact).verdict
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    values = sampled["w"]
    print(
        f"| {coordinates:,} | 4 × {draws:,} | {verdict} | {seconds:.3f} | {seconds / values.size * 1e9:.0f} "
        f"| {peak / 1e6:.1f} | {peak / values.nbytes:.1f} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--small", action="store_true", help="only sizes of up to 400,000 values")
    small = parser.parse_args().small
    print("| coordinates | draws | verdict | seconds | ns a value | peak MB | peak / draws |")
    print("|---|---|---|---|---|---|---|")
    for coordinates, draws in SIZES:
        if not small or coordinates * draws <= 100_000:
            measure(coordinates, draws)


if __name__ == "__main__":
    main()
