"""Families of independent whole numbers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import gammaln, softmax

from conjucheck_analytic.conjugate_families.base import FIT_ERROR, ConjugateFamily, Parameters
from conjucheck_analytic.distributions.base import Support
from conjucheck_analytic.distributions.counts import Categorical
from conjucheck_analytic.distributions.frozen import Frozen
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_arguments import Array

MOST_CATEGORIES = 64
"""Each costs a probe of the density."""


@dataclass(frozen=True)
class CategoricalFamily(ConjugateFamily):
    """Any chances on `count` values from `low`. Its natural parameters are log odds against the origin."""

    low: int
    count: int
    discrete, exponent_degree = True, np.inf
    most_rise = 500
    """The chance of the origin must not underflow."""

    @property
    def _is_binary(self) -> bool:
        return (self.low, self.count) == (0, 2)

    @property
    def title(self) -> str:  # type: ignore[override]
        return "Bernoulli" if self._is_binary else "Categorical"

    def subject(self, name: str) -> str:
        return f"{name} − {self.low}" if self.low else name

    @property
    def scipy_name(self) -> str | None:  # type: ignore[override]
        return "bernoulli" if self._is_binary else None

    def suits(self, support: Support) -> bool:
        return bool(np.all((support.low >= self.low) & (support.high < self.low + self.count)))

    def in_scipy(self, p: Array) -> Parameters:
        return self.written(p)

    def start(self, like: Array) -> Array:
        return like

    def steps(self, unit: tuple[int, ...]) -> Array:
        return np.arange(1.0, self.count)

    def random_steps(self, unit: tuple[int, ...], size: tuple[int, int], rng: np.random.Generator) -> Array:
        return rng.integers(self.count, size=size).astype(float)

    def moved(self, origin: Array, steps: Array) -> Array:
        return self.low + (origin - self.low + steps) % self.count

    def statistics(self, x: Array, origin: Array) -> Array:
        return ((x - origin) % self.count)[..., None] == self.steps(())

    def natural(self, x: Array, origin: Array, differences: Array, noise: Array) -> Array:
        return np.moveaxis(np.where(np.isnan(differences), -np.inf, differences), 1, -1)[:, None]

    def kernel(self, natural: Array, x: Array, origin: Array) -> Array:
        return np.where(self.statistics(x, origin), natural, 0).sum(axis=-1)

    def parameters(self, natural: Array, origin: Array) -> Parameters:
        values = self.low + np.arange(self.count, dtype=float)
        log_odds = self.kernel(natural[..., None, :], values, origin[..., None])
        return {"p": softmax(np.minimum(log_odds, 1e300), axis=-1)}

    def is_proper(self, p: Array) -> np.ndarray:
        return np.isfinite(p).all(axis=-1)

    def centre(self, origin: Array, p: Array) -> Array:
        return self.low + p.argmax(axis=-1).astype(float)

    def marginal(self, p: Array) -> Scalar:
        return Categorical(p, self.low)

    def mode(self, p: Array) -> Array:
        second, first = np.moveaxis(np.sort(p)[..., -2:], -1, 0)
        return np.where(first - second > 2 * FIT_ERROR, self.low + p.argmax(axis=-1), np.nan)

    def written(self, p: Array) -> Parameters:
        return {"p": p[..., 1] if self._is_binary else p}


class PoissonFamily(ConjugateFamily):
    title, scipy_name, discrete, mixes = "Poisson", "poisson", True, False

    def suits(self, support: Support) -> bool:
        return bool(np.min(support.low) <= 0 and np.max(support.high) == np.inf)

    def in_scipy(self, rate: Array) -> Parameters:
        return {"mu": rate}

    def start(self, like: Array) -> Array:
        return np.ones_like(like)

    def steps(self, unit: tuple[int, ...]) -> Array:
        return np.array([1.0])

    def moved(self, origin: Array, steps: Array) -> Array:
        return np.abs(np.round(origin + steps * (2 + np.sqrt(origin))))

    def statistics(self, x: Array, origin: Array) -> Array:
        return (x - origin)[..., None]

    def log_base(self, x: Array, origin: Array) -> Any:
        return gammaln(origin + 1) - gammaln(x + 1)

    def parameters(self, natural: Array, origin: Array) -> Parameters:
        return {"rate": np.exp(natural[..., 0])}

    def centre(self, origin: Array, rate: Array) -> Array:
        return np.floor(rate)

    def marginal(self, rate: Array) -> Scalar:
        return Frozen(stats.poisson, {"mu": rate})

    def mode(self, rate: Array) -> Array:
        return np.where(
            np.abs(rate - np.maximum(np.round(rate), 1)) > FIT_ERROR * rate, np.floor(rate), np.nan
        )
