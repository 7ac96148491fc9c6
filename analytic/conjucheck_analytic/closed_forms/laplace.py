"""Laplace priors, whose mode is the LASSO.

One weight under a Gaussian likelihood has a posterior of two truncated normals, joined at 0. That solves two
designs: orthogonal columns, whose weights stay independent, and any two columns, with one quadrature.
"""

from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

import conjucheck_arguments as check
from conjucheck_analytic.distributions.bayes_net import BayesNet, Stacked
from conjucheck_analytic.distributions.continuous import Normal
from conjucheck_analytic.distributions.entrywise import Entrywise
from conjucheck_analytic.distributions.integrated import Integrated
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.distributions.two_piece import TwoPiece
from conjucheck_analytic.numerics.linear_algebra import regression_triangle
from conjucheck_analytic.numerics.special import LOG_2PI
from conjucheck_analytic.numerics.text import written
from conjucheck_analytic.solution.observed import Observed
from conjucheck_analytic.solution.solution import Solution
from conjucheck_arguments import Array
from conjucheck_arguments.integrals import integrate, locate

__all__ = ["laplace_mean", "laplace_regression"]

_ORTHOGONAL = 1e-12
"""The largest cosine between columns that count as orthogonal."""
_MAX_FREQUENCIES = 100_000
"""Of the terms that invert a moment generating function at one point."""


def laplace_mean(x: ArrayLike, *, sigma: float, scale: float) -> Solution:
    """A mean that may well be near zero. Its mode is the soft threshold of the data's mean.

    mu     ~ Laplace(0, scale)
    x[n]   ~ Normal(mu, sigma)
    mu | x ~ Normal(mean(x) ∓ sigma² / (N * scale), sigma / √N), cut to each side of 0
    """
    x = check.observations("x", x)
    sigma, scale = check.positive("sigma", sigma), check.positive("scale", scale)
    posterior = _OrthogonalWeights(TwoPiece(len(x) / sigma**2, x.sum() / sigma**2, 1 / scale))
    return Solution(
        parameters={},
        net=BayesNet.of(mu=posterior.distribution),
        marginals={"mu": posterior.marginal()},
        predictive=lambda: posterior.predictive(np.ones(1), sigma),
        mode={"mu": posterior.mode},
        log_evidence=_log_evidence(posterior, x - posterior.centre, sigma, scale),
        formula=f"mu ~ {_two_pieces(posterior.distribution)}",
        observed=Observed(x, lambda mu: Normal(mu[:, None], sigma).logpdf(x)),
    )


def laplace_regression(X: ArrayLike, y: ArrayLike, *, sigma: float, scale: float) -> Solution:
    """The Bayesian LASSO, for orthogonal columns (a closed form) or any two (by quadrature).

    w[d] ~ Laplace(0, scale)
    y[n] ~ Normal(X[n] @ w, sigma)

    Every column has this prior, an intercept too. Columns count as orthogonal when their cosine is below
    1e-12; three or more that are not are refused. The mode is scikit-learn's `Lasso(alpha=sigma² / (N *
    scale), fit_intercept=False)`, or None where a repeated column makes it a segment.

    The `cdf`, quantiles and moments of `predictive(X=rows)` take a quadrature for each row, so they suit tens
    of rows. With orthogonal columns, a row is refused if the weights' uncertainty there is hundreds of times
    `sigma`.
    """
    labels = check.column_labels(X)
    X, y = check.design(X, y)
    sigma, scale = check.positive("sigma", sigma), check.positive("scale", scale)
    size = X.shape[1]
    triangle = regression_triangle(X, y) / sigma
    A, r = triangle[:size, :size], triangle[:size, size]
    gram = A.T @ A
    lengths = np.sqrt(np.diag(gram))
    cosines = np.abs(np.triu(gram, 1)) / np.maximum(np.outer(lengths, lengths), np.finfo(float).tiny)

    posterior: _OrthogonalWeights | _TwoWeights
    if cosines.max() < _ORTHOGONAL:
        posterior = _OrthogonalWeights(TwoPiece(lengths**2, r @ A, 1 / scale))
        formula = f"w[d] ~ {_two_pieces(posterior.distribution)}"
    elif size == 2:
        posterior = _TwoWeights(A, r, 1 / scale)
        formula = "w[0] ~ by quadrature\nw[1] | w[0] ~ two truncated normals"
    else:
        pair = [labels[i] if labels else i for i in np.unravel_index(cosines.argmax(), cosines.shape)]
        raise check.PastLimit(
            f"X has {size} columns, and {pair[0]} and {pair[1]} are not orthogonal "
            f"(cosine {cosines.max():.3g}). The exact posterior needs orthogonal columns, or at most two. "
            "The PyMC twin and find_map work for any X"
        )

    def predictive(X: ArrayLike) -> Scalar:
        return Entrywise.of([posterior.predictive(row, sigma) for row in check.new_rows(X, size, labels)])

    return Solution(
        parameters={},
        net=BayesNet.of(w=posterior.distribution),
        marginals={"w": posterior.marginal()},
        predictive=predictive,
        mode=None if posterior.mode is None else {"w": posterior.mode},
        log_evidence=_log_evidence(posterior, y - X @ posterior.centre, sigma, scale),
        formula=formula,
        observed=Observed(y, lambda w: Normal(w @ X.T, sigma).logpdf(y), X),
        labels={"w": labels},
        error=posterior.error,
    )


