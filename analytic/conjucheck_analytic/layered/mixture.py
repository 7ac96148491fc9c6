"""An inner variable or new data: its distribution at each outer point, mixed over the outer posterior."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from scipy.special import logsumexp, ndtri

from conjucheck_analytic.distributions.base import Size
from conjucheck_analytic.distributions.counts import Categorical
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.distributions.scores import normal_scores
from conjucheck_analytic.layered.mixed import Mixed, Pilot
from conjucheck_analytic.layered.score_spline import ScoreSpline
from conjucheck_analytic.numerics.chunks import chunks
from conjucheck_arguments import Array

_VALUES_AT_ONCE = 2**19
_LISTED_COUNTS = 10_000
_MOST_STEPS = 120


@dataclass(frozen=True, eq=False, repr=False)
class Mixture(Scalar):
    """All the entries, or the one at `index`."""

    mixed: Mixed
    index: Size = field(default=())

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        return self.mixed.discrete

    @property
    def shape(self) -> Size:
        return self.mixed.shape[len(self.index) :]

    @property
    def error(self) -> float:
        """Of the distribution function."""
        return self.mixed.components.error

    def entry(self, index: Size) -> "Mixture":
        return replace(self, index=index) if self.shape else self

    @cached_property
    def _pilot(self) -> Pilot:
        return Pilot(*(part[self.index] for part in self.mixed.pilot))

    @cached_property
    def _parts(self) -> list[tuple[Scalar, Array]]:
        def own(d: Scalar) -> Scalar:
            sizes = d.shape[::-1][: len(self.index)]
            index = [min(i, size - 1) for i, size in zip(self.index[::-1], sizes, strict=False)][::-1]
            return d.entry((slice(None),) * (len(d.shape) - len(index)) + tuple(index))  # type: ignore[arg-type]

        return [(own(d) if self.index else d, weights) for d, weights in self.mixed.components.parts]

    def support(self) -> tuple[Any, Any]:
        return self._pilot.low, self._pilot.high

    def _moments(self) -> tuple[Any, Any]:
        mean, variance = self.mixed.moments
        return mean[self.index], variance[self.index]

    def _over_parts(
        self, x: Array, term: Callable[[Scalar, Array], Array], *, in_logs: bool = False
    ) -> Array:
        full = np.broadcast_shapes(np.shape(x), self.shape)
        if full[len(full) - len(self.shape) :] != self.shape:
            raise ValueError(
                f"{self.mixed.name} has shape {self.shape}, which must end the shape of the values, {full}"
            )
        rows = np.broadcast_to(x, full).reshape(-1, 1, *self.shape)
        total = np.full((len(rows), *self.shape), -np.inf if in_logs else 0.0)
        for d, weights in self._parts:
            step = max(_VALUES_AT_ONCE // (len(weights) * prod(self.shape)), 1)
            weights = weights.reshape(-1, *(1,) * len(self.shape))
            for run in (slice(start, start + step) for start in range(0, len(rows), step)):
                if in_logs:
                    total[run] = np.logaddexp(
                        total[run], logsumexp(term(d, rows[run]) + np.log(weights), axis=1)
                    )
                else:
                    total[run] += np.sum(term(d, rows[run]) * weights, axis=1)
        return total.reshape(full)

    def _logpdf(self, x: Array) -> Any:
        return self._over_parts(x, lambda d, x: d.logpdf(x), in_logs=True)

    @cached_property
    def _listed(self) -> Scalar | None:
        """Few counts are quicker listed, and the components then need no distribution function."""
        low, high = np.min(self._pilot.low), np.max(self._pilot.high)
        if not (self.discrete and high - low < _LISTED_COUNTS):
            return None
        counts = np.arange(low, high + 1).reshape(-1, *(1,) * len(self.shape))
        return Categorical(np.moveaxis(self.pdf(counts), 0, -1), low)

    def _tail(self, x: Array, upper: bool) -> Any:
        if self._listed:
            return self._listed._tail(x, upper)
        return np.minimum(self._over_parts(x, lambda d, x: d.sf(x) if upper else d.cdf(x)), 1)

    def _quantile(self, q: Array, upper: bool) -> Any:
        if self.discrete:
            return self._listed._quantile(q, upper) if self._listed else super()._quantile(q, upper)
        q = np.where((q > 0) & (q < 1), q, 0.5) + np.zeros(self.shape)
        targets = (-ndtri(q) if upper else ndtri(q)).reshape(-1, *self.shape)
        # Survival functions are often much the slower, so they serve only far out.
        is_far = np.any(targets > 4, axis=tuple(range(1, targets.ndim)))
        x = np.empty(targets.shape)
        x[is_far], x[~is_far] = (
            self._solve(targets[is_far], upper=True),
            self._solve(targets[~is_far], upper=False),
        )
        return x.reshape(q.shape)

    def _solve(self, targets: Array, upper: bool) -> Array:
        """The secant method within a bracket. On the pilot's line the normal score is nearly straight."""
        z, rows = targets.copy(), np.arange(len(targets))
        low, high, before, miss_before = (
            np.full(z.shape, value) for value in (-np.inf, np.inf, np.nan, np.nan)
        )
        for _ in range(_MOST_STEPS):
            if not len(rows):
                break
            now = z[rows]
            miss = (-1 if upper else 1) * ndtri(
                self._probability(self._pilot.from_line(now), upper)
            ) - targets[rows]
            below, above = np.where(miss < 0, now, low[rows]), np.where(miss < 0, high[rows], now)
            slope = np.nan_to_num((miss - miss_before[rows]) / (now - before[rows]), nan=1.0)
            guess, reach = now - miss / slope, 1 + np.abs(now)
            is_safe = (guess > below) & (guess < above) & (np.abs(guess - now) <= reach)
            fallback = np.where(np.isfinite(above - below), (below + above) / 2, now - np.sign(miss) * reach)
            is_done = (np.abs(miss) < np.minimum(1e-10 * np.exp(targets[rows] ** 2 / 4), 0.01)) | (
                above - below < 1e-11 * reach
            )
            low[rows], high[rows], before[rows], miss_before[rows] = below, above, now, miss
            z[rows] = np.where(is_done, now, np.where(is_safe, guess, fallback))
            rows = rows[~is_done.reshape(len(rows), -1).all(axis=1)]
        return self._pilot.from_line(z)

    def _draw(self, size: Size, rng: np.random.Generator) -> Any:
        mixed, n = self.mixed, prod(size) // max(prod(self.shape), 1)
        given, draws = mixed.net.sample(n, rng), np.empty((n, *self.shape))
        for run in chunks(n, mixed.cost):
            d = mixed.at({name: values[run] for name, values in given.items()})
            draws[run] = d.sample((len(draws[run]), *mixed.shape), rng)[:, *self.index]
        return draws.reshape(size)

    def to_normal(self, values: Any, rng: np.random.Generator) -> Array:
        if self.shape or self.discrete:
            return super().to_normal(values, rng)
        values = np.asarray(values, dtype=np.float64)
        spline = ScoreSpline(self, float(self._pilot.centre), float(self._pilot.scale), values)
        return normal_scores(spline, values, rng, scalar=False).reshape(len(values), -1)
