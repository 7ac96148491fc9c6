"""The mode of any PyMC model, from the model's own density and gradient."""

from typing import Any

import pymc as pm

from conjucheck.mode.objective import Objective
from conjucheck.mode.search import find_mode

__all__ = ["find_map"]


def find_map(model: pm.Model) -> dict[str, Any]:
    """The mode of the posterior as `{variable: value}`, in the model's own variables with no Jacobian.

    Zeros under a Laplace prior are exact, and so is a mode on the edge of a variable's range. Where the
    density has several peaks, this is the one that the model's initial point leads to.

    Raises a ValueError that names the cause if the density is unbounded, if it has no single finite mode,
    if the model has discrete variables, or if the search does not converge.
    """
    objective = Objective(model)
    return objective.variables(find_mode(objective))
