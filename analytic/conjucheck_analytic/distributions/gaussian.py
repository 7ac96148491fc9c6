"""Gaussian and Student-t vectors, held as a triangular root R of the precision RᵀR.

The normal scores of a Gaussian vector x are R·(x − mean), so no covariance is ever formed or inverted.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
import scipy

from conjucheck_analytic.distributions.base import Distribution, Size
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_analytic.distributions.continuous import Normal, StudentT, student_stretch
from conjucheck_analytic.distributions.multivariate import Multivariate, Reshaped
from conjucheck_analytic.numerics.banded import Band
from conjucheck_analytic.numerics.linear_algebra import cholesky, inverse_triangle, substituted
from conjucheck_analytic.numerics.special import HUGE, LOG_2PI, log_student
from conjucheck_arguments import Array


@dataclass(frozen=True, eq=False, repr=False)
class MultivariateNormal(Multivariate):
    """`root` is triangular, upper or lower. Each entry's precision is multiplied by its `weight` too.

    The centre is `loc + rest`, where `rest` is what rounding took from a centre that dwarfs the spread.
    """

    loc: Array
    root: Array | Band
    rest: Any = 0.0
    weight: Any = 1.0

    @classmethod
    def from_covariance(cls, mean: Array, cov: Array) -> "MultivariateNormal":
        return cls(mean, np.tril(np.linalg.inv(cholesky(cov))))

    @property
    def shape(self) -> Size:
        return np.broadcast_shapes(np.shape(self.loc), self.root.shape[:-1])

    def mode(self) -> Array:
        return self.loc + self.rest

    def marginal(self) -> Normal:
        root = self.root
        sd = np.sqrt(root.variances()) if isinstance(root, Band) else np.linalg.norm(_inverse(root), axis=-1)
        return Normal(self.loc, sd / np.sqrt(self.weight), rest=self.rest)

    def cov(self) -> Array:
        root = self.root.dense() if isinstance(self.root, Band) else self.root
        spread = inverse_triangle(root * np.sqrt(self.weight))
        return spread @ spread.T

    def whiten(self, x: Array) -> tuple[Array, Array]:
        """The normal scores, and the log of their Jacobian."""
        root, stretch = self.root, np.sqrt(self.weight)
        centred = (x - self.loc - self.rest) * stretch
        if isinstance(root, Band):
            z, diagonal = root.times(centred), root.diagonal
        else:
            z = centred @ root.T if root.ndim == 2 else np.einsum("...ij,...j->...i", root, centred)
            diagonal = np.diagonal(root, axis1=-2, axis2=-1)
        return z, np.sum(np.log(np.abs(diagonal)) + np.log(stretch), axis=-1)

    def _logpdf(self, x: Array) -> Array:
        z, jacobian = self.whiten(x)
        density = jacobian - (np.sum(z**2, axis=-1) + z.shape[-1] * LOG_2PI) / 2
        return np.where(np.isnan(density), -np.inf, density)

    def sample(self, size: Size, rng: np.random.Generator) -> Array:
        return self.from_normal(rng.standard_normal(size))

    @np.errstate(all="ignore")
    def to_normal(self, values: Array, rng: np.random.Generator) -> Array:
        z, _ = self.whiten(values)
        return np.where(np.isinf(z), np.nan, z).reshape(len(z), prod(z.shape[1:]))

    def inverts(self, entries: int, *, has_parents: bool) -> bool:
        return True

    @np.errstate(all="ignore")
    def from_normal(self, z: Array) -> Array:
        return self.loc + (self.rest + _solve(self.root, z[..., None])[..., 0] / np.sqrt(self.weight))


def _solve(root: Array | Band, columns: Array) -> Array:
    if isinstance(root, Band):
        return root.solve(columns)
    return substituted(root, columns, lower=not np.any(np.abs(np.triu(root, 1)) > 0))


def _inverse(root: Array) -> Array:
    return _solve(root, np.eye(root.shape[-1]))


@dataclass(frozen=True, eq=False, repr=False)
class MultivariateT(Multivariate):
    """`core` gives the centre, and its covariance is the shape matrix."""

    core: MultivariateNormal
    df: Any

    @property
    def shape(self) -> Size:
        return self.core.shape

    def marginal(self) -> StudentT:
        normal = self.core.marginal()
        return StudentT(normal.loc, normal.scale, self.df, rest=normal.rest)

    def cov(self) -> Array:
        shape = self.core.cov()
        return (
            shape * self.df / (self.df - 2) if self.df > 2 else np.where(np.eye(len(shape)), np.inf, np.nan)
        )

    def _logpdf(self, x: Array) -> Array:
        z, jacobian = self.core.whiten(x)
        return log_student(np.log(np.hypot.reduce(z, axis=-1, initial=0.0)), self.df, z.shape[-1]) + jacobian

    @np.errstate(all="ignore")
    def sample(self, size: Size, rng: np.random.Generator) -> Array:
        step = replace(self.core, loc=np.zeros(self.shape[-1:]), rest=0.0).sample(size, rng)
        stretch = student_stretch(np.expand_dims(self.df, -1), (*size[:-1], 1), rng)
        return np.clip(self.core.loc + step * stretch, -HUGE, HUGE)

    def to_normal(self, values: Array, rng: np.random.Generator) -> Array:
        """Given the earlier whitened entries, each is Student-t with one degree more."""
        z = self.core.to_normal(values, rng).reshape(np.shape(values))
        df = np.add.outer(self.df, np.arange(values.shape[-1]))
        first = np.broadcast_to(np.sqrt(df[..., :1]), z[..., :1].shape)
        earlier = np.hypot.accumulate(np.concatenate([first, z[..., :-1]], axis=-1), axis=-1)
        return StudentT(0.0, 1.0, df).to_normal(z / earlier * np.sqrt(df), rng)


@dataclass(frozen=True, eq=False)
class Centred(Distribution):
    """Rows that sum to 0: the deviations of a `free` Gaussian from each row's mean.

    A row's sum in that Gaussian must be independent of the deviations, and Normal with its length for a
    variance. The density is with respect to orthonormal coordinates, as PyMC's is.
    """

    free: Distribution

    constraint = "sum"

    @property
    def shape(self) -> Size:
        return self.free.shape

    def _is_centred(self, values: Array, slack: float) -> np.ndarray:
        is_centred = np.abs(values.mean(axis=-1)) <= slack * (1 + np.abs(values).max(axis=-1))
        return is_centred.reshape(len(values), -1).all(axis=1)

    def logpdf(self, values: Array) -> Array:
        logs = self.free.logpdf(values) + prod(values.shape[1:-1]) * LOG_2PI / 2
        return np.where(self._is_centred(values, 1e-9), logs, -np.inf)

    def sample(self, size: Size, rng: np.random.Generator) -> Array:
        draws = self.free.sample(size, rng)
        return draws - draws.mean(axis=-1, keepdims=True)

    def to_normal(self, values: Array, rng: np.random.Generator) -> Array:
        """With fresh sums the values are the free Gaussian's, whose scores are independent."""
        sums = rng.standard_normal((*values.shape[:-1], 1)) / np.sqrt(values.shape[-1])
        z = self.free.to_normal(values + sums, rng).reshape(values.shape)[..., :-1].reshape(len(values), -1)
        return np.where(self._is_centred(values, 1e-4)[:, None], z, np.nan)


