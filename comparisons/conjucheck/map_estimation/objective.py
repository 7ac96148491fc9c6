"""A PyMC model's log density with no Jacobian, as a function of one vector."""

from itertools import compress
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph import clone_replace, rewrite_graph

from conjucheck.factor_graph.graphs import numpy_function
from conjucheck.factor_graph.model import NoTarget, continuous_model, gradient_of
from conjucheck.factor_graph.parametrisation import Parametrisation, flat
from conjucheck.map_estimation.coordinates import Shares, coordinates_of
from conjucheck_arguments import Array


class Objective:
    """The graphs are built once and read `pm.Data` at each call, so a path of priors can share them."""

    def __init__(self, model: pm.Model) -> None:
        model = continuous_model(model, "find_map")
        charts = coordinates_of(model)
        self._space = space = Parametrisation(model, {rv: chart.transform for rv, chart in charts.items()})
        self.blocks = space.blocks
        bounds = [pt.as_tensor(bound) for chart in charts.values() for bound in (chart.lower, chart.upper)]
        self._bounds = numpy_function(space.values, space.in_values(bounds))

        terms = [space.log_density(jacobian=False)]
        # Shares are the same at any total weight, so this term picks a total and leaves the mode alone.
        self._stiffness = pytensor.shared(np.float64(1.0))
        is_simplex = [isinstance(chart.transform, Shares) for chart in charts.values()]
        weights = list(compress(space.values, is_simplex))
        terms += [-self._stiffness * (weight.sum(axis=-1) - 1) ** 2 for weight in weights]
        self._differentiate(space.values, _stabilised(pt.add(0.0, *(term.sum() for term in terms))))
        if weights:
            self._match_stiffness()

    def _differentiate(self, inputs: list[Any], logp: Any) -> None:
        gradient = gradient_of(logp, inputs)
        self._evaluate = numpy_function(inputs, [logp, *gradient])
        directions = [variable.type() for variable in inputs]
        slope = pt.add(0.0, *(pt.sum(g * d) for g, d in zip(gradient, directions, strict=True)))
        try:
            second = gradient_of(-slope, inputs)
            self._curvature = numpy_function([*inputs, *directions], second)
        except NoTarget:
            self._curvature = self._differenced_curvature

    def _differenced_curvature(self, *parts: Array) -> list[Array]:
        """For the few special functions that PyTensor can differentiate only once."""
        x, direction = np.split(flat(parts), 2)
        length = 1e-6 * (np.abs(x[direction != 0]).min() or 1.0) / np.abs(direction).max()
        return self._space.split((self(x)[1] - self(x + length * direction)[1]) / length)

    def _match_stiffness(self) -> None:
        """A total held much more loosely than the data holds the shares would look like a flat direction."""
        x = self.start()
        zigzag = x * (-1.0) ** np.arange(len(x))
        self._stiffness.set_value(np.fmax(1.0, abs(zigzag @ self.curvature(x, zigzag))))

    def __call__(self, x: Array) -> tuple[float, Array]:
        """The log density and its gradient."""
        logp, *gradient = self._evaluate(*self._space.split(x))
        return float(logp), flat(gradient)

    def curvature(self, x: Array, direction: Array) -> Array:
        """The Hessian of minus the log density, times `direction`."""
        return flat(self._curvature(*self._space.split(x), *self._space.split(direction)))

    def start(self) -> Array:
        return flat(self._space.start())

    def bounds(self) -> tuple[Array, Array]:
        found = self._bounds(*self._space.start())
        lower, upper = (flat(list(map(np.broadcast_to, found[i::2], self._space.shapes))) for i in (0, 1))
        return lower, upper

    def variables(self, x: Array) -> dict[str, Any]:
        return {name: np.array(value)[()] for name, value in self._space.constrain(x).items()}

    def name(self, chosen: Any) -> str:
        """The variables that the chosen coordinates belong to."""
        return ", ".join(name for name, block in self.blocks.items() if np.any(chosen[block]))


def _stabilised(logp: Any) -> Any:
    """A copy in which terms such as log(1 − sigmoid) stay finite."""
    # On PyMC 5, rewrite_pregrad changes that term's form before the rule that knows it has run.
    return rewrite_pregrad(rewrite_graph(clone_replace(logp), include=("stabilize",)))