class _OrthogonalWeights:
    """With orthogonal columns the weights stay independent."""

    error = 0.0

    def __init__(self, weights: TwoPiece) -> None:
        self.distribution = weights
        self.mode = self.centre = weights.mode()

    def marginal(self) -> Scalar:
        return self.distribution

    def predictive(self, row: Array, sigma: float) -> Scalar:
        used = np.flatnonzero(row)
        if not len(used):
            return Normal(0.0, sigma)
        w = self.distribution
        w, x = TwoPiece(np.ravel(w.precision)[used], np.ravel(w.pull)[used], w.rate), row[used] / sigma
        return _predictive(partial(_one_weight if len(x) == 1 else _many_weights, w, x), x @ w.mean(), sigma)


def _one_weight(w: TwoPiece, x: Array, y: Array) -> Array:
    """Bayes' rule, read at the mode of the posterior that y would lead to."""
    updated = TwoPiece(w.precision + x**2, w.pull + x * y, w.rate)
    at = updated.mode()
    return Normal(x * at, 1.0).logpdf(y) + w.logpdf(at) - updated.logpdf(at)


def _many_weights(w: TwoPiece, x: Array, y: Array) -> Array:
    """Invert the moment generating function along a line through its saddle point, where nothing cancels."""

    def exponent(s: Array, y: Array) -> Array:
        return s**2 / 2 + w.log_mgf(s[..., None] * x).sum(axis=-1) - s * y

    saddle = locate(lambda s, y: -exponent(s, y), 0.0, args=[y])
    result = np.empty(len(y))
    for i, (s, step) in enumerate(zip(saddle.centre, saddle.width / 16, strict=True)):
        if 8 / step > _MAX_FREQUENCIES:
            raise ValueError(
                "X has a new row at which the weights' uncertainty is hundreds of times sigma, "
                "which is past what the exact predictive can do. Sample the PyMC twin instead"
            )
        terms = np.exp(exponent(s + 1j * np.arange(step / 2, 8, step), y[i]) + saddle.top[i])
        result[i] = np.log(terms.real.sum() * step / np.pi) - saddle.top[i]
    return result


