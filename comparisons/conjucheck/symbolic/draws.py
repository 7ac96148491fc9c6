"""The distribution that an update returns: SciPy's own where there is one, and else one that draws alike."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from conjucheck.claims.named import JOINT, NamedDistribution, as_arrays
from conjucheck_analytic.distributions.base import Distribution, Size, as_size
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_arguments import Array


class Rows(NamedDistribution):
    """Independent labels, vectors or matrices, each with parameters of its own, which SciPy cannot hold."""

    def rvs(self, size: int | Size | None = None, random_state: Any = None) -> Array:
        """Draws of the whole array."""
        draws = self.distribution.sample((*as_size(size), *self.shape), np.random.default_rng(random_state))
        return np.asarray(draws, dtype=np.int64 if self.discrete else np.float64)

    def logpdf(self, x: Any) -> Array:
        return self.distribution.logpdf(np.asarray(x, dtype=np.float64))


def drawable(family: Any, /, **parameters: Array) -> Any:
    """`family` is a name in `scipy.stats`, or "categorical"."""
    if not (joint := JOINT.get(family)):
        return getattr(stats, family)(**{name: x[()] for name, x in as_arrays(parameters).items()})
    shape = parameters[joint.like_value].shape if joint.like_value else parameters["p"].shape[:-1]
    if len(shape) > joint.ndim or not joint.like_value:
        return Rows(family, as_arrays(parameters), shape, joint.discrete)
    if family == "multivariate_normal":
        # Given the matrix itself, SciPy takes one whose scales differ widely for singular.
        cov = stats.Covariance.from_cholesky(np.linalg.cholesky(parameters["cov"]))
        return stats.multivariate_normal(parameters["mean"], cov)
    own = {name: x.astype(np.int64) if name == "n" else x for name, x in parameters.items()}
    return getattr(stats, family)(**{name: x[()] for name, x in own.items()})


def of_scalar(entries: Scalar) -> Rows:
    return Rows(type(entries).__name__, {}, entries.shape, entries.discrete, lambda: entries)


def drawable_along(axis: int, family: str, /, **parameters: Array) -> Any:
    """Vectors that lie along an `axis` of the array. In the parameters that axis is the last."""
    if axis == -1:
        return drawable(family, **parameters)
    if (cov := parameters.get("cov")) is not None and cov.ndim == 3 and np.all(cov == cov[0]):
        return stats.matrix_normal(parameters["mean"].T, cov[0], np.eye(len(cov)))
    rows = drawable(family, **parameters)
    columns = _Columns(rows.distribution, axis, rows.valid)
    return Rows(f"{family} by columns", {}, columns.shape, rows.discrete, lambda: columns, coupled=True)


@dataclass(frozen=True, eq=False)
class _Columns(Distribution):
    rows: Distribution
    axis: int
    valid: bool

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        return self.rows.discrete

    @property
    def shape(self) -> Size:
        return np.moveaxis(np.empty(self.rows.shape), -1, self.axis).shape

    def logpdf(self, x: Array) -> Array:
        return self.rows.logpdf(np.moveaxis(x, self.axis, -1))

    def sample(self, size: Size, rng: np.random.Generator) -> Array:
        draws = self.rows.sample((*size[: -len(self.shape)], *self.rows.shape), rng)
        return np.moveaxis(draws, -1, self.axis)

    def to_normal(self, values: Array, rng: np.random.Generator) -> Array:
        return self.rows.to_normal(np.moveaxis(values, self.axis, -1), rng)
