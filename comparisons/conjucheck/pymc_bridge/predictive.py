"""Draws from the model's own posterior predictive, for all posterior draws in one NumPy call."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor.random.basic import MultinomialRV
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomGeneratorType

from conjucheck.pymc_bridge.graphs import batched_function, random_function
from conjucheck_arguments import Array


def predictive_draws(
    model: Any, points: Mapping[str, Array], new_inputs: Mapping[str, Any], rng: np.random.Generator
) -> Array:
    """One new observation for each of n points; if `new_inputs` holds a matrix, one for each of its rows."""
    node = model.observed_RVs[0].owner
    rows = next((len(value) for value in new_inputs.values() if np.ndim(value) == 2), None)
    size = (len(points[model.free_RVs[0].name]), rows or 1)
    parameters = _parameters(model, node, points, new_inputs, rows or 1)
    values = _draw(node.op, parameters, size, rng)
    return np.asarray(values if rows else values[:, 0], dtype=float)


def _draw(op: Any, parameters: list[Any], size: tuple[int, int], rng: np.random.Generator) -> Any:
    if type(op) is MultinomialRV:  # PyTensor makes this very call, but once a draw
        trials, chances = parameters
        return rng.multinomial(trials, chances, size=size)
    constants = [pt.constant(value) for value in parameters]
    if isinstance(op, RandomVariable):
        _, draws = op.make_node(RandomGeneratorType()(), size, *constants).outputs
    else:
        draws = op.rebuild_rv(*constants, size=size)
    return random_function([], [draws])(rng)[0]


def _parameters(
    model: Any, node: Any, points: Mapping[str, Array], new_inputs: Mapping[str, Any], rows: int
) -> list[Array]:
    """The likelihood's parameters, with axes (point, row, ...), either of which may have length 1."""
    data = {
        model[name]: np.broadcast_to(
            np.asarray(value, float), (rows, *model[name].get_value(borrow=True).shape[1:])
        )
        for name, value in new_inputs.items()
        if name in model.named_vars
    }
    written = list(node.op.dist_params(node))
    evaluate = batched_function(model.free_RVs, written, list(data))
    values = evaluate(*(points[rv.name] for rv in model.free_RVs), *data.values())
    arranged = []
    for parameter, value, core in zip(written, values, node.op.ndims_params, strict=True):
        for_each_point = value if np.ndim(value) > parameter.ndim else np.expand_dims(value, 0)
        arranged.append(for_each_point if parameter.ndim > core else for_each_point[:, None])
    return arranged
