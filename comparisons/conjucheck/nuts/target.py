"""A PyMC model as a sampler sees it: a log density and its gradient on one unconstrained vector."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.initial_point import make_initial_point_expression
from pytensor.graph.replace import vectorize_graph

from conjucheck.nuts.compiled import compile_density, from_python
from conjucheck.nuts.condensed import log_density
from conjucheck.nuts.native import Native
from conjucheck.pymc_bridge.graphs import numpy_function
from conjucheck.pymc_bridge.unconstrained import Density, separate
from conjucheck_arguments import Array


class Target:
    """`logp` includes the Jacobian of the transforms, and is right up to a constant."""

    def __init__(self, model: Any, name: str = "", condense: Any = None) -> None:
        self.model = model
        self.name = name
        self._condense = condense
        self._start = _starting_values(model)
        self._shapes = [np.shape(value) for value in self._start]
        self.dim = sum(np.size(value) for value in self._start)

    @property
    def initial_point(self) -> Array:
        return np.concatenate([np.ravel(value) for value in self._start], dtype=float)

    def logp(self, x: ArrayLike) -> float:
        return self.logp_and_grad(x)[0]

    def grad(self, x: ArrayLike) -> Array:
        return self.logp_and_grad(x)[1]

    def logp_and_grad(self, x: ArrayLike) -> tuple[float, Array]:
        """Where the density cannot be evaluated, its log is −inf."""
        if np.shape(x) != (self.dim,):
            raise ValueError(f"x must have shape ({self.dim},), but it has shape {np.shape(x)}")
        value, gradient = self._function(x)
        return (value if value == value else -np.inf), gradient

    def constrain(self, x: ArrayLike) -> dict[str, Array]:
        """The model's own variables at positions of shape (..., dim)."""
        positions = np.asarray(x, dtype=float)
        values = self._backward(*self._split(positions))
        return {
            variable.name: value.reshape(positions.shape[:-1] + value.shape[1:])
            for variable, value in zip(self.model.free_RVs, values, strict=True)
        }

    def _split(self, positions: Array) -> list[Array]:
        """Each unconstrained variable, with one leading axis for all the positions."""
        ends = np.cumsum([int(np.prod(shape)) for shape in self._shapes])
        columns = np.split(positions.reshape(-1, self.dim), ends[:-1], axis=1)
        return [column.reshape(-1, *shape) for column, shape in zip(columns, self._shapes, strict=True)]

    def _unconstrain(self, points: Mapping[str, Array]) -> Array:
        """Shape (n, dim), for n values of each of the model's own variables."""
        variables, transforms = self.model.free_RVs, self.model.rvs_to_transforms
        forward = numpy_function(
            variables,
            [transforms[rv].forward(rv, *rv.owner.inputs) if transforms[rv] else rv for rv in variables],
        )
        each_point = zip(*(points[rv.name] for rv in variables), strict=True)
        return np.array(
            [np.concatenate([np.ravel(value) for value in forward(*point)]) for point in each_point]
        )

    @cached_property
    def _density(self) -> Density:
        logp, data = log_density(self.model, self._start, self._condense)
        return separate(logp, self.model.value_vars, self._shapes, data)

    @cached_property
    def _native(self) -> Native:
        return compile_density(self._density)

    @cached_property
    def _function(self) -> Any:
        return from_python(self._density, self._native.address)

    @cached_property
    def _data_address(self) -> int:
        return self._density.packed.ctypes.data

    @cached_property
    def _backward(self) -> Any:
        batched = {
            value: pt.tensor(dtype=value.dtype, shape=(None, *shape))
            for value, shape in zip(self.model.value_vars, self._shapes, strict=True)
        }
        natural = self.model.replace_rvs_by_values(self.model.free_RVs)
        return numpy_function(list(batched.values()), vectorize_graph(natural, batched))


def _starting_values(model: Any) -> list[Array]:
    expressions = make_initial_point_expression(
        free_rvs=model.free_RVs,
        rvs_to_transforms=model.rvs_to_transforms,
        initval_strategies=model.rvs_to_initial_values,
        return_transformed=True,
    )
    return [np.nan_to_num(value, posinf=0, neginf=0) for value in numpy_function([], expressions)()]
