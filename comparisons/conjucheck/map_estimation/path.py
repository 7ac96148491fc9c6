"""Modes along a path of priors, from one set of graphs."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pymc as pm

from conjucheck.map_estimation.objective import Objective
from conjucheck.map_estimation.search import find_mode
from conjucheck_arguments import Array


def modes_along(model: pm.Model, variable: str, settings: Iterable[Mapping[str, Any]]) -> Array:
    """A row for each setting of the model's `pm.Data`: the entries of `variable` at the mode."""
    objective = Objective(model)
    found = []
    mode = None
    for setting in settings:
        for name, value in setting.items():
            model[name].set_value(np.asarray(value, dtype=np.float64))
        mode = find_mode(objective, mode)
        found.append(np.ravel(objective.variables(mode)[variable]))
    return np.array(found)
