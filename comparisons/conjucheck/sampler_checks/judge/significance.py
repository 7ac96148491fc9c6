"""What the probes prove: which are significant, which are within tolerance, and what they could miss.

A fail needs one probe whose mean is beyond its margin, a t test at that probe's share of alpha. A pass needs
every probe's interval to lie within the tolerance, as in an equivalence test by two one-sided tests.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import special

from conjucheck.sampler_checks.judge.errors import MANY_CHAINS, MIN_ESS
from conjucheck.sampler_checks.judge.probes import (
    ROOT_2,
    ProbeEstimates,
    answer_errors,
    relative_spread,
    series_of,
    share_sd,
)
from conjucheck.sampler_checks.judge.scores import ScoredDraws, Scores
from conjucheck_arguments import Array

MAX_RHAT = 1.05
"""Chains with a larger split R-hat disagree too much to pass."""
OUTRIGHT_SHARE = 0.01
"""The part of alpha spent on draws that lie too far out, and again on regions that no chain reaches."""

_POWER = 0.99
"""The chance with which an error that is called detectable fails."""
_LIGHT_WEIGHT = 0.1
"""Of the mean weight. A lighter draw may rightly lie anywhere."""


@dataclass(frozen=True)
class Significance:
    """The tests of one set of draws. Its arrays have an element for each probe."""

    scored: ScoredDraws
    alpha: float
    tolerance: float
    estimates: ProbeEstimates
    approximate: bool = False
    """Whether only an error beyond the tolerance is significant."""

    @cached_property
    def rounding_error(self) -> Array:
        """How far rounding may move each probe."""
        probes, control = self.estimates.probes, self.scored.control
        if control is None:
            return np.zeros(len(probes))
        changes = (
            np.subtract(*(series_of(probe, scores, self.scored.independent) for scores in control))
            for probe in probes
        )
        return np.array([abs(change.mean()) + 3 * change.std() / change.size**0.5 for change in changes])

    @cached_property
    def answer_error(self) -> Array:
        """How far the exact answer's own error may move each probe."""
        return answer_errors(self.estimates.probes, self.scored.error)

    @cached_property
    def margin(self) -> Array:
        """The most that Monte Carlo error explains, with rounding and the answer's own error."""
        estimates = self.estimates
        critical = -special.stdtrit(
            estimates.freedom, self.alpha * (1 - 2 * OUTRIGHT_SHARE) * estimates.share / 2
        )
        margin = critical * estimates.error
        for row in np.flatnonzero(estimates.of_group("tail")):
            level = estimates.probes[row].level
            margin[row] = _binomial_margin(level, estimates.mean[row], estimates.ess[row], critical[row])
        means = estimates.of_group("mean")
        margin[means] = np.minimum(margin[means], self.farthest_credible)
        return margin + self.rounding_error + self.answer_error + self._unseen_error

    @property
    def _unseen(self) -> float:
        return self.scored.weights.unseen_mass if self.scored.weights else 0

    @cached_property
    def _unseen_error(self) -> Array:
        """To miss a mass m moves a probe of variance 1 by at most √m. It adds only about m to a variance."""
        too_wide = self._is_spread & (self.estimates.mean > 0)
        return np.where(too_wide, self._unseen, self._unseen**0.5)

    @property
    def excused(self) -> NDArray[np.bool_]:
        """The probes that would be significant, but for weights that may not have been drawn yet."""
        return np.abs(self.estimates.mean) > self.margin - self._unseen_error + self._tolerated

    @cached_property
    def farthest_credible(self) -> float:
        """The largest score of right draws. It is a union bound, so it holds whatever the autocorrelation."""
        chance = self.alpha * OUTRIGHT_SHARE * (_LIGHT_WEIGHT if self.scored.weights else 1)
        return -special.ndtri(chance / (2 * self.scored.scores.size))

    @cached_property
    def weighty_scores(self) -> Scores:
        """The scores, with 0 for each draw that is too light to be a fault on its own."""
        scores, weights = self.scored.scores, self.scored.weights
        return scores * (weights.shares > _LIGHT_WEIGHT / weights.shares.size) if weights else scores

    @cached_property
    def outliers(self) -> NDArray[np.intp]:
        """The coordinates with a draw that right chains of this length would not reach."""
        if self.approximate:
            return np.zeros(0, dtype=np.intp)
        scores, control = self.weighty_scores, self.scored.control
        farthest = np.maximum(scores.max(axis=(1, 2)), -scores.min(axis=(1, 2)))
        if control is not None:
            # The control is one sample, and these draws may hold a larger change than it does.
            farthest -= 2 * np.abs(control[1] - control[0]).max(axis=(1, 2))
        return np.flatnonzero(farthest > self.farthest_credible)

    @cached_property
    def strength(self) -> Array:
        """Each probe's size in margins. It is significant above 1."""
        return np.abs(self.estimates.mean) / (self.margin + self._tolerated)

    @property
    def _tolerated(self) -> Array | float:
        """The error that an approximation may have, on the probes' scale and on the side where each lies."""
        if not self.approximate:
            return 0
        ratio = 1 + np.copysign(self.tolerance, self.estimates.mean)
        spread = np.where(ratio > 0, np.abs(ratio**2 - 1) / ROOT_2, np.inf)
        return np.select([self._is_spread, self._bounded], [spread, self.tolerance], np.inf)

    @cached_property
    def significant(self) -> NDArray[np.bool_]:
        return self.strength > 1

    @property
    def shows_a_fault(self) -> bool:
        return bool(self.significant.any() or len(self.outliers))

    @cached_property
    def by_strength(self) -> list[int]:
        return np.argsort(-self.strength).tolist()

    @cached_property
    def faults(self) -> list[int]:
        """The significant probes, the strongest first."""
        return [row for row in self.by_strength if self.significant[row]]

    def name(self, row: int | np.intp) -> str:
        return self.estimates.probes[row].name(self.scored.coordinates)

    @cached_property
    def suspects(self) -> list[int]:
        """The coordinates, the most suspect first."""
        return list(
            dict.fromkeys(i for row in self.by_strength for i in self.estimates.probes[row].coordinates)
        )

    def as_reported(self, values: Array) -> Array:
        """Values on the probes' scale, with the spreads turned into relative errors."""
        return np.where(self._is_spread, relative_spread(values), values)

    @cached_property
    def _is_spread(self) -> NDArray[np.bool_]:
        return self.estimates.of_group("spread")

    @cached_property
    def interval(self) -> tuple[Array, Array]:
        """Each end is wrong with chance alpha.

        A pass needs every interval inside the tolerance, so one probe that is truly outside holds the
        chance of a pass to alpha, with no correction for the number of probes.
        """
        reach = (
            -special.stdtrit(self.estimates.freedom, self.alpha) * self.estimates.error + self.rounding_error
        ) + self.answer_error
        return self.as_reported(self.estimates.mean - reach), self.as_reported(self.estimates.mean + reach)

    @cached_property
    def bound(self) -> Array:
        """The largest error that each probe leaves open. Pooled probes and tails can only fail."""
        return np.where(self._bounded, np.abs(self.interval).max(axis=0), 0)

    @property
    def is_answer_too_coarse(self) -> bool:
        return bool(self.answer_error[self._bounded].max() > 0.8 * self.tolerance)

    @cached_property
    def _bounded(self) -> NDArray[np.bool_]:
        return ~self.estimates.of_group("pooled", "tail")

    @cached_property
    def _moments(self) -> NDArray[np.bool_]:
        return self.estimates.of_group("mean", "spread")

    @cached_property
    def min_ess(self) -> float:
        return float(self.estimates.ess[self._moments].min())

    @cached_property
    def max_rhat(self) -> float:
        return float(self.estimates.rhat[self._moments].max())

    @property
    def mixed(self) -> bool:
        return self.min_ess >= MIN_ESS and not self._chains_disagree

    @property
    def _chains_disagree(self) -> bool:
        """Short chains always do, and if there are many then their spread is counted in the error."""
        return self.max_rhat > MAX_RHAT and self.scored.scores.shape[1] < MANY_CHAINS

    @property
    def slowest(self) -> int:
        """The coordinate that mixes worst."""
        badness = self.estimates.rhat if self._chains_disagree else -self.estimates.ess
        return int(np.argmax(badness[self._moments])) % len(self.scored.scores)

    @cached_property
    def detectable(self) -> dict[str, float]:
        """The smallest shift and relative change of spread that 99 such runs in 100 catch, in any entry."""
        either_way = self.margin - self._unseen_error + self._unseen**0.5
        needed = either_way + special.ndtri(_POWER) * self.estimates.error
        # Too wide is the harder direction, as the error grows with the variance.
        variance = 1 / max(1 - ROOT_2 * needed[self._is_spread].max(), np.finfo(float).tiny)
        return {
            "shift": float(needed[self.estimates.of_group("mean")].max()),
            "spread": float(np.sqrt(variance) - 1) if variance < 1e6 else np.inf,
        }

    @property
    def growth(self) -> float:
        """How many times as many draws would most likely settle it."""
        errors = np.where(self._is_spread, self.estimates.error / ROOT_2, self.estimates.error)
        errors, sizes = errors[self._bounded], np.abs(self.as_reported(self.estimates.mean))[self._bounded]
        # An approximation's own error stays, however many draws there are.
        left = np.abs(self.tolerance - sizes * self.approximate) - self.answer_error[self._bounded]
        left = np.maximum(left, self.tolerance / 10)
        # Room for the interval, and for the estimates' own scatter in 19 runs of 20.
        room = -special.ndtri(self.alpha) - special.ndtri(0.025 / len(errors))
        for_precision = (room * (errors / left).max()) ** 2
        return float(max(for_precision, 2 * MIN_ESS / self.min_ess, 2))


def _binomial_margin(level: float, estimate: float, ess: float, critical: float) -> float:
    """Clopper and Pearson's bound on a tail's share, towards its right value. Few draws fall in a tail."""
    share = float(np.clip(level + estimate * share_sd(level), 0, 1))
    below, chance = share * ess, special.ndtr(-critical)
    if share < level:
        limit = 1 - special.betaincinv(ess - below, below + 1, chance)
    else:
        limit = special.betaincinv(below, ess - below + 1, chance)
    return abs(limit - share) / share_sd(level)
