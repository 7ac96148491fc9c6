"""Some continuous variables of a graph as one vector on the whole line, with the Jacobian of the way back.

An entry with fixed bounds goes through a log or a logit. Entries that constrain each other, as those of an
ordered vector, a simplex or a correlation matrix do, go through the model's own transform, and so does an
entry whose bound is another unknown.
"""

from math import prod

import numpy as np
import pytensor.tensor as pt

from conjucheck.factor_graph.factor_graph import FactorGraph
from conjucheck.factor_graph.rewrites import has_dims, with_dims
from conjucheck.factor_graph.terms import Terms, as_batch
from conjucheck_analytic.distributions.base import Size, Support
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_analytic.distributions.gaussian import Stacking
from conjucheck_analytic.distributions.gridded import from_line_each, to_line_each
from conjucheck_analytic.numerics.special import LOG_2PI
from conjucheck_arguments import Array

_POSITION = "the position"


def free_size(graph: FactorGraph, name: str) -> int:
    """The numbers that a continuous variable takes on the line."""
    if graph.supports[name].is_box:
        return graph.supports[name].size
    block = graph.joint.space.blocks[name]
    return block.stop - block.start


class _Bounded:
    parents: tuple[str, ...] = ()

    def __init__(self, name: str, support: Support) -> None:
        self._name, self.shape = name, support.shape
        self._ends = [
            np.broadcast_to(np.asarray(end, float), self.shape) for end in (support.low, support.high)
        ]
        self.is_log = np.isfinite(self._ends).any(axis=0).ravel()

    def from_line(self, x: Array, points: Points) -> tuple[Array, Array]:
        values, log_slopes = from_line_each(x, *self._ends)
        return values, log_slopes.reshape(len(x), -1).sum(axis=1) if log_slopes.ndim else log_slopes

    def to_line(self, points: Points) -> Array:
        return to_line_each(points[self._name], *self._ends)


class _Constrained:
    def __init__(self, name: str, graph: FactorGraph) -> None:
        joint, support = graph.joint, graph.supports[name]
        rv, transform = joint.model[name], joint.transforms[name]
        forward = transform.forward(rv, *rv.owner.inputs)
        self._forward = graph.function(graph.in_values([forward]))
        self.shape: Size = self._forward.each(graph.reference)[0].shape[2:]
        position = pt.tensor(dtype="float64", shape=self.shape)
        like = with_dims(position, forward.dims) if has_dims(forward) else position
        graphs = [method(like, *rv.owner.inputs) for method in (transform.backward, transform.log_jac_det)]
        self._backward = Terms(graph.in_values(graphs), {**graph.values, _POSITION: position})
        self.parents = tuple(other for other in self._backward.names if other != _POSITION)
        self.is_log = np.full(prod(self.shape), not support.is_zero_sum)

    def from_line(self, x: Array, points: Points) -> tuple[Array, Array]:
        values, log_slopes = self._backward.each(as_batch({**points, _POSITION: x}))
        return values[:, 0], log_slopes.reshape(len(log_slopes), -1).sum(axis=1)

    def to_line(self, points: Points) -> Array:
        return self._forward.each(as_batch(points))[0][:, 0]


class LineMap:
    """Of all the graph's variables. Their values are stacked by `layout`, and their positions by `line`."""

    def __init__(self, graph: FactorGraph) -> None:
        self._maps: dict[str, _Bounded | _Constrained] = {
            name: _Bounded(name, each) if each.is_box and not each.moves else _Constrained(name, graph)
            for name, each in graph.supports.items()
        }
        for name, each in self._maps.items():
            if missing := [parent for parent in each.parents if parent not in self._maps]:
                raise ValueError(f"the bounds of {name} depend on {', '.join(missing)}")
        self.layout = Stacking({name: each.shape for name, each in graph.supports.items()})
        self.line = Stacking({name: each.shape for name, each in self._maps.items()})
        self.is_log = np.concatenate([each.is_log for each in self._maps.values()])
        rows = sum(prod(each.shape[:-1]) for each in graph.supports.values() if each.is_zero_sum)
        self.log_constant = rows * LOG_2PI / 2
        """It undoes the Normal term that the graph has for the sum of each zero-sum row."""

    @np.errstate(all="ignore")
    def from_line(self, x: Array) -> tuple[Array, Array]:
        points: dict[str, Array] = {}
        log_jacobian = np.zeros(len(x))
        for name, own in self.line.split(x).items():
            points[name], log_slope = self._maps[name].from_line(own, points)
            log_jacobian += log_slope
        return self.layout.join(points), log_jacobian

    @np.errstate(all="ignore")
    def to_line(self, values: Array) -> Array:
        points = self.layout.split(values)
        return self.line.join({name: each.to_line(points) for name, each in self._maps.items()})

    def free_entries(self, x: Array) -> dict[str, list[Size]]:
        """The entries that stand for each variable's numbers: each is left free by those before it."""
        moved = self.from_line(x + 1e-4 * np.eye(len(x) + 1, len(x), -1))[0]
        slopes, found = self.layout.split(moved[1:] - moved[0]), {}
        for name, shape in self.layout.shapes.items():
            own, chosen = slopes[name][self.line.places[name]].reshape(-1, prod(shape)), list[int]()
            own = own / np.maximum(np.linalg.norm(own, axis=0), 1e-300)
            for entry, index in enumerate(np.ndindex(shape)):
                is_mirrored = len(shape) > 1 and shape[-1] == shape[-2] and index[-1] > index[-2]
                is_mirrored &= is_mirrored and np.allclose(slopes[name], slopes[name].mT)
                if not is_mirrored and np.linalg.matrix_rank(own[:, [*chosen, entry]], 1e-3) > len(chosen):
                    chosen.append(entry)
            # Rounding may hide the freedom of an entry, and any other will do for its name.
            chosen += [entry for entry in range(prod(shape)) if entry not in chosen]
            found[name] = [tuple(map(int, np.unravel_index(entry, shape))) for entry in chosen[: len(own)]]
        return found
