"""A PyMC model's log density with no Jacobian, as a function of one vector."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_expression
from pymc.logprob.basic import transformed_conditional_logp
from pymc.logprob.utils import replace_rvs_by_values
from pymc.pytensorf import rewrite_pregrad
from pytensor.gradient import NullTypeGradError
from pytensor.graph import clone_replace, rewrite_graph
from pytensor.graph.utils import MethodNotDefined

from conjucheck.mode.coordinates import Shares, coordinates_of
from conjucheck.pymc_bridge.graphs import numpy_function
from conjucheck_arguments import Array

_NO_DERIVATIVE = (MethodNotDefined, NotImplementedError, NullTypeGradError)


class Density:
    """The graphs are built once and read `pm.Data` at each call, so a path of priors can share them."""

    def __init__(self, model: pm.Model) -> None:
        free = _continuous_variables(model)
        self._names = [variable.name for variable in free]
        charts = {rv: coordinates_of(rv, model.rvs_to_transforms[rv], free) for rv in free}
        transforms = model.rvs_to_transforms | {rv: chart.transform for rv, chart in charts.items()}
        inputs = [_coordinate_variable(rv, transforms[rv]) for rv in free]
        values = model.rvs_to_values | dict(zip(free, inputs, strict=True))
        in_coordinates: dict[str, Any] = {"rvs_to_values": values, "rvs_to_transforms": transforms}

        starts = make_initial_point_expression(
            free_rvs=free,
            rvs_to_transforms=transforms,
            initval_strategies=model.rvs_to_initial_values,
            return_transformed=True,
        )
        self._start = numpy_function([], starts)
        self._shapes = [np.shape(start) for start in self._start()]
        ends = np.cumsum([0, *(int(np.prod(shape)) for shape in self._shapes)])
        self.blocks = {name: slice(ends[i], ends[i + 1]) for i, name in enumerate(self._names)}
        bounds = [pt.as_tensor(bound) for chart in charts.values() for bound in (chart.lower, chart.upper)]
        self._bounds = numpy_function(inputs, replace_rvs_by_values(bounds, **in_coordinates))
        self._variables = numpy_function(inputs, replace_rvs_by_values(free, **in_coordinates))

        terms = transformed_conditional_logp(model.basic_RVs, jacobian=False, **in_coordinates)
        terms += replace_rvs_by_values(model.potentials, **in_coordinates)
        # Shares are the same at any total weight, so this term picks a total and leaves the mode alone.
        self._stiffness = pytensor.shared(np.float64(1.0))
        weights = [values[rv] for rv in free if isinstance(transforms[rv], Shares)]
        terms += [-self._stiffness * (weight.sum(axis=-1) - 1) ** 2 for weight in weights]
        self._differentiate(inputs, _stabilised(pt.add(0.0, *(term.sum() for term in terms))))
        if weights:
            self._match_stiffness()

    def _differentiate(self, inputs: list[Any], logp: Any) -> None:
        try:
            gradient = pt.grad(logp, inputs, disconnected_inputs="ignore")
        except _NO_DERIVATIVE as error:
            raise ValueError(f"model must have a gradient, but PyTensor found none ({error})") from None
        self._evaluate = numpy_function(inputs, [logp, *gradient])
        directions = [variable.type() for variable in inputs]
        slope = pt.add(0.0, *(pt.sum(g * d) for g, d in zip(gradient, directions, strict=True)))
        try:
            second = pt.grad(-slope, inputs, disconnected_inputs="ignore")
            self._curvature = numpy_function([*inputs, *directions], second)
        except _NO_DERIVATIVE:
            self._curvature = self._differenced_curvature

    def _differenced_curvature(self, *parts: Array) -> list[Array]:
        """For the few special functions that PyTensor can differentiate only once."""
        x, direction = np.split(self._join(parts), 2)
        length = 1e-6 * (np.abs(x[direction != 0]).min() or 1.0) / np.abs(direction).max()
        return self._split((self(x)[1] - self(x + length * direction)[1]) / length)

    def _match_stiffness(self) -> None:
        """A total held much more loosely than the data holds the shares would look like a flat direction."""
        x = self.start()
        zigzag = x * (-1.0) ** np.arange(len(x))
        self._stiffness.set_value(np.fmax(1.0, abs(zigzag @ self.curvature(x, zigzag))))

    def __call__(self, x: Array) -> tuple[float, Array]:
        """The log density and its gradient."""
        logp, *gradient = self._evaluate(*self._split(x))
        return float(logp), self._join(gradient)

    def curvature(self, x: Array, direction: Array) -> Array:
        """The Hessian of minus the log density, times `direction`."""
        return self._join(self._curvature(*self._split(x), *self._split(direction)))

    def start(self) -> Array:
        return self._join(self._start())

    def bounds(self) -> tuple[Array, Array]:
        found = self._bounds(*self._start())
        lower, upper = (self._join(list(map(np.broadcast_to, found[i::2], self._shapes))) for i in (0, 1))
        return lower, upper

    def variables(self, x: Array) -> dict[str, Any]:
        found = self._variables(*self._split(x))
        return {name: np.array(value)[()] for name, value in zip(self._names, found, strict=True)}

    def name(self, chosen: Any) -> str:
        """The variables that the chosen coordinates belong to."""
        return ", ".join(name for name, block in self.blocks.items() if np.any(chosen[block]))

    def _split(self, x: Array) -> list[Array]:
        return [
            x[block].reshape(shape) for block, shape in zip(self.blocks.values(), self._shapes, strict=True)
        ]

    @staticmethod
    def _join(parts: Sequence[Any]) -> Array:
        return np.concatenate([np.ravel(part) for part in parts], dtype=np.float64)


def _continuous_variables(model: Any) -> list[Any]:
    if not isinstance(model, pm.Model):
        raise ValueError(f"model must be a pm.Model, but it is a {type(model).__name__}")
    if not model.free_RVs:
        raise ValueError("model has no free variables, so there is no mode to find")
    discrete = [rv.name for rv in model.free_RVs if np.dtype(rv.dtype).kind != "f"]
    if discrete:
        raise ValueError(
            f"model must have continuous variables only, but {', '.join(discrete)} is discrete. "
            "Sum it out, or fix its value with pm.do"
        )
    return list(model.free_RVs)


def _stabilised(logp: Any) -> Any:
    """A copy in which terms such as log(1 − sigmoid) stay finite."""
    # On PyMC 5, rewrite_pregrad changes that term's form before the rule that knows it has run.
    return rewrite_pregrad(rewrite_graph(clone_replace(logp), include=("stabilize",)))


def _coordinate_variable(variable: Any, transform: Any) -> Any:
    like = variable if transform is None else transform.forward(variable, *variable.owner.inputs)
    return like.type(name=variable.name)
