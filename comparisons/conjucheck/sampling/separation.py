"""A model's log density in unconstrained space, split into code and data.

Whatever depends on the data alone is worked out once with NumPy and packed into one vector. The graph
that is left holds no data, so one compiled function serves every data set and prior of its shape.

Before that, the data may be condensed to a few weighted observations with the same sufficient statistics.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable

from conjucheck.factor_graph.dependence import dependents, is_shape
from conjucheck.factor_graph.numpy_backend import numpy_function
from conjucheck.factor_graph.parametrisation import Parametrisation, flat, summed
from conjucheck.factor_graph.rewrites import plain
from conjucheck_arguments import Array

Condense = Callable[[dict[str, Array]], tuple[Mapping[str, Array], Array]]
"""Takes a model's data by name. Gives a few observations in their place, and a weight for each."""

_COMPARED_POINTS = 3
_ROUNDING = 1e-11
"""As a share of the summed size of the terms."""


@dataclass(frozen=True)
class SeparatedDensity:
    logp: TensorVariable
    """A scalar graph of the two vectors `position` and `data`, and of nothing else."""
    position: TensorVariable
    data: TensorVariable
    packed: Array
    """The value of `data`."""
    start: Array
    """A value of `position`."""


def separate(
    space: Parametrisation,
    terms: Sequence[TensorVariable],
    start: Sequence[Array],
    condense: Condense | None = None,
) -> SeparatedDensity:
    """The sum of `terms`, which are graphs of `space.values`. `start` holds a value of each of those."""
    values = space.values
    logp, data = (condense and condensed(space, terms, start, condense)) or (summed(terms), {})
    fixed, holds_data = _fixed_inputs(logp, values, set(data))
    numbers = numpy_function([*values, *data], fixed)(*start, *data.values())
    hoisted = {
        variable: np.asarray(n)
        for variable, n in zip(fixed, numbers, strict=True)
        if variable in holds_data and type(variable.type) is pt.TensorType
    }
    # The leading 0 keeps the vector from being empty.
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


def condensed(
    space: Parametrisation, terms: Sequence[TensorVariable], start: Sequence[Array], condense: Condense
) -> tuple[TensorVariable, dict[TensorVariable, Array]] | None:
    """The log density on condensed data, and the values of its new inputs and of the `pm.Data` that changes.

    None unless it differs from the sum of `terms` by the same constant at several random points.
    """
    model = space.model
    data = {variable.name: variable.get_value(borrow=True) for variable in model.data_vars}
    if len(model.observed_RVs) != 1 or any(value.size == 0 for value in data.values()):
        return None
    try:
        with np.errstate(all="ignore"):
            replaced, weights = condense(data)
    except KeyError:  # the model does not hold its data as the rule expects
        return None
    weight, observed = pt.dvector("weight"), len(model.free_RVs)
    weighted = summed([term * weight if i == observed else term for i, term in enumerate(terms)])
    inputs = {model[name]: value for name, value in replaced.items()} | {weight: weights}

    evaluate_terms = numpy_function(space.values, terms, freeze_data=True)
    evaluate_weighted = numpy_function([*space.values, *inputs], [weighted])
    rng = np.random.default_rng(0)
    gaps, size = [], 0.0
    for _ in range(_COMPARED_POINTS):
        point = [value + rng.normal(size=np.shape(value)) for value in start]
        written = evaluate_terms(*point)
        gaps.append(sum(map(np.sum, written)) - evaluate_weighted(*point, *inputs.values())[0])
        size += sum(np.abs(term).sum() for term in written)
    if not (np.isfinite(gaps).all() and np.ptp(gaps) <= _ROUNDING * size):
        return None
    # The gap is passed as data, so that the density keeps its constant and the code still serves all data.
    constant = pt.dscalar("constant")
    return weighted + constant, inputs | {constant: np.array(np.median(gaps))}


def _fixed_inputs(
    logp: TensorVariable, values: Sequence[TensorVariable], holds_data: set[TensorVariable]
) -> tuple[list[TensorVariable], set[TensorVariable]]:
    """The largest subgraphs that do not move with `values`, and the variables that data flows into."""
    moving = dependents([logp], values).changed
    fixed: dict[TensorVariable, None] = {}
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
    vector: TensorVariable, start: int, variables: Sequence[TensorVariable], shapes: Sequence[tuple[int, ...]]
) -> dict[TensorVariable, TensorVariable]:
    """Each variable as a piece of `vector`, one after the other from `start`."""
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
