"""Weak priors for users who give none.

No fixed prior is weak in every unit of measurement, so these take their units from the data. Each
weighs about a hundredth of one observation.
"""

from typing import Any

import numpy as np

from conjucheck.catalogue.records import Inputs

WEIGHT = 0.01


def typical(values: Any) -> Any:
    """The mean over the rows of something positive, or 1 where the data gives no scale."""
    values = np.asarray(values, dtype=float)
    mean = values.mean(axis=0) if len(values) else np.ones(values.shape[1:])
    return np.where(mean > 0, mean, 1.0)[()]


def centre(x: Any) -> Any:
    x = np.asarray(x, dtype=float)
    return x.mean(axis=0) if len(x) else np.zeros(x.shape[1:])[()]


def variance(x: Any, around: Any = None) -> Any:
    return typical((np.asarray(x, dtype=float) - (centre(x) if around is None else np.asarray(around))) ** 2)


def gamma(per_observation: Any, shape: float = 1.0) -> dict[str, Any]:
    """For a family whose observations each add `shape` to a, and `per_observation` to b."""
    return {"a": WEIGHT * shape, "b": WEIGHT * typical(per_observation)}


def normal_gamma(x: Any) -> dict[str, Any]:
    return {"m": centre(x), "kappa": WEIGHT, "a": WEIGHT / 2, "b": WEIGHT * variance(x) / 2}


def wishart(x: Any, around: Any = None) -> dict[str, Any]:
    """nu cannot go below D − 1, so the scale carries the weakness."""
    variances = variance(x, around)
    return {"W": np.diag(1 / (WEIGHT * variances)), "nu": float(len(variances))}


def weights(inputs: Inputs, noise_variance: float) -> dict[str, Any]:
    """A precision, in units of 1 / `noise_variance`, that lets any one column explain y a hundred times over.

    A constant column has to make up for the other columns' means as well as that of y.
    """
    X, y = np.asarray(inputs["X"], dtype=float), np.asarray(inputs["y"], dtype=float)
    is_constant = (X[:1] == X).all(axis=0)
    spread = variance(X) if is_constant.any() else typical(X**2)
    reach = variance(y) * (1 + np.sum(centre(X)[~is_constant] ** 2 / spread[~is_constant])) + centre(y) ** 2
    size = np.where(
        is_constant, reach / typical(X**2), (variance(y) if is_constant.any() else reach) / spread
    )
    return {"m": 0.0, "precision": WEIGHT**2 * noise_variance / size}
