"""The generalised inverse Gaussian, with density ∝ x^(p − 1)·exp(−(a·x + b/x)/2).

It is the posterior of a variance under a Gamma prior, and with p = −½ the inverse Gaussian. SciPy's
`geninvgauss` overflows once |p| reaches a few hundred, which as many observations cause.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from conjucheck_analytic.distributions.tabulated import Tabulated
from conjucheck_analytic.numerics.special import log_peak_width
from conjucheck_arguments import Array

_DEPTH = 100
"""The table ends where the density, even times x², has fallen by so many nats."""


@dataclass(frozen=True, eq=False, repr=False)
class GeneralisedInverseGaussian(Tabulated):
    """`logpdf` and `peak` also take arrays of parameters."""

    p: Any
    a: Any
    b: Any

    @cached_property
    def _curvature(self) -> Array:
        """Of the log density of log x, at its peak."""
        return np.hypot(self.p, np.sqrt(self.a * self.b))

    @cached_property
    def peak(self) -> Array:
        """The x at which the density of log x is highest. Neither form subtracts."""
        total = self._curvature + np.abs(self.p)
        return np.where(self.p > 0, total / self.a, self.b / total)

    def _fall(self, t: Array) -> Array:
        """How far the log density of log x is below its peak, at a distance t from it."""
        return (self.a * self.peak * (np.expm1(t) - t) + self.b / self.peak * (np.expm1(-t) + t)) / 2

    @cached_property
    def _log_width(self) -> Array:
        return log_peak_width(np.abs(self.p), np.sqrt(self.a * self.b))

    def _logpdf(self, x: Array) -> Any:
        return np.where(x > 0, -self._fall(np.log(x / self.peak)) - self._log_width - np.log(x), -np.inf)

    @np.errstate(all="ignore")
    def _cut(self) -> Array:
        t = np.arange(-2000, 2001) * np.minimum(self._curvature**-0.5, 1) / 3
        return self.peak * np.exp(t[self._fall(t) - 2 * np.maximum(t, 0) < _DEPTH])

    def _moments(self) -> tuple[Any, Any]:
        mean = self._expect(lambda x: x)
        return mean, self._expect(lambda x: (x - mean) ** 2)
