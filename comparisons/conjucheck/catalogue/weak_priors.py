"""Weak priors for users who give none.

No fixed prior is weak in every unit of measurement, so these take their units from the data. Each weighs
about a hundredth of one observation. A function that is named as a family gives that family's prior.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from conjucheck_arguments import Array, categories, positive, positive_definite, positive_observations
from conjucheck_arguments.exponential_family import eta_shape, family_observations, statistics

Inputs = Mapping[str, Any]
"""A family's arguments by name: its data, its known constants and its prior."""

WEIGHT = 0.01
"""The observations that a weak prior is worth."""


def normal_mean(inputs: Inputs) -> Inputs:
    return {"m": _mean(inputs["x"]), "precision": WEIGHT / positive("sigma", inputs["sigma"]) ** 2}


def multivariate_normal_mean(inputs: Inputs) -> Inputs:
    return {"m": _mean(inputs["x"]), "precision": WEIGHT / np.diag(positive_definite("cov", inputs["cov"]))}


def normal_gamma(inputs: Inputs) -> Inputs:
    x = inputs["x"]
    return {"m": _mean(x), "kappa": WEIGHT, "a": WEIGHT / 2, "b": WEIGHT * _variance(x) / 2}


def lognormal_gamma(inputs: Inputs) -> Inputs:
    return normal_gamma({"x": np.log(positive_observations("x", inputs["x"]))})


def normal_wishart(inputs: Inputs) -> Inputs:
    m = _mean(inputs["x"])
    return {"m": m, "kappa": WEIGHT, **wishart_precision({"x": inputs["x"], "mu": m})}


def wishart_precision(inputs: Inputs) -> Inputs:
    """nu cannot go below D − 1, so the scale carries the weakness."""
    variances = _variance(inputs["x"], around=inputs["mu"])
    return {"W": np.diag(1 / (WEIGHT * variances)), "nu": float(len(variances))}


def normal_precision(inputs: Inputs) -> Inputs:
    return _gamma(0.5, (_floats(inputs["x"]) - inputs["mu"]) ** 2 / 2)


def gamma_gamma(inputs: Inputs) -> Inputs:
    return _gamma(inputs["shape"], inputs["x"])


def gamma_exponential(inputs: Inputs) -> Inputs:
    return _gamma(1.0, inputs["x"])


def gamma_weibull(inputs: Inputs) -> Inputs:
    return _gamma(1.0, np.abs(_floats(inputs["x"])) ** inputs["shape"])


def gamma_poisson(inputs: Inputs) -> Inputs:
    """Half an event, as in Jeffreys's prior, keeps the answer sensible when none was seen."""
    return {"a": 0.5, "b": WEIGHT * _typical(inputs.get("exposure", 1.0))}


def pareto_uniform(inputs: Inputs) -> Inputs:
    return {"minimum": WEIGHT * _typical(np.abs(inputs["x"])), "a": WEIGHT}


def natural_categorical(inputs: Inputs) -> Inputs:
    size = len(categories(inputs["x"], 1.0)[1])
    return {"theta": np.ones(size - 1), "nu": size}


def natural_gaussian(inputs: Inputs) -> Inputs:
    mean, variance = _mean(inputs["x"]), _variance(inputs["x"])
    return {"theta": WEIGHT * np.array([mean, variance + mean**2]), "nu": WEIGHT}


def exponential_family(inputs: Inputs) -> Inputs:
    family = inputs["family"]
    x = family_observations(family, inputs["x"])
    mean = _mean(np.transpose(statistics(family, x))).reshape(eta_shape(family))
    return {"theta": WEIGHT * mean, "nu": WEIGHT}


def linear_regression(inputs: Inputs) -> Inputs:
    return {"m": 0.0, "precision": _precision_of_weights(inputs["X"], inputs["y"], 1.0)}


def regression_normal_gamma(inputs: Inputs) -> Inputs:
    """The columns may explain nearly all of y, so the noise's prior stays far below the variance of y."""
    variance, a = _variance(inputs["y"]), WEIGHT**3
    precision = _precision_of_weights(inputs["X"], inputs["y"], variance * WEIGHT**2)
    return {"m": 0.0, "precision": precision, "a": a, "b": a * variance * WEIGHT}


def laplace_regression(inputs: Inputs) -> Inputs:
    return {"scale": np.min(linear_regression(inputs)["precision"]) ** -0.5}


