"""The moments and the components of a mixture over the outer posterior, for all its entries at once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from conjucheck_analytic.distributions.base import Size
from conjucheck_analytic.distributions.bayes_net import BayesNet, Points
from conjucheck_analytic.distributions.frozen import as_scalar
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.layered.outer import Outer
from conjucheck_analytic.numerics.chunks import chunks
from conjucheck_analytic.quadrature.cubature import Mean, mean_and_variance
from conjucheck_arguments import Array

ScalarGiven = Callable[[Points], Scalar]
"""Takes n points to a distribution whose parameters broadcast against (n, *shape)."""

_PILOT_DRAWS = 24
_TEST_SCORES = np.array([-40.0, -18, -5, -1.6, 0.1, 1.3, 4, 16, 36])
_WORST_ERROR = 1e-3


class Pilot(NamedTuple):
    """What a few draws say of each entry."""

    centre: Array
    scale: Array
    low: Array
    high: Array

    @np.errstate(all="ignore")
    def from_line(self, z: Array) -> Array:
        """A map from the whole line onto the support, which is like a normal score near the centre."""
        below, above = self.centre - self.low, self.high - self.centre
        rate = self.scale * (1 / below + 1 / above)
        odds = np.exp(np.clip(rate * z, -700, 700))
        # Measured from the nearer bound, so that values beside it keep their digits.
        from_low = self.low + (1 + below / above) / (1 / above + 1 / (below * odds))
        from_high = self.high - (1 + above / below) / (1 / below + odds / above)
        bounded = np.where(np.isinf(above) | (np.isfinite(below) & (z < 0)), from_low, from_high)
        return np.where(rate > 0, bounded, self.centre + self.scale * 4 * np.sinh(z / 4))


class _Components(NamedTuple):
    parts: list[tuple[Scalar, Array]]
    """Runs of components along the first axis, with their weights."""
    error: float


@dataclass(frozen=True, eq=False)
class Mixed:
    """The work that all the entries of a mixture share. Each piece is done when it is first needed."""

    outer: Outer
    net: BayesNet
    conditional: ScalarGiven
    shape: Size
    discrete: bool
    name: str
    cost: float

    @np.errstate(all="ignore")
    def at(self, given: Points) -> Scalar:
        return as_scalar(self.conditional(given))

    def _full(self, values: Any, given: Points) -> Array:
        return np.broadcast_to(values, (len(next(iter(given.values()))), *self.shape))

    def _flat(self, values: Any, given: Points) -> Array:
        return self._full(values, given).reshape(-1, prod(self.shape))

    @cached_property
    def pilot(self) -> Pilot:
        def describe(given: Points) -> Array:
            d = self.at(given)
            mean, sd = self._full(d.mean(), given), self._full(d.std(), given)
            if not np.isfinite(sd).all():
                mean, sd = d.median(), d.ppf(0.84) - d.median()
            return np.stack([self._full(part, given) for part in (mean, sd, *d.support())], axis=1)

        given = self.outer.draws(_PILOT_DRAWS, np.random.default_rng(0))
        parts = [
            describe({name: values[part] for name, values in given.items()})
            for part in chunks(_PILOT_DRAWS, self.cost)
        ]
        means, sds, lows, highs = np.moveaxis(np.concatenate(parts), 1, 0)
        centre = np.median(means, axis=0)
        scale = np.quantile(np.hypot(means - centre, sds), 0.7, axis=0)
        # A bound that moves with the outer variables may go anywhere.
        low = np.where(np.ptp(lows, axis=0) == 0, lows[0], -np.inf) if np.isfinite(lows).any() else lows[0]
        high = (
            np.where(np.ptp(highs, axis=0) == 0, highs[0], np.inf) if np.isfinite(highs).any() else highs[0]
        )
        return Pilot(centre, np.where(scale > 0, scale, np.abs(centre) + (centre == 0)), low, high)

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        centre, scale, low, high = (part.ravel() for part in self.pilot)

        def columns(scale: Array, given: Points) -> Array:
            d = self.at(given)
            offset, variance = (
                (self._flat(d.mean(), given) - centre) / scale,
                self._flat(d.var(), given) / scale**2,
            )
            return np.c_[offset, offset**2 + variance]

        def spread(given: Points) -> Array:
            sd = self._flat(self.at(given).std(), given) / scale
            return np.where(np.isfinite(sd), sd, 0)

        def powers(scale: Array) -> Mean:
            return self.outer.mean(partial(columns, scale), self.cost, task)

        task = f"finding the moments of {self.name}"
        mean, variance = mean_and_variance(powers, centre, scale, self.name)
        # The means may settle while the spread about them does not, as in a Cauchy.
        is_doubtful = np.isfinite(mean) & ~np.isfinite(variance) & (low == -np.inf) & (high == np.inf)
        if is_doubtful.any():
            mean = np.where(
                is_doubtful & np.isinf(self.outer.mean(spread, self.cost, task).value), np.nan, mean
            )
        return mean.reshape(self.shape), variance.reshape(self.shape)

    @cached_property
    @np.errstate(all="ignore")
    def components(self) -> _Components:
        tests = [self.pilot.from_line(z) for z in _TEST_SCORES]

        def probabilities(given: Points) -> Array:
            d = self.at(given)
            return np.hstack(
                [self._flat(d.pdf(np.round(x)) if self.discrete else d.cdf(x), given) for x in tests]
            )

        given, weights, error = self.outer.rule(probabilities, self.cost, f"mixing {self.name}")
        if not error <= _WORST_ERROR:
            raise ValueError(
                f"the marginal of {self.name} does not converge, as it is too narrow given "
                f"{', '.join(self.outer.names)}: its error is {error:.1g}, and the limit is "
                f"{_WORST_ERROR:g}. Its moments and draws are not affected"
            )
        runs = chunks(len(weights), self.cost)
        return _Components(
            [(self.at({name: values[run] for name, values in given.items()}), weights[run]) for run in runs],
            error,
        )
