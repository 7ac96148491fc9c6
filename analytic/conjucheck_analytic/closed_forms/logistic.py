"""Logistic regression, which has no conjugate prior.

The posterior is log-concave, so Newton's method finds its one peak, and a cubature around it gives the rest.
"""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike
from scipy.special import expit, gammaln, log_expit, ndtr

import conjucheck_arguments as check
from conjucheck_analytic.distributions.base import Distribution, Size
from conjucheck_analytic.distributions.bayes_net import BayesNet, entry_name
from conjucheck_analytic.distributions.counts import Categorical
from conjucheck_analytic.distributions.entrywise import OnDemand
from conjucheck_analytic.distributions.integrated import CubatureMarginal, SmoothMarginals, smooth_marginals
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.numerics.chunks import in_chunks
from conjucheck_analytic.quadrature.cubature import Cubature
from conjucheck_analytic.quadrature.integrand import Integrand
from conjucheck_analytic.quadrature.polynomials import Indices
from conjucheck_analytic.quadrature.table import LIMIT, Density, PolynomialTable
from conjucheck_analytic.solution.observed import Observed
from conjucheck_analytic.solution.solution import Solution
from conjucheck_arguments import Array
from conjucheck_arguments.families import logistic_arguments
from conjucheck_arguments.matrices import flat_directions
from conjucheck_arguments.values import require_counts

__all__ = ["logistic_regression"]

_LINE = (-np.inf, np.inf)
_MAX_COLUMNS = 3
_MAX_DISTINCT_ROWS = 20_000
_MAX_NEW_TRIALS = 1_000
_TOLERANCES = (1e-12, 1e-11, 1e-8)
"""The aims for one, two and three weights. The density is smooth, so they are below a cubature's own."""
_TABLE_ERROR = 2e-10
"""What tables usually reach. They cost more than a cubature, and give the mass only if it did worse."""
_COST_OF_A_TERM = 20
"""The operations in one log sigmoid or one binomial probability, as a cubature counts them."""
_ADVICE = "Centre and rescale X, give a larger precision, or sample the PyMC twin"


def logistic_regression(
    X: ArrayLike, y: ArrayLike, *, trials: ArrayLike = 1, precision: ArrayLike
) -> Solution:
    """Successes whose log odds are linear in X, for up to three columns.

    w     ~ Normal(0, inverse(precision))
    y[n]  ~ Binomial(trials[n], sigmoid(X[n] @ w))
    w | y ~ by quadrature

    An intercept counts as a column. Equal rows are pooled, and the time grows with the distinct ones, of
    which there may be 20,000. `error` is about 1e-11 for one or two columns, and 1e-8 to 1e-6 for three.

    `predictive(X=rows, trials=1)` works row by row, for up to 1,000 trials. A row takes about a second if the
    posterior of its log odds is many times wider than the binomial, and otherwise milliseconds.

    With `precision=0` the mode is the maximum likelihood estimate. If a flat direction separates successes
    from failures, even with ties on the boundary, the posterior is improper and both sides refuse. Under a
    nearly flat prior such data gives a wedge with sharp edges, which is refused once the log odds can reach
    several hundred, and with three columns sometimes sooner.
    """
    labels, _ = check.by_column(X, precision=precision)
    X, y, trials, precision = logistic_arguments(X, y, trials, precision, scipy.optimize.nnls)
    size = X.shape[1]
    if size > _MAX_COLUMNS:
        raise check.PastLimit(
            f"X has {size} columns, and quadrature covers up to {_MAX_COLUMNS}, the intercept included. "
            "The PyMC twin and find_map work for any X"
        )
    rows, counts = _signed_rows(X, y, trials)

    def log_f(w: Array) -> Array:
        result = -np.sum(w @ precision * w, axis=1) / 2
        for part in in_chunks(len(w), 8 * len(rows)):
            result[part] += _log_sigmoid(w[part] @ rows.T) @ counts
        return result

    mode, curvature = _newton(log_f, rows, counts, precision)
    names = [entry_name("w", (column,), labels) for column in range(size)]
    integrand = Integrand(log_f, names, [_LINE] * size, cost=_COST_OF_A_TERM * (len(rows) + 1))
    posterior = _Weights(integrand, mode, curvature)
    log_evidence = None
    if not flat_directions(precision).size:
        constant = np.sum(_log_ways(trials, y)) + np.linalg.slogdet(precision / (2 * np.pi))[1] / 2
        log_evidence = constant + posterior.log_mass

    def predictive(X: ArrayLike, trials: ArrayLike = 1) -> _Successes:
        new = check.new_rows(X, size, labels)
        tries = check.one_each("trials", check.by_row(X, trials=trials)[0], len(new), "rows of X")
        require_counts("trials", tries)
        check.require("trials", tries, tries <= _MAX_NEW_TRIALS, f"at most {_MAX_NEW_TRIALS:,}")
        return _Successes(posterior.predictive_chances(new, tries), trials=tries)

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


