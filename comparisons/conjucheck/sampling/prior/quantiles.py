"""Maps for variables whose entries have a quantile function in PyMC."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.utils import local_remove_check_parameter
from pytensor.graph.replace import clone_replace
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.rewriting.utils import rewrite_graph
from scipy import stats

from conjucheck.factor_graph.rewrites import plain
from conjucheck.sampling.prior.conditional import ConditionalPrior, CubeMap
from conjucheck_arguments import Array


def by_entry(prior: ConditionalPrior) -> CubeMap | None:
    if not prior.is_entrywise:
        return None
    shares = u = prior.value.type()
    if not prior.has_default_transform:
        low, high = (_share_below_end(prior, end) for end in (-np.inf, np.inf))
        shares = low + u * (high - low)
    return prior.on_rows(_position_at(prior, shares), u)


def _position_at(prior: ConditionalPrior, shares: Any) -> Any:
    """Without PyMC's checks of the parameters, which cost as much as the rest. `logp` makes them anyway."""
    position = prior.position(pm.icdf(prior.distribution, shares, warn_rvs=False))
    unchecked = in2out(local_remove_check_parameter)
    return rewrite_graph(clone_replace(position), include=(), custom_rewrite=unchecked, clone=False)


def _share_below_end(prior: ConditionalPrior, end: float) -> Any:
    """A transform may reach only a part of the support."""
    far = pt.constant(np.full(prior.shape, end))
    (bound,) = plain(prior.space.in_values([prior.rv]), {prior.value: far})
    share = pt.exp(pm.logcdf(prior.distribution, bound, warn_rvs=False))
    return pt.where(pt.isinf(bound), bound > 0, share)


def truncated_normal(prior: ConditionalPrior) -> CubeMap | None:
    """PyMC 5 has no quantiles for it, and bisection is slow."""
    if type(prior.op).__name__ != "TruncatedNormalRV" or type(prior.transform).__name__ != "Interval":
        return None

    def draw(u: Array, mu: Array, sd: Array, lower: Array, upper: Array) -> Array:
        return mu + sd * stats.truncnorm.ppf(u, (lower - mu) / sd, (upper - mu) / sd)

    return prior.in_own_space(draw, [pt.atleast_Nd(each, n=prior.rv.ndim) for each in prior.parameters])


def ordered(prior: ConditionalPrior) -> CubeMap | None:
    """Like entries in rising order: each is the least of those that are left."""
    if prior.is_entrywise or prior.value.ndim != prior.rv.ndim or getattr(prior.op, "ndim_supp", 0):
        return None
    shares = prior.value.type()
    quantiles = prior.on_rows(_position_at(prior, shares), shares)
    left = np.arange(prior.shape[-1], 0, -1)

    def from_cube(u: Array, parents: Sequence[Array]) -> Array:
        log_above = np.cumsum(np.log1p(-u.reshape(-1, *prior.shape)) / left, axis=-1)
        return quantiles(-np.expm1(log_above), parents)

    return from_cube
