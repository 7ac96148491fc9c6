"""What the probes prove: which are significant, which are within tolerance, and what they could miss."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import special

from conjucheck.judge.errors import Estimator
from conjucheck.judge.probes import ProbeEstimates, Scores, estimate_probes, relative_spread
from conjucheck_arguments import Array

MIN_ESS = 100
MAX_RHAT = 1.05

_TAIL_SHARE = 0.01
"""The part of alpha spent on single draws that lie too far out."""
_POWER = 0.99


@dataclass(frozen=True)
class Significance:
    scores: Scores
    independent: int
    alpha: float
    tolerance: float
    estimator: Estimator
    copies: float = 1.0
    """How many times over the draws repeat themselves, which no autocorrelation shows."""

    @cached_property
    def estimates(self) -> ProbeEstimates:
        return estimate_probes(self.scores, self.independent, self.estimator)

    @cached_property
    def error(self) -> Array:
        return self.estimates.error * np.sqrt(self.copies)

    @cached_property
    def _chance(self) -> Array:
        """Each probe's chance of a false alarm on either side."""
        return self.alpha * (1 - _TAIL_SHARE) * self.estimates.share / 2

    @cached_property
    def margin(self) -> Array:
        """The most that Monte Carlo error explains."""
        return -special.stdtrit(self.estimates.freedom, self._chance) * self.error

    @cached_property
    def _farthest_credible(self) -> float:
        """A union bound, so it holds whatever the autocorrelation."""
        return -special.ndtri(self.alpha * _TAIL_SHARE / (2 * self.scores.size))

    @cached_property
    def outliers(self) -> NDArray[np.intp]:
        """The coordinates with a draw that right chains of this length would not reach."""
        farthest = np.maximum(self.scores.max(axis=(1, 2)), -self.scores.min(axis=(1, 2)))
        return np.flatnonzero(farthest > self._farthest_credible)

    def outlier_places(self, coordinate: int) -> NDArray[np.intp]:
        """Where in their chains this coordinate's far draws are."""
        return np.nonzero(np.abs(self.scores[coordinate]) > self._farthest_credible)[1]

    @cached_property
    def significant(self) -> NDArray[np.bool_]:
        size = np.abs(self.estimates.mean)
        return (size > self.margin) | (self.estimates.of_group("mean") & (size > self._farthest_credible))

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
        reach = -special.stdtrit(self.estimates.freedom, self.alpha) * self.error
        return self.as_reported(self.estimates.mean - reach), self.as_reported(self.estimates.mean + reach)

    @cached_property
    def bound(self) -> Array:
        """The largest error that each probe leaves open. Pooled probes measure no single error."""
        return np.where(self.estimates.of_group("pooled"), 0, np.abs(self.interval).max(axis=0))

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
        return self.min_ess >= MIN_ESS and self.max_rhat <= MAX_RHAT

    @property
    def slowest(self) -> int:
        """The coordinate that mixes worst."""
        badness = self.estimates.rhat if self.max_rhat > MAX_RHAT else -self.estimates.ess
        return int(np.argmax(badness[self._moments])) % len(self.scores)

    @cached_property
    def detectable(self) -> dict[str, float]:
        """The smallest shift and relative change of spread that 99 such runs in 100 catch, in any entry."""
        needed = self.margin + special.ndtri(_POWER) * self.error
        # Too wide is the harder direction, as the error grows with the variance.
        variance = 1 / max(1 - np.sqrt(2) * needed[self._is_spread].max(), np.finfo(float).tiny)
        return {
            "shift": float(needed[self.estimates.of_group("mean")].max()),
            "spread": float(np.sqrt(variance) - 1) if variance < 1e6 else np.inf,
        }

    @property
    def growth(self) -> float:
        """How many times as many draws would most likely settle it."""
        bounded = ~self.estimates.of_group("pooled")
        errors = np.where(self._is_spread, self.error / np.sqrt(2), self.error)[bounded]
        # Room for the interval, and for the estimates' own scatter in 19 runs of 20.
        room = -special.ndtri(self.alpha) - special.ndtri(0.025 / len(errors))
        for_precision = (room * errors.max() / self.tolerance) ** 2
        return float(max(for_precision, 2 * MIN_ESS / self.min_ess, 2))
