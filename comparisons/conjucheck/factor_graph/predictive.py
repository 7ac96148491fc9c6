"""Draws from the model's own posterior predictive, for all posterior draws at once."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pymc.distributions.shape_utils import change_dist_size

from conjucheck.factor_graph.batching import RandomDraws
from conjucheck.factor_graph.model import checked_model
from conjucheck.factor_graph.numpy_backend import numpy_function
from conjucheck_arguments import Array


def predictive_draws(
    model: Any,
    points: Mapping[str, Array],
    new_inputs: Mapping[str, Any],
    rng: np.random.Generator,
    name: str | None = None,
) -> Array:
    """One new observation of `name`, by default the first observed variable, for each of n points.

    `new_inputs` take the place of `pm.Data`. If they hold a matrix, there is one for each of its rows.
    """
    observed = _observed(model, name)
    rows = next((len(value) for value in new_inputs.values() if np.ndim(value) == 2), None)
    data = {
        model[key]: np.broadcast_to(value, (rows or 1, *model[key].get_value(borrow=True).shape[1:]))
        for key, value in new_inputs.items()
        if key in model.named_vars
    }
    others = [rv for rv in model.observed_RVs if rv is not observed]
    values = numpy_function([], [model.rvs_to_values[rv] for rv in others])()
    held = data | dict(zip(others, values, strict=True))
    free = [points[rv.name] for rv in model.free_RVs]
    draw = RandomDraws([*model.free_RVs, *held], [change_dist_size(observed, (rows or 1,))])
    (found,) = draw(len(free[0]), rng, *free, *(np.asarray(value)[None] for value in held.values()))
    return np.asarray(found if rows else found[:, 0], dtype=float)


def _observed(model: Any, name: str | None) -> Any:
    known = {rv.name: rv for rv in checked_model(model).observed_RVs}
    if not known or (name is not None and name not in known):
        raise ValueError(f"the model has no observed variable {name or 'at all'}")
    return known[name or next(iter(known))]
