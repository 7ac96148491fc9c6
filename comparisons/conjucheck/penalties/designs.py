"""What the regression rows need to know of their data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import conjucheck_arguments as check
from conjucheck.penalties.agreement import Paths
from conjucheck_arguments import Array

FACTORS = np.logspace(-3, 3, 13)
"""A path of prior strengths, as multiples of the one given."""
GIVEN = len(FACTORS) // 2
FADING = np.linspace(0, 1, 9) ** 2
"""A path for a flat prior, which is where a proper one ends as it fades."""


@dataclass(frozen=True)
class Design:
    X: Array
    y: Array
    labels: list[str]

    @property
    def column_sizes(self) -> Array:
        sizes = np.sqrt(np.mean(self.X**2, axis=0))
        return np.where(sizes > 0, sizes, 1.0)

    @property
    def units(self) -> Array:
        """The weight with which each column alone would match the spread of y."""
        return (np.std(self.y) or np.abs(self.y).max() or 1.0) / self.column_sizes

    @property
    def condition(self) -> float:
        """Of XᵀX, with the columns in like units."""
        with np.errstate(over="ignore"):
            return float(np.linalg.cond(self.X / self.column_sizes) ** 2)

    def paths(self, axis: str, strengths: Array, given: int, found: dict[str, Array], **more: Any) -> Paths:
        return Paths(axis, strengths, given, self.labels, found, self.units, self.condition, **more)

    def shared_precision(self, precision: Any, otherwise: str) -> tuple[float, Any]:
        """The one precision that scikit-learn gives all weights, and a mask of the free intercept."""
        matrix = check.gaussian_prior(0.0, precision, self.X.shape[1])[1]
        diagonal = np.diag(matrix)
        intercept = (diagonal == 0) & np.all(self.X == 1, axis=0)
        if not diagonal.any() or not np.array_equal(matrix, diagonal.max() * np.diag(~intercept)):
            raise ValueError(
                "precision must be one positive number for all weights, but for 0 on a column of ones. "
                f"For {otherwise}"
            )
        return float(diagonal.max()), intercept


def design(X: Any, y: Any) -> Design:
    """With no `y`, the first argument is the data of a constant model, whose one weight is the mean."""
    labels: list[str] | None
    if y is None:
        responses = check.observations("x", X)
        rows, labels = np.ones((len(responses), 1)), ["mu"]
    else:
        (rows, responses), labels = check.design(X, y), check.column_labels(X)
    if not len(responses):
        raise ValueError(f"{'x' if y is None else 'y'} is empty, so there is no loss to minimise")
    return Design(rows, responses, labels or [f"w[{i}]" for i in range(rows.shape[1])])


def weights_of(estimator: Any, intercept: Any) -> Array:
    """A fitted estimator's weights, with its intercept back in the place that the mask gives."""
    weights = np.empty(len(intercept))
    weights[~intercept], weights[intercept] = np.ravel(estimator.coef_), estimator.intercept_
    return weights
