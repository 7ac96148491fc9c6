"""One conjugate update for every exponential family."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

from conjucheck_analytic.distributions.base import Distribution
from conjucheck_analytic.distributions.bayes_net import BayesNet
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.numerics.text import numbers
from conjucheck_analytic.quadrature.enumerated import Enumerated
from conjucheck_analytic.quadrature.smooth import SmoothDensity, peak_table
from conjucheck_analytic.quadrature.table import Integrated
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
)
from conjucheck_arguments.integrals import from_line, to_line

__all__ = ["exponential_family"]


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

    density = SmoothDensity(log_f, eta_shape(family), np.zeros(len(theta)), np.ones(len(theta)), ranges)
    mode = _mode(partial(log_f, jacobian=False), density, ranges)
    predictive = partial(_predictive, family, theta, nu, density.log_mass)
    return Conjugate(density, density.marginal(), mode, predictive, density.error)


@np.errstate(all="ignore")
def _mode(log_f: Callable[..., Array], density: SmoothDensity, ranges: list[tuple[float, float]]) -> Any:
    """None if the density keeps rising towards an end of eta's range."""
    centre, width = density.bulk()
    top = log_f(*centre)
    search = scipy.optimize.minimize(
        lambda z: top - log_f(*(centre + width * z)), 0 * centre, jac="3-point", tol=1e-10
    )
    t = centre + width * search.x
    steps = np.vstack([np.diag(width), -np.diag(width)])
    if np.any(log_f(*(t + steps).T) > log_f(*t) - 1e-6):
        return None
    return [from_line(entry, *ends)[0] for entry, ends in zip(t, ranges, strict=True)]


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
        return Enumerated(log_density, family.x_range)
    table = peak_table(on_line)
    # With two parameters each node is a double integral, and those of the far tails are the slowest.
    return Integrated(table if len(theta) == 1 else replace(table, depth=32), family.x_range, log_density)
