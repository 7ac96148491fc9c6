"""The families in which a wrong claim is refitted: the conjugate ones that SciPy has, and a Gaussian.

Each log density is linear in its statistics, so least squares finds its parameters from any points at all.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from conjucheck.claims.named import NamedDistribution, named
from conjucheck.factor_graph.density import Variable
from conjucheck_analytic.conjugate_families import FAMILIES
from conjucheck_analytic.conjugate_families.base import ConjugateFamily, Parameters
from conjucheck_arguments import Array

_MOST_STATISTICS = 1400
"""Enough for a Gaussian of 50 dimensions, which takes seconds."""
_MISFIT = 1e-4
"""A rougher fit is not worth verifying."""


class NoFit(Exception):
    pass


@dataclass(frozen=True)
class Candidate:
    family: str
    """As `scipy.stats` names it."""
    parameters: Callable[[Array, Array, Array], Parameters]
    """Takes points, the log density at each, and their weights."""
    statistics: Callable[[tuple[int, ...]], int]
    """How many it has for a variable of this shape."""
    ndim: int = 0
    """The axes along which the entries depend on each other."""
    discrete: bool = False
    has_minimum: bool = False
    """Whether its `scale` is the end of its support, which no fit to the density can find."""

    def suits(self, variable: Variable) -> bool:
        shape = variable.shape
        is_shaped = not self.ndim or (len(shape) == self.ndim and len(set(shape)) == 1)
        is_shaped &= not (self.has_minimum and shape)
        return is_shaped and self.discrete == variable.discrete and self.statistics(shape) <= _MOST_STATISTICS

    @np.errstate(all="ignore")
    def fit(self, x: Array, log_density: Array, sizes: Array) -> NamedDistribution | None:
        """The member with this log density at the points x, up to a constant, if there is one."""
        if not len(x):
            return None
        try:
            parameters = self.parameters(x, log_density, 1 / (1 + sizes))
        except (NoFit, np.linalg.LinAlgError):
            return None
        found = named(self.family, x.shape[1:], self.discrete, **parameters)
        finite = all(np.isfinite(value).all() for value in found.parameters.values())
        return found if finite and found.valid else None


def coefficients_of(statistics: Array, target: Array, weights: Array) -> Array:
    """Each point weighs by the inverse of its rounding error."""
    if len(target) <= statistics.shape[1] + 1 or not np.isfinite(statistics).all():
        raise NoFit
    shares = (weights / weights.max()) ** 2
    design = (statistics - np.average(statistics, axis=0, weights=shares)) * weights[:, None]
    wanted = (target - np.average(target, weights=shares)) * weights
    lengths = np.linalg.norm(design, axis=0)
    if not lengths.all():
        raise NoFit
    solution = np.linalg.lstsq(design / lengths, wanted, rcond=1e-15)[0]
    if not np.abs(design / lengths @ solution - wanted).max() < _MISFIT:
        raise NoFit
    return solution / lengths


def tidy(matrix: Array) -> Array:
    """A positive definite matrix, made exactly symmetric and with exact zeros."""
    return _zeroed((matrix + matrix.T) / 2, np.sqrt(np.outer(np.diag(matrix), np.diag(matrix))))


def _zeroed(values: Array, units: Array) -> Array:
    """A fit leaves rounding error where the answer is 0."""
    return np.where(np.abs(values) < 1e-13 * units, 0.0, values)


def _conjugate(family: ConjugateFamily, x: Array, log_density: Array, weights: Array) -> Parameters:
    anchor = np.asarray(x.min(axis=0) if family.starts_at_anchor else x[log_density.argmax()])
    statistics = family.statistics(x, anchor).astype(float)
    base = np.broadcast_to(family.log_base(x, anchor), statistics.shape[:-1]).reshape(len(x), -1).sum(axis=1)
    natural = coefficients_of(statistics.reshape(len(x), -1), log_density - base, weights)
    own = family.parameters(natural.reshape(statistics.shape[1:]), anchor)
    if not np.all(family.is_proper(**own)):
        raise NoFit
    found = family.in_scipy(**own)
    if family.ndim == 2:
        found["scale"] = tidy(found["scale"])
    elif "loc" in found:
        found["loc"] = _zeroed(found["loc"], found.get("scale", np.ones(())))
    return found


def _count(family: ConjugateFamily, shape: tuple[int, ...]) -> int:
    split = len(shape) - family.ndim
    # Too many for a fit in any case, and the steps of a large matrix would fill the memory.
    if math.prod(shape) > 2 * _MOST_STATISTICS:
        return math.prod(shape)
    return math.prod(shape[:split]) * len(family.steps(shape[split:]))


def _gaussian(x: Array, log_density: Array, weights: Array) -> Parameters:
    """Whitened first, as products of strongly correlated entries are all but collinear."""
    centre, size = np.median(x, axis=0), x.shape[1]
    units = np.median(np.abs(x - centre), axis=0)
    rows = (x - centre) / units
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True) / (3 * np.sqrt(size)), 1)
    stretch = np.linalg.qr(rows, mode="r") * units
    z, lower, (i, j) = (
        np.linalg.solve(stretch.T, (x - centre).T).T,
        np.zeros((size, size)),
        np.tril_indices(size),
    )
    linear, lower[i, j] = np.split(
        coefficients_of(np.hstack([z, z[:, i] * z[:, j]]), log_density, weights), [size]
    )
    cov = np.linalg.inv(-lower - lower.T)
    full = tidy(stretch.T @ cov @ stretch)
    return {"mean": _zeroed(centre + cov @ linear @ stretch, np.diag(full) ** 0.5), "cov": full}


CANDIDATES = {
    each.scipy_name: Candidate(
        each.scipy_name,
        partial(_conjugate, each),
        partial(_count, each),
        each.ndim,
        each.discrete,
        each.starts_at_anchor,
    )
    for each in FAMILIES
    if each.scipy_name
} | {
    "multivariate_normal": Candidate(
        "multivariate_normal", _gaussian, lambda shape: shape[0] * (shape[0] + 3) // 2, 1
    )
}
