"""The answers to built-in problems that belong to no family, where `derive` would refuse or be slow."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, gammaln, log_expit, logsumexp, roots_sh_legendre, softmax

from conjucheck_analytic.distributions.base import Size
from conjucheck_analytic.distributions.bayes_net import BayesNet, Conditional, Points, Stacked
from conjucheck_analytic.distributions.compound import FiniteMixture
from conjucheck_analytic.distributions.continuous import Normal
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.layered.outer import Continuous
from conjucheck_analytic.layered.posterior import Inner, Layered
from conjucheck_analytic.numerics.special import LOG_2PI
from conjucheck_analytic.solution.solution import Solution
from conjucheck_arguments import Array

_RULE = tuple(zip(*roots_sh_legendre(24), strict=True))
"""Gauss–Legendre nodes and weights on (0, 1)."""
_DEPTH = 30
"""A tail is integrated until the log density has fallen by this much."""
_NEWTON_STEPS = 40


def four_modes(
    y: ArrayLike, *, offsets: ArrayLike, sigma: ArrayLike, weights: ArrayLike, scale: float
) -> Solution:
    """A Gaussian prior under a likelihood that is a mixture. Each component has its own conjugate update.

    x[i]  ~ Normal(0, sd scale)
    y     ~ Σ_k weights[k] * Normal(x + offsets[k], sd sigma[k])
    x | y ~ Σ_k shares[k] * Normal(means[k], sd sds[k])

    A share is in proportion to weights[k] * Normal(y | offsets[k], variance scale² + sigma[k]²).
    """
    readings, noise = np.subtract(y, offsets), np.square(sigma)[:, None]
    log_masses = np.log(weights) + Normal(0, np.sqrt(scale**2 + noise)).logpdf(readings).sum(axis=1)
    shrinkage = np.broadcast_to(scale**2 / (scale**2 + noise), readings.shape)
    shares, means, sds = softmax(log_masses), shrinkage * readings, np.sqrt(shrinkage * noise)
    names = tuple(f"x{i}" for i in range(readings.shape[1]))
    entries = {
        name: Conditional(partial(_next_entry, shares, means, sds), parents=names[:i])
        for i, name in enumerate(names)
    }
    marginal = FiniteMixture([np.full(len(names), share) for share in shares], list(map(Normal, means, sds)))
    return Solution(
        parameters={"shares": shares, "means": means, "sds": sds[:, 0]},
        net=BayesNet.of(x=Stacked(BayesNet(entries), names)),
        marginals={"x": marginal},
        predictive=None,
        mode=None,
        log_evidence=logsumexp(log_masses),
        formula="x ~ Σ_k shares[k]·Normal(means[k], sd=sds[k])",
        responses=np.atleast_2d(y),
    )


def _next_entry(shares: Array, means: Array, sds: Array, /, **earlier: Array) -> FiniteMixture:
    """The earlier entries tell which component it is, and nothing else."""
    logs, place = np.log(shares), len(earlier)
    for i in range(place):
        logs = logs + Normal(means[:, i], sds[:, i]).logpdf(earlier[f"x{i}"][:, None])
    return FiniteMixture(list(softmax(logs, axis=-1).T), list(map(Normal, means[:, place], sds[:, place])))


def surgical(deaths: ArrayLike, operations: ArrayLike, *, scale: float) -> Solution:
    """A logistic GLMM. Given mu and sigma, each group is an integral in one dimension.

    sigma     ~ HalfNormal(sd 1)
    mu        ~ Normal(0, sd scale)
    theta[j]  ~ Normal(mu, sd sigma)
    deaths[j] ~ Binomial(operations[j], sigmoid(theta[j]))
    """
    y, n = np.asarray(deaths, dtype=float), np.asarray(operations, dtype=float)
    log_ways = np.sum(gammaln(n + 1) - gammaln(y + 1) - gammaln(n - y + 1))

    def theta(given: Points) -> LogOdds:
        return LogOdds(given["mu"][:, None], given["sigma"][:, None], y, n)

    def log_joint(given: Points) -> Array:
        log_prior = np.log(2) + Normal(0, 1).logpdf(given["sigma"]) + Normal(0, scale).logpdf(given["mu"])
        return log_prior + log_ways + theta(given).log_mass.sum(axis=1)

    inner = {"theta": Inner(theta, y.shape, method="by Gauss–Legendre quadrature")}
    outer = {"sigma": Continuous(0, np.inf), "mu": Continuous()}
    return Layered(outer, log_joint, inner, cost=1000 * len(y)).solution(
        formula="p(theta[j] | mu, sigma) ∝ Normal(theta[j] | mu, sigma)·Binomial(deaths[j] | theta[j])",
        responses=y,
        has_mode=False,  # the density is unbounded where sigma is 0 and every theta is mu
    )


@dataclass(frozen=True, eq=False, repr=False)
class LogOdds(Scalar):
    """Log odds under the prior Normal(mu, sd sigma), after some successes. The density is log-concave.

    The work is done in z = (x − mu) / sigma, which keeps its digits as sigma goes to 0.
    """

    mu: Any
    sigma: Any
    successes: Any
    trials: Any

    def support(self) -> tuple[Any, Any]:
        return -np.inf, np.inf

    def _height(self, z: Array) -> Array:
        """The log of the prior of z times the likelihood."""
        x = self.mu + self.sigma * z
        return self.trials * log_expit(-x) + self.successes * x - (z * z + LOG_2PI) / 2

    def _slope_and_curvature(self, z: Array) -> tuple[Array, Array]:
        p = expit(self.mu + self.sigma * z)
        slope = self.sigma * (self.successes - self.trials * p) - z
        return slope, 1 + self.sigma**2 * self.trials * p * (1 - p)

    @cached_property
    def _peak(self) -> Array:
        """By Newton's method, in steps of at most 1 in the log odds."""
        z = np.zeros(self.shape)
        for _ in range(_NEWTON_STEPS):
            step = np.divide(*self._slope_and_curvature(z))
            z = z + step / np.maximum(np.abs(self.sigma * step), 1)
            if not np.any(np.abs(step) > 1e-6):
                break
        return z

    def _beyond(self, z: Array, side: Any, powers: int = 1) -> list[Array]:
        """From z on, away from the peak: the integrals of the density times 1, distance, …, over its peak."""
        slope, curvature = self._slope_and_curvature(z)
        floor, top = self._height(z) - _DEPTH, self._height(self._peak)
        reach = side * 2 * _DEPTH / (np.abs(slope) + np.sqrt(slope**2 + 2 * _DEPTH * curvature))
        for _ in range(2):  # On a concave function, Newton's method never stops short.
            reach = reach - (self._height(z + reach) - floor) / self._slope_and_curvature(z + reach)[0]
        sums: list[Any] = [0.0] * powers
        for node, weight in _RULE:
            term = weight * np.exp(self._height(z + node * reach) - top)
            sums = [total + node**power * term for power, total in enumerate(sums)]
        return [np.abs(reach) * reach**power * total for power, total in enumerate(sums)]

    def _about_peak(self, powers: int) -> Array:
        return np.sum([self._beyond(self._peak, side, powers) for side in (-1, 1)], axis=0)

    @cached_property
    def _width(self) -> Array:
        """The mass over the height of the peak."""
        return self._about_peak(1)[0]

    @property
    def log_mass(self) -> Array:
        """Of the prior times the likelihood, without the binomial coefficient."""
        return self._height(self._peak) + np.log(self._width)

    def _logpdf(self, x: Array) -> Any:
        return self._height((x - self.mu) / self.sigma) - self.log_mass - np.log(self.sigma)

    def _tail(self, x: Array, upper: bool) -> Any:
        z = (x - self.mu) / self.sigma
        is_above = z > self._peak
        far = np.nan_to_num(self._beyond(z, np.where(is_above, 1, -1))[0]) / self._width
        return np.where(is_above == upper, far, 1 - far)

    def _moments(self) -> tuple[Any, Any]:
        _, mean, square = self._about_peak(3) / self._width
        return self.mu + self.sigma * (self._peak + mean), self.sigma**2 * (square - mean**2)

    def _draw(self, size: Size, rng: np.random.Generator) -> Any:
        """By rejection: in widths from its peak, a log-concave density is below min(1, e^(1 − |t|)) of it."""
        draws, top = np.full(size, np.nan), self._height(self._peak)
        while (waiting := np.isnan(draws) & np.isfinite(self._width)).any():
            t = np.where(rng.random(size) < 0.5, rng.random(size), 1 + rng.exponential(size=size))
            z = self._peak + rng.choice([-1, 1], size) * t * self._width
            is_kept = self._height(z) - top > np.minimum(1 - t, 0) - rng.exponential(size=size)
            draws = np.where(waiting & is_kept, z, draws)
        return self.mu + self.sigma * draws
