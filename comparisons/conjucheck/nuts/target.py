"""A PyMC model as a sampler sees it: a log density and its gradient on one unconstrained vector."""

import pickle
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import cloudpickle
import numpy as np
from numpy.typing import ArrayLike

from conjucheck.claims import as_chain
from conjucheck.nuts.compiled import compile_density, from_python
from conjucheck.nuts.condensed import log_density
from conjucheck.nuts.native import Native
from conjucheck.nuts.rows import at_rows
from conjucheck.nuts.separation import SeparatedDensity, separate
from conjucheck.pymc_bridge.model import continuous_model
from conjucheck.pymc_bridge.parametrisation import Parametrisation, flat
from conjucheck_arguments import Array, whole_number

_PICKLED = ("model", "name", "dim", "_space", "_start", "_density", "_find_exact")


class Target:
    """`logp` includes the Jacobian of the transforms, and is right up to a constant."""

    def __init__(
        self, model: Any, name: str = "", condense: Any = None, exact: Callable[[], Any] | None = None
    ) -> None:
        self.model = continuous_model(model, "a Target")
        self.name = name
        self._condense, self._find_exact = condense, exact
        self._space = Parametrisation(self.model)
        self._start = [np.nan_to_num(value, posinf=0, neginf=0) for value in self._space.start()]
        self.dim = self._space.dim

    @property
    def initial_point(self) -> Array:
        return flat(self._start)

    def exact(self) -> Any:
        """The exact posterior, in the model's own variables: a Solution, or the claim that was given."""
        return self._exact

    def sample(self, n: int, seed: int | np.random.Generator | None = None) -> Array:
        """Independent draws from the exact posterior, as positions of shape (n, dim)."""
        points = as_chain(self.exact()).sample(whole_number("n", n, 1), np.random.default_rng(seed))
        if missing := [name for name in self._space.blocks if name not in points]:
            raise ValueError(f"the exact answer has no variable {', '.join(missing)}")
        positions = self._space.unconstrain(points)
        for name, block in self._space.blocks.items():
            if lost := np.count_nonzero(~np.isfinite(positions[:, block]).all(axis=1)):
                raise ValueError(
                    f"{lost:,} of {n:,} exact draws of {name} are outside its support, or round to its edge, "
                    "so they have no position in unconstrained space"
                )
        return positions

    def logp(self, x: ArrayLike) -> Any:
        """A number for a position (dim,), and an array (n,) for positions (n, dim)."""
        return self.logp_and_grad(x)[0]

    def grad(self, x: ArrayLike) -> Array:
        """The gradient of `logp`, in the shape of `x`."""
        return self.logp_and_grad(x)[1]

    def logp_and_grad(self, x: ArrayLike) -> tuple[Any, Array]:
        """Where the density cannot be evaluated, its log is −inf."""
        x = np.asarray(x, dtype=float)
        if x.shape[-1:] != (self.dim,):
            raise ValueError(
                f"x must have shape ({self.dim},) or (n, {self.dim}), but it has shape {x.shape}"
            )
        if x.ndim == 1:
            value, gradient = self._function(x)
            return (value if value == value else -np.inf), gradient
        values, gradients = at_rows(self._density, self._native.address, x.reshape(-1, self.dim))
        values[np.isnan(values)] = -np.inf
        return values.reshape(x.shape[:-1]), gradients.reshape(x.shape)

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
    def _exact(self) -> Any:
        if self._find_exact is None:
            raise ValueError("this Target has no exact answer; make it with Problem(model).target()")
        return self._find_exact()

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
