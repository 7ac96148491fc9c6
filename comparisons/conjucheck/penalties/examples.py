"""Each row's built-in data, and the further checks that are shown beside it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from conjucheck import catalogue
from conjucheck.catalogue import datasets
from conjucheck.penalties.beta import near_a_half, towards_the_ends
from conjucheck.penalties.prediction import held_out, student_to_gaussian
from conjucheck.penalties.shrinkage import shrinkage
from conjucheck.penalties.sparse import lp
from conjucheck.results.result import Result


@dataclass(frozen=True)
class RowExample:
    source: str
    inputs: Callable[[], dict[str, Any]]
    asides: tuple[Callable[[], Result], ...] = ()


def _diabetes(*asides: Callable[[], Result], **prior: Any) -> RowExample:
    def inputs() -> dict[str, Any]:
        X, y = datasets.diabetes()
        return {"X": X, "y": y, "sigma": 54.0, **prior}

    return RowExample(datasets.DIABETES_SOURCE, inputs, asides)


def _first_problem(family: str, **prior: Any) -> RowExample:
    problem = catalogue.family(family).problems[0]
    return RowExample(problem.source, lambda: problem.inputs | prior)


def _lp_at(p: float) -> Result:
    """At p = 1 and p = 2 there is a closed form. The plots would repeat those of lasso and ridge."""
    return replace(lp(**EXAMPLES["lp"].inputs() | {"p": p}), name=f"p = {p:g}", _panels=tuple)


EXAMPLES = {
    "least_squares": _diabetes(held_out, student_to_gaussian),
    "ridge": _diabetes(precision=100.0**-2),
    # The prior expects the ten weights to have a correlation of ½.
    "tikhonov": _diabetes(precision=np.linalg.inv(100.0**2 * (np.eye(10) + 1) / 2)),
    "lasso": _diabetes(shrinkage, scale=50.0),
    "lp": _diabetes(partial(_lp_at, 1), partial(_lp_at, 2), scale=100.0, p=1.5),
    "cross_entropy": _first_problem("logistic_regression", precision=0.0),
    "logistic_ridge": _first_problem("logistic_regression", precision=10.0**-2),
    "beta33": RowExample(
        catalogue.problem("bernoulli").source,
        lambda: {"successes": 2, "trials": 10},
        (near_a_half, towards_the_ends),
    ),
    "kernel_ridge": _first_problem("gaussian_process"),
}
