"""A PyMC model as a sampler sees it: a log density and its gradient on one unconstrained vector."""

import pickle
from functools import cached_property, lru_cache
from typing import Any

import cloudpickle
import numpy as np
from numpy.typing import ArrayLike

from conjucheck.nuts.compiled import compile_density, from_python
from conjucheck.nuts.condensed import log_density
from conjucheck.nuts.native import Native
from conjucheck.nuts.separation import SeparatedDensity, separate
from conjucheck.pymc_bridge.model import continuous_model
from conjucheck.pymc_bridge.parametrisation import Parametrisation, flat
from conjucheck_arguments import Array

_PICKLED = ("model", "name", "dim", "_space", "_start", "_density")


class Target:
    """`logp` includes the Jacobian of the transforms, and is right up to a constant."""

    def __init__(self, model: Any, name: str = "", condense: Any = None) -> None:
        self.model = continuous_model(model, "a Target")
        self.name = name
        self._condense = condense
        self._space = Parametrisation(self.model)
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

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self._pickled,)

    @cached_property
    def _pickled(self) -> bytes:
        """With the density's graph: another process cannot derive that of a `CustomDist` from the model."""
        return cloudpickle.dumps({part: getattr(self, part) for part in _PICKLED})

    @cached_property
    def _density(self) -> SeparatedDensity:
        if self._condense is None:
            return separate(self._space.log_density(jacobian=True), self._space.values, self._start, {})
        logp, data = log_density(self.model, self._start, self._condense)
        return separate(self._space.plain([logp])[0], self._space.values, self._start, data)

    @cached_property
    def _native(self) -> Native:
        return compile_density(self._density)

    @cached_property
    def _function(self) -> Any:
        return from_python(self._density, self._native.address)


@lru_cache(maxsize=8)
def _unpickled(pickled: bytes) -> Target:
    """A pool sends the function again with every task, and a worker should load it once."""
    target = object.__new__(Target)
    vars(target).update(pickle.loads(pickled), _pickled=pickled)
    return target