def _log_ways(trials: Array, k: Array | Indices) -> Array:
    return gammaln(trials + 1) - gammaln(k + 1) - gammaln(trials - k + 1)


def _log_binomial(k: Array | Indices, trials: Array, logits: Array) -> Array:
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


def _newton(log_f: Density, rows: Array, counts: Array, precision: Array) -> tuple[Array, Array]:
    """The mode, and the curvature there."""
    w = np.zeros(len(precision))
    for _ in range(1_000):
        logits = rows @ w
        gradient = (counts * expit(-logits)) @ rows - precision @ w
        curvature = (rows.T * (counts * expit(logits) * expit(-logits))) @ rows + precision
        try:
            step = np.linalg.solve(curvature, gradient)
        except np.linalg.LinAlgError:
            raise ValueError(f"the columns of X are collinear, to within rounding. {_ADVICE}") from None
        if gradient @ step < 1e-18:
            return w + step, curvature
        level = log_f(w[None])[0]
        while log_f((w + step)[None])[0] < level - 1e-12 * abs(level):
            step /= 2
        w = w + step
    return w, curvature


class _Weights(Distribution):
    """The posterior of the weights, from its density up to a constant, its mode and the curvature there.

    The cubature serves every size. Up to two weights, the marginals come from tables instead, which keep the
    digits of far tails, and follow the slanted edges of a wedge better than boxes do.
    """

    def __init__(self, integrand: Integrand, mode: Array, curvature: Array) -> None:
        self._integrand, self._mode, self._curvature = integrand, mode, curvature
        # Nearly separable data gives a wedge with its tip at 0, which is smooth only when cut across its
        # axis. So the weight that is most clearly not 0 comes first, and the others are conditioned on it.
        self._order = np.argsort(-np.abs(mode) * np.sqrt(np.diag(curvature)), kind="stable")
        self._back = np.argsort(self._order)
        self._cubature = _cubature(integrand.reordered(self._order.tolist()), mode[self._order])
        self.log_mass, self.error = self._cubature.log_mass, self._cubature.error
        if self.error > _TABLE_ERROR and self._tables and self._tables.error < self.error:
            self.log_mass, self.error = self._tables.log_mass, self._tables.error

    @property
    def shape(self) -> Size:
        return self._mode.shape

    def logpdf(self, w: Array) -> Array:
        logs = self._integrand.in_own_units(w) - self.log_mass
        return np.where(np.isnan(logs), -np.inf, logs)

    def sample(self, size: Size, rng: np.random.Generator) -> Array:
        return self.from_normal(rng.standard_normal(size))

    def to_normal(self, values: Array, rng: np.random.Generator) -> Array:
        w = values[:, self._order]
        return np.column_stack([self._cubature.score(w[:, : axis + 1], rng) for axis in self._back])

    def inverts(self, entries: int, *, has_parents: bool) -> bool:
        return True

    def from_normal(self, z: Array) -> Array:
        return self._cubature.from_normal(z[:, self._order])[:, self._back]

    @cached_property
    def _tables(self) -> SmoothMarginals | None:
        return _tables(self._integrand, self._mode, self._curvature)

    def marginal(self) -> Scalar:
        def entry(index: Size) -> Scalar:
            (column,) = index
            if self._tables:
                return self._tables.entries[column]
            return CubatureMarginal(self._cubature, self._back[column])

        return OnDemand(self.shape, entry)

    def predictive_chances(self, new: Array, trials: Array) -> Array:
        """(row, k): the posterior mean of Binomial(k | trials[row], sigmoid(new[row] @ w))."""
        chances, errors = np.zeros((2, len(new), int(trials.max(initial=0)) + 1))
        row, k = np.nonzero(np.arange(chances.shape[1]) <= trials[:, None])

        def binomials(part: slice, w: Array) -> Array:
            return np.exp(_log_binomial(k[part], trials[row[part]], w[:, self._back] @ new[row[part]].T))

        # One box may ask for thousands of points. Rules that start large give tiny chances their digits too.
        for part in in_chunks(len(k), 2_000):
            cost = _COST_OF_A_TERM * len(k[part])
            mean = self._cubature.rule(
                partial(binomials, part), cost, self.error, 12 if len(self._mode) < 3 else 6
            )
            chances[row[part], k[part]], errors[row[part], k[part]] = mean.value, mean.error
        # A row of zeros has the same chances for all weights, so any rule is exact for it.
        for i in np.flatnonzero((errors.max(axis=1) > max(LIMIT, 10 * self.error)) & new.any(axis=1)):
            chances[i, : int(trials[i]) + 1] = _binomial_mixture(self._log_odds(new[i]), trials[i])
        return chances

    def _log_odds(self, row: Array) -> Scalar:
        """The posterior of row @ w, integrated afresh with that in place of the weight that matters most."""
        replaced = np.argmax(row**2 * np.diag(np.linalg.inv(self._curvature)))
        kept, known = self._order[self._order != replaced], self._integrand
        change = np.vstack([row, np.eye(len(row))[kept]])
        inverse, names = np.linalg.inv(change), ["the log odds", *(known.names[column] for column in kept)]
        integrand = Integrand(lambda u: known.log_f(u @ inverse.T), names, known.ends, known.cost)
        tables = _tables(integrand, change @ self._mode, inverse.T @ self._curvature @ inverse)
        return tables.entries[0] if tables else CubatureMarginal(_cubature(integrand, change @ self._mode), 0)