def spike_and_slab(inputs: Inputs) -> Inputs:
    """Any one column may explain y. A far wider slab would not be weak: it would leave every column out."""
    return {"scale": _precision_of_weights(inputs["X"], inputs["y"], WEIGHT**-2) ** -0.5, "inclusion": 0.5}


def logistic_regression(inputs: Inputs) -> Inputs:
    """Any one column may move the log odds by about 10, which keeps separable data finite."""
    X = _floats(inputs["X"])
    return {"precision": _precision_of_weights(X.reshape(len(X), -1), np.zeros(len(X)), 1 / WEIGHT)}


def gaussian_process(inputs: Inputs) -> Inputs:
    return {
        "lengthscale": np.sqrt(_variance(inputs["X"])),
        "amplitude": np.sqrt(_variance(inputs["y"], around=0.0)),
    }


def laplace_mean(inputs: Inputs) -> Inputs:
    """Ten times the data's distance from zero, and at least the noise's sd."""
    return {"scale": max(np.sqrt(_variance(inputs["x"], around=0.0) / WEIGHT), inputs["sigma"])}


def horseshoe_mean(inputs: Inputs) -> Inputs:
    return {"tau": laplace_mean(inputs)["scale"]}


def hierarchical_normal(inputs: Inputs) -> Inputs:
    prior = _latent_mean(inputs["y"], _typical(np.square(inputs["sigma"])))
    return {**prior, "tau_scale": np.sqrt(WEIGHT / prior["precision"])}


def hierarchical_poisson(inputs: Inputs) -> Inputs:
    """beta is the shape over a typical rate, and its prior mean allows a shape of 100."""
    rate = (np.mean(inputs["x"]) + 0.5 / len(inputs["x"])) / _typical(inputs["exposure"])
    return {"a": 1.0, "b": WEIGHT * rate}


def poisson_change_point(inputs: Inputs) -> Inputs:
    """A flatter prior would favour a change at either end, after which one rate needs to explain little."""
    return {"a": 0.5, "b": 0.5 / _typical(inputs["x"])}


def normal_mixture(inputs: Inputs) -> Inputs:
    return _latent_mean(inputs["x"], positive("sigma", inputs["sigma"]) ** 2)


def local_level(inputs: Inputs) -> Inputs:
    return _latent_mean(inputs["y"], positive("sigma", inputs["sigma"]) ** 2)


def _gamma(added_to_a: float, added_to_b: ArrayLike) -> Inputs:
    """A Gamma prior, from what one observation adds to a and what each of them adds to b."""
    return {"a": WEIGHT * added_to_a, "b": WEIGHT * _typical(added_to_b)}


def _latent_mean(values: ArrayLike, noise_variance: Array | float) -> Inputs:
    return {"m": _mean(values), "precision": WEIGHT / (_variance(values) + noise_variance)}


def _precision_of_weights(X: ArrayLike, y: ArrayLike, noise_variance: Array | float) -> Array:
    """A precision, in units of 1 / `noise_variance`, that lets any one column explain y a hundred times over.

    A constant column has to make up for the other columns' means as well as that of y.
    """
    X = _floats(X)
    is_constant = (X[:1] == X).all(axis=0)
    spread = _variance(X) if is_constant.any() else _typical(X**2)
    reach = _variance(y) * (1 + np.sum(_mean(X)[~is_constant] ** 2 / spread[~is_constant])) + _mean(y) ** 2
    size = np.where(
        is_constant, reach / _typical(X**2), (_variance(y) if is_constant.any() else reach) / spread
    )
    return WEIGHT**2 * noise_variance / size


def _variance(x: ArrayLike, around: ArrayLike | None = None) -> Array:
    return _typical((_floats(x) - (_mean(x) if around is None else np.asarray(around))) ** 2)


def _typical(values: ArrayLike) -> Array:
    """The mean over the rows of something positive, or 1 where the data gives no scale."""
    mean = _mean(np.atleast_1d(values))
    return np.where(mean > 0, mean, 1.0)[()]


def _mean(x: ArrayLike) -> Array:
    """Over the rows, and 0 if there are none."""
    x = _floats(x)
    return x.mean(axis=0) if len(x) else np.zeros(x.shape[1:])[()]


def _floats(x: ArrayLike) -> Array:
    return np.asarray(x, dtype=float)
