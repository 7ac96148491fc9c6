"""Draws from the model's own posterior predictive, for all posterior draws in one NumPy call."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.type import RandomGeneratorType

from conjucheck.graphs import numpy_function
from conjucheck_arguments import Array


def predictive_draws(
    model: Any, points: Mapping[str, Array], new_inputs: Mapping[str, Any], rng: np.random.Generator
) -> Array:
    """One new observation for each of n points; if `new_inputs` holds a matrix, one for each of its rows."""
    (observed,) = model.observed_RVs
    rows = next((len(value) for value in new_inputs.values() if np.ndim(value) == 2), None)
    data = _data_for(model, new_inputs, rows or 1)

    batched = {
        variable: pt.tensor(dtype=variable.dtype, shape=(None, *variable.type.shape))
        for variable in model.free_RVs
    }
    draws = vectorize_graph(observed, batched)
    streams = [
        used
        for used in ancestors([draws])
        if used.owner is None and isinstance(used.type, RandomGeneratorType)
    ]
    (values,) = numpy_function([*batched.values(), *data, *streams], [draws])(
        *(points[variable.name] for variable in batched), *data.values(), *rng.spawn(len(streams))
    )
    return np.asarray(values if rows else values[:, 0], dtype=float)


def _data_for(model: Any, new_inputs: Mapping[str, Any], rows: int) -> dict[Any, Array]:
    """The new inputs, and blanks of the right length in place of the observations."""
    data = {}
    behind_observations = set(ancestors([model.rvs_to_values[model.observed_RVs[0]]]))
    for variable in model.data_vars:
        shape = (rows, *variable.get_value(borrow=True).shape[1:])
        if variable.name in new_inputs:
            data[variable] = np.broadcast_to(np.asarray(new_inputs[variable.name], dtype=float), shape)
        elif variable in behind_observations:
            data[variable] = np.zeros(shape)
    return data