def _cubature(integrand: Integrand, mode: Array) -> Cubature:
    try:
        return Cubature(integrand, mode[None], _TOLERANCES[len(mode) - 1], has_one_peak=True)
    except ValueError as error:
        raise ValueError(f"{error}. {_ADVICE}") from None


def _tables(integrand: Integrand, mode: Array, curvature: Array) -> SmoothMarginals | None:
    """None for three weights, or where the tables do not converge."""

    def log_f(*entries: Array) -> Array:
        w = np.stack(np.broadcast_arrays(*entries), axis=-1)
        return integrand.log_f(w.reshape(-1, len(mode))).reshape(w.shape[:-1])

    if len(mode) <= 2:
        with suppress(ValueError):
            return smooth_marginals(log_f, mode, np.diag(curvature) ** -0.5, integrand.ends)
    return None


def _binomial_mixture(log_odds: Scalar, trials: float) -> Array:
    """The chance of each count, on cells that resolve both the density of the log odds and the binomial."""
    tails = ndtr(np.linspace(-7, 0, 36))
    quantiles = np.r_[log_odds.ppf(tails), log_odds.isf(tails[:-1])]
    # Past log odds of ±40 every trial has the same outcome. The binomial is narrowest at 0, with this sd.
    steps = np.arange(-40, 40, 2 / np.sqrt(trials + 1))
    edges = np.union1d(quantiles, np.clip(steps, quantiles.min(), quantiles.max()))
    table = PolynomialTable.of(log_odds.pdf, edges)
    return np.exp(
        table.log_mixture(lambda k, t: _log_binomial(k, np.asarray(trials), t), np.arange(trials + 1))
    )


@dataclass(frozen=True, eq=False, repr=False)
class _Successes(Categorical):
    """Counts from 0 to `trials`, with a row of weights for each entry."""

    trials: Array = field(kw_only=True)

    def entry(self, index: Size) -> "_Successes":
        return replace(self, weights=self.weights[index], trials=self.trials[index])

    def support(self) -> tuple[Any, Any]:
        return 0.0, self.trials
