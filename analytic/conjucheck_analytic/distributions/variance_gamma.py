"""The distribution of an off-diagonal entry of a Wishart matrix."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import kve

from conjucheck_analytic.distributions.continuous import Gamma, Normal
from conjucheck_analytic.distributions.scalar import Size
from conjucheck_analytic.distributions.tabulated import Tabulated
from conjucheck_arguments import Array

_STEP = 0.75
_GRID = np.arange(-18, 14) * _STEP


@dataclass(frozen=True, eq=False, repr=False)
class VarianceGamma(Tabulated):
    """slope·Q + spread·sqrt(Q)·Z, where Q is chi-square with `df` degrees and Z is standard normal."""

    df: float
    slope: float
    spread: float

    def support(self) -> tuple[Any, Any]:
        return -np.inf, np.inf

    def _logpdf(self, x: Array) -> Any:
        """The joint density of (x, log Q) at its peak in Q, times the width of that peak."""
        order, steepness = (self.df - 1) / 2, 1 + (self.slope / self.spread) ** 2
        z = np.maximum(np.abs(x) / self.spread * np.sqrt(steepness), 1e-8 if order > 2 else 1e-100)
        curvature = np.hypot(order, z)
        peak = (order + curvature) / steepness
        joint = Gamma(self.df / 2, 0.5).logpdf(peak) + np.log(peak)
        joint += Normal(self.slope * peak, self.spread * np.sqrt(peak)).logpdf(x)

        # The width is a Bessel function, which overflows just where the peak is nearly Gaussian.
        bessel = np.log(2 * kve(min(order, 30), z)) + order * np.log(z / (order + curvature)) + curvature - z
        u = _GRID / np.sqrt(curvature)[..., None]
        fall = 2 * curvature[..., None] * np.sinh(u / 2) ** 2 + order * (np.sinh(u) - u)
        trapezoid = np.log(np.exp(-fall).sum(axis=-1) * _STEP / np.sqrt(curvature))
        return joint + np.where(curvature < 30, bessel, trapezoid)

    def _moments(self) -> tuple[Any, Any]:
        return self.df * self.slope, self.df * (2 * self.slope**2 + self.spread**2)

    def _cut(self) -> Array:
        reach = np.sinh(np.linspace(-3.7, 3.7, 121)) * 4
        bulk = self.mean() + self.std() * reach
        # The density has a cusp at 0, and may fall much faster on one side of it.
        cusp = self.std() * 0.5 ** np.arange(60 if self.df < 200 else 0)
        return np.unique(np.concatenate([bulk, cusp, -cusp]))

    def _draw(self, size: Size, rng: np.random.Generator) -> Any:
        square = rng.chisquare(self.df, size)
        return self.slope * square + self.spread * np.sqrt(square) * rng.standard_normal(size)
