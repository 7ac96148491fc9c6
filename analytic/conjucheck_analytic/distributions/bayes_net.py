"""A joint distribution as a Bayes net: a list of conditionals, such as p(lam) · p(mu | lam).

A Solution and a user's claim both become one, so a single judge and a single verifier serve both.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from conjucheck_analytic.distributions.base import Constraint, Distribution, Labels, Picklable, Size, along
from conjucheck_analytic.distributions.frozen import as_scalar
from conjucheck_analytic.numerics.chunks import in_chunks
from conjucheck_analytic.numerics.progress import Progress
from conjucheck_arguments import Array

Points = Mapping[str, Array]
"""A batch of n points: each variable's values, stacked along the first axis."""

_TIED_AXES = {"sum": 1, "symmetric": 2}


class Conditional(Picklable):
    """One variable's distribution, ours or SciPy's, or a function of its parents that returns one.

    A function is called once for many points, and the parameters that it gives must broadcast against
    (n, *shape). As it cannot be looked into, `shape`, `discrete` and `constraint` describe it. A distribution
    tells those itself, though `shape` may repeat it over more entries. If one point takes `width` floats,
    the function gets a few points at a time.

    In each method, `given` holds the same n points of the parents.
    """

    block: Any = None
    """Of a variable that has a distribution only together with others. See `Jointly`."""

    def __init__(
        self,
        distribution: Any,
        shape: Size | None = None,
        discrete: bool = False,
        constraint: Constraint = None,
        *,
        parents: Iterable[str] = (),
        width: int = 0,
    ) -> None:
        self._function, self._width = FunctionOfParents(distribution, parents), width
        self.parents = self._function.parents
        fixed = self.fixed = _as_distribution(distribution) if self._function.fixed else None
        self.shape = (fixed.shape if fixed else ()) if shape is None else shape
        self.discrete, self.constraint = (
            (fixed.discrete, fixed.constraint) if fixed else (discrete, constraint)
        )

    @property
    def symmetric(self) -> bool:
        return self.constraint == "symmetric"

    def distinct_entries(self) -> list[Size]:
        """The lower triangle stands for a symmetric matrix."""
        return [index for index in np.ndindex(self.shape) if not self.symmetric or index[-1] <= index[-2]]

    @cached_property
    def entries(self) -> list[Size]:
        """The index of each free entry, in the order of the normal scores."""
        distinct = self.distinct_entries()
        return [index for index in distinct if self.constraint != "sum" or index[-1] < self.shape[-1] - 1]

    @np.errstate(all="ignore")
    def at(self, given: Points) -> Any:
        """The Distribution at these points."""
        return self.fixed or _as_distribution(self._function(given))

    def work(self, given: Points) -> float:
        """The floats that one draw takes, if that is stated, and inf if it takes a table of its own."""
        width = getattr(self, "_width", 0)  # a subclass may have none
        return np.inf if width and self.at(given).is_tabulated else width

    def _each(self, n: int, given: Points, method: Callable[[Distribution, slice], Array]) -> Array:
        """What the method gives for the distribution at the n points, in chunks if they are wide."""
        if not (self._width and n):
            return method(self.at(given), slice(0, n))
        parts, progress = [], Progress(f"conditioning on {', '.join(self.parents)}")
        for rows in in_chunks(n, self._width):
            parts.append(method(self.at({name: given[name][rows] for name in self.parents}), rows))
            progress.advance(len(parts[-1]))
        return np.concatenate(parts)

    @np.errstate(all="ignore")
    def logpdf(self, values: Array, given: Points) -> Array:
        """Shape (n,); −inf outside the support."""
        terms = self._each(len(values), given, lambda each, rows: each.logpdf(values[rows]))
        total = np.sum(terms, axis=tuple(range(1, np.ndim(terms))))
        return np.where(np.isnan(total), -np.inf, total)

    def sample(self, n: int, rng: np.random.Generator, given: Points) -> Array:
        """Shape (n, *shape)."""
        draws = self._each(
            n, given, lambda each, rows: each.sample((rows.stop - rows.start, *self.shape), rng)
        )
        return np.asarray(draws, dtype=np.float64)

    def to_normal(self, values: Array, rng: np.random.Generator, given: Points) -> Array:
        """Shape (n, free entries): independent N(0, 1) if the values are right, NaN outside the support."""
        values = np.asarray(values, dtype=np.float64)
        return self._each(len(values), given, lambda each, rows: each.to_normal(values[rows], rng))

    def from_normal(self, z: Array, rng: np.random.Generator, given: Points) -> Array:
        """The inverse of `to_normal`. Where that is costly, independent draws stand in for it."""
        layout = (*self.shape[: -_TIED_AXES[self.constraint]], -1) if self.constraint else self.shape

        def values(each: Distribution, rows: slice) -> Array:
            count = rows.stop - rows.start
            if each.inverts(z.shape[1], has_parents=bool(self.parents)):
                return each.from_normal(z[rows].reshape(count, *layout))
            return np.asarray(each.sample((count, *self.shape), rng), dtype=np.float64)

        return self._each(len(z), given, values)


