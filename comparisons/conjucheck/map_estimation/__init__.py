"""The mode of any PyMC model, from the model's own density and gradient."""

from typing import Any

import pymc as pm

from conjucheck.map_estimation.objective import Objective
from conjucheck.map_estimation.search import find_mode

__all__ = ["find_map"]


def find_map(model: pm.Model) -> dict[str, Any]:
    """The mode of the posterior as `{variable: value}`, in the model's own variables with no Jacobian.

    Newton's method runs on the model's own density until only rounding is left, and compiles nothing.

    a corner at 0 or at a prior's centre (Laplace, an abs in a potential)       exactly that value
    a finite density on the edge of a range, a simplex or an ordering           exactly the edge
    an edge or corner that the data puts on one variable (a uniform, a median)  that value, to the last digit
    an unbounded density (the horseshoe, a centred hierarchy)                   ValueError: no finite mode
    a density that rises for ever (separable data under a flat prior)           ValueError: no finite mode
    a level ridge (collinear columns under a flat prior)                        ValueError: no single mode
    discrete variables, or a random part such as pm.Minibatch                   ValueError that names them
    a jump, or a corner in several variables (the fused LASSO)                  ValueError: did not converge

    The search is local: of several peaks, it finds the one that the initial point leads to. It looks for a
    pole by pushing one bounded variable at a time to its edge, so it may miss a far one. Edges that the data
    sets are found one entry at a time. For entries that depend on one another, time grows with the cube of
    their number, and more than 2,000 are refused. On PyMC 5, give hyperparameters as `np.float64`, since it
    rounds a Python float to float32.
    """
    objective = Objective(model)
    return objective.variables(find_mode(objective))
