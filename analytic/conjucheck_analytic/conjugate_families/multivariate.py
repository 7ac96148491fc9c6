"""Families of chances that sum to 1, and of positive definite matrices."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import digamma, log_softmax, multigammaln, softmax

from conjucheck_analytic.conjugate_families.base import FIT_ERROR, STEP, ConjugateFamily, Parameters
from conjucheck_analytic.conjugate_families.discrete import MOST_CATEGORIES
from conjucheck_analytic.conjugate_families.statistics import (
    MeanStatistics,
    Statistic,
    itself,
    log_det,
    mean_logs,
)
from conjucheck_analytic.distributions.base import Distribution, Support
from conjucheck_analytic.distributions.dirichlet import Dirichlet, DirichletLogOdds
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.distributions.transformed import LogitBeta
from conjucheck_analytic.distributions.wishart import InverseWishart, Wishart
from conjucheck_analytic.numerics.linear_algebra import cholesky, inverses, log_determinant, substituted
from conjucheck_analytic.numerics.special import log_dirichlet
from conjucheck_arguments import Array


@dataclass(frozen=True)
class DirichletFamily(ConjugateFamily):
    """Each row is Dirichlet or, `in_log_odds`, holds the log odds of its shares against one more."""

    in_log_odds: bool = False
    title, ndim = "Dirichlet", 1

    @property
    def mixes(self) -> bool:  # type: ignore[override]
        return not self.in_log_odds

    @property
    def exponent_degree(self) -> float:  # type: ignore[override]
        return float(self.in_log_odds)

    def subject(self, name: str) -> str:
        return f"softmax([{name}, 0])" if self.in_log_odds else name

    def _logs(self, x: Array) -> Array:
        return log_softmax(np.insert(x, x.shape[-1], 0, axis=-1), axis=-1) if self.in_log_odds else np.log(x)

    def _x(self, logs: Array) -> Array:
        return logs[..., :-1] - logs[..., -1:] if self.in_log_odds else softmax(logs, axis=-1)

    @property
    def scipy_name(self) -> str | None:  # type: ignore[override]
        return None if self.in_log_odds else "dirichlet"

    def suits(self, support: Support) -> bool:
        if self.in_log_odds:
            return support.is_whole_space and len(support.shape) == 1 and support.size < MOST_CATEGORIES
        return bool(support.shape) and not support.is_box

    def from_scipy(self, alpha: Array) -> Parameters:
        return {"alpha": alpha}

    def mean_statistics(self, alpha: Array) -> MeanStatistics | None:
        means: dict[Statistic, Array] = {
            itself: alpha / alpha.sum(axis=-1, keepdims=True),
            np.log: mean_logs(alpha),
        }
        return None if self.in_log_odds else MeanStatistics(means, alpha**-0.5)

    def start(self, like: Array) -> Array:
        return self._x(np.zeros_like(self._logs(like)))

    def steps(self, unit: tuple[int, ...]) -> Array:
        return STEP * np.eye(unit[0] + self.in_log_odds)

    def random_steps(self, unit: tuple[int, ...], size: tuple[int, int], rng: np.random.Generator) -> Array:
        return STEP * rng.standard_normal((*size, unit[0] + self.in_log_odds))

    def moved(self, origin: Array, steps: Array) -> Array:
        return self._x(self._logs(origin) + steps)

    def statistics(self, x: Array, origin: Array) -> Array:
        return self._logs(x) - self._logs(origin)

    def log_base(self, x: Array, origin: Array) -> Any:
        return 0.0 if self.in_log_odds else -self.statistics(x, origin).sum(axis=-1)

    def log_ratio(self, x: Array, origin: Array) -> Any:
        return np.abs(self.statistics(x, origin)).max(axis=-1)

    def parameters(self, natural: Array, origin: Array) -> Parameters:
        return {"alpha": natural}

    def is_proper(self, alpha: Array) -> np.ndarray:
        return np.all(alpha > 0, axis=-1)

    def centre(self, origin: Array, alpha: Array) -> Array:
        return self._x(np.log(np.maximum(alpha, 1)))

    def marginal(self, alpha: Array) -> Scalar:
        if self.in_log_odds:
            return LogitBeta(alpha[..., :-1], alpha[..., -1:])
        return Dirichlet(alpha).marginal()

    def logpdf(self, x: Array, alpha: Array) -> Array:
        logs = self._logs(x)
        return log_dirichlet(np.exp(logs), alpha) + self.in_log_odds * logs.sum(axis=-1)

    def distribution(self, alpha: Array) -> Distribution:
        return (DirichletLogOdds if self.in_log_odds else Dirichlet)(alpha)

    def mode(self, alpha: Array) -> Array:
        if self.in_log_odds:
            return self._x(np.log(alpha))
        excess = np.maximum(alpha - 1, 0)
        total = excess.sum(axis=-1, keepdims=True)
        return np.where(
            (alpha >= 1 - FIT_ERROR) & (total > FIT_ERROR * alpha.shape[-1]), excess / total, np.nan
        )


@dataclass(frozen=True)
class WishartFamily(ConjugateFamily):
    """The matrix, or its `inverse`, is Wishart with `nu` degrees of freedom and the inverse scale `Psi`."""

    inverse: bool = False
    ndim, mixes = 2, False

    @property
    def title(self) -> str:  # type: ignore[override]
        return "InverseWishart" if self.inverse else "Wishart"

    @property
    def power(self) -> int:  # type: ignore[override]
        return -1 if self.inverse else 1

    def factor_text(self, name: str) -> str:
        return f"·{name}⁻¹" if self.inverse else f"·{name}"

    def precision(self, x: Array) -> Array:
        """The Wishart matrix. The map is its own inverse."""
        matrices = inverses(x) if self.inverse else x
        return (matrices + matrices.mT) / 2

    @property
    def scipy_name(self) -> str | None:  # type: ignore[override]
        return "invwishart" if self.inverse else "wishart"

    def suits(self, support: Support) -> bool:
        is_square = len(support.shape) == 2 and support.shape[0] == support.shape[1]
        return is_square and not (support.is_box and support.is_stated)

    def in_scipy(self, Psi: Array, nu: Array) -> Parameters:
        return {"df": nu, "scale": Psi if self.inverse else self.precision(inverses(Psi))}

    def from_scipy(self, df: Array, scale: Array) -> Parameters:
        return {"Psi": scale if self.inverse else self.precision(inverses(scale)), "nu": df}

    def mean_statistics(self, Psi: Array, nu: Array) -> MeanStatistics:
        size, nu = Psi.shape[-1], np.asarray(nu)[..., None, None]
        logs = np.sum(digamma((nu - np.arange(size)) / 2) + np.log(2), axis=(-2, -1)) - log_det(Psi)
        means: dict[Statistic, Array] = {itself: nu * inverses(Psi), log_det: logs}
        if self.inverse:
            mean = np.where(nu > size + 1, Psi / (nu - size - 1), np.nan)
            means = {itself: mean, np.linalg.inv: means[itself], log_det: -logs}
        return MeanStatistics(means, (nu / 2) ** -0.5)

    def start(self, like: Array) -> Array:
        return np.broadcast_to(np.eye(like.shape[-1]), like.shape)

    def steps(self, unit: tuple[int, ...]) -> Array:
        units = np.eye(unit[0] ** 2).reshape(*unit, *unit)[np.tril_indices(unit[0])]
        return np.concatenate([(units + units.mT) / 4, [-np.eye(unit[0]) / 2]])

    def random_steps(self, unit: tuple[int, ...], size: tuple[int, int], rng: np.random.Generator) -> Array:
        return super().random_steps(unit, size, rng) / np.sqrt(unit[0])

    def moved(self, origin: Array, steps: Array) -> Array:
        lower = cholesky(self.precision(origin))
        values, vectors = np.linalg.eigh(steps)
        root = lower @ (vectors * np.exp(values[..., None, :] / 2))
        return self.precision(root @ root.mT)

    def statistics(self, x: Array, origin: Array) -> Array:
        root = substituted(cholesky(self.precision(origin)), cholesky(self.precision(x)), lower=True)
        rows, columns = np.tril_indices(x.shape[-1])
        change = (np.eye(x.shape[-1]) - root @ root.mT)[..., rows, columns] / np.where(rows == columns, 2, 1)
        return np.concatenate([change, log_determinant(root)[..., None]], axis=-1)

    def log_base(self, x: Array, origin: Array) -> Any:
        return (x.shape[-1] + 1) * (log_determinant(cholesky(origin)) - log_determinant(cholesky(x)))

    def log_ratio(self, x: Array, origin: Array) -> Any:
        root = substituted(cholesky(origin), cholesky(x), lower=True)
        return np.log(
            np.maximum(*(np.sum(each**2, axis=(-2, -1)) for each in (root, inverses(root)))) / x.shape[-1]
        )

    def parameters(self, natural: Array, origin: Array) -> Parameters:
        rows, columns = np.tril_indices(origin.shape[-1])
        whitened = np.empty(natural.shape[:-1] + origin.shape[-2:])
        whitened[..., rows, columns] = whitened[..., columns, rows] = natural[..., :-1]
        whitener = inverses(cholesky(self.precision(origin)))
        Psi = whitener.mT @ whitened @ whitener
        return {"Psi": (Psi + Psi.mT) / 2, "nu": natural[..., -1]}

    def is_proper(self, Psi: Array, nu: Array) -> np.ndarray:
        return (nu > Psi.shape[-1] - 1) & np.isfinite(log_determinant(cholesky(Psi)))

    def centre(self, origin: Array, Psi: Array, nu: Array) -> Array:
        # Where the origin is far too small in some direction, Psi is lost in rounding there.
        floor = 1e-10 * inverses(self.precision(origin))
        has_root = np.isfinite(log_determinant(cholesky(Psi)))[..., None, None]
        Psi = np.where(has_root, Psi, np.abs(Psi) * np.eye(Psi.shape[-1]) + floor)
        return self.precision(np.maximum(nu, 1)[..., None, None] * inverses(Psi))

    def marginal(self, Psi: Array, nu: Array) -> Scalar:
        return self.distribution(Psi, nu).marginal()

    def logpdf(self, x: Array, Psi: Array, nu: Array) -> Array:
        size, t = x.shape[-1], self.precision(x)
        normaliser = multigammaln(np.where(nu > size - 1, nu, size) / 2, size) + nu * size / 2 * np.log(2)
        powers = nu * log_determinant(cholesky(Psi)) + nu * log_determinant(cholesky(t))
        return powers - (size + 1) * log_determinant(cholesky(x)) - np.sum(Psi * t, (-2, -1)) / 2 - normaliser

    def distribution(self, Psi: Array, nu: Array) -> Wishart | InverseWishart:
        return (
            InverseWishart(nu, Psi) if self.inverse else Wishart.from_scale(self.precision(inverses(Psi)), nu)
        )

    def mode(self, Psi: Array, nu: Array) -> Array:
        excess = nu - self.power * (len(Psi) + 1)
        return self.precision(excess * inverses(Psi)) if excess > 0 else np.full_like(Psi, np.nan)

    def written(self, Psi: Array, nu: Array) -> Parameters:
        return {"Psi": Psi, "nu": nu} if self.inverse else {"W": self.precision(inverses(Psi)), "nu": nu}
