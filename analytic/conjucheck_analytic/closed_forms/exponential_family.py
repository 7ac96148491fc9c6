"""One conjugate update for every exponential family."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

from conjucheck_analytic.distributions.base import Distribution, Size
from conjucheck_analytic.distributions.bayes_net import BayesNet
from conjucheck_analytic.distributions.counts import Categorical
from conjucheck_analytic.distributions.entrywise import Entrywise
from conjucheck_analytic.distributions.integrated import Integrated, smooth_marginals
from conjucheck_analytic.distributions.scalar import Discrete, Scalar
from conjucheck_analytic.numerics.chunks import in_chunks
from conjucheck_analytic.numerics.special import from_tails
from conjucheck_analytic.numerics.text import numbers
from conjucheck_analytic.quadrature.polynomials import gauss, integral_and_value, invert_integral
from conjucheck_analytic.quadrature.table import DEPTH, require_accuracy
from conjucheck_analytic.solution.observed import Observed
from conjucheck_analytic.solution.solution import Solution
from conjucheck_arguments import Array, carried
from conjucheck_arguments.exponential_family import (
    NUMPY,
    ExponentialFamily,
    as_eta,
    conjugate_arguments,
    conjugate_mass,
    eta_ranges,
    eta_shape,
    statistics,
    whole_numbers,
)
from conjucheck_arguments.integrals import LogDensity, Span, from_line, locate, nesting, to_line

__all__ = ["exponential_family"]

_PRIOR_ERROR = 1e-12
"""Of the prior's f, which is part of the evidence: the square of 1e-6, which half of its points reach."""
_CONDITIONAL_TOLERANCE = 1e-9
"""Of the distribution function of one natural parameter given the other."""


class Conjugate(NamedTuple):
    """The distribution f(theta, nu)·g(eta)^nu·exp(eta @ theta), for one theta and nu."""

    joint: Distribution
    marginal: Scalar
    mode: Any
    predictive: Callable[[], Scalar]
    error: float = 0.0


def exponential_family(x: ArrayLike, *, family: ExponentialFamily, theta: ArrayLike, nu: float) -> Solution:
    """Any exponential family with its conjugate prior. f comes from quadrature.

    p(eta)        = f(theta, nu) * g(eta)^nu * exp(eta @ theta)
    p(x[n] | eta) = h(x[n]) * g(eta) * exp(eta @ u(x[n]))
    p(eta | x)    = p(eta) with theta + sum(u(x)) for theta, and nu + N for nu
    """
    x, sums, nu, log_mass = conjugate_arguments(x, family, theta, nu)
    log_prior = None if log_mass is None else lambda eta: _log_kernel(family, eta, sums, nu) - log_mass
    return update(family, x, sums, nu, partial(_by_quadrature, family), log_prior)


def update(
    family: ExponentialFamily,
    x: Array,
    theta: Array,
    nu: float,
    conjugate: Callable[[Array, float], Conjugate],
    log_prior: Callable[[Array], Any] | None,
    labels: list[str] | None = None,
) -> Solution:
    """`log_prior` takes eta as a vector, and is None for an improper prior."""
    sums = np.array([np.sum(u) for u in statistics(family, x)], dtype=float)
    theta, nu, shape = theta + sums, nu + len(x), eta_shape(family)
    posterior = conjugate(theta, nu)

    def log_likelihood(eta: Array) -> Array:
        entries = eta.reshape(len(eta), -1).T[..., None]
        return family.log_h(x, NUMPY) + _log_kernel(family, entries, statistics(family, x), 1)

    log_evidence = None
    if log_prior:
        # This is Π h(x)·f(prior)/f(posterior), read off Bayes' rule so that a large nu cannot cancel.
        eta = np.ravel(posterior.marginal.median() if posterior.mode is None else posterior.mode)
        log_h = np.sum(np.broadcast_to(family.log_h(x, NUMPY), x.shape))
        log_joint = log_prior(eta) + log_h + _log_kernel(family, eta, sums, len(x))
        log_evidence = log_joint - posterior.joint.logpdf(eta.reshape(1, *shape))[0]
    return Solution(
        parameters={"theta": carried(theta, labels) if labels else theta.reshape(shape), "nu": nu},
        net=BayesNet.of(eta=posterior.joint),
        marginals={"eta": posterior.marginal},
        predictive=posterior.predictive,
        mode=None if posterior.mode is None else {"eta": np.reshape(posterior.mode, shape)},
        log_evidence=log_evidence,
        formula=f"p(eta) ∝ g(eta)^nu·exp(eta·theta), theta={numbers(theta.reshape(shape))}, nu={numbers(nu)}",
        observed=Observed(x, log_likelihood),
        labels={"eta": labels},
        error=posterior.error,
    )