class _TwoWeights:
    """Quadrature for the first weight, and a closed form for the second given the first.

    The data is two rows A and responses r with the same squared residuals, in units of sigma.
    """

    def __init__(self, A: Array, r: Array, rate: float) -> None:
        self._A, self._r, self._rate = A, r, rate
        self.centre = self._lasso()
        lengths = np.linalg.norm(A, axis=0)
        is_tied = np.linalg.matrix_rank(A, rtol=1e-13) < 2 and np.ptp(lengths) <= 1e-13 * lengths[0]
        self.mode = None if is_tied and self.centre.any() else self.centre
        self._marginals = [
            Integrated(partial(_first_weight, A[:, order], r, rate), [0.0, self.centre[order[0]]], width)
            for order, width in zip(([0, 1], [1, 0]), 1 / np.maximum(lengths, rate), strict=True)
        ]
        self.error = self._marginals[0].table.error
        net = BayesNet.of(first=self._marginals[0], second=lambda first: _second_weight(A, r, rate, first)[0])
        self.distribution = Stacked(net, ("first", "second"))

    def _lasso(self) -> Array:
        """The best of the solutions for the nine patterns of signs."""
        candidates = np.zeros((9, 2))
        for w, signs in zip(candidates, np.array(list(product((0, 1, -1), repeat=2))), strict=True):
            inverse = np.linalg.pinv(self._A[:, signs != 0])
            w[signs != 0] = inverse @ (self._r - self._rate * signs[signs != 0] @ inverse)
        residuals = self._r - candidates @ self._A.T
        return candidates[
            np.argmin(np.sum(residuals**2, axis=1) / 2 + self._rate * np.abs(candidates).sum(1))
        ]

    def marginal(self) -> Scalar:
        return Entrywise.of(self._marginals)

    def predictive(self, row: Array, sigma: float) -> Scalar:
        """The evidence with one more row, over the evidence without it."""
        A, first = np.vstack([self._A, row / sigma]), self._marginals[0]

        def side(t: Array, y: Array, sign: Array) -> Array:
            r = np.concatenate([np.broadcast_to(self._r, (*y.shape, 2)), y[..., None]], axis=-1)
            return _first_weight(A, r, self._rate, sign * np.exp(t)) + t

        def log_density(y: Array) -> Array:
            start = np.log(abs(self.centre[0]) + first.width)
            sides = integrate(side, start, args=[np.r_[y, y], np.repeat([1.0, -1.0], len(y))]).log_mass
            return np.logaddexp(*sides.reshape(2, -1)) - LOG_2PI / 2 - first.table.log_mass

        return _predictive(log_density, float(row @ self.centre) / sigma, sigma)


def _second_weight(A: Array, r: Array, rate: float, first: Array) -> tuple[TwoPiece, Array]:
    """Its distribution given the first, and the residuals that the first leaves."""
    left = r - first[..., None] * A[:, 0]
    return TwoPiece(A[:, 1] @ A[:, 1], left @ A[:, 1], rate), left


def _first_weight(A: Array, r: Array, rate: float, first: Array) -> Array:
    """Its log density up to a constant: the joint over the conditional, at the conditional's mode."""
    conditional, left = _second_weight(A, r, rate, first)
    second = conditional.mode()
    squares = np.sum((left - second[..., None] * A[:, 1]) ** 2, axis=-1)
    return -squares / 2 - rate * (np.abs(first) + np.abs(second)) - conditional.logpdf(second)


def _predictive(log_density: Callable[[Array], Array], centre: float, sigma: float) -> Integrated:
    """A predictive, from its log density and its centre in units of sigma."""

    def log_f(y: Array) -> Array:
        return log_density(y / sigma) - np.log(sigma)

    return Integrated(log_f, centre * sigma, 2 * sigma, normalised=log_f)


def _log_evidence(
    posterior: _OrthogonalWeights | _TwoWeights, residuals: Array, sigma: float, scale: float
) -> float:
    """Prior times likelihood over posterior, at a point where none of them is small."""
    log_prior = np.sum(-np.abs(posterior.centre) / scale - np.log(2 * scale))
    log_likelihood = np.sum(Normal(0.0, sigma).logpdf(residuals))
    return log_prior + log_likelihood - posterior.distribution.logpdf(posterior.centre[None]).sum()


def _two_pieces(w: TwoPiece) -> str:
    if not np.all(w.precision > 0):
        return "the prior where there is no data, and two truncated normals elsewhere"
    above, below = (
        written("Normal", mean=(w.pull - sign * w.rate) / w.precision, sd=w.precision**-0.5)
        for sign in (1, -1)
    )
    return f"{above} above 0, joined to {below} below"