def _as_distribution(distribution: Any) -> Distribution:
    return distribution if isinstance(distribution, Distribution) else as_scalar(distribution)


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
    """A conditional with some of its parents held at one point."""

    def __init__(self, conditional: Conditional, given: Mapping[str, Any]) -> None:
        self.conditional, self.given = conditional, given
        self.shape, self.discrete, self.constraint = (
            conditional.shape,
            conditional.discrete,
            conditional.constraint,
        )
        self.parents = tuple(name for name in conditional.parents if name not in given)

    def _with(self, given: Points, n: int) -> Points:
        held = {name: np.broadcast_to(value, (n, *np.shape(value))) for name, value in self.given.items()}
        return {**held, **given}

    def logpdf(self, values: Array, given: Points) -> Array:
        return self.conditional.logpdf(values, self._with(given, len(values)))

    def sample(self, n: int, rng: np.random.Generator, given: Points) -> Array:
        return self.conditional.sample(n, rng, self._with(given, n))

    def to_normal(self, values: Array, rng: np.random.Generator, given: Points) -> Array:
        return self.conditional.to_normal(values, rng, self._with(given, len(values)))

    def from_normal(self, z: Array, rng: np.random.Generator, given: Points) -> Array:
        return self.conditional.from_normal(z, rng, self._with(given, len(z)))


@dataclass(frozen=True)
class BayesNet(Picklable):
    """A parent that has no conditional here must be given with the points, or held by `given`."""

    conditionals: Mapping[str, Conditional]

    @classmethod
    def of(cls, **variables: Any) -> "BayesNet":
        """Each is a Conditional, or what makes one: a distribution, or a function that gives a number's."""
        return cls(
            {name: x if isinstance(x, Conditional) else Conditional(x) for name, x in variables.items()}
        )

    def __post_init__(self) -> None:
        later = set(self.conditionals)
        for name, each in self.conditionals.items():
            for parent in later.intersection(each.parents):
                raise ValueError(f"{name} depends on {parent}, so {parent} must come first")
            later.remove(name)

    def marginal(self, names: Iterable[str]) -> "BayesNet":
        """The net of these variables and their ancestors. The rest integrate to 1."""
        needed = set(names)
        for name, each in reversed(list(self.conditionals.items())):
            if name in needed:
                needed.update(each.parents, each.block.free if each.block else ())
        return BayesNet({name: each for name, each in self.conditionals.items() if name in needed})

    def given(self, point: Mapping[str, Any]) -> "BayesNet":
        """The other variables at one point of these, which must include their own ancestors."""
        if not point:
            return self
        free = {name: each for name, each in self.conditionals.items() if name not in point}
        for name in self.conditionals.keys() - free.keys():
            for parent in free.keys() & self.conditionals[name].parents:
                raise ValueError(f"{name} depends on {parent}, so it can be held only if {parent} is")
        return BayesNet({name: Held(each, point) for name, each in free.items()})

    def typed(self, points: Points) -> Points:
        """With the discrete variables as integers, with which a function may index."""
        discrete = {name for name, each in self.conditionals.items() if each.discrete}
        return {name: each.astype(np.int64) if name in discrete else each for name, each in points.items()}

    def logpdf(self, points: Points) -> Array:
        return np.sum([each.logpdf(points[name], points) for name, each in self.conditionals.items()], axis=0)

    def parts(self) -> Iterator[tuple[Conditional, int, Callable[[Array], Points]]]:
        """Of each variable or block: the conditional, the number of scores, and what names the values."""
        for name, each in self.conditionals.items():
            if not each.block:
                yield each, len(each.entries), partial(_named, name)
            elif name == next(iter(each.block.free)):
                yield each.block.whole, each.block.scores.size, each.block.layout.split

    def sample(self, n: int, rng: np.random.Generator, given: Points | None = None) -> dict[str, Array]:
        points = dict(given or {})
        for each, _, named in self.parts():
            points |= named(each.sample(n, rng, points))
        return points

    def to_normal(self, points: Points, rng: np.random.Generator) -> dict[str, Array]:
        return {name: each.to_normal(points[name], rng, points) for name, each in self.conditionals.items()}

    def from_normal(
        self, z: Array, rng: np.random.Generator, given: Points | None = None
    ) -> dict[str, Array]:
        """`z` holds the variables' normal scores side by side."""
        points = dict(given or {})
        for each, size, named in self.parts():
            own, z = np.hsplit(z, [size])
            points |= named(each.from_normal(own, rng, points))
        return points


def _named(name: str, values: Array) -> Points:
    return {name: values}


def entry_name(variable: str, index: tuple[int, ...], labels: Labels = None) -> str:
    """`mu`, `w[3]`, `w[bmi]` or `Lambda[0,1]`."""
    if not index:
        return variable
    names = (along(labels, axis)[i] if along(labels, axis) else str(i) for axis, i in enumerate(index))
    return f"{variable}[{','.join(names)}]"


class Stacked(Distribution):
    """A vector whose entries, in the order of `names`, are the scalar variables of a net of their own."""

    def __init__(self, net: BayesNet, names: tuple[str, ...]) -> None:
        self._net, self._names = net, names

    @property
    def shape(self) -> Size:
        return (len(self._names),)

    def _split(self, values: Array) -> Points:
        return dict(zip(self._names, values.T, strict=True))

    def _join(self, columns: Points) -> Array:
        return np.column_stack([columns[name] for name in self._names])

    def logpdf(self, values: Array) -> Array:
        return self._net.logpdf(self._split(values))

    def sample(self, size: Size, rng: np.random.Generator) -> Array:
        return self._join(self._net.sample(size[0], rng))

    def to_normal(self, values: Array, rng: np.random.Generator) -> Array:
        return self._join(self._net.to_normal(self._split(values), rng))

    def inverts(self, entries: int, *, has_parents: bool) -> bool:
        return True

    def from_normal(self, z: Array) -> Array:
        scores, points = self._split(z), dict[str, Array]()
        for name, conditional in self._net.conditionals.items():
            points[name] = conditional.at(points).from_normal(scores[name])
        return self._join(points)
