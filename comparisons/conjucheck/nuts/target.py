"""A PyMC model as a sampler sees it: a log density and its gradient on one unconstrained vector."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from conjucheck.nuts.compiled import compile_density, from_python
from conjucheck.nuts.condensed import log_density
from conjucheck.nuts.native import Native
from conjucheck.nuts.separation import SeparatedDensity, separate
from conjucheck.pymc_bridge.model import checked_model
from conjucheck.pymc_bridge.parametrisation import Parametrisation, flat
from conjucheck_arguments import Array


class Target:
    """`logp` includes the Jacobian of the transforms, and is right up to a constant."""

    def __init__(self, model: Any, name: str = "", condense: Any = None) -> None:
        self.model = model
        self.name = name
        self._condense = condense
        self._space = Parametrisation(checked_model(model))
        self._start = [np.nan_to_num(value, posinf=0, neginf=0) for value in self._space.start()]
        self.dim = self._space.dim

    @property
    def initial_point(self) -> Array:
        return flat(self._start)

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
        return self._space.constrain(np.asarray(x, dtype=float))

    @cached_property
    def _density(self) -> SeparatedDensity:
        logp, data = log_density(self.model, self._start, self._condense)
        return separate(logp, self._space.values, self._space.shapes, data)

    @cached_property
    def _native(self) -> Native:
        return compile_density(self._density)

    @cached_property
    def _function(self) -> Any:
        return from_python(self._density, self._native.address)
