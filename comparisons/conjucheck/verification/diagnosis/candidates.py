"""Families whose log density is linear in their statistics, so that least squares finds their parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, gammaln

from conjucheck.claims.named import NamedDistribution, named
from conjucheck.pymc_bridge.density import Variable
from conjucheck_arguments import Array

MOST_STATISTICS = 1400
"""Enough for a Gaussian of 50 dimensions, which takes seconds."""
_MISFIT = 1e-4

Solver = Callable[..., list[Array]]
"""Takes blocks of statistics (n, ...), and gives each block's coefficients. `base` is a known log density."""


class NoFit(Exception):
    pass


def _zeroed(values: Array, units: Array) -> Array:
    """A fit leaves rounding error where the answer is 0."""
    return np.where(np.abs(values) < 1e-13 * units, 0.0, values)


def tidy(matrix: Array) -> Array:
    """A positive definite matrix, made exactly symmetric and with exact zeros."""
    return _zeroed((matrix + matrix.T) / 2, np.sqrt(np.outer(np.diag(matrix), np.diag(matrix))))


def _normal(x: Array, solve: Solver, base: Any = 0.0) -> dict[str, Any]:
    centre = np.median(x, axis=0)
    linear, square = solve(x - centre, (x - centre) ** 2, base=base)
    scale = (-2 * square) ** -0.5
    return {"loc": _zeroed(centre - linear / (2 * square), scale), "scale": scale}


def _log_normal(x: Array, solve: Solver) -> dict[str, Any]:
    logs = _normal(np.log(x), solve, base=-np.log(x))
    return {"s": logs["scale"], "scale": np.exp(logs["loc"])}


def _gamma(x: Array, solve: Solver) -> dict[str, Any]:
    power, slope = solve(np.log(x), x)
    return {"a": power + 1, "scale": -1 / slope}


def _inverse_gamma(x: Array, solve: Solver) -> dict[str, Any]:
    power, slope = solve(np.log(x), 1 / x)
    return {"a": -power - 1, "scale": -slope}


def _inverse_gaussian(x: Array, solve: Solver) -> dict[str, Any]:
    slope, reciprocal = solve(x, 1 / x, base=-1.5 * np.log(x))
    return {"mu": (4 * slope * reciprocal) ** -0.5 * np.sign(-slope), "scale": -2 * reciprocal}


def _beta(x: Array, solve: Solver) -> dict[str, Any]:
    heads, tails = solve(np.log(x), np.log1p(-x))
    return {"a": heads + 1, "b": tails + 1}


def _von_mises(x: Array, solve: Solver) -> dict[str, Any]:
    along, across = solve(np.cos(x), np.sin(x))
    return {"kappa": np.hypot(along, across), "loc": np.arctan2(across, along)}


def _bernoulli(x: Array, solve: Solver) -> dict[str, Any]:
    if x.max() > 1:
        raise NoFit
    return {"p": expit(solve(x)[0])}


def _poisson(x: Array, solve: Solver) -> dict[str, Any]:
    return {"mu": np.exp(solve(x, base=-gammaln(x + 1))[0])}


def _dirichlet(x: Array, solve: Solver) -> dict[str, Any]:
    if not np.allclose(x.sum(axis=1), 1):
        raise NoFit
    return {"alpha": solve(np.log(x))[0] + 1}


def _gaussian(x: Array, solve: Solver) -> dict[str, Any]:
    """Whitened first, as products of strongly correlated entries are all but collinear."""
    centre = np.median(x, axis=0)
    units = np.median(np.abs(x - centre), axis=0)
    rows = (x - centre) / units
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True) / (3 * np.sqrt(x.shape[1])), 1)
    stretch = np.linalg.qr(rows, mode="r") * units
    z = np.linalg.solve(stretch.T, (x - centre).T).T
    linear, products = solve(z, _triangle(z[:, :, None] * z[:, None, :]))
    cov = np.linalg.inv(-2 * _symmetric(products, x.shape[1]))
    full = tidy(stretch.T @ cov @ stretch)
    return {"mean": _zeroed(centre + cov @ linear @ stretch, np.diag(full) ** 0.5), "cov": full}