def _log_kernel(family: ExponentialFamily, eta: Any, theta: Any, nu: float) -> Any:
    tilt = sum(entry * weight for entry, weight in zip(eta, theta, strict=True))
    return nu * family.log_g(as_eta(family, eta), NUMPY) + tilt


def _by_quadrature(family: ExponentialFamily, theta: Array, nu: float) -> Conjugate:
    ranges = eta_ranges(family)

    def log_f(*t: Array, jacobian: bool = True) -> Array:
        mapped = [from_line(entry, *ends) for entry, ends in zip(t, ranges, strict=True)]
        slope = sum(log_slope for _, log_slope in mapped) if jacobian else 0.0
        return _log_kernel(family, [eta for eta, _ in mapped], theta, nu) + slope

    entries, log_mass, error = smooth_marginals(log_f, np.zeros(len(theta)), np.ones(len(theta)), ranges)
    marginal = Entrywise.of(entries) if eta_shape(family) else entries[0]
    joint = marginal if len(entries) == 1 else _TwoParameters(log_f, entries)
    mode = _mode(partial(log_f, jacobian=False), entries)
    predictive = partial(_predictive, family, theta, nu, log_mass)
    return Conjugate(joint, marginal, mode, predictive, error + _PRIOR_ERROR)


@np.errstate(all="ignore")
def _mode(log_f: LogDensity, entries: list[Integrated]) -> list[Array] | None:
    """None if the density keeps rising towards an end of eta's range."""
    centre, width = np.transpose([(entry.breaks[0], entry.width) for entry in entries])
    top = log_f(*centre)
    search = scipy.optimize.minimize(
        lambda z: top - log_f(*(centre + width * z)), 0 * centre, jac="3-point", tol=1e-10
    )
    t = centre + width * search.x
    steps = np.vstack([np.diag(width), -np.diag(width)])
    if np.any(log_f(*(t + steps).T) > log_f(*t) - 1e-6):
        return None
    return [from_line(place, *entry.ends)[0] for place, entry in zip(t, entries, strict=True)]


