"""A joint distribution as an ordered chain of factors, such as p(lam)·p(mu | lam)."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from conjucheck_analytic.distributions.base import Labels, along
from conjucheck_analytic.distributions.pickling import Picklable
from conjucheck_arguments import Array

Points = Mapping[str, Array]
"""A batch of n points: each variable's values, stacked along the first axis."""


class Conditional(Picklable, ABC):
    """One variable's distribution. `given` holds the same n points of its parents."""

    shape: tuple[int, ...]
    """The shape of one value."""
    parents: tuple[str, ...] = ()
    discrete = False
    symmetric = False
    """Whether a value is a symmetric matrix, which its lower triangle stands for."""

    @cached_property
    def entries(self) -> list[tuple[int, ...]]:
        """For each of the k scores, the index of the entry that it stands for."""
        return self.distinct_entries()

    def distinct_entries(self) -> list[tuple[int, ...]]:
        return [index for index in np.ndindex(self.shape) if not self.symmetric or index[-1] <= index[-2]]

    @abstractmethod
    def logpdf(self, values: Array, given: Points) -> Array:
        """Shape (n,); −inf outside the support."""

    @abstractmethod
    def sample(self, n: int, rng: np.random.Generator, given: Points) -> Array:
        """Shape (n, *shape)."""

    @abstractmethod
    def to_normal(self, values: Array, rng: np.random.Generator, given: Points) -> Array:
        """Shape (n, k): independent N(0, 1) if the values are right, and NaN outside the support.

        `rng` spreads a discrete value, or one that rounding pinned to a boundary, over its cell.
        """

    def from_normal(self, z: Array, rng: np.random.Generator, given: Points) -> Array:
        """The inverse of `scores`. Where that is costly, independent draws stand in for it."""
        return self.sample(len(z), rng, given)


class FunctionOfParents:
    """A constant, or a function whose arguments name the variables that it depends on.

    A function of `**given` depends on the `parents`.
    """

    def __init__(self, value: Any, parents: Iterable[str] = ()) -> None:
        self.value, self.fixed = value, not callable(value) or hasattr(value, "cdf")
        arguments = () if self.fixed else inspect.signature(value).parameters.values()
        takes_all = any(argument.kind is argument.VAR_KEYWORD for argument in arguments)
        named = [argument.name for argument in arguments if argument.default is argument.empty]
        self.parents = tuple(parents if takes_all else named)

    def __call__(self, given: Points) -> Any:
        return self.value if self.fixed else self.value(**{name: given[name] for name in self.parents})


class Held(Conditional):
    """A factor with some of its parents held at one point."""

    def __init__(self, factor: Conditional, given: Mapping[str, Any]) -> None:
        self.factor, self.given = factor, given
        self.shape, self.discrete, self.entries = factor.shape, factor.discrete, factor.entries
        self.symmetric = factor.symmetric
        self.parents = tuple(name for name in factor.parents if name not in given)

    def _with(self, given: Points, n: int) -> Points:
        held = {name: np.broadcast_to(value, (n, *np.shape(value))) for name, value in self.given.items()}
        return {**held, **given}

    def logpdf(self, values: Array, given: Points) -> Array:
        return self.factor.logpdf(values, self._with(given, len(values)))

    def sample(self, n: int, rng: np.random.Generator, given: Points) -> Array:
        return self.factor.sample(n, rng, self._with(given, n))

    def to_normal(self, values: Array, rng: np.random.Generator, given: Points) -> Array:
        return self.factor.to_normal(values, rng, self._with(given, len(values)))

    def from_normal(self, z: Array, rng: np.random.Generator, given: Points) -> Array:
        return self.factor.from_normal(z, rng, self._with(given, len(z)))


@dataclass(frozen=True)
class BayesNet(Picklable):
    """A parent that has no factor here must be given with the points, or held by `given`."""

    conditionals: Mapping[str, Conditional]

    def __post_init__(self) -> None:
        later = set(self.conditionals)
        for name, factor in self.conditionals.items():
            for parent in later.intersection(factor.parents):
                raise ValueError(f"{name} depends on {parent}, so {parent} must come first")
            later.remove(name)

    def marginal(self, names: Iterable[str]) -> "BayesNet":
        """The chain of these variables and their ancestors. The rest integrate to 1."""
        needed = set(names)
        for name, factor in reversed(list(self.conditionals.items())):
            if name in needed:
                needed.update(factor.parents)
        return BayesNet({name: factor for name, factor in self.conditionals.items() if name in needed})

    def given(self, point: Mapping[str, Any]) -> "BayesNet":
        """The other variables at one point of these, which must include their own ancestors."""
        free = {name: factor for name, factor in self.conditionals.items() if name not in point}
        for name in self.conditionals.keys() - free.keys():
            for parent in free.keys() & self.conditionals[name].parents:
                raise ValueError(f"{name} depends on {parent}, so it can be held only if {parent} is")
        return BayesNet({name: Held(factor, point) for name, factor in free.items()})

    def typed(self, points: Points) -> Points:
        """With the discrete variables as integers, with which a function may index."""
        discrete = {name for name, factor in self.conditionals.items() if factor.discrete}
        return {name: each.astype(np.int64) if name in discrete else each for name, each in points.items()}

    def logpdf(self, points: Points) -> Array:
        return np.sum(
            [factor.logpdf(points[name], points) for name, factor in self.conditionals.items()], axis=0
        )

    def sample(self, n: int, rng: np.random.Generator) -> dict[str, Array]:
        points: dict[str, Array] = {}
        for name, factor in self.conditionals.items():
            points[name] = factor.sample(n, rng, points)
        return points

    def to_normal(self, points: Points, rng: np.random.Generator) -> dict[str, Array]:
        return {
            name: factor.to_normal(points[name], rng, points) for name, factor in self.conditionals.items()
        }

    def from_normal(self, z: Array, rng: np.random.Generator) -> dict[str, Array]:
        """`z` holds the factors' scores side by side."""
        points: dict[str, Array] = {}
        for name, factor in self.conditionals.items():
            own, z = np.hsplit(z, [len(factor.entries)])
            points[name] = factor.from_normal(own, rng, points)
        return points


def entry_name(variable: str, index: tuple[int, ...], labels: Labels = None) -> str:
    """`mu`, `w[3]`, `w[bmi]` or `Lambda[0,1]`."""
    if not index:
        return variable
    names = (along(labels, axis)[i] if along(labels, axis) else str(i) for axis, i in enumerate(index))
    return f"{variable}[{','.join(names)}]"
