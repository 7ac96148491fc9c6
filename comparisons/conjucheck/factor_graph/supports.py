"""Where each variable may lie, read from its distribution and never from its dtype.

A continuous variable's support is the range of its transform, with the atoms that a censoring or a hurdle
adds. A discrete one's bounds follow from the parameters of its distribution, over all the values of its
parents.

Bayes' identity cannot see a support that is misread. So a distribution of the user's own making is audited.
"""

from collections.abc import Callable
from typing import Any
from warnings import catch_warnings

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.censored import CensoredRV
from pymc.distributions.custom import CustomDistRV
from pymc.distributions.mixture import MixtureRV
from pymc.distributions.transforms import CircularTransform, ZeroSumTransform, _default_transform
from pymc.distributions.truncated import TruncatedRV
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.random.op import RandomVariable

from conjucheck.factor_graph.dependence import dependents
from conjucheck.factor_graph.incidence import sole_units
from conjucheck.factor_graph.numpy_backend import is_foreign, name_of
from conjucheck.factor_graph.rewrites import has_dims, with_dims
from conjucheck.factor_graph.terms import Batch, Terms
from conjucheck_analytic.distributions.base import Support
from conjucheck_arguments import Array

_FAR = 1e100
"""A bound beyond this is none."""
_COUNTED = 2000
"""A density with no draws is summed over so many whole numbers on each side of 0."""


def support_of(name: str, joint: Any, references: Batch) -> Support:
    """`references` hold all the model's variables."""
    variable, rv = joint.variables[name], joint.model[name]
    if variable.discrete:
        return Support(variable.shape, True, variable.bounds[0], variable.bounds[1], is_stated=True)
    is_new = rv in joint.model.observed_RVs
    transform = _default_transform(rv.owner.op, rv) if is_new else joint.transforms.get(name)
    if transform is None:
        return Support(variable.shape, has_atoms=not is_new and len(limits_of(name, joint)) > 2)
    if isinstance(transform, ZeroSumTransform) and len(transform.zerosum_axes) == 1 and not is_new:
        return Support(variable.shape, is_stated=True, is_box=False, is_zero_sum=not has_dims(rv))
    if isinstance(transform, CircularTransform):
        return Support(variable.shape, low=-np.pi, high=np.pi, is_stated=True, is_circle=True)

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


def limits_of(name: str, joint: Any) -> list[Any]:
    """Graphs of a continuous variable's parents: the two ends of its density, and then its atoms."""
    rv, shape = joint.model[name], joint.variables[name].shape

    def ends(rv: Any, transform: Any) -> list[Any]:
        far = [pt.constant(np.full(shape, end)) for end in (-1e300, 1e300)]
        first, second = (transform.backward(end, *rv.owner.inputs) for end in far) if transform else far
        return [pt.minimum(first, second), pt.maximum(first, second)]

    def limits(rv: Any) -> list[Any]:
        node = rv.owner
        if isinstance(node.op, CensoredRV):
            base, lower, upper = node.inputs
            low, high, *atoms = limits(base)
            return [pt.maximum(low, lower), pt.minimum(high, upper), lower, upper, *atoms]
        if name_of(node.op) == "_HurdleRV":
            return [*limits(node.inputs[-1]), pt.constant(0.0)]
        with catch_warnings(action="ignore"):  # that a mixture's parts have different transforms
            return ends(rv, _default_transform(node.op, rv))

    if has_dims(rv):
        return []
    found = ends(rv, joint.transforms[name]) if name in joint.transforms else limits(rv)
    return [pt.cast(each, "float64") + np.zeros(shape) for each in found]


@np.errstate(all="ignore")
def audit(
    name: str, support: Support, joint: Any, prior: Callable[[], Array], own_term: Callable[[Array], Array]
) -> None:
    """Refuses a variable that is read as a plain density, but counts or has an atom.

    `prior` gives draws, if there are any. `own_term` is its log density (n, entries) at n values.
    """
    op = joint.model[name].owner.op
    is_stock = isinstance(op, RandomVariable) and not isinstance(op, CustomDistRV) and not is_foreign(op)
    if support.discrete or support.has_atoms or not support.is_box or is_stock:
        return
    draws = prior()
    columns = np.sort(draws.reshape(len(draws), support.size), axis=0)
    # Rounding ties values at a bound, and makes whole numbers of huge ones.
    low, high = (np.broadcast_to(end, support.shape).ravel() for end in (support.low, support.high))
    is_plain = (columns - low > 1e-9) & (high - columns > 1e-9) & (np.abs(columns) < 1e9)
    counts = is_plain.any() and np.all(columns % 1 == 0)
    if not len(draws) and isinstance(op, CustomDistRV) and not support.is_stated:
        # The masses of a count sum to 1 on the whole numbers, and hardly ever half-way between them too.
        steps = np.multiply.outer(np.arange(-_COUNTED, _COUNTED), np.ones(support.shape))
        on, between = (np.nansum(np.exp(own_term(steps + shift)), axis=0) for shift in (0, 0.5))
        counts = np.any((np.abs(on - 1) < 1e-9) & ~(np.abs(between - 1) < 1e-6))
    if counts:
        raise ValueError(
            f'{name} has a float dtype, but seems to take whole numbers only; give it dtype="int64"'
        )
    if np.any(is_tied := is_plain[1:] & (np.diff(columns, axis=0) == 0)):
        raise ValueError(
            f"{name} has mass at the single value {columns[1:][is_tied][0]:g}, which its density does "
            "not set apart; write it with pm.Censored, a hurdle, or a Bernoulli that switches it"
        )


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
