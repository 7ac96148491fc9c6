"""Maps for a variable with only a distribution function, or only a density. They take milliseconds a call."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pymc as pm
from numpy.typing import NDArray
from pymc.logprob.transforms import CircularTransform
from scipy.special import ndtri

from conjucheck.sampling.prior.conditional import ConditionalPrior, CubeMap
from conjucheck_analytic.quadrature.cubature import Cubature
from conjucheck_analytic.quadrature.integrand import Integrand
from conjucheck_arguments import Array

_REACH = 64.0
"""Of the inverse hyperbolic sine of a position."""
_RESOLUTION = 1e-15
_PROBES = 512
_MOST_INTEGRATED = 3


def by_bisection(prior: ConditionalPrior) -> CubeMap | None:
    if not prior.is_entrywise:
        return None
    (own,) = prior.space.in_values([prior.rv])
    log_cdf = prior.on_rows(pm.logcdf(prior.distribution, own, warn_rvs=False), prior.value)

    def from_cube(u: Array, parents: Sequence[Array]) -> Array:
        low, high = (np.exp(log_cdf(np.full(u.shape, end), parents)) for end in (-np.inf, np.inf))
        # A transform may reach only a part of the support.
        low, high = np.nan_to_num(low, nan=0), np.where(high > 0, high, 1)
        wanted = np.log(low + u * (high - low))
        # A call costs the same for one point as for hundreds, so few points cut their bracket in many parts.
        parts = max(2, _PROBES // u.size)
        parents = [each if len(each) == 1 else np.concatenate([each] * (parts - 1)) for each in parents]
        left, width = np.full(u.shape, -_REACH), 2 * _REACH
        while width > _RESOLUTION:
            width /= parts
            cuts = left + width * np.arange(1, parts)[:, None, None]
            reached = log_cdf(np.sinh(cuts).reshape(-1, prior.size), parents).reshape(cuts.shape)
            # Far out a distribution function may overflow, and then the root is further in.
            left += width * np.where(np.isnan(reached), cuts < 0, reached < wanted).sum(axis=0)
        return np.sinh(left)

    return from_cube


def by_quadrature(prior: ConditionalPrior) -> CubeMap | None:
    if prior.has_parents or not (prior.is_entrywise or prior.size <= _MOST_INTEGRATED):
        return None
    reach = np.pi if isinstance(prior.transform, CircularTransform) else np.inf
    start = np.ravel(prior.space.start()[prior.space.values.index(prior.value)])

    def integral(column: int, entries: slice) -> Cubature:
        def log_f(points: Array) -> Array:
            x = np.tile(start, (len(points), 1))
            x[:, entries] = points
            return prior.log_density(x, [])[:, column]

        size = len(start[entries])
        return Cubature(Integrand(log_f, [prior.name] * size, [(-reach, reach)] * size), start[None, entries])

    if not prior.is_entrywise:
        whole = integral(0, slice(None))
        return lambda u, parents: whole.from_normal(ndtri(u))

    # Entries with the same density share one integral.
    probes = prior.log_density(start + np.linspace(-1, 1.5, 6)[:, None], [])
    _, firsts, kinds = np.unique(np.vstack([start, probes]), return_index=True, return_inverse=True, axis=1)
    integrals = [integral(first, slice(first, first + 1)) for first in firsts]
    return partial(_entry_by_entry, integrals, kinds.ravel())


def _entry_by_entry(
    integrals: list[Cubature], kinds: NDArray[np.intp], u: Array, parents: Sequence[Array]
) -> Array:
    x = np.empty(u.shape)
    for kind, integral in enumerate(integrals):
        own = kinds == kind
        x[:, own] = integral.from_normal(ndtri(u[:, own]).reshape(-1, 1)).reshape(len(u), -1)
    return x
