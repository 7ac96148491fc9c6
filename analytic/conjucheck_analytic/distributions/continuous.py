"""The continuous distributions of the core families."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special as sc
from scipy.special import betainc, betaincc, gammaln, ndtr

from conjucheck_analytic.distributions.base import Size
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.numerics.special import (
    HUGE,
    LOG_2PI,
    UNDERFLOW,
    gamma_tail,
    log_dirichlet,
    log_gamma_draws,
    log_poisson,
    log_rising,
    log_student,
    off_zero,
    pair,
)
from conjucheck_arguments import Array


@dataclass(frozen=True, eq=False, repr=False)
class Beta(Scalar):
    a: Any
    b: Any

    def support(self) -> tuple[Any, Any]:
        return 0.0, 1.0

    def _logpdf(self, x: Array) -> Any:
        return log_dirichlet(pair(x, 1 - x), pair(self.a, self.b))

    def _tail(self, x: Array, upper: bool) -> Any:
        return beta_tail(self.a, self.b, x, 1 - x, upper=upper)

    def _moments(self) -> tuple[Any, Any]:
        total = self.a + self.b
        return self.a / total, (self.a / total) * (self.b / total) / (total + 1)

    def _draw(self, size: Size, rng: np.random.Generator) -> Any:
        odds = log_gamma_draws(self.a, size, rng) - log_gamma_draws(self.b, size, rng)
        return np.minimum(off_zero(np.exp(sc.log_expit(odds)), rng), np.nextafter(1, 0))

    def mode(self) -> Array:
        return np.where(self.b < 1, 1.0, np.where(self.a <= 1, 0.0, (self.a - 1) / (self.a + self.b - 2)))


@dataclass(frozen=True, eq=False, repr=False)
class Gamma(Scalar):
    """Shape `a` and rate `b`."""

    a: Any
    b: Any

    def _logpdf(self, x: Array) -> Any:
        a, b = self.a, self.b
        near_zero = a * np.log(b) + sc.xlogy(a - 1, x) - sc.gammaln(a)
        usual = log_poisson(a, np.minimum(b * x, HUGE)) + np.log(a) - np.log(x)
        return np.where(b * x < UNDERFLOW, near_zero, usual)

    def _tail(self, x: Array, upper: bool) -> Any:
        tail = gamma_tail(self.a, self.b * x, upper=upper)
        if not np.any(lost := self.b * x < UNDERFLOW):
            return tail
        log_power = self.a * (np.log(self.b) + np.log(x)) - sc.gammaln(self.a + 1)
        return np.where(lost, from_log_tail(log_power, not upper), tail)

    def _moments(self) -> tuple[Any, Any]:
        return self.a / self.b, self.a / self.b / self.b

    def _draw(self, size: Size, rng: np.random.Generator) -> Any:
        return off_zero(rng.standard_gamma(self.a, size) / self.b, rng)

    def mode(self) -> Array:
        return np.maximum(self.a - 1, 0) / self.b


@dataclass(frozen=True, eq=False, repr=False)
class _Located(Scalar):
    """Centred at `loc + rest`: `rest` holds what rounding took from a centre that dwarfs the scale."""

    loc: Any
    scale: Any
    rest: Any = field(default=0.0, kw_only=True, repr=False)

    def support(self) -> tuple[Any, Any]:
        return -np.inf, np.inf

    def standardise(self, x: Array) -> Array:
        return (x - self.loc - self.rest) / self.scale

    def _place(self, z: Any) -> Any:
        return self.loc + (self.rest + self.scale * z)

    def mode(self) -> Array:
        return self._place(0.0)


@dataclass(frozen=True, eq=False, repr=False)
class Normal(_Located):
    def _logpdf(self, x: Array) -> Any:
        return -(self.standardise(x) ** 2 + LOG_2PI) / 2 - np.log(self.scale)

    def _tail(self, x: Array, upper: bool) -> Any:
        return sc.ndtr(-self.standardise(x) if upper else self.standardise(x))

    def _quantile(self, q: Array, upper: bool) -> Any:
        return self._place(-sc.ndtri(q) if upper else sc.ndtri(q))

    def _moments(self) -> tuple[Any, Any]:
        return self._place(0.0), np.square(self.scale)

    def _draw(self, size: Size, rng: np.random.Generator) -> Any:
        return self._place(rng.standard_normal(size))

    def logcdf(self, x: ArrayLike) -> Any:
        return sc.log_ndtr(self.standardise(self.in_order(x)))

    def logsf(self, x: ArrayLike) -> Any:
        return sc.log_ndtr(-self.standardise(self.in_order(x)))

    def to_normal(self, values: ArrayLike, rng: np.random.Generator) -> Array:
        with np.errstate(all="ignore"):
            z = self.standardise(np.asarray(values, dtype=np.float64)).reshape(np.shape(values)[0], -1)
        return np.where(np.isfinite(z), z, np.nan)

    def inverts(self, entries: int, *, has_parents: bool) -> bool:
        return True

    def from_normal(self, z: Array) -> Array:
        return self._place(z)


def student_stretch(df: Any, size: Size, rng: np.random.Generator) -> Array:
    """The random factor that turns Gaussian draws into Student-t ones."""
    return np.exp((np.log(df / 2) - log_gamma_draws(df / 2, size, rng)) / 2)


@dataclass(frozen=True, eq=False, repr=False)
class StudentT(_Located):
    """`scale` is not the standard deviation, which is larger by sqrt(df / (df − 2))."""

    df: Any

    def _log_distance(self, x: Array) -> Array:
        return np.log(np.abs(x - self.loc - self.rest)) - np.log(self.scale)

    def _logpdf(self, x: Array) -> Any:
        return log_student(self._log_distance(x), self.df, 1) - np.log(self.scale)

    def _tail(self, x: Array, upper: bool) -> Any:
        z = -self.standardise(x) if upper else self.standardise(x)
        tail = sc.stdtr(self.df, z)
        far = np.abs(z) > 1e100
        if not far.any():
            return tail
        # SciPy squares z, which overflows; out here the tail is a pure power.
        log_distance = self._log_distance(x)
        beyond = np.exp(log_student(log_distance, self.df, 1) + log_distance) / self.df
        return np.where(far, np.where(z < 0, beyond, 1 - beyond), tail)

    def _quantile(self, q: Array, upper: bool) -> Any:
        z = sc.stdtrit(self.df, q)
        if np.all((np.abs(z) < 1e50) & (self.df > 1e-3)):
            return self._place(-z if upper else z)
        return super()._quantile(q, upper)

    def _moments(self) -> tuple[Any, Any]:
        df = np.asarray(self.df)
        variance = np.where(df > 2, np.square(self.scale) * df / (df - 2), np.inf)
        return np.where(df > 1, self._place(0.0), np.nan), variance

    def _draw(self, size: Size, rng: np.random.Generator) -> Any:
        return self._place(rng.standard_normal(size) * student_stretch(self.df, size, rng))


_LARGE = 1e8
_DWARFS = 1e20
_KEEPS_DIGITS = 0.05
_REMAINDER = [2 * (-1) ** k / (k + 2) for k in range(9, 0, -1)] + [0]
"""The series of 2·(t − log(1 + t)) / t² − 1."""


# The tails of a Beta variable. SciPy's lose their digits, and then turn NaN, as both shapes grow.


def beta_tail(a: Any, b: Any, part: Any, rest: Any, *, upper: bool) -> Array:
    """A tail of Beta(a, b) at part / (part + rest). The smaller of the two shares keeps its digits."""
    flip = part > rest
    a, b, smaller, whole, upper_of_smaller = np.broadcast_arrays(
        np.where(flip, b, a), np.where(flip, a, b), np.minimum(part, rest), part + rest, flip != upper
    )
    tail = np.empty(a.shape)
    for side in (False, True):
        if (chosen := upper_of_smaller == side).any():
            tail[chosen] = _tail(a[chosen], b[chosen], smaller[chosen], whole[chosen], side)
    return tail


def from_log_tail(log_tail: Array, same_side: bool) -> Array:
    """That tail, or the other one."""
    return np.exp(log_tail) if same_side else -np.expm1(log_tail)


def _tail(a: Array, b: Array, part: Array, whole: Array, upper: bool) -> Array:
    x = part / whole
    large = np.minimum(a, b) >= _LARGE
    lopsided = ~large & (b >= _DWARFS)
    tail = betainc(a, b, np.where(large | lopsided, np.nan, x))
    if upper:
        # SciPy's own complement takes ten times as long, and only a small tail needs it.
        tail = 1 - tail
        small = ~(large | lopsided | (tail > _KEEPS_DIGITS))
        tail[small] = betaincc(a[small], b[small], x[small])
    if (lost := ~(large | lopsided) & (x < UNDERFLOW)).any():
        # Here the lower tail is a pure power.
        log_tail = a * (np.log(part) - np.log(whole)) + log_rising(b, a) - gammaln(a + 1)
        tail[lost] = from_log_tail(log_tail[lost], not upper)
    if large.any():
        tail[large] = ndtr((-1 if upper else 1) * _score(a[large], b[large], x[large]))
    if lopsided.any():
        # The variable is a Gamma(a, b) one, with a relative error of a³/b².
        a, b, x = a[lopsided], b[lopsided], x[lopsided]
        tail[lopsided] = gamma_tail(a, -(b + (a - 1) / 2) * np.log1p(-x), upper=upper)
    return tail


def _score(a: Array, b: Array, x: Array) -> Array:
    """The normal score, by Barndorff-Nielsen's r + log(u / r) / r. Its error is of order min(a, b)^−3/2.

    r is the signed root of the deviance, and u the distance from the mean in standard deviations.
    """
    mean, rest = 1 / (1 + b / a), 1 / (1 + a / b)
    unit = np.sqrt(a * rest)
    u = np.clip((x * b - (1 - x) * a) / unit, -50, 50)
    u = np.where(u == 0, 1e-30, u)
    excess = rest * np.polyval(_REMAINDER, u * unit / a) + mean * np.polyval(_REMAINDER, -u * unit / b)
    r = u * np.sqrt(1 + excess)
    return r - np.log1p(excess) / (2 * r)
