"""A model's free variables as one vector, each behind its transform."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from pymc.initial_point import make_initial_point_expression
from pymc.logprob.basic import transformed_conditional_logp
from pymc.logprob.utils import replace_rvs_by_values

from conjucheck.pymc_bridge.graphs import batched_function, numpy_function
from conjucheck_arguments import Array


class Parametrisation:
    """`transforms` take the place of the model's own. The graphs read `pm.Data` afresh at each call."""

    def __init__(self, model: Any, transforms: Mapping[Any, Any] | None = None) -> None:
        self.model = model
        self._free = free = model.free_RVs
        self._transforms = model.rvs_to_transforms | (transforms or {})
        self._forward = [self._transformed(rv) for rv in free]
        self.values = model.value_vars if transforms is None else [like.type() for like in self._forward]
        """The inputs of the graphs: one for each free variable."""
        self._replacements: dict[str, Any] = {
            "rvs_to_values": model.rvs_to_values | dict(zip(free, self.values, strict=True)),
            "rvs_to_transforms": self._transforms,
        }
        starts = make_initial_point_expression(
            free_rvs=free,
            rvs_to_transforms=self._transforms,
            initval_strategies=model.rvs_to_initial_values,
            return_transformed=True,
        )
        self.start = numpy_function([], starts)
        self.shapes = [np.shape(start) for start in self.start()]
        ends = np.cumsum([0, *(np.prod(shape, dtype=int) for shape in self.shapes)]).tolist()
        self.blocks = {rv.name: slice(ends[i], ends[i + 1]) for i, rv in enumerate(free)}
        self.dim: int = ends[-1]

    def in_values(self, graphs: Sequence[Any]) -> list[Any]:
        """Graphs of the model's variables, as graphs of `values`."""
        return replace_rvs_by_values(graphs, **self._replacements)

    def terms(self, *, jacobian: bool) -> list[Any]:
        """Of the log density: the free variables, the observed ones, and the potentials."""
        terms = transformed_conditional_logp(self.model.basic_RVs, jacobian=jacobian, **self._replacements)
        return terms + self.in_values(self.model.potentials)

    def split(self, x: Array) -> list[Array]:
        """The `values` at positions of shape (..., dim)."""
        pairs = zip(self.blocks.values(), self.shapes, strict=True)
        return [x[..., block].reshape(x.shape[:-1] + shape) for block, shape in pairs]

    def constrain(self, x: Array) -> dict[str, Array]:
        """The model's own variables at positions of shape (..., dim)."""
        if x.ndim == 1:
            return dict(zip(self.blocks, self._backward(*self.split(x)), strict=True))
        found = self._batched_backward(*self.split(x.reshape(-1, self.dim)))
        shaped = (value.reshape(x.shape[:-1] + value.shape[1:]) for value in found)
        return dict(zip(self.blocks, shaped, strict=True))

    def unconstrain(self, points: Mapping[str, Array]) -> Array:
        """Shape (n, dim), for n values of each of the model's own variables."""
        forward = numpy_function(self._free, self._forward)
        each_point = zip(*(points[name] for name in self.blocks), strict=True)
        return np.array([flat(forward(*point)) for point in each_point])

    def _transformed(self, rv: Any) -> Any:
        return self._transforms[rv].forward(rv, *rv.owner.inputs) if self._transforms[rv] else rv

    @cached_property
    def _backward(self) -> Any:
        return numpy_function(self.values, self.in_values(self._free))

    @cached_property
    def _batched_backward(self) -> Any:
        return batched_function(self.values, self.in_values(self._free))


def flat(parts: Sequence[Any]) -> Array:
    return np.concatenate([np.ravel(part) for part in parts], dtype=float)
