"""Whether ranks are uniform: their empirical CDF against a binomial band."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from conjucheck_analytic.solution.panels import CONTRAST, EXACT, SAMPLED, Panel, Series
from conjucheck_arguments import Array

LEVELS = np.arange(1, 20) / 20


@dataclass(frozen=True)
class Ecdf:
    """The share of ranks below each of `LEVELS`, less that level, with the band that chance stays in."""

    difference: Array
    lower: Array
    upper: Array
    p_value: float
    """Of the least likely level, before any allowance for the number of tests."""

    @property
    def outside(self) -> bool:
        return bool(np.any((self.difference < self.lower) | (self.difference > self.upper)))

    @property
    def bound(self) -> float:
        """The largest error in the CDF that these ranks leave possible."""
        return float(np.max(np.abs(self.difference) + np.maximum(self.upper, -self.lower)))

    @property
    def fault(self) -> str:
        """What the shape of the curve says of the draws."""
        tilt = self.difference @ np.sin(np.pi * LEVELS)
        bend = self.difference @ np.sin(2 * np.pi * LEVELS)
        if abs(tilt) >= abs(bend):
            return "too high" if tilt > 0 else "too low"
        return "too narrow" if bend > 0 else "too wide"


def ecdf(ranks: ArrayLike, possible: int, alpha: float) -> Ecdf:
    """`ranks` are among 0, ..., possible − 1. Uniform ones leave the band with chance at most `alpha`."""
    values = np.asarray(ranks)
    n = len(values)
    below = (values[:, None] < np.rint(LEVELS * possible)).sum(axis=0)
    null = stats.binom(n, LEVELS)
    tail = alpha / len(LEVELS) / 2
    p_value = min(1.0, 2 * np.minimum(null.cdf(below), null.sf(below - 1)).min())
    return Ecdf(below / n - LEVELS, null.ppf(tail) / n - LEVELS, null.isf(tail) / n - LEVELS, float(p_value))


def simulations_for(tolerance: float, alpha: float) -> float:
    """Enough for the band, and a curve that strays by 3.5 standard errors, to fit within `tolerance`."""
    return float(((stats.norm.isf(alpha / len(LEVELS) / 2) + 3.5) / 2 / tolerance) ** 2)


def panel(name: str, curves: dict[str, Ecdf]) -> Panel:
    x = np.concatenate([[0], LEVELS, [1]])
    band = next(iter(curves.values()))
    lines = [
        Series("line", x, np.pad(curve.difference, 1), label, colour)
        for (label, curve), colour in zip(curves.items(), (SAMPLED, CONTRAST), strict=False)
    ]
    chance = Series("band", x, np.pad(band.lower, 1), "chance", EXACT, np.pad(band.upper, 1))
    return Panel(name, "fractional rank", "ECDF less uniform", (chance, *lines))
