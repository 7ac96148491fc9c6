"""The cost of the mode against that of the whole posterior, on the same PyMC models.

    python benchmarks/map_cost.py [--draws 10000] [PROBLEM ...]

NUTS is timed once its model is compiled and cached, which flatters it. find_map is timed from the bare model.
"""

import argparse
from collections.abc import Callable
from statistics import median
from time import perf_counter
from typing import Any

import conjucheck as cc
from conjucheck.sampling.posterior import sample_posterior


def seconds(job: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    """The median of three, after one more, so that imports and compiling are left out."""
    times = []
    for _ in range(4):
        start = perf_counter()
        job(*arguments, **options)
        times.append(perf_counter() - start)
    return median(times[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("problems", nargs="*", default=["coin", "midge", "diabetes", "wide_regression"])
    parser.add_argument("--draws", type=int, default=10_000, help="in each of 4 chains")
    arguments = parser.parse_args()
    print(f"| problem | dimensions | find_map | NUTS, 4×{arguments.draws:,} | ratio |\n|---|---|---|---|---|")
    for name in arguments.problems:
        target = cc.problem(name).target()
        mode = seconds(cc.find_map, target.model)
        posterior = seconds(sample_posterior, target, draws=arguments.draws, seed=1)
        print(f"| {name} | {target.dim} | {mode:.3f} s | {posterior:.3f} s | {posterior / mode:.1f} |")


if __name__ == "__main__":
    main()
