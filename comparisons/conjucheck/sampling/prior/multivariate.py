"""Maps for vectors and matrices, each from the usual construction out of independent parts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special

from conjucheck.factor_graph.model import gradient_of
from conjucheck.sampling.prior.conditional import ConditionalPrior, CubeMap
from conjucheck_analytic.numerics.linear_algebra import cholesky, substituted
from conjucheck_arguments import Array

_TINY = 1e-300
_NUMBERS_AT_ONCE = 1_000_000
_MOST_ENTRIES = 2_000


def dirichlet(prior: ConditionalPrior) -> CubeMap | None:
    """A stick, broken at Beta shares."""
    if _kind(prior) != "DirichletRV":
        return None

    def draw(u: Array, alpha: Array) -> Array:
        own, later = alpha[..., :-1], np.cumsum(alpha[..., :0:-1], axis=-1)[..., ::-1]
        shares, rests = special.betaincinv(own, later, u), special.betaincinv(later, own, 1 - u)
        ones = np.ones((*u.shape[:-1], 1))
        left = np.cumprod(np.concatenate([ones, rests], axis=-1), axis=-1)
        return np.maximum(left * np.concatenate([shares, ones], axis=-1), _TINY)

    return prior.in_own_space(draw, [pt.atleast_Nd(prior.parameters[0], n=prior.rv.ndim)])


def wishart(prior: ConditionalPrior) -> CubeMap | None:
    """Bartlett's decomposition, for PyMC's Wishart and for that of the twins."""
    if _kind(prior) == "WishartRV":
        nu, root = prior.parameters
    elif getattr(prior.transform, "name", "") == "log_cholesky":
        scale, nu = prior.parameters
        root = pt.linalg.cholesky(scale)
    else:
        return None

    def draw(u: Array, nu: Array, root: Array) -> Array:
        shares, diagonal = _triangles(u), np.arange(root.shape[-1])
        bartlett = np.tril(special.ndtri(shares), -1)
        squares = 2 * special.gammaincinv((nu[:, None] - diagonal) / 2, shares[:, diagonal, diagonal])
        bartlett[:, diagonal, diagonal] = np.sqrt(squares)
        lower = root @ bartlett
        return lower @ lower.mT

    return prior.in_own_space(draw, [nu, root])


def lkj_covariance(prior: ConditionalPrior) -> CubeMap | None:
    """Beta partial correlations give each row of a Cholesky factor its direction, and an sd its length."""
    if _kind(prior) != "_LKJCholeskyCovRV":
        return None
    eta, sds = prior.distribution.owner.inputs[-2:]
    levels = pt.dvector()
    quantiles = prior.function([pm.icdf(sds, levels, warn_rvs=False)], levels)

    def draw(u: Array, eta: Array, *parents: Array) -> Array:
        shares = _triangles(u)
        size = shares.shape[-1]
        shape = eta[:, None, None] + np.maximum(size - 2 - np.arange(size), 0) / 2
        partial = np.tril(2 * special.betaincinv(shape, shape, shares) - 1, -1)
        left = np.ones_like(partial)
        left[..., 1:] = np.cumprod(np.sqrt(1 - partial[..., :-1] ** 2), axis=-1)
        (lengths,) = quantiles(np.diagonal(shares, axis1=1, axis2=2), *parents)
        return (lengths[..., None] * left * (partial + np.eye(size)))[:, *np.tril_indices(size)]

    return prior.in_own_space(draw, [eta, *prior.parents])


def student_t(prior: ConditionalPrior) -> CubeMap | None:
    """Given the earlier entries, each is a Student t with one more degree of freedom."""
    if _kind(prior) != "MvStudentTRV":
        return None
    nu, mean, scale = prior.parameters

    def draw(u: Array, nu: Array, mean: Array, root: Array) -> Array:
        z, spread = np.empty(u.shape), nu
        for i in range(u.shape[-1]):
            z[..., i] = special.stdtrit(nu + i, u[..., i]) * np.sqrt(spread / (nu + i))
            spread = spread + z[..., i] ** 2
        return mean + (root @ z[..., None])[..., 0]

    parts = enumerate([nu, mean, pt.linalg.cholesky(scale)], prior.rv.ndim - 1)
    return prior.in_own_space(draw, [pt.atleast_Nd(part, n=ndim) for ndim, part in parts])


def gaussian(prior: ConditionalPrior) -> CubeMap | None:
    """Whatever is Gaussian in unconstrained space: its gradient is linear, and so gives its precision."""
    if prior.size > _MOST_ENTRIES:
        return None
    gradient = prior.on_rows(gradient_of(prior.term.sum(), prior.value), prior.value)
    probes = np.eye(prior.size + 1, prior.size, k=-1)

    def factorised(parents: Sequence[Array]) -> tuple[Array, Array]:
        """A root of the precision, and the whitened mean."""
        n = max(map(len, parents), default=1)
        repeated = [each if n == 1 else each.repeat(len(probes), axis=0) for each in parents]
        slopes = gradient(np.tile(probes, (n, 1)), repeated).reshape(n, *probes.shape)
        root = cholesky(slopes[:, :1] - slopes[:, 1:])
        return root.mT, substituted(root, slopes[:, 0, :, None], lower=True)

    fixed = None if prior.has_parents else factorised([])
    at_once = 1 + _NUMBERS_AT_ONCE // probes.size

    def from_cube(u: Array, parents: Sequence[Array]) -> Array:
        if max(map(len, parents), default=1) > at_once:
            chunks = (slice(start, start + at_once) for start in range(0, len(u), at_once))
            return np.vstack([from_cube(u[rows], [each[rows] for each in parents]) for rows in chunks])
        root, mean = fixed or factorised(parents)
        return substituted(root, mean + special.ndtri(u)[..., None], lower=False)[..., 0]

    return from_cube


def _kind(prior: ConditionalPrior) -> str:
    return type(prior.op).__name__


def _triangles(u: Array) -> Any:
    """The rows of `u` as lower triangles, with ½ above the diagonal."""
    size = int(np.sqrt(2 * u.shape[-1]))
    shares = np.full((len(u), size, size), 0.5)
    shares[:, *np.tril_indices(size)] = u
    return shares
