"""Logistic regression."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from scipy.optimize import nnls
from scipy.special import expit

from conjucheck_arguments.families import logistic_arguments
from conjucheck_models import parts

__all__ = ["logistic_regression"]


def logistic_regression(
    X: ArrayLike, y: ArrayLike, *, trials: ArrayLike = 1, precision: ArrayLike
) -> pm.Model:
    """Successes whose log odds are linear in X, for any number of columns.

    w    ~ Normal(0, inverse(precision))
    y[n] ~ Binomial(trials[n], sigmoid(X[n] @ w))
    """
    rows, successes, trials, precision = logistic_arguments(X, y, trials, precision, nnls)
    with pm.Model() as model:
        X, y, trials = parts.data(X=rows, y=successes, trials=trials)
        w = parts.gaussian("w", np.zeros(rows.shape[1]), precision)
        pm.CustomDist("observed", trials, X @ w, logp=_binomial_logp, random=_binomial_random, observed=y)
    return model


def _binomial_logp(y: Any, trials: Any, logit: Any) -> Any:
    """`pm.Binomial` goes through 1 - p, which loses digits at large log odds unless a rewrite saves it."""
    ways = pt.gammaln(trials + 1) - pt.gammaln(y + 1) - pt.gammaln(trials - y + 1)
    return ways - y * pt.softplus(-logit) - (trials - y) * pt.softplus(logit)


def _binomial_random(trials: Any, logit: Any, rng: np.random.Generator, size: Any = None) -> Any:
    return rng.binomial(np.asarray(trials, dtype=np.int64), expit(logit), size=size)
