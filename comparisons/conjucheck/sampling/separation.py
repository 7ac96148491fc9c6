"""A model's log density in unconstrained space, split into code and data.

Whatever depends on the data alone is worked out once with NumPy and packed into one vector. The graph
that is left holds no data, so one compiled function serves every data set and prior of its shape.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import toposort

from conjucheck.factor_graph.dependence import dependents, is_shape
from conjucheck.factor_graph.graphs import numpy_function
from conjucheck.factor_graph.parametrisation import flat
from conjucheck.factor_graph.rewrites import plain
from conjucheck_arguments import Array


@dataclass(frozen=True)
class SeparatedDensity:
    logp: Any
    """A scalar graph of the two vectors `position` and `data`, and of nothing else."""
    position: Any
    data: Any
    packed: Array
    """The value of `data`."""
    start: Array
    """A value of `position`."""


def separate(
    logp: Any, values: Sequence[Any], start: Sequence[Array], data: dict[Any, Array]
) -> SeparatedDensity:
    """`values` are the unconstrained variables, and `data` overrides some of the model's `pm.Data`."""
    fixed, holds_data = _fixed_inputs(logp, values, set(data))
    numbers = numpy_function([*values, *data], fixed)(*start, *data.values())
    hoisted = {
        variable: np.asarray(n)
        for variable, n in zip(fixed, numbers, strict=True)
        if variable in holds_data and type(variable.type) is pt.TensorType
    }
    packed = np.concatenate([np.zeros(1), *(np.ravel(number) for number in hoisted.values())], dtype=float)

    position = pt.vector("position", dtype="float64", shape=flat(start).shape)
    vector = pt.vector("data", dtype="float64", shape=packed.shape)
    replacements = {
        **{v: v.type.make_constant(n) for v, n in zip(fixed, numbers, strict=True) if v not in hoisted},
        **_slices(position, 0, values, list(map(np.shape, start))),
        **_slices(vector, 1, list(hoisted), [number.shape for number in hoisted.values()]),
    }
    (logp,) = plain([clone_replace(logp, replacements, rebuild_strict=False)])
    return SeparatedDensity(logp, position, vector, packed, flat(start))


def _fixed_inputs(logp: Any, values: Sequence[Any], holds_data: set[Any]) -> tuple[list[Any], set[Any]]:
    """The largest subgraphs that do not move with `values`, and the variables that data flows into."""
    moving = dependents([logp], values).changed
    fixed: dict[Any, None] = {}
    for node in toposort([logp]):
        if is_shape(node) and moving.isdisjoint(node.outputs):
            continue
        holds_data.update(used for used in node.inputs if isinstance(used, SharedVariable))
        if moving.intersection(node.inputs):
            fixed.update(
                dict.fromkeys(u for u in node.inputs if u not in moving and not isinstance(u, Constant))
            )
        elif holds_data.intersection(node.inputs):
            holds_data.update(node.outputs)
    return list(fixed), holds_data


def _slices(
    vector: Any, start: int, variables: Sequence[Any], shapes: Sequence[tuple[int, ...]]
) -> dict[Any, Any]:
    pieces = {}
    for variable, shape in zip(variables, shapes, strict=True):
        size = int(np.prod(shape))
        if size == 1:
            piece = pt.atleast_Nd(vector[start], n=len(shape))
        else:
            piece = pt.specify_shape(vector[start : start + size].reshape(shape), shape)
        pieces[variable] = piece.astype(variable.dtype)
        start += size
    return pieces