def _predictive(family: ExponentialFamily, theta: Array, nu: float, log_mass: float) -> Scalar:
    def log_density(x: Array) -> Array:
        """h(x)·f(theta, nu) / f(theta + u(x), nu + 1)."""
        with np.errstate(all="ignore"):
            sums = theta + np.transpose(statistics(family, x))
            parts = np.array_split(sums, 1 + len(x) // 64 ** (3 - len(theta)))
            masses = [conjugate_mass(family, part, np.full(len(part), nu + 1)).log_mass for part in parts]
            return family.log_h(x, NUMPY) + np.concatenate(masses) - log_mass

    def on_line(t: Array) -> Array:
        x, log_slope = from_line(t, *family.x_range)
        # Rounding onto a bound leaves no way back to t.
        return np.where(np.isfinite(to_line(x, *family.x_range)), log_density(x) + log_slope, -np.inf)

    if family.discrete:
        return _Enumerated(log_density, family.x_range)
    # With two parameters each node is a double integral, and those of the far tails are the slowest.
    depth = DEPTH if len(theta) == 1 else 32
    return Integrated.around_peak(on_line, ends=family.x_range, normalised=log_density, depth=depth)


@dataclass(frozen=True, eq=False, repr=False)
class _Enumerated(Discrete):
    """Whole numbers between `ends`, listed only when a tail or a moment is asked for."""

    log_probability: Callable[[Array], Array]
    ends: tuple[float, float]

    @cached_property
    def _listed(self) -> Categorical:
        return Categorical(np.exp(whole_numbers(self.log_probability, self.ends)[1]), self.ends[0])

    @property
    def shape(self) -> Size:
        return ()

    def support(self) -> tuple[Any, Any]:
        return self.ends

    def _logpdf(self, x: Array) -> Any:
        values, back = np.unique(np.clip(np.nan_to_num(x), *self.ends), return_inverse=True)
        return self.log_probability(values)[back]

    def _tail(self, x: Array, upper: bool) -> Any:
        return self._listed._tail(x, upper)

    def _quantile(self, q: Array, upper: bool) -> Any:
        return self._listed._quantile(q, upper)

    def _moments(self) -> tuple[Any, Any]:
        return self._listed._moments()


class _TwoParameters(Distribution):
    """p(outer) · p(inner | outer), from a log density `log_f(*t)` on the line and its two marginals.

    Natural parameters often lie on a thin ridge that curves once they are mapped onto the line, as those of
    a Gaussian do when its mean is many sds from 0. A cubature's boxes cannot follow that. The density is
    cheap, so each point gets a conditional of its own instead.
    """

    def __init__(self, log_f: LogDensity, entries: list[Integrated]) -> None:
        self._log_f, self._ranges = log_f, [entry.ends for entry in entries]
        self._order = nesting(self._ranges)
        self._outer, self._inner = entries[self._order]

    @property
    def shape(self) -> Size:
        return (2,)

    def _to_line(self, eta: Array) -> list[Array]:
        return [to_line(column, *ends) for column, ends in zip(eta.T, self._ranges, strict=True)]

    @np.errstate(all="ignore")
    def logpdf(self, eta: Array) -> Array:
        t = self._to_line(eta)
        slope = sum(from_line(column, *ends)[1] for column, ends in zip(t, self._ranges, strict=True))
        logs = self._log_f(*t) - slope - self._outer.table.log_mass
        return np.where(np.isfinite(t).all(axis=0) & ~np.isnan(logs), logs, -np.inf)

    @np.errstate(all="ignore")
    def sample(self, size: Size, rng: np.random.Generator) -> Array:
        outer, inner = self._outer.table.quantile(rng.random(size[0]), upper=False), np.empty(size[0])
        for rows, span, densities in self._conditionals(outer):
            places = invert_integral(densities, rng.random(len(densities)))
            inner[rows] = span.at((places[:, None] + 1) / 2)[0][:, 0]
        t = [outer, inner][self._order]
        return np.transpose([from_line(each, *ends)[0] for each, ends in zip(t, self._ranges, strict=True)])

    @np.errstate(all="ignore")
    def to_normal(self, values: Array, rng: np.random.Generator) -> Array:
        outer, inner = self._to_line(values)[self._order]
        is_possible, below = np.isfinite(outer) & np.isfinite(inner), np.empty(len(values))
        # A value outside the table has a huge score, and perhaps no conditional that can be computed.
        given = np.clip(np.nan_to_num(outer), *self._outer.table.edges[[0, -1]])
        for rows, span, densities in self._conditionals(given):
            v = np.arcsinh((inner[rows] - span.centre) / span.width)
            places = np.clip(2 * (v - span.first) / (span.last - span.first) - 1, -1, 1)
            below[rows] = integral_and_value(densities @ gauss(densities.shape[1]).to_series.T, places)[0]
        first = from_tails(*(self._outer.table.tail(outer, upper) for upper in (False, True)))
        return np.where(is_possible, [first, from_tails(below, 1 - below)][self._order], np.nan).T

    def _conditionals(self, outer: Array) -> Iterator[tuple[slice, Span, Array]]:
        """For chunks of points: the span of the inner entry, and its density at Gauss nodes along it."""

        def log_f(inner: Array, outer: Array) -> Array:
            return self._log_f(*[outer, inner][self._order])

        for rows in in_chunks(len(outer), 256):
            span = locate(log_f, self._inner.breaks[0], self._inner.width, [outer[rows]])
            for rule in map(gauss, (64, 128, 256, 512)):
                t, log_rate = span.at((rule.places + 1) / 2)
                densities = np.nan_to_num(np.exp(log_f(t, outer[rows, None]) + log_rate - span.top[:, None]))
                densities /= (densities @ rule.weights)[:, None]
                error = np.nan_to_num(
                    np.abs(densities @ rule.to_series[-2:].T).sum(axis=1), nan=1
                ).mean() / len(rule.places)
                if error < _CONDITIONAL_TOLERANCE:
                    break
            require_accuracy(error, 1e-4)
            yield rows, span, densities
