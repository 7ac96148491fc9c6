"""The distributions of single entries of Wishart and inverse Wishart matrices.

On the diagonal they are Gamma and inverse Gamma. Off it, a Wishart entry is variance-gamma, and an inverse
Wishart entry is a variance times an independent regression slope.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev

from conjucheck_analytic.distributions.base import Size
from conjucheck_analytic.distributions.continuous import Gamma, Normal, StudentT
from conjucheck_analytic.distributions.entrywise import ByEntry, Entrywise
from conjucheck_analytic.distributions.interpolation import interpolate
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.distributions.tabulated import Tabulated
from conjucheck_analytic.distributions.transformed import GammaRoot, LogGamma
from conjucheck_analytic.numerics.special import from_tails, log_peak_width
from conjucheck_analytic.quadrature.table import PolynomialTable
from conjucheck_arguments import Array

_STEP, _STEPS = 0.0625, 60
_BULK = 4 * np.sinh(_STEP * np.arange(-_STEPS, _STEPS + 1))
"""The edges of the table, in standard deviations from the mean."""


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
        order, tilt = (self.df - 1) / 2, abs(self.slope / self.spread)
        steepness, least = 1 + tilt**2, 1e-8 if order > 2 else 1e-100
        z = np.clip(np.abs(x) / self.spread * np.sqrt(steepness), least, 1e300)
        curvature = np.hypot(order, z)
        peak = (order + curvature) / steepness
        # (x − slope·peak) / spread, which as a plain difference cancels where the spread is small.
        outer, pull = z * np.sqrt(steepness) + tilt * curvature, tilt * order
        gap = np.where(x * self.slope > 0, (z - pull) * ((z + pull) / outer) - pull, outer + pull) / steepness
        joint = Gamma(self.df / 2, 0.5).logpdf(peak) + np.log(peak / self.spread)
        return joint + Normal(0.0, np.sqrt(peak)).logpdf(gap) + log_peak_width(order, z)

    def _moments(self) -> tuple[Any, Any]:
        return self.df * self.slope, self.df * (2 * self.slope**2 + self.spread**2)

    def _cut(self) -> Array:
        mean, sd = self.mean(), self.std()
        # The density has a cusp at 0, and may fall much faster on one side of it.
        cusp = sd * 0.5 ** np.arange(130 if self.df < 4 else 60 if self.df < 200 else 0)
        return np.unique(np.concatenate([mean + sd * _BULK, cusp, -cusp]))

    @np.errstate(all="ignore")
    def to_normal(self, values: Any, rng: np.random.Generator) -> Array:
        """A matrix has many entries, so the scores are interpolated between the edges of the table itself."""
        table, mean, sd = self._table, self.mean(), self.std()
        knots = from_tails(table.below, table.above)[np.searchsorted(table.edges, mean + sd * _BULK)]
        values = np.reshape(values, (len(values), -1))
        scores = interpolate(knots, _STEPS + np.arcsinh((values - mean) / sd / 4) / _STEP)
        if (rough := np.isnan(scores)).any():
            scores[rough] = super().to_normal(values[rough], rng)[:, 0]
        return scores

    def _draw(self, size: Size, rng: np.random.Generator) -> Any:
        square = rng.chisquare(self.df, size)
        return self.slope * square + self.spread * np.sqrt(square) * rng.standard_normal(size)


@dataclass(frozen=True, eq=False, repr=False)
class WishartEntries(ByEntry):
    """Of Wishart(lower·lowerᵀ, nu): Gamma on the diagonal, and variance-gamma off it."""

    lower: Array
    nu: float
    _made: dict[Size, Scalar] = field(default_factory=dict, init=False)

    @property
    def shape(self) -> Size:
        return self.lower.shape

    def support(self) -> tuple[Any, Any]:
        return np.where(np.eye(len(self.lower)), 0.0, -np.inf), np.full(self.shape, np.inf)

    def entry(self, index: Size) -> Scalar:
        i, j = sorted(index)
        if (i, j) not in self._made:
            first, second = np.linalg.norm(self.lower[[i, j]], axis=1)
            slope = self.lower[i] @ self.lower[j]
            spread = second * np.linalg.norm(self.lower[i] - slope / second * (self.lower[j] / second))
            least = first * second * np.finfo(np.float64).eps
            self._made[i, j] = (
                Gamma(self.nu / 2, 0.5 / slope)
                if i == j
                else VarianceGamma(self.nu, slope, max(spread, least))
            )
        return self._made[i, j]

    def _standardised(self) -> tuple[Array, Array]:
        """Each entry is a scale times a variable that depends on a correlation alone."""
        lengths = np.linalg.norm(self.lower, axis=1)
        directions = self.lower / lengths[:, None]
        return np.outer(lengths, lengths), directions @ directions.T

    def _moments(self) -> tuple[Any, Any]:
        scale, correlation = self._standardised()
        return self.nu * scale * correlation, self.nu * scale**2 * (1 + correlation**2)

    def _quantile(self, q: Array, upper: bool) -> Any:
        """For a large matrix, one quantile of every entry is interpolated in the correlation."""
        scale, correlation = self._standardised()
        standard = np.vectorize(lambda r: VarianceGamma(self.nu, r, np.sqrt(1 - r**2))._inverse(q, upper))
        for degree in (32, 128):
            if q.ndim == 0 and self.lower.size > 4 * degree:
                series = Chebyshev.interpolate(standard, degree)
                if np.abs(series.coef[-4:]).max() < 1e-10 * np.sqrt(self.nu):
                    return scale * series(correlation)
        return super()._quantile(q, upper)


@dataclass(frozen=True, eq=False, repr=False)
class _Covariance(Scalar):
    """An entry off the diagonal of an inverse Wishart matrix: a variance times an independent slope.

    The variance is inverse gamma (a, b), and the slope a Student t with 2a + 1 degrees of freedom. So the
    entry is a mixture of scaled slopes, over a table of the log of the inverse variance.
    """

    a: float
    b: float
    loc: float
    scale: float

    @property
    def _slope(self) -> Scalar:
        return StudentT(self.loc, self.scale, 2 * self.a + 1)

    def support(self) -> tuple[Any, Any]:
        return -np.inf, np.inf

    @cached_property
    def _log_precision(self) -> PolynomialTable:
        """Its cells resolve both its own density and that of the slope."""
        logs = LogGamma(self.a, self.b)
        low, high = max(logs.ppf(1e-17), -600), logs.isf(1e-17)
        width = 3 * min(logs.std(), 0.5, self.scale / (abs(self.loc) + self.scale))
        return PolynomialTable.of(logs.pdf, np.arange(low, high + width, width))

    def _logpdf(self, x: Array) -> Any:
        table = self._log_precision
        return table.log_mass + table.log_mixture(lambda x, t: self._slope.logpdf(x * np.exp(t)) + t, x)

    def _tail(self, x: Array, upper: bool) -> Any:
        table = self._log_precision
        tails = self._slope._probability(x[..., None] * np.exp(table.nodes.ravel()), upper)
        return np.minimum(tails @ table.weights.ravel() * np.exp(table.log_mass), 1)

    def _moments(self) -> tuple[Any, Any]:
        variance, slope = GammaRoot(self.a, self.b, -1), self._slope
        mean = variance.mean() * self.loc if self.a > 1 else np.nan
        second = variance.var() * (self.loc**2 + slope.var()) + variance.mean() ** 2 * slope.var()
        return mean, second if self.a > 2 else np.inf

    def _draw(self, size: Size, rng: np.random.Generator) -> Any:
        return self._slope.sample(size, rng) / Gamma(self.a, self.b).sample(size, rng)


def inverse_wishart_entries(Psi: Array, nu: float) -> Entrywise:
    size = len(Psi)
    a = (nu - size + 1) / 2
    parts = np.empty(Psi.shape, dtype=object)
    for i in range(size):
        parts[i, i] = GammaRoot(a, Psi[i, i] / 2, -1)
        for j in range(i):
            slope = Psi[i, j] / Psi[i, i]
            scale = np.sqrt((Psi[j, j] / Psi[i, i] - slope**2) / (2 * a + 1))
            parts[i, j] = parts[j, i] = _Covariance(a, Psi[i, i] / 2, slope, scale)
    return Entrywise(parts)
