"""Families of independent continuous entries."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import digamma, expit, log_expit, logit

from conjucheck_analytic.conjugate_families.base import (
    FIT_ERROR,
    STEP,
    ConjugateFamily,
    Parameters,
    one_by_one,
)
from conjucheck_analytic.conjugate_families.statistics import (
    MeanStatistics,
    Statistic,
    itself,
    log_with_complement,
    mean_logs,
)
from conjucheck_analytic.distributions.base import Distribution, Support
from conjucheck_analytic.distributions.circular import VonMises, Wrapped, log_peak, wrap
from conjucheck_analytic.distributions.continuous import Beta, Gamma, Normal
from conjucheck_analytic.distributions.heavy_tailed import Pareto
from conjucheck_analytic.distributions.inverse_gaussian import GeneralisedInverseGaussian
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.distributions.transformed import GammaExponent, GammaRoot, LogitBeta, LogNormal
from conjucheck_analytic.numerics.special import pair
from conjucheck_arguments import Array

_FAR = 1e10
"""How far to move an origin at which one of the statistics had no visible effect."""


@dataclass(frozen=True)
class GammaFamily(ConjugateFamily):
    """t is Gamma(a, b), where t is x^power or, `in_logs`, exp(power·x)."""

    power: int
    in_logs: bool = False

    @property
    def _is_inverse(self) -> bool:
        return self.power < 0 and not self.in_logs

    @property
    def title(self) -> str:  # type: ignore[override]
        return "InverseGamma" if self._is_inverse else "Gamma"

    @property
    def exponent_degree(self) -> float:  # type: ignore[override]
        return float(self.in_logs)

    def subject(self, name: str) -> str:
        if self.in_logs:
            return f"exp({name})" if self.power == 1 else f"exp({self.power}·{name})"
        return name if abs(self.power) == 1 else f"{name}²"

    def factor_text(self, name: str) -> str:
        return f"{'/' if self._is_inverse else '·'}{self.subject(name)}"

    def precision(self, x: Array) -> Array:
        return np.exp(self.power * x) if self.in_logs else x ** float(self.power)

    def from_precision(self, t: Array) -> Array:
        return np.log(t) / self.power if self.in_logs else t ** (1 / self.power)

    @property
    def scipy_name(self) -> str | None:  # type: ignore[override]
        return None if self.in_logs else {1: "gamma", -1: "invgamma"}.get(self.power)

    def suits(self, support: Support) -> bool:
        return support.may_be(-np.inf if self.in_logs else 0, np.inf)

    def in_scipy(self, a: Array, b: Array) -> Parameters:
        return {"a": a, "scale": b if self._is_inverse else 1 / b}

    def from_scipy(self, a: Array, loc: Array, scale: Array) -> Parameters | None:
        return None if loc.any() else {"a": a, "b": scale if self._is_inverse else 1 / scale}

    def mean_statistics(self, a: Array, b: Array) -> MeanStatistics | None:
        means: dict[Statistic, Array] = {itself: a / b, np.log: digamma(a) - np.log(b)}
        if self._is_inverse:
            means = {
                itself: np.where(a > 1, b / (a - 1), np.nan),
                np.reciprocal: a / b,
                np.log: -means[np.log],
            }
        return MeanStatistics(means, a**-0.5) if self.scipy_name else None

    def start(self, like: Array) -> Array:
        return self.from_precision(np.ones_like(like))

    def moved(self, origin: Array, steps: Array) -> Array:
        return self.from_precision(self.precision(origin) * np.exp(steps))

    def statistics(self, x: Array, origin: Array) -> Array:
        ratio = self.precision(x) / self.precision(origin)
        return pair(np.log(ratio), 1 - ratio)

    def log_base(self, x: Array, origin: Array) -> Any:
        return 0.0 if self.in_logs else np.log(origin / x)

    def log_ratio(self, x: Array, origin: Array) -> Any:
        return np.log(self.precision(x) / self.precision(origin))

    def parameters(self, natural: Array, origin: Array) -> Parameters:
        return {"a": natural[..., 0], "b": natural[..., 1] / self.precision(origin)}

    def centre(self, origin: Array, a: Array, b: Array) -> Array:
        return self.from_precision(np.where(b > 0, np.maximum(a, 1) / b, self.precision(origin) * _FAR))

    def marginal(self, a: Array, b: Array) -> Scalar:
        if self.in_logs:
            return GammaExponent(a, b, self.power)
        return Gamma(a, b) if self.power == 1 else GammaRoot(a, b, self.power)

    def mode(self, a: Array, b: Array) -> Array:
        excess = a if self.in_logs else a - 1 / self.power
        return np.where(excess >= -FIT_ERROR, self.from_precision(np.maximum(excess, 0) / b), np.nan)


@dataclass(frozen=True)
class BetaFamily(ConjugateFamily):
    in_log_odds: bool = False
    title = "Beta"

    @property
    def exponent_degree(self) -> float:  # type: ignore[override]
        return float(self.in_log_odds)

    def subject(self, name: str) -> str:
        return f"expit({name})" if self.in_log_odds else name

    def _x(self, log_odds: Array) -> Array:
        return log_odds if self.in_log_odds else expit(np.minimum(log_odds, 30))

    def _logs(self, x: Array) -> Array:
        return pair(log_expit(x), log_expit(-x)) if self.in_log_odds else pair(np.log(x), np.log1p(-x))

    @property
    def scipy_name(self) -> str | None:  # type: ignore[override]
        return None if self.in_log_odds else "beta"

    def suits(self, support: Support) -> bool:
        return support.may_be(-np.inf, np.inf) if self.in_log_odds else support.may_be(0, 1)

    def from_scipy(self, a: Array, b: Array, loc: Array, scale: Array) -> Parameters | None:
        return None if loc.any() or np.any(scale != 1) else {"a": a, "b": b}

    def mean_statistics(self, a: Array, b: Array) -> MeanStatistics | None:
        counts = np.stack(np.broadcast_arrays(a, b), axis=-1)
        means: dict[Statistic, Array] = {itself: a / (a + b), log_with_complement: mean_logs(counts)}
        return None if self.in_log_odds else MeanStatistics(means, counts**-0.5)

    def start(self, like: Array) -> Array:
        return self._x(np.zeros_like(like))

    def moved(self, origin: Array, steps: Array) -> Array:
        return self._x((origin if self.in_log_odds else logit(origin)) + steps)

    def statistics(self, x: Array, origin: Array) -> Array:
        return self._logs(x) - self._logs(origin)

    def log_base(self, x: Array, origin: Array) -> Any:
        return 0.0 if self.in_log_odds else np.log(origin * (1 - origin) / (x * (1 - x)))

    def log_ratio(self, x: Array, origin: Array) -> Any:
        return x - origin if self.in_log_odds else logit(x) - logit(origin)

    def parameters(self, natural: Array, origin: Array) -> Parameters:
        return {"a": natural[..., 0], "b": natural[..., 1]}

    def centre(self, origin: Array, a: Array, b: Array) -> Array:
        return self._x(np.minimum(np.log(np.maximum(a, 1) / np.maximum(b, 1)), 27))

    def marginal(self, a: Array, b: Array) -> Scalar:
        return (LogitBeta if self.in_log_odds else Beta)(a, b)

    def mode(self, a: Array, b: Array) -> Array:
        if self.in_log_odds:
            return np.log(a / b)
        exists = (np.minimum(a, b) >= 1 - FIT_ERROR) & (a + b > 2 + 2 * FIT_ERROR)
        return np.where(exists, np.clip((a - 1) / (a + b - 2), 0, 1), np.nan)


@dataclass(frozen=True)
class NormalFamily(ConjugateFamily):
    """An origin lies one sd beyond the mean, away from 0. So its size is a fit length for a step."""

    in_logs: bool = False

    @property
    def title(self) -> str:  # type: ignore[override]
        return "LogNormal" if self.in_logs else "Normal"

    def _y(self, x: Array) -> Array:
        return np.log(x) if self.in_logs else x

    def _x(self, y: Array) -> Array:
        return np.exp(y) if self.in_logs else y

    @property
    def scipy_name(self) -> str | None:  # type: ignore[override]
        return "lognorm" if self.in_logs else "norm"

    def suits(self, support: Support) -> bool:
        return support.may_be(0 if self.in_logs else -np.inf, np.inf)

    def in_scipy(self, m: Array, precision: Array) -> Parameters:
        return (
            {"s": precision**-0.5, "scale": np.exp(m)}
            if self.in_logs
            else {"loc": m, "scale": precision**-0.5}
        )

    def start(self, like: Array) -> Array:
        return self._x(np.ones_like(like))

    def moved(self, origin: Array, steps: Array) -> Array:
        return self._x(self._y(origin) * (1 + steps / 2))

    def statistics(self, x: Array, origin: Array) -> Array:
        change = self._y(x) / self._y(origin) - 1
        return pair(change, -(change**2) / 2)

    def log_base(self, x: Array, origin: Array) -> Any:
        return np.log(origin / x) if self.in_logs else 0.0

    def log_ratio(self, x: Array, origin: Array) -> Any:
        return 2 * np.log(np.abs(self._y(x) / self._y(origin)))

    def parameters(self, natural: Array, origin: Array) -> Parameters:
        y, slope, curvature = self._y(origin), natural[..., 0], natural[..., 1]
        return {"m": y * (1 + slope / curvature), "precision": curvature / y**2}

    def is_proper(self, m: Array, precision: Array) -> np.ndarray:
        return precision > 0

    def centre(self, origin: Array, m: Array, precision: Array) -> Array:
        return self._x(np.where(precision > 0, m + np.copysign(precision**-0.5, m), self._y(origin) * _FAR))

    def marginal(self, m: Array, precision: Array) -> Scalar:
        return (LogNormal if self.in_logs else Normal)(m, precision**-0.5)

    def mode(self, m: Array, precision: Array) -> Array:
        return np.exp(m - 1 / precision) if self.in_logs else m


@dataclass(frozen=True)
class InverseGaussianFamily(ConjugateFamily):
    """The density is ∝ x^(p − 1)·exp(−(a·x + b/x)/2), where p is −½ unless it is `generalised`."""

    generalised: bool = False
    mixes = False

    @property
    def title(self) -> str:  # type: ignore[override]
        return "GeneralisedInverseGaussian" if self.generalised else "InverseGaussian"

    @property
    def scipy_name(self) -> str:  # type: ignore[override]
        return "geninvgauss" if self.generalised else "invgauss"

    def suits(self, support: Support) -> bool:
        return support.may_be(0, np.inf)

    def in_scipy(self, p: Array, a: Array, b: Array) -> Parameters:
        if self.generalised:
            return {"p": p, "b": np.sqrt(a * b), "scale": np.sqrt(b / a)}
        return {"mu": (a * b) ** -0.5, "scale": b}

    def start(self, like: Array) -> Array:
        return np.ones_like(like)

    def steps(self, unit: tuple[int, ...]) -> Array:
        return STEP * np.array([1, -1, 2][: 2 + self.generalised])

    def random_steps(self, unit: tuple[int, ...], size: tuple[int, int], rng: np.random.Generator) -> Array:
        return STEP * rng.standard_normal(size)

    def moved(self, origin: Array, steps: Array) -> Array:
        return origin * np.exp(steps)

    def statistics(self, x: Array, origin: Array) -> Array:
        return np.stack([1 - x / origin, 1 - origin / x, np.log(x / origin)][: 2 + self.generalised], axis=-1)

    def log_base(self, x: Array, origin: Array) -> Any:
        return (1 if self.generalised else 1.5) * np.log(origin / x)

    def log_ratio(self, x: Array, origin: Array) -> Any:
        return np.log(x / origin)

    def parameters(self, natural: Array, origin: Array) -> Parameters:
        a, b = 2 * natural[..., 0] / origin, 2 * natural[..., 1] * origin
        return {"p": natural[..., 2] if self.generalised else np.full_like(a, -0.5), "a": a, "b": b}

    def is_proper(self, p: Array, a: Array, b: Array) -> np.ndarray:
        return (a > 0) & (b > 0)

    def centre(self, origin: Array, p: Array, a: Array, b: Array) -> Array:
        peak = GeneralisedInverseGaussian(p, np.maximum(a, 0), np.maximum(b, 0)).peak
        return np.clip(np.nan_to_num(peak), origin / _FAR, origin * _FAR)

    def marginal(self, p: Array, a: Array, b: Array) -> Scalar:
        return one_by_one(GeneralisedInverseGaussian, p, a, b)

    def logpdf(self, x: Array, p: Array, a: Array, b: Array) -> Array:
        return GeneralisedInverseGaussian(p, a, b).logpdf(x)

    def mode(self, p: Array, a: Array, b: Array) -> Array:
        return GeneralisedInverseGaussian(p - 1, a, b).peak

    def written(self, p: Array, a: Array, b: Array) -> Parameters:
        return {"p": p, "a": a, "b": b} if self.generalised else {"mu": np.sqrt(b / a), "lam": b}


class VonMisesFamily(ConjugateFamily):
    title, scipy_name, mixes = "VonMises", "vonmises", False

    def suits(self, support: Support) -> bool:
        return support.may_be(-np.pi, np.pi)

    def in_scipy(self, m: Array, kappa: Array) -> Parameters:
        return {"kappa": kappa, "loc": m}

    def start(self, like: Array) -> Array:
        return np.zeros_like(like)

    def steps(self, unit: tuple[int, ...]) -> Array:
        return np.array([2.0, -2.0])

    def moved(self, origin: Array, steps: Array) -> Array:
        return wrap(origin + steps)

    def statistics(self, x: Array, origin: Array) -> Array:
        return np.stack([np.cos(x) - np.cos(origin), np.sin(x) - np.sin(origin)], axis=-1)

    def parameters(self, natural: Array, origin: Array) -> Parameters:
        along, across = natural[..., 0], natural[..., 1]
        return {"m": np.arctan2(across, along), "kappa": np.hypot(along, across)}

    def is_proper(self, m: Array, kappa: Array) -> np.ndarray:
        return kappa >= 0

    def centre(self, origin: Array, m: Array, kappa: Array) -> Array:
        return m

    def marginal(self, m: Array, kappa: Array) -> Scalar:
        return one_by_one(VonMises, m, kappa)

    def logpdf(self, x: Array, m: Array, kappa: Array) -> Array:
        return log_peak(kappa) - 2 * kappa * np.sin((x - m) / 2) ** 2

    def distribution(self, m: Array, kappa: Array) -> Distribution:
        return Wrapped(self.marginal(m, kappa))

    def mode(self, m: Array, kappa: Array) -> Array:
        return np.where(kappa > 0, m, np.nan)


class ParetoFamily(ConjugateFamily):
    """Its origin is the minimum itself, which the fit finds by bisection."""

    title, scipy_name, mixes, starts_at_origin = "Pareto", "pareto", False, True

    def suits(self, support: Support) -> bool:
        return support.is_box and bool(np.all(support.high == np.inf))

    def in_scipy(self, minimum: Array, a: Array) -> Parameters:
        return {"b": a, "scale": minimum}

    def start(self, like: Array) -> Array:
        return np.full_like(like, 1e100)

    def steps(self, unit: tuple[int, ...]) -> Array:
        return np.array([STEP])

    def moved(self, origin: Array, steps: Array) -> Array:
        return origin * np.exp(np.abs(steps))

    def statistics(self, x: Array, origin: Array) -> Array:
        return np.log(origin / x)[..., None]

    def log_base(self, x: Array, origin: Array) -> Any:
        return np.log(origin / x)

    def parameters(self, natural: Array, origin: Array) -> Parameters:
        return {"minimum": origin, "a": natural[..., 0]}

    def centre(self, origin: Array, minimum: Array, a: Array) -> Array:
        return origin

    def marginal(self, minimum: Array, a: Array) -> Scalar:
        return one_by_one(Pareto, minimum, a)

    def logpdf(self, x: Array, minimum: Array, a: Array) -> Array:
        return np.log(a / x) + a * np.log(minimum / x)

    def mode(self, minimum: Array, a: Array) -> Array:
        return minimum
