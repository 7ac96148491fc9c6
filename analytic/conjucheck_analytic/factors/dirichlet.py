"""A vector of probabilities. Breaking it like a stick gives independent Beta shares."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_expit, softmax

from conjucheck_analytic.distributions.bayes_net import Conditional, Points
from conjucheck_analytic.distributions.continuous import Beta
from conjucheck_analytic.distributions.natural import LogitBeta
from conjucheck_analytic.distributions.scores import PINNED_TO_ZERO, within_tail
from conjucheck_analytic.factors.scalar import MOST_INVERTED, ScalarFactor
from conjucheck_analytic.numerics.special import log_dirichlet, log_gamma_draws, off_zero, sum_of_others
from conjucheck_arguments import Array

# Saved draws often keep six digits, so their sums are that far from 1.
_SAVED_SUM = 1e-4
_COMPUTED_SUM = 1e-9


class DirichletFactor(Conditional):
    def __init__(self, alpha: Array) -> None:
        self.alpha = np.asarray(alpha, dtype=np.float64)
        self.shape = self.alpha.shape
        self.entries = self.distinct_entries()[:-1]
        self._later = np.cumsum(self.alpha[:0:-1])[::-1]
        self._odds = LogitBeta(self.alpha[:-1], self._later)

    def marginal(self) -> Beta:
        return Beta(self.alpha, sum_of_others(self.alpha))

    def logpdf(self, values: Array, given: Points) -> Array:
        density = log_dirichlet(values, self.alpha)
        return np.where(_on_simplex(values, _COMPUTED_SUM) & ~np.isnan(density), density, -np.inf)

    def sample(self, n: int, rng: np.random.Generator, given: Points) -> Array:
        return off_zero(softmax(log_gamma_draws(self.alpha, (n, *self.shape), rng), axis=1), rng)

    def to_normal(self, values: Array, rng: np.random.Generator, given: Points) -> Array:
        later = np.cumsum(values[:, :0:-1], axis=1, dtype=np.float64)[:, ::-1]
        scores = _share_scores(values[:, :-1], later, self.alpha[:-1], self._later, rng)
        scores[~_on_simplex(values, _SAVED_SUM)] = np.nan
        return scores

    def from_normal(self, z: Array, rng: np.random.Generator, given: Points) -> Array:
        if z.shape[1] > MOST_INVERTED:
            return super().from_normal(z, rng, given)
        odds = self._odds.from_normal(z)
        left = np.cumsum(np.pad(log_expit(-odds), ((0, 0), (1, 0))), axis=1)
        return off_zero(np.exp(left + np.pad(log_expit(odds), ((0, 0), (0, 1)))), rng)


class LogOddsFactor(Conditional):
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

    def to_normal(self, values: Array, rng: np.random.Generator, given: Points) -> Array:
        return self._steps.to_normal(self._against_earlier(values), rng, given)

    def from_normal(self, z: Array, rng: np.random.Generator, given: Points) -> Array:
        steps = self._steps.from_normal(z, rng, given)
        return steps - np.cumsum(np.pad(log_expit(-steps[:, :-1]), ((0, 0), (1, 0))), axis=1)


def _on_simplex(values: Array, slack: float) -> NDArray[np.bool_]:
    with np.errstate(invalid="ignore"):
        return (values >= 0).all(axis=1) & (np.abs(values.sum(axis=1) - 1) <= slack)


@np.errstate(all="ignore")
def _share_scores(piece: Array, later: Array, a: Array, b: Array, rng: np.random.Generator) -> Array:
    """Scores of piece / (piece + later), which is Beta(a, b).

    A share near 1 is scored through its complement, which floats resolve. Of a part that underflowed,
    only a bound on its share is known.
    """
    stick = piece + later
    scores = np.empty(stick.shape)
    smaller = piece <= later
    for chosen, part, share, sign in ((smaller, piece, Beta(a, b), 1), (~smaller, later, Beta(b, a), -1)):
        lost = chosen & (part < PINNED_TO_ZERO)
        found = share.to_normal(np.where(chosen & ~lost, part / stick, np.nan), rng)
        if lost.any():
            mass = share.cdf(np.where(lost, PINNED_TO_ZERO / stick, np.nan))[lost]
            found[lost] = within_tail(mass, lost.sum(), rng)
        scores[chosen] = sign * found[chosen]
    return scores
