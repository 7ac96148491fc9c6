"""The two designs for which a regression with Laplace priors can be integrated.

Both take the data as a few rows A and responses r with the same squared residuals, in units of sigma.
"""

from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np

from conjucheck_analytic.distributions.bayes_net import BayesNet, Stacked
from conjucheck_analytic.distributions.continuous import Normal
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.distributions.tabulated import Entrywise
from conjucheck_analytic.distributions.two_piece import TwoPiece
from conjucheck_analytic.numerics.special import LOG_2PI
from conjucheck_analytic.quadrature.table import DensityTable, Integrated
from conjucheck_arguments import Array
from conjucheck_arguments.integrals import integrate, locate

_MAX_FREQUENCIES = 100_000


def _peaked(log_density: Callable[[Array], Array], centre: float, sigma: float) -> Integrated:
    def log_f(y: Array) -> Array:
        return log_density(y / sigma) - np.log(sigma)

    return Integrated(DensityTable(log_f, centre * sigma, 2 * sigma), normalised=log_f)


class Orthogonal:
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
        return _peaked(partial(_one_weight if len(x) == 1 else _many_weights, w, x), x @ w.mean(), sigma)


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


class Pair:
    """Two weights: quadrature for the first, and a closed form for the second given the first."""

    def __init__(self, A: Array, r: Array, rate: float) -> None:
        self._A, self._r, self._rate = A, r, rate
        self.centre = self._lasso()
        lengths = np.linalg.norm(A, axis=0)
        is_tied = np.linalg.matrix_rank(A, rtol=1e-13) < 2 and np.ptp(lengths) <= 1e-13 * lengths[0]
        self.mode = None if is_tied and self.centre.any() else self.centre
        self._tables = [
            DensityTable(partial(_first_weight, A[:, order], r, rate), [0.0, self.centre[order[0]]], width)
            for order, width in zip(([0, 1], [1, 0]), 1 / np.maximum(lengths, rate), strict=True)
        ]
        self.error = self._tables[0].cells.error
        net = BayesNet.of(
            first=Integrated(self._tables[0]), second=lambda first: _second_weight(A, r, rate, first)[0]
        )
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
        return Entrywise.of([Integrated(table) for table in self._tables])

    def predictive(self, row: Array, sigma: float) -> Scalar:
        """The evidence with one more row, over the evidence without it."""
        A, first = np.vstack([self._A, row / sigma]), self._tables[0]

        def side(t: Array, y: Array, sign: Array) -> Array:
            r = np.concatenate([np.broadcast_to(self._r, (*y.shape, 2)), y[..., None]], axis=-1)
            return _first_weight(A, r, self._rate, sign * np.exp(t)) + t

        def log_density(y: Array) -> Array:
            start = np.log(abs(self.centre[0]) + first.width)
            sides = integrate(side, start, args=[np.r_[y, y], np.repeat([1.0, -1.0], len(y))]).log_mass
            return np.logaddexp(*sides.reshape(2, -1)) - LOG_2PI / 2 - first.cells.log_mass

        return _peaked(log_density, float(row @ self.centre) / sigma, sigma)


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
