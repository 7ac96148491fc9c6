"""The least and greatest values of a model's discrete variables."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pymc.distributions.censored import CensoredRV
from pymc.distributions.mixture import MixtureRV
from pymc.distributions.truncated import TruncatedRV
from pytensor.tensor.elemwise import DimShuffle

from conjucheck.factor_graph.dependence import dependents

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