class Stacking:
    """Several variables as one vector."""

    def __init__(self, shapes: Mapping[str, Size]) -> None:
        ends = np.cumsum([0, *map(prod, shapes.values())]).tolist()
        self.shapes, self.size = dict(shapes), ends[-1]
        self.places = {name: slice(ends[i], ends[i + 1]) for i, name in enumerate(shapes)}

    def split(self, vectors: Array) -> dict[str, Array]:
        return {
            name: vectors[..., place].reshape(vectors.shape[:-1] + self.shapes[name])
            for name, place in self.places.items()
        }

    def join(self, points: Points) -> Array:
        """The inverse of `split`, for n points."""
        parts = [points[name].reshape(len(points[name]), prod(shape)) for name, shape in self.shapes.items()]
        return np.hstack(parts, dtype=float)

    def after(self, name: str) -> list[str]:
        names = list(self.shapes)
        return names[names.index(name) + 1 :]


@dataclass(frozen=True, eq=False)
class JointGaussian:
    """Several variables that are Gaussian together, at each of n points.

    The root of their precision is upper triangular, so each variable depends only on those after it in the
    vector. The block of the first variables may be a `band`, as a random walk's or that of group effects is:

        R = [band  border[:, :m]]
            [0     border[:, m:]]

    Without a band, m is 0 and the `border` is the whole dense root.
    """

    layout: Stacking
    mean: Array
    border: Array
    band: Band | None = None

    @property
    def _banded(self) -> int:
        return self.layout.size - self.border.shape[2]

    @property
    def diagonal(self) -> Array:
        corner = np.diagonal(self.border[:, self._banded :], axis1=1, axis2=2)
        return np.hstack([self.band.diagonal, corner]) if self.band else corner

    def sparse_root(self) -> Any:
        """At the first point, as a sparse array."""
        m, size = self._banded, self.layout.size
        diagonals = [x[: m - k] for k, x in enumerate(self.band.rows[0].T)] if self.band else [[]]
        band = scipy.sparse.diags_array(diagonals, offsets=range(len(diagonals)), shape=(m, m)).tocsc()
        if self.band and self.band.order is not None:
            band = band[np.ix_(*[np.argsort(self.band.order)] * 2)].tocsc()
        band.resize((size, m))
        return scipy.sparse.hstack([band, scipy.sparse.csc_array(self.border[0])], format="csc")

    def solve(self, columns: Array, *, transposed: bool = False) -> Array:
        """R⁻¹ or R⁻ᵀ times columns (n, size, count)."""
        m = self._banded
        columns = np.broadcast_to(columns, (len(self.border), *columns.shape[1:]))
        cross, corner, head, tail = self.border[:, :m], self.border[:, m:], columns[:, :m], columns[:, m:]
        if not self.band:
            return substituted(corner.mT if transposed else corner, tail, lower=transposed)
        if transposed:
            head = self.band.solve(head, transposed=True)
            return np.hstack([head, substituted(corner.mT, tail - cross.mT @ head, lower=True)])
        tail = substituted(corner, tail, lower=False)
        return np.hstack([self.band.solve(head - cross @ tail), tail])

    @cached_property
    @np.errstate(all="ignore")
    def sd(self) -> Array:
        """Of each entry: what the border's entries pass on, and within the band its own noise too."""
        m, size = self._banded, self.layout.size
        variance = np.sum(self.solve(np.eye(size, size - m, -m)[None]) ** 2, axis=2)
        variance[:, :m] += self.band.variances() if self.band else 0
        return np.sqrt(variance)

    @np.errstate(all="ignore")
    def combination(self, offsets: Array, slopes: Array) -> Normal:
        """The marginals of offsets + slopes @ the entries."""
        sd = np.linalg.norm(self.solve(slopes.mT, transposed=True), axis=1)
        return Normal(offsets + (slopes @ self.mean[..., None])[..., 0], sd)

    @np.errstate(all="ignore")
    def conditional(self, name: str, given: Points, weight: Any = 1.0) -> Distribution:
        """One variable, given those after it in the vector. The band's last one stands for all of it."""
        own, m, shape = self.layout.places[name], self._banded, self.layout.shapes[name]
        if 0 < own.start < m:
            own, shape = slice(0, m), (m,)
        shifts = [
            given[later].reshape(-1, prod(self.layout.shapes[later]))
            - self.mean[:, self.layout.places[later]]
            for later in self.layout.after(name)
        ]
        root = self.band if self.band and own.stop <= m else self.border[:, own, own.start - m : own.stop - m]
        if len(self.mean) == 1:  # it serves every point
            root = Band(root.rows[0], root.order) if isinstance(root, Band) else root[0]
        pull = self.border[:, own, own.stop - m :] @ np.hstack(shifts)[..., None] if shifts else None
        rest = 0.0 if pull is None else -_solve(root, pull)[..., 0]
        return Reshaped(MultivariateNormal(self.mean[:, own], root, rest, weight), shape)
