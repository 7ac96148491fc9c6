"""Four familiar families in natural form, each stated by its h, g and u."""

from functools import reduce
from typing import Any

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike
from scipy.special import expit, gammaln

from conjucheck_arguments import Array, families
from conjucheck_arguments.exponential_family import ExponentialFamily
from conjucheck_models.exponential_family import twin

__all__ = ["natural_bernoulli", "natural_categorical", "natural_gaussian", "natural_poisson"]


def natural_bernoulli(x: ArrayLike, *, theta: float, nu: float) -> pm.Model:
    """eta is the log odds.

    p(eta)        ∝ g(eta)^nu * exp(eta @ theta)
    p(x[n] | eta) = h(x[n]) * g(eta) * exp(eta @ u(x[n]))
    h = 1,  g = 1 / (1 + exp(eta)),  u = x
    """
    x, sums, nu = families.bernoulli_arguments(x, theta, nu)
    family = ExponentialFamily(
        log_h=lambda x, math: 0.0,
        log_g=lambda eta, math: -math.softplus(eta),
        u=lambda x, math: x,
        x_range=(0, 1),
        discrete=True,
        draw=lambda eta, rng: rng.binomial(1, expit(eta)),
    )
    return twin(family, x, sums, nu, _log_odds_mass(sums, nu), _draw_log_odds)


def natural_categorical(x: ArrayLike, *, theta: ArrayLike, nu: float) -> pm.Model:
    """eta[k] is the log odds of k against the last category.

    p(eta)        ∝ g(eta)^nu * exp(eta @ theta)
    p(x[n] | eta) = h(x[n]) * g(eta) * exp(eta @ u(x[n]))
    h = 1,  g = 1 / (1 + Σ exp(eta)),  u[k] = (x == k)
    """
    x, sums, nu, _ = families.categorical_arguments(x, theta, nu)

    def log_g(eta: list[Any], math: Any) -> Any:
        return -reduce(lambda total, entry: total + math.softplus(entry - total), eta, 0.0)

    def draw(eta: list[Array], rng: np.random.Generator) -> Any:
        odds = np.stack([*eta, np.zeros_like(eta[0])])
        return np.argmax(odds + rng.gumbel(size=odds.shape), axis=0)

    family = ExponentialFamily(
        log_h=lambda x, math: 0.0,
        log_g=log_g,
        u=lambda x, math: [math.eq(x, k) for k in range(len(sums))],
        x_range=(0, len(sums)),
        eta_range=[(-np.inf, np.inf)] * len(sums),
        discrete=True,
        draw=draw,
    )
    return twin(family, x, sums, nu, _log_odds_mass(sums, nu), _draw_log_odds)


def natural_poisson(x: ArrayLike, *, theta: float, nu: float) -> pm.Model:
    """eta is the log rate.

    p(eta)        ∝ g(eta)^nu * exp(eta @ theta)
    p(x[n] | eta) = h(x[n]) * g(eta) * exp(eta @ u(x[n]))
    h = 1 / x!,  g = exp(-exp(eta)),  u = x
    """
    x, sums, nu = families.poisson_arguments(x, theta, nu)
    family = ExponentialFamily(
        log_h=lambda x, math: -math.gammaln(x + 1),
        log_g=lambda eta, math: -math.exp(eta),
        u=lambda x, math: x,
        x_range=(0, np.inf),
        discrete=True,
        draw=lambda eta, rng: rng.poisson(np.exp(eta)),
    )
    log_mass = gammaln(sums[0]) - sums[0] * np.log(nu) if min(sums[0], nu) > 0 else None
    return twin(
        family, x, sums, nu, log_mass, lambda theta, nu, n, rng: _log_gammas(theta, n, rng) - np.log(nu)
    )


def natural_gaussian(x: ArrayLike, *, theta: ArrayLike, nu: float) -> pm.Model:
    """eta = (mu, -1/2) / sigma².

    p(eta)        ∝ g(eta)^nu * exp(eta @ theta)
    p(x[n] | eta) = h(x[n]) * g(eta) * exp(eta @ u(x[n]))
    h = 1 / √(2π),  g = √(-2 eta[1]) exp(eta[0]² / (4 eta[1])),  u = (x, x²)
    """
    x, sums, nu = families.gaussian_arguments(x, theta, nu)
    family = ExponentialFamily(
        log_h=lambda x, math: -np.log(2 * np.pi) / 2,
        log_g=lambda eta, math: math.log(-2 * eta[1]) / 2 + eta[0] ** 2 / (4 * eta[1]),
        u=lambda x, math: [x, x**2],
        eta_range=[(-np.inf, np.inf), (-np.inf, 0)],
        draw=lambda eta, rng: rng.normal(-eta[0] / (2 * eta[1]), (-2 * eta[1]) ** -0.5),
    )
    log_mass = None
    if sums[0] ** 2 < nu * sums[1]:
        shape, spread = (nu + 3) / 2, sums[1] - sums[0] ** 2 / nu
        log_mass = gammaln(shape) - shape * np.log(spread / 2) + np.log(np.pi / (2 * nu)) / 2
    return twin(family, x, sums, nu, log_mass, _draw_gaussian_eta)


def _log_gammas(shapes: Array, n: int, rng: np.random.Generator) -> Array:
    """Logs of Gamma draws, which for a tiny shape would themselves underflow."""
    size = (n, len(shapes))
    return np.log(rng.gamma(shapes + 1, size=size)) - rng.exponential(size=size) / shapes


def _log_odds_mass(theta: Array, nu: float) -> float | None:
    counts = np.append(theta, nu - theta.sum())
    return gammaln(counts).sum() - gammaln(nu) if counts.min() > 0 else None


def _draw_log_odds(theta: Array, nu: float, n: int, rng: np.random.Generator) -> Array:
    logs = _log_gammas(np.append(theta, nu - theta.sum()), n, rng)
    return logs[:, :-1] - logs[:, -1:]


def _draw_gaussian_eta(theta: Array, nu: float, n: int, rng: np.random.Generator) -> Array:
    precision = rng.chisquare(nu + 3, size=n) / (theta[1] - theta[0] ** 2 / nu)
    return np.c_[rng.normal(precision * theta[0] / nu, np.sqrt(precision / nu)), -precision / 2]
