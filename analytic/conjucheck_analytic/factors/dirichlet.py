"""A vector of probabilities. Breaking it like a stick gives independent Beta shares."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from conjucheck_analytic.distributions.continuous import Beta
from conjucheck_analytic.distributions.natural import LogitBeta
from conjucheck_analytic.distributions.scores import PINNED_TO_ZERO, normal_scores, within_tail
from conjucheck_analytic.factors.chain import Factor, Points
from conjucheck_analytic.factors.scalar import ScalarFactor
from conjucheck_analytic.numerics.special import log_dirichlet, log_gamma_draws, off_zero, sum_of_others
from conjucheck_arguments import Array

# Saved draws often keep six digits, so their sums are that far from 1.
_SAVED_SUM = 1e-4
_COMPUTED_SUM = 1e-9


class DirichletFactor(Factor):
    def __init__(self, alpha: Array) -> None:
        self.alpha = np.asarray(alpha, dtype=np.float64)
        self.shape = self.alpha.shape
        self.entries = self.distinct_entries()[:-1]

    def marginal(self) -> Beta:
        return Beta(self.alpha, sum_of_others(self.alpha))

    def logpdf(self, values: Array, given: Points) -> Array:
        density = log_dirichlet(values, self.alpha)
        return np.where(_on_simplex(values, _COMPUTED_SUM) & ~np.isnan(density), density, -np.inf)

    def sample(self, n: int, rng: np.random.Generator, given: Points) -> Array:
        return off_zero(softmax(log_gamma_draws(self.alpha, (n, *self.shape), rng), axis=1), rng)

    def scores(self, values: Array, rng: np.random.Generator, given: Points) -> Array:
        scores = np.empty((len(values), len(self.alpha) - 1))
        later, later_alpha = values[:, -1].astype(np.float64), self.alpha[-1]
        with np.errstate(all="ignore"):
            for k in reversed(range(scores.shape[1])):
                scores[:, k] = _share_scores(values[:, k], later, self.alpha[k], later_alpha, rng)
                later, later_alpha = later + values[:, k], later_alpha + self.alpha[k]
        scores[~_on_simplex(values, _SAVED_SUM)] = np.nan
        return scores


class LogOddsFactor(Factor):
    """The log odds of Dirichlet(alpha) shares against the last one.

    Each share's log odds against the last and all earlier shares together are independent.
    """

    def __init__(self, alpha: Array) -> None:
        self.shape, self._alpha = (len(alpha) - 1,), alpha
        self._steps = ScalarFactor(LogitBeta(alpha[:-1], np.cumsum(np.roll(alpha, 1))[:-1]))

    @np.errstate(invalid="ignore")
    def _against_earlier(self, eta: Array) -> Array:
        return eta - np.logaddexp.accumulate(np.c_[np.zeros(len(eta)), eta[:, :-1]], axis=1)

    def logpdf(self, values: Array, given: Points) -> Array:
        return self._steps.logpdf(self._against_earlier(values), given)

    def sample(self, n: int, rng: np.random.Generator, given: Points) -> Array:
        logs = log_gamma_draws(self._alpha, (n, len(self._alpha)), rng)
        return logs[:, :-1] - logs[:, -1:]

    def scores(self, values: Array, rng: np.random.Generator, given: Points) -> Array:
        return self._steps.scores(self._against_earlier(values), rng, given)


def _on_simplex(values: Array, slack: float) -> NDArray[np.bool_]:
    with np.errstate(invalid="ignore"):
        return (values >= 0).all(axis=1) & (np.abs(values.sum(axis=1) - 1) <= slack)


def _share_scores(piece: Array, later: Array, a: float, b: float, rng: np.random.Generator) -> Array:
    """Scores of piece / (piece + later), which is Beta(a, b).

    A share near 1 is scored through its complement, which floats resolve. Of a part that underflowed,
    only a bound on its share is known.
    """
    stick = piece + later
    scores = np.empty(len(stick))
    smaller = piece <= later
    for rows, part, share, sign in ((smaller, piece, Beta(a, b), 1), (~smaller, later, Beta(b, a), -1)):
        lost = rows & (part < PINNED_TO_ZERO)
        seen = rows & ~lost
        scores[seen] = sign * normal_scores(share, part[seen] / stick[seen], rng, scalar=True)
        scores[lost] = sign * within_tail(share.cdf(PINNED_TO_ZERO / stick[lost]), lost.sum(), rng)
    return scores
