"""One variable at a time, with the others held fixed."""

import numpy as np

from conjucheck.bayes_identity.residuals import FLOOR
from conjucheck.bayes_identity.rounding import EPS
from conjucheck.factor_graph.density import Density, Point, vary
from conjucheck_analytic.distributions.bayes_net import Conditional
from conjucheck_arguments import Array


def density_of_factor(factor: Conditional, like: Density) -> Density:
    """A factor's own density, over the one variable of `like`."""
    (name,) = like.variables

    def at(point: Point, moved: int | None) -> tuple[float, float]:
        value = float(factor.logpdf(np.asarray(point[name])[None], {})[0])
        return value, abs(value)

    return like.over([name], at)


def depends(density: Density, name: str, values: Array, here: Point, there: Point) -> bool:
    """Whether a variable's conditional density changes its shape when the others move from here to there."""
    (first, first_sizes), (second, second_sizes) = (
        density(vary(point, name, values)) for point in (here, there)
    )
    return varies(first - second, first_sizes + second_sizes)


def varies(differences: Array, sizes: Array) -> bool:
    """Whether the finite differences vary by more than the rounding of terms of these sizes."""
    finite = np.isfinite(differences)
    differences, noise = differences[finite], FLOOR + 1e3 * EPS * sizes[finite]
    return bool(finite.any() and np.any(np.abs(differences - differences[noise.argmin()]) > noise))