def _matrix_terms(x: Array, traced: Array, solve: Solver) -> tuple[Array, Array]:
    """p and A in p·log|x| − tr(A·traced)/2."""
    if not np.allclose(x, x.mT):
        raise NoFit
    power, entries = solve(np.linalg.slogdet(x)[1], _triangle(traced))
    return power, -2 * _symmetric(entries, x.shape[1])


def _wishart(x: Array, solve: Solver) -> dict[str, Any]:
    power, rate = _matrix_terms(x, x, solve)
    return {"df": 2 * power + x.shape[1] + 1, "scale": tidy(np.linalg.inv(rate))}


def _inverse_wishart(x: Array, solve: Solver) -> dict[str, Any]:
    power, scale = _matrix_terms(x, np.linalg.inv(x), solve)
    return {"df": -2 * power - x.shape[1] - 1, "scale": tidy(scale)}


def _triangle(matrices: Array) -> Array:
    return matrices[:, *np.tril_indices(matrices.shape[1])]


def _symmetric(coefficients: Array, size: int) -> Array:
    """The A for which Σ A[i,j]·x[i,j] has these coefficients on the lower triangle of a symmetric x."""
    lower = np.zeros((size, size))
    lower[np.tril_indices(size)] = coefficients
    return (lower + lower.T) / 2


@dataclass(frozen=True)
class Candidate:
    family: str
    parameters: Callable[[Array, Solver], dict[str, Any]]
    ndim: int | None = None
    """The dimensions of a value, for a family whose entries depend on each other."""
    discrete: bool = False
    has_products: bool = False

    def statistics(self, shape: tuple[int, ...]) -> int:
        size = int(np.prod(shape))
        return size * (size + 3) // 2 if self.has_products else 2 * size

    def suits(self, variable: Variable) -> bool:
        shape = variable.shape
        is_shaped = self.ndim is None or (len(shape) == self.ndim and len(set(shape)) == 1)
        return is_shaped and self.discrete == variable.discrete and self.statistics(shape) <= MOST_STATISTICS

    def fit(self, x: Array, log_density: Array, sizes: Array) -> NamedDistribution | None:
        """The member with this log density at the points x, up to a constant, if there is one."""

        def solve(*blocks: Array, base: Any = 0.0) -> list[Array]:
            known = np.broadcast_to(base, x.shape).reshape(len(x), -1).sum(axis=1)
            columns = [block.reshape(len(x), -1) for block in blocks]
            coefficients = coefficients_of(np.hstack(columns), log_density - known, 1 / (1 + sizes))
            parts = np.split(coefficients, np.cumsum([block.shape[1] for block in columns])[:-1])
            return [part.reshape(block.shape[1:]) for part, block in zip(parts, blocks, strict=True)]

        if not len(x):
            return None
        try:
            with np.errstate(all="ignore"):
                found = named(self.family, x.shape[1:], self.discrete, **self.parameters(x, solve))
        except (NoFit, np.linalg.LinAlgError):
            return None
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


CANDIDATES = {
    candidate.family: candidate
    for candidate in (
        Candidate("dirichlet", _dirichlet, ndim=1),
        Candidate("beta", _beta),
        Candidate("gamma", _gamma),
        Candidate("invgamma", _inverse_gamma),
        Candidate("norm", _normal),
        Candidate("lognorm", _log_normal),
        Candidate("invgauss", _inverse_gaussian),
        Candidate("vonmises", _von_mises),
        Candidate("multivariate_normal", _gaussian, ndim=1, has_products=True),
        Candidate("wishart", _wishart, ndim=2),
        Candidate("invwishart", _inverse_wishart, ndim=2),
        Candidate("bernoulli", _bernoulli, discrete=True),
        Candidate("poisson", _poisson, discrete=True),
    )
}
