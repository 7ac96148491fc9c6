"""Logistic regression."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike
from scipy.special import expit, gammaln, log_expit

import conjucheck_arguments as check
from conjucheck_analytic.distributions.bayes_net import BayesNet
from conjucheck_analytic.numerics.linear_algebra import qr_chunks
from conjucheck_analytic.quadrature.enumerated import Successes
from conjucheck_analytic.quadrature.smooth import SmoothDensity
from conjucheck_analytic.solution.observed import Observed
from conjucheck_analytic.solution.solution import Solution
from conjucheck_arguments import Array
from conjucheck_arguments.families import logistic_arguments
from conjucheck_arguments.matrices import flat_directions
from conjucheck_arguments.values import require_counts

__all__ = ["logistic_regression"]

_MAX_DISTINCT_ROWS = 20_000
_MAX_NEW_TRIALS = 1_000


def logistic_regression(
    X: ArrayLike, y: ArrayLike, *, trials: ArrayLike = 1, precision: ArrayLike
) -> Solution:
    """Successes whose log odds are linear in X, for one or two columns.

    w     ~ Normal(0, inverse(precision))
    y[n]  ~ Binomial(trials[n], sigmoid(X[n] @ w))
    w | y ~ by quadrature

    An intercept counts as a column. Equal rows are pooled, and the time grows with the distinct ones, of
    which there may be 20,000. `predictive(X=rows, trials=1)` works row by row, for up to 1,000 trials.

    With `precision=0` the mode is the maximum likelihood estimate. If a flat direction separates successes
    from failures, even with ties on the boundary, the posterior is improper and both sides refuse. Under a
    nearly flat prior such data gives a wedge with sharp edges, which is refused once the log odds can reach
    several hundred.
    """
    labels, _ = check.by_column(X, precision=precision)
    X, y, trials, precision = logistic_arguments(X, y, trials, precision, scipy.optimize.nnls)
    size = X.shape[1]
    if size > 2:
        raise check.PastLimit(
            f"X has {size} columns, and quadrature covers one or two, the intercept included. "
            "The PyMC twin and find_map work for any X"
        )
    rows, counts = _signed_rows(X, y, trials)

    def log_f(*entries: Array) -> Array:
        grid = np.stack(np.broadcast_arrays(*entries), axis=-1)
        w = grid.reshape(-1, size)
        result = -np.sum(w @ precision * w, axis=1) / 2
        step = 1 + 2**16 // (1 + len(rows))
        for start in range(0, len(w), step):
            result[start : start + step] += _log_sigmoid(w[start : start + step] @ rows.T) @ counts
        return result.reshape(grid.shape[:-1])

    mode, curvature = _newton(log_f, rows, counts, precision)
    step = np.diag(curvature) ** -0.5
    # Nearly separable data gives a wedge with its tip at 0, which is smooth only when cut across its axis.
    distance = np.abs(mode) / step
    posterior = SmoothDensity(
        log_f, (size,), mode, step, order=slice(None, None, -1 if distance.argmax() else 1)
    )
    log_evidence = None
    if not flat_directions(precision).size:
        constant = np.sum(_log_ways(trials, y)) + np.linalg.slogdet(precision / (2 * np.pi))[1] / 2
        log_evidence = constant + posterior.log_mass

    def predictive(X: ArrayLike, trials: ArrayLike = 1) -> Successes:
        new = check.new_rows(X, size, labels)
        tries = check.one_each("trials", check.by_row(X, trials=trials)[0], len(new), "rows of X")
        require_counts("trials", tries)
        check.require("trials", tries, tries <= _MAX_NEW_TRIALS, f"at most {_MAX_NEW_TRIALS:,}")
        return Successes(
            posterior.expect(lambda w, weights: _binomial_mixture(w, weights, new, tries)), trials=tries
        )

    return Solution(
        parameters={},
        net=BayesNet.of(w=posterior),
        marginals={"w": posterior.marginal()},
        predictive=predictive,
        mode={"w": mode},
        log_evidence=log_evidence,
        formula="p(w) ∝ exp(−wᵀ·precision·w/2)·Π Binomial(y[n] | trials[n], sigmoid(X[n]·w)), by quadrature",
        observed=Observed(y, lambda w: _log_binomial(y, trials, w @ X.T), X, trials),
        labels={"w": labels},
        error=posterior.error,
    )


def _log_sigmoid(z: Array) -> Array:
    """Several times quicker than SciPy's, and quadrature spends its time here."""
    return np.minimum(z, 0) - np.log1p(np.exp(-np.abs(z)))


def _log_ways(trials: Array, k: Array) -> Array:
    return gammaln(trials + 1) - gammaln(k + 1) - gammaln(trials - k + 1)


def _log_binomial(k: Array, trials: Array, logits: Array) -> Array:
    return _log_ways(trials, k) + k * logits + trials * log_expit(-logits)


def _signed_rows(X: Array, y: Array, trials: Array) -> tuple[Array, Any]:
    """A failure at x is a success at −x. Returns the distinct rows of successes, and how many each has."""
    rows, back = np.unique(np.vstack([X[y > 0], -X[y < trials]]), axis=0, return_inverse=True)
    if len(rows) > _MAX_DISTINCT_ROWS:
        raise check.PastLimit(
            f"X and y have {len(rows):,} distinct rows, and quadrature takes at most {_MAX_DISTINCT_ROWS:,}. "
            "Round X, so that equal rows can be pooled, or sample the PyMC twin"
        )
    return rows, np.bincount(back.ravel(), np.r_[y[y > 0], (trials - y)[y < trials]], len(rows))


def _newton(log_f: Callable[..., Array], rows: Array, counts: Array, precision: Array) -> tuple[Array, Array]:
    """The mode, and the curvature there."""
    w = np.zeros(len(precision))
    for _ in range(1_000):
        logits = rows @ w
        gradient = (counts * expit(-logits)) @ rows - precision @ w
        curvature = (rows.T * (counts * expit(logits) * expit(-logits))) @ rows + precision
        step = np.linalg.solve(curvature, gradient)
        if gradient @ step < 1e-18:
            return w + step, curvature
        level = log_f(*w)
        while log_f(*(w + step)) < level - 1e-12 * abs(level):
            step /= 2
        w = w + step
    return w, curvature


def _binomial_mixture(w: Array, weights: Array, new: Array, trials: Array) -> Array:
    probabilities = np.zeros((len(new), int(trials.max(initial=0)) + 1))
    for row, n, total in zip(new, trials, probabilities, strict=True):
        k = np.arange(n + 1)
        for part in qr_chunks(len(w), len(k)):
            logits = (w[part] @ row)[:, None]
            total[: len(k)] += weights[part] @ np.exp(_log_binomial(k, n, logits))
    return probabilities
