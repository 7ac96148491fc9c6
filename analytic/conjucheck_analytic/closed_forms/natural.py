"""Four familiar families in natural form, where f(theta, nu) has a closed form.

The prior is a density over eta, so each usual form below includes the Jacobian.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln, log_expit

from conjucheck_analytic.closed_forms.exponential_family import Conjugate, update
from conjucheck_analytic.distributions.bayes_net import BayesNet, Conditional, Stacked
from conjucheck_analytic.distributions.continuous import Normal, StudentT
from conjucheck_analytic.distributions.counts import Categorical, NegativeBinomial
from conjucheck_analytic.distributions.dirichlet import DirichletLogOdds
from conjucheck_analytic.distributions.entrywise import Entrywise
from conjucheck_analytic.distributions.transformed import LogGamma, LogitBeta, NegatedGamma
from conjucheck_analytic.distributions.wishart_entries import VarianceGamma
from conjucheck_analytic.numerics.special import LOG_2PI
from conjucheck_analytic.solution.solution import Solution
from conjucheck_arguments import Array, families
from conjucheck_arguments.exponential_family import ExponentialFamily

__all__ = ["natural_bernoulli", "natural_categorical", "natural_gaussian", "natural_poisson"]


def natural_bernoulli(x: ArrayLike, *, theta: float, nu: float) -> Solution:
    """Zeros and ones, by their log odds.

    h = 1,  g = sigmoid(-eta),  u = x
    sigmoid(eta)  ~ Beta(theta, nu - theta)
    theta, nu | x = theta + sum(x), nu + N

    The prior is that of `beta_bernoulli` with a=theta and b=nu - theta.
    """
    x, sums, nu = families.bernoulli_arguments(x, theta, nu)
    family = ExponentialFamily(log_h=lambda x, _: 0.0, log_g=lambda eta, _: log_expit(-eta), u=lambda x, _: x)
    return update(family, x, sums, nu, _beta, _log_prior(_beta, sums, nu, 0 < sums[0] < nu))


def natural_categorical(x: ArrayLike, *, theta: ArrayLike, nu: float) -> Solution:
    """K categories, by the K - 1 log odds against the last.

    h = 1,  g = 1 / (1 + sum(exp(eta))),  u[k] = (x == k)
    softmax(eta, 0) ~ Dirichlet(theta, nu - sum(theta))
    theta, nu | x   = theta + counts, nu + N

    A single `theta` is repeated. Labels are taken in sorted order, or in that of a pandas categorical.
    """
    x, sums, nu, labels = families.categorical_arguments(x, theta, nu)
    family = ExponentialFamily(
        log_h=lambda x, _: 0.0,
        log_g=lambda eta, _: -np.logaddexp.reduce(eta, initial=0.0),
        u=lambda x, _: np.equal.outer(np.arange(len(sums)), x),
        eta_range=[(-np.inf, np.inf)] * len(sums),
    )
    log_prior = _log_prior(_dirichlet, sums, nu, sums.min() > 0 and sums.sum() < nu)
    return update(family, x, sums, nu, _dirichlet, log_prior, labels and labels[:-1])


def natural_poisson(x: ArrayLike, *, theta: float, nu: float) -> Solution:
    """Counts, by their log rate.

    h = 1 / x!,  g = exp(-exp(eta)),  u = x
    exp(eta)      ~ Gamma(theta, nu)
    theta, nu | x = theta + sum(x), nu + N
    """
    x, sums, nu = families.poisson_arguments(x, theta, nu)
    family = ExponentialFamily(
        log_h=lambda x, _: -gammaln(x + 1), log_g=lambda eta, _: -np.exp(eta), u=lambda x, _: x
    )
    return update(family, x, sums, nu, _gamma, _log_prior(_gamma, sums, nu, min(sums[0], nu) > 0))


def natural_gaussian(x: ArrayLike, *, theta: ArrayLike, nu: float) -> Solution:
    """Gaussian data, by eta = (lam * mu, -lam / 2).

    h = 1 / √(2π),  g = √lam * exp(-lam * mu² / 2),  u = (x, x²)
    lam, mu       ~ NormalGamma(theta[0] / nu, nu, (nu + 3) / 2, (theta[1] - theta[0]² / nu) / 2)
    theta, nu | x = theta + (sum(x), sum(x²)), nu + N

    The predictive is a t with nu + N + 3 degrees of freedom. The sums of squares cancel when the spread is
    small beside the mean: a ratio of 10⁻ᵏ costs 2k digits, and one below 1e-4 is refused. Centre the data, or
    use `normal_gamma`.
    """
    x, sums, nu = families.gaussian_arguments(x, theta, nu)

    def log_g(eta: list[Any], _: Any) -> Any:
        lam = -2 * eta[1]
        return (np.log(lam) - eta[0] ** 2 / lam) / 2

    family = ExponentialFamily(
        log_h=lambda x, _: -LOG_2PI / 2,
        log_g=log_g,
        u=lambda x, _: (x, x * x),
        eta_range=[(-np.inf, np.inf), (-np.inf, 0.0)],
    )
    log_prior = _log_prior(_normal_gamma, sums, nu, sums[0] ** 2 < nu * sums[1])
    return update(family, x, sums, nu, _normal_gamma, log_prior)


def _log_prior(
    conjugate: Callable[[Array, float], Conjugate], theta: Array, nu: float, is_proper: Any
) -> Any:
    if not is_proper:
        return None
    prior = conjugate(theta, nu).joint
    return lambda eta: prior.logpdf(eta.reshape(1, *prior.shape))[0]


def _beta(theta: Array, nu: float) -> Conjugate:
    a, b = theta[0], nu - theta[0]
    eta = LogitBeta(a, b)
    return Conjugate(eta, eta, np.log(a / b), lambda: Categorical(np.array([b, a])))


def _dirichlet(theta: Array, nu: float) -> Conjugate:
    alpha = np.append(theta, nu - theta.sum())
    marginal = LogitBeta(theta, alpha[-1])
    return Conjugate(DirichletLogOdds(alpha), marginal, np.log(theta / alpha[-1]), lambda: Categorical(alpha))


def _gamma(theta: Array, nu: float) -> Conjugate:
    eta = LogGamma(theta[0], nu)
    return Conjugate(eta, eta, np.log(theta[0] / nu), lambda: NegativeBinomial(theta[0], 1 / nu))


def _normal_gamma(theta: Array, nu: float) -> Conjugate:
    m = theta[0] / nu
    a, b = (nu + 3) / 2, (theta[1] - theta[0] * m) / 2
    second = NegatedGamma(a, 2 * b)
    first = Conditional(lambda second: Normal(-2 * second * m, np.sqrt(-2 * second / nu)))
    return Conjugate(
        Stacked(BayesNet.of(second=second, first=first), ("first", "second")),
        Entrywise.of([VarianceGamma(2 * a, m / (2 * b), (2 * b * nu) ** -0.5), second]),
        np.array([m, -0.5]) * nu / (2 * b),
        lambda: StudentT(m, np.sqrt(b * (nu + 1) / (a * nu)), 2 * a),
    )
