"""Where each variable may lie.

A continuous variable's support is the range of its transform. A discrete one's bounds follow from the
parameters of its distribution, over all the values of its parents.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.censored import CensoredRV
from pymc.distributions.mixture import MixtureRV
from pymc.distributions.transforms import CircularTransform, _default_transform
from pymc.distributions.truncated import TruncatedRV
from pytensor.tensor.elemwise import DimShuffle

from conjucheck.factor_graph.dependence import dependents
from conjucheck.factor_graph.incidence import sole_units
from conjucheck.factor_graph.rewrites import has_dims, with_dims
from conjucheck.factor_graph.terms import Batch, Terms
from conjucheck_analytic.distributions.base import Support
from conjucheck_arguments import Array

_FAR = 1e100


def support_of(name: str, joint: Any, references: Batch) -> Support:
    """`references` hold all the model's variables."""
    variable, rv = joint.variables[name], joint.model[name]
    if variable.discrete:
        return Support(variable.shape, True, variable.bounds[0], variable.bounds[1], is_stated=True)
    is_new = rv in joint.model.observed_RVs
    transform = _default_transform(rv.owner.op, rv) if is_new else joint.transforms.get(name)
    if transform is None:
        return Support(variable.shape)
    if isinstance(transform, CircularTransform):
        return Support(variable.shape, low=-np.pi, high=np.pi, is_stated=True)

    shape = np.shape(joint.data[joint.model.observed_RVs.index(rv)]) if is_new else variable.shape
    size, argument = int(np.prod(shape)), pt.tensor(dtype="float64", shape=(None,) * len(shape))

    def function(graph: Any) -> Terms:
        return Terms(joint.in_values([graph]), {**joint.values, "": argument})

    def at(rows: Array) -> Batch:
        return {**references, "": rows.reshape(1, -1, *shape)}

    like_rv = with_dims(argument, rv.dims) if has_dims(rv) else argument
    forward = transform.forward(like_rv, *rv.owner.inputs)
    far = np.outer([-_FAR, _FAR], np.random.default_rng(0).standard_normal(size))
    if function(forward)(at(far)).shape[2] != size:
        return Support(variable.shape, is_stated=True, is_box=False)
    returned = function(transform.backward(forward, *rv.owner.inputs))(at(far))
    if np.allclose(returned, far, rtol=0, atol=1e-4 * _FAR):
        return Support(variable.shape, is_stated=True)
    backward = function(transform.backward(like_rv, *rv.owner.inputs))
    if not np.array_equal(sole_units(backward.incidence([""], at(np.zeros(size)))), np.arange(size)):  # type: ignore[arg-type]
        return Support(variable.shape, is_stated=True, is_box=False)
    ends = np.sort(backward(at(np.outer([-1e300, 1e300], np.ones(size)))), axis=1)
    moves = np.any(ends != ends[0], axis=0)
    low, high = np.where(moves | (np.abs(ends[0]) > _FAR), [[-np.inf], [np.inf]], ends[0]).reshape(2, *shape)
    if is_new:
        low, high = low.min(), high.max()
    return Support(variable.shape, False, low, high, is_stated=not moves.any(), moves=bool(moves.any()))


Bounds = tuple[float, float]
UNBOUNDED = (-np.inf, np.inf)

# From the parameters, in PyTensor's order.
_ENDS: dict[str, Callable[..., tuple[Any, Any]]] = {
    "bernoulli": lambda p: (0, 1),
    "categorical": lambda p: (0, p.shape[-1] - 1),
    "binomial": lambda n, p: (0, n),
    "beta_binomial": lambda n, a, b: (0, n),
    "multinomial": lambda n, p: (0, n),
    "dirichlet_multinomial": lambda n, a: (0, n),
    "discrete_uniform": lambda lower, upper: (lower, upper),
    "hypergeometric": lambda good, bad, n: (0, n),
    "diracdelta": lambda c: (c, c),
    "geometric": lambda p: (1, np.inf),
    "poisson": lambda mu: (0, np.inf),
    "negative_binomial": lambda n, p: (0, np.inf),
    "discrete_weibull": lambda q, beta: (0, np.inf),
}


def bounds_of(rv: Any, known: dict[Any, Bounds], evaluate: Callable[[Any], Any]) -> Bounds:
    """Over all entries and all values of the parents, and infinite where unknown.

    `known` holds the bounds of every free variable so far. `evaluate` gives a graph's value at some point.
    """

    def span(end: Any) -> Bounds:
        if isinstance(end, int | float):
            return end, end
        if end in known:
            return known[end]
        if end not in dependents([end], known).changed:
            value = np.asarray(evaluate(end), dtype=float)
            return float(np.min(value, initial=np.inf)), float(np.max(value, initial=-np.inf))
        return span(end.owner.inputs[0]) if isinstance(end.owner.op, DimShuffle) else UNBOUNDED

    node = rv.owner
    match node.op:
        case DimShuffle():
            return bounds_of(node.inputs[0], known, evaluate)
        case MixtureRV():
            lows, highs = zip(*(bounds_of(part, known, evaluate) for part in node.inputs[2:]), strict=True)
            return min(lows), max(highs)
        case TruncatedRV() | CensoredRV():
            *inner, lower, upper = node.inputs
            is_censored = isinstance(node.op, CensoredRV)
            base = inner[0] if is_censored else node.op.base_rv_op.make_node(*inner).default_output()
            low, high = bounds_of(base, known, evaluate)
            (least, lower_top), (upper_foot, most) = span(lower), span(upper)
            if is_censored:
                low, high = min(low, upper_foot), max(high, lower_top)
            return max(low, least), min(high, most)
    ends = _ENDS.get(getattr(node.op, "name", ""))
    if ends is None:
        return UNBOUNDED
    lower, upper = ends(*node.op.dist_params(node))
    return span(lower)[0], span(upper)[1]
