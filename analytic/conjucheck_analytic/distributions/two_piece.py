"""A Gaussian likelihood times a Laplace prior: a truncated normal on each side of zero."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import erfcx, log_expit, log_ndtr, ndtri_exp

from conjucheck_analytic.distributions.base import Size
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.numerics.special import LOG_2PI
from conjucheck_arguments import Array

_FAR = -4.0
"""Below this standardised centre, a side is nearly exponential, and the usual formulas cancel."""


@dataclass(frozen=True, eq=False, repr=False)
class TwoPiece(Scalar):
    """Density ∝ exp(−precision·w²/2 + pull·w − rate·|w|).

    On the side of sign s, r = |w| has density ∝ exp(−precision·r²/2 + slope·r), with slope = s·pull − rate.
    """

    precision: Any
    pull: Any
    rate: Any

    def support(self) -> tuple[Any, Any]:
        return -np.inf, np.inf

    @np.errstate(all="ignore")
    def mode(self) -> Array:
        """The soft threshold."""
        excess = np.abs(self.pull) - self.rate
        return np.where(excess > 0, np.sign(self.pull) * excess / self.precision, 0.0)

    def _slope(self, sign: Any) -> Any:
        return sign * self.pull - self.rate

    def _log_side_mass(self, slope: Any) -> Any:
        z = slope / np.sqrt(self.precision)
        scaled = np.where(z.real > 0, z**2 / 2 + log_ndtr(z), np.log(erfcx(-z / np.sqrt(2)) / 2))
        exponential = np.where(slope.real < 0, -np.log(-slope), np.inf)
        return np.where(self.precision > 0, scaled + (LOG_2PI - np.log(self.precision)) / 2, exponential)

    def _log_share(self, sign: Any) -> Any:
        return log_expit(sign * (self._log_side_mass(self._slope(1)) - self._log_side_mass(self._slope(-1))))

    def _side_logpdf(self, slope: Any, r: Array) -> Any:
        root = np.sqrt(self.precision)
        z = slope / root
        normal = np.log(root) - ((root * r - z) ** 2 + LOG_2PI) / 2 - log_ndtr(z)
        return np.where(z > 0, normal, r * (slope - self.precision * r / 2) - self._log_side_mass(slope))

    def _side_logsf(self, slope: Any, r: Array) -> Any:
        z = slope / np.sqrt(self.precision)
        normal = log_ndtr(z - np.sqrt(self.precision) * r) - log_ndtr(z)
        if np.all(z > _FAR):
            return normal
        rest = self._side_logpdf(slope, r) + self._log_side_mass(slope - self.precision * r)
        return np.where(z > _FAR, normal, rest)

    def _logpdf(self, x: Array) -> Any:
        sign = np.where(x < 0, -1.0, 1.0)
        return self._log_share(sign) + self._side_logpdf(self._slope(sign), np.abs(x))

    def _tail(self, x: Array, upper: bool) -> Any:
        sign = np.where(x < 0, -1.0, 1.0)
        log_share, beyond = self._log_share(sign), self._side_logsf(self._slope(sign), np.abs(x))
        outward = log_share + np.minimum(beyond, 0)
        return np.where((sign > 0) == upper, np.exp(outward), -np.expm1(outward))

    def _side_moments(self, slope: Any) -> tuple[Any, Any]:
        """Far out, the ratios of successive moments follow a continued fraction."""
        z = slope / np.sqrt(self.precision)
        hazard = np.exp(-(z**2 + LOG_2PI) / 2 - log_ndtr(z))
        second = 0.0
        for k in range(80, 1, -1):
            second = k / (self.precision * second - slope)
        first = 1 / (self.precision * second - slope)
        return (
            np.where(z > _FAR, (z + hazard) / np.sqrt(self.precision), first),
            np.where(z > _FAR, (1 - hazard * (z + hazard)) / self.precision, first * (second - first)),
        )

    def _moments(self) -> tuple[Any, Any]:
        up, down = np.exp(self._log_share(1)), np.exp(self._log_share(-1))
        (above, spread_above), (below, spread_below) = (self._side_moments(self._slope(s)) for s in (1, -1))
        variance = up * spread_above + down * spread_below + up * down * (above + below) ** 2
        return up * above - down * below, variance

    def _draw(self, size: Size, rng: np.random.Generator) -> Any:
        sign = np.where(rng.random(size) < np.exp(self._log_share(1)), 1.0, -1.0)
        slope, log_tail = self._slope(sign), -rng.standard_exponential(size)
        z = slope / np.sqrt(self.precision)
        r = (z - ndtri_exp(log_tail + log_ndtr(z))) / np.sqrt(self.precision)
        if np.any(z < -100):
            # That difference cancels here. One Newton step from the tail's quadratic exponent is exact.
            far = -2 * log_tail / (np.sqrt(slope**2 - 2 * self.precision * log_tail) - slope)
            log_sf = self._side_logsf(slope, far)
            far += (log_sf - log_tail) * np.exp(log_sf - self._side_logpdf(slope, far))
            r = np.where(z < -100, far, r)
        return sign * r

    @np.errstate(all="ignore")
    def log_mgf(self, s: Any) -> Any:
        """log E exp(s·w), for complex s too."""
        root, sides = np.sqrt(self.precision), []
        for sign in (1, -1):
            slope = self._slope(sign)
            z, shift = slope / root, sign * s / root
            normal = shift * (z + shift / 2) + log_ndtr(z + shift) - log_ndtr(z)
            general = self._log_side_mass(slope + sign * s) - self._log_side_mass(slope)
            sides.append(self._log_share(sign) + np.where((z > 0) & (z + shift.real > 0), normal, general))
        top = np.maximum(sides[0].real, sides[1].real)
        return top + np.log(np.exp(sides[0] - top) + np.exp(sides[1] - top))
