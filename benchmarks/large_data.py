"""The time of `cc.compare` on a thousand observations and on a million, once the family is compiled."""

import time
from statistics import median
from typing import Any

import numpy as np

import conjucheck as cc


def cases(n: int) -> dict[str, dict[str, Any]]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 3))
    return {
        "beta_bernoulli": dict(x=rng.integers(2, size=n), a=1, b=1),
        "dirichlet_categorical": dict(x=rng.integers(3, size=n), alpha=1),
        "gamma_poisson": dict(x=rng.poisson(3, n), a=1, b=1),
        "normal_gamma": dict(x=rng.normal(size=n), m=0, kappa=1, a=1, b=1),
        "normal_wishart": dict(x=X[:, :2], m=0, kappa=1, W=np.eye(2), nu=3),
        "linear_regression": dict(X=X, y=X @ [1, 2, 3] + rng.normal(size=n), sigma=1, precision=1),
    }


def seconds(family: str, inputs: dict[str, Any]) -> float:
    times = []
    for seed in range(6):
        start = time.perf_counter()
        result = cc.compare(family, **inputs, seed=seed)
        times.append(time.perf_counter() - start)
        if result.verdict != "pass":
            print(f"{family}, seed {seed}: {result.message}")
    return median(times[1:])


if __name__ == "__main__":
    few, many = cases(1_000), cases(1_000_000)
    for family in few:
        small, large = seconds(family, few[family]), seconds(family, many[family])
        print(f"{family}: {small:.2f} s for 1,000; {large:.2f} s for 1,000,000; ratio {large / small:.2f}")
