"""Chances that sum to 1. Breaking them like a stick gives independent Beta shares:

p[k] / (p[k] + p[k + 1] + …) ~ Beta(alpha[k], alpha[k + 1] + …)
"""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from scipy.special import log_expit, softmax

from conjucheck_analytic.distributions.base import Distribution, Size
from conjucheck_analytic.distributions.continuous import Beta
from conjucheck_analytic.distributions.scores import PINNED_TO_ZERO, within_tail
from conjucheck_analytic.distributions.transformed import LogitBeta
from conjucheck_analytic.numerics.special import (
    TINY,
    log_dirichlet,
    log_gamma_draws,
    off_zero,
    sum_of_later,
    sum_of_others,
)
from conjucheck_arguments import Array

_SAVED_SUM, _COMPUTED_SUM = 1e-4, 1e-9
"""How far from 1 a sum may be: in saved draws, which often keep six digits, and in computed values."""


@dataclass(frozen=True, eq=False)
class Dirichlet(Distribution):
    alpha: Array

    constraint = "sum"

    @property
    def shape(self) -> Size:
        return self.alpha.shape

    def support(self) -> tuple[Any, Any]:
        return 0.0, 1.0

    def marginal(self) -> Beta:
        return Beta(self.alpha, sum_of_others(self.alpha))

    def logpdf(self, values: Array) -> Array:
        density = log_dirichlet(values, self.alpha)
        return np.where(_on_simplex(values, _COMPUTED_SUM) & ~np.isnan(density), density, -np.inf)

    def sample(self, size: Size, rng: np.random.Generator) -> Array:
        return off_zero(softmax(log_gamma_draws(self.alpha, size, rng), axis=-1), rng)

    @cached_property
    def _log_odds_of_shares(self) -> LogitBeta:
        return LogitBeta(self.alpha[..., :-1], sum_of_later(self.alpha)[..., :-1])

    @np.errstate(all="ignore")
    def to_normal(self, values: Array, rng: np.random.Generator) -> Array:
        """A share near 1 is scored through its complement, which floats resolve.

        Of a part that underflowed, only a bound on its share is known.
        """
        piece, later = values[..., :-1], sum_of_later(values)[..., :-1]
        a, b = self._log_odds_of_shares.a, self._log_odds_of_shares.b
        stick, smaller, z = piece + later, piece <= later, np.empty(piece.shape)
        for chosen, part, share, sign in ((smaller, piece, Beta(a, b), 1), (~smaller, later, Beta(b, a), -1)):
            lost = chosen & (part < PINNED_TO_ZERO)
            found = share.to_normal(np.where(chosen & ~lost, part / stick, np.nan), rng).reshape(z.shape)
            if lost.any():
                mass = share.cdf(np.where(lost, PINNED_TO_ZERO / stick, np.nan))[lost]
                found[lost] = within_tail(mass, lost.sum(), rng)
            z[chosen] = sign * found[chosen]
        z[~_on_simplex(values, _SAVED_SUM)] = np.nan
        return z.reshape(len(z), prod(z.shape[1:]))

    def inverts(self, entries: int, *, has_parents: bool) -> bool:
        return self._log_odds_of_shares.inverts(entries, has_parents=has_parents)

    def from_normal(self, z: Array) -> Array:
        odds = self._log_odds_of_shares.from_normal(z)
        left = np.cumsum(np.insert(log_expit(-odds), 0, 0, axis=-1), axis=-1)
        return np.maximum(np.exp(left + np.insert(log_expit(odds), z.shape[-1], 0, axis=-1)), TINY)


@np.errstate(invalid="ignore")
def _on_simplex(values: Array, slack: float) -> np.ndarray:
    return (values >= 0).all(axis=-1) & (np.abs(values.sum(axis=-1) - 1) <= slack)


@dataclass(frozen=True, eq=False)
class DirichletLogOdds(Distribution):
    """The log odds of Dirichlet(alpha) shares against the last one.

    Each share's log odds against the last and all earlier shares together are independent.
    """

    alpha: Array

    @property
    def shape(self) -> Size:
        return (len(self.alpha) - 1,)

    def marginal(self) -> LogitBeta:
        return LogitBeta(self.alpha[:-1], self.alpha[-1])

    @cached_property
    def _steps(self) -> LogitBeta:
        return LogitBeta(self.alpha[:-1], np.cumsum(np.roll(self.alpha, 1))[:-1])

    @np.errstate(invalid="ignore")
    def _against_earlier(self, eta: Array) -> Array:
        return eta - np.logaddexp.accumulate(np.c_[np.zeros(len(eta)), eta[:, :-1]], axis=1)

    def logpdf(self, values: Array) -> Array:
        return self._steps.logpdf(self._against_earlier(values)).sum(axis=1)

    def sample(self, size: Size, rng: np.random.Generator) -> Array:
        logs = log_gamma_draws(self.alpha, (size[0], len(self.alpha)), rng)
        return logs[:, :-1] - logs[:, -1:]

    def to_normal(self, values: Array, rng: np.random.Generator) -> Array:
        return self._steps.to_normal(self._against_earlier(values), rng)

    def inverts(self, entries: int, *, has_parents: bool) -> bool:
        return self._steps.inverts(entries, has_parents=has_parents)

    def from_normal(self, z: Array) -> Array:
        steps = self._steps.from_normal(z)
        return steps - np.cumsum(np.pad(log_expit(-steps[:, :-1]), ((0, 0), (1, 0))), axis=1)
