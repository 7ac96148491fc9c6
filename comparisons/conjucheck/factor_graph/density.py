"""An unnormalised log density over named variables, as the checks see it: plain arrays, no PyMC."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from conjucheck_analytic.distributions.base import Labels
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_arguments import Array

Point = Mapping[str, Array]
"""One value for each variable."""
OUT_OF_RANGE = (IndexError, ValueError, ArithmeticError)
"""What NumPy and SciPy raise for an index out of range, or a matrix that is not positive definite."""
FLOAT32_EPS = float(np.finfo(np.float32).eps)


@dataclass(frozen=True)
class Variable:
    shape: tuple[int, ...]
    discrete: bool
    bounds: tuple[float, float] = (-np.inf, np.inf)
    """No entry of a discrete variable lies outside these. They are infinite where unknown."""
    labels: Labels = None
    """The model's names for the entries. A message uses them, as `z[1]` may be a label and no position."""
    fixed: tuple[int, ...] = ()
    """The flat numbers of entries that never vary, such as the diagonal of a correlation matrix."""

    def reshaped(self, shape: tuple[int, ...]) -> "Variable":
        """A part of it, or its unconstrained form. If that has another shape, the labels do not apply."""
        return self if shape == self.shape else replace(self, shape=shape, labels=None, fixed=())


@dataclass(frozen=True)
class Vectorised:
    """A density's `at` that can also take many points in one call."""

    one: Callable[[Point, int | None], tuple[float, float]]
    many: Callable[[Points], tuple[Array, Array]]
    """A variable that is the same at all points may have a single value."""

    def __call__(self, point: Point, moved: int | None) -> tuple[float, float]:
        return self.one(point, moved)


def no_switches(points: Points) -> list[Array]:
    return []


@dataclass(frozen=True)
class Density:
    variables: Mapping[str, Variable]
    at: Callable[[Point, int | None], tuple[float, float]]
    """The log density and the summed size of its terms, which sets its rounding error.

    The second argument picks one of the `rounded_constants` to move by its last digit.
    """
    prior: Callable[[int, np.random.Generator], Points]
    """Draws from the prior; none where it cannot be sampled."""
    scatter: Callable[[int, np.random.Generator], Points]
    """Points of every magnitude within the variables' ranges, for a search that has no other start."""
    initial: Callable[[np.random.Generator], Points]
    """The model's initial point, which a hard constraint may make the only one known to be possible."""
    constants: Sequence[Array]
    """The numbers in the graph of the log density, and its data."""
    rounded_constants: int
    responses: Array
    """The observed values."""
    flat_prior: bool
    errors: Sequence[Exception]
    """The latest error that was read as a density of zero, if any."""
    joint: Any = None
    """The graphs, as a `Joint`, while this is the density of the whole model."""
    cost: float = 1.0
    """The evaluations of the model that one value takes."""
    switches: Callable[[Points], list[Array]] = no_switches
    """Arrays (point, entry) that change sign where the density changes its formula."""

    def __call__(self, points: Points) -> tuple[Array, Array]:
        if isinstance(self.at, Vectorised) and max(map(len, points.values())) > 1:
            return self.at.many(points)
        # Discrete points repeat, and each is evaluated once.
        firsts, back = _distinct(points)
        values, sizes = np.reshape([self.at(point_of(points, i), None) for i in firsts], (-1, 2))[back].T
        return values, sizes

    def given(self, fixed: Point) -> "Density":
        """The slice along which only the other variables move."""
        whole = self.at

        def at(point: Point, moved: int | None) -> tuple[float, float]:
            return whole({**fixed, **point}, moved)

        def completed(points: Points) -> Points:
            return {**repeat(fixed, 1), **points}

        names = [name for name in self.variables if name not in fixed]
        if isinstance(whole, Vectorised):
            along = self.over(names, Vectorised(at, lambda points: whole.many(completed(points))))
        else:
            along = self.over(names, at)
        return replace(along, switches=lambda points: self.switches(completed(points)))

    def over(self, names: Sequence[str], at: Callable[[Point, int | None], tuple[float, float]]) -> "Density":
        """Another density, of some of the same variables."""
        return replace(
            self,
            variables={name: self.variables[name] for name in names},
            at=at,
            prior=lambda n, rng: only(self.prior(n, rng), names),
            scatter=lambda n, rng: only(self.scatter(n, rng), names),
            initial=lambda rng: only(self.initial(rng), names),
            joint=None,
            switches=no_switches,
        )

    def inner_points(self, n: int, rng: np.random.Generator) -> Points:
        """At most n points at which the density is finite, the likeliest first."""
        points = join([self.prior(n // 3, rng), self.scatter(n, rng)])
        points = take(points, ~pinned(points, self.variables))
        values, _ = self(points)
        if not np.isfinite(values).any():
            points = dict(self.initial(rng))
            values, _ = self(points)
        return take(points, np.argsort(-values)[: min(n, np.isfinite(values).sum())])


def batched(at_each: Callable[[Points], tuple[Array, Array]]) -> Vectorised:
    """For a costly density with no rounded constants. `at_each` sees each distinct point once."""

    def many(points: Points) -> tuple[Array, Array]:
        n = max(map(len, points.values()))
        points = {name: np.broadcast_to(values, (n, *values.shape[1:])) for name, values in points.items()}
        firsts, back = _distinct(points)
        values, sizes = at_each(take(points, firsts))
        return values[back], sizes[back]

    def one(point: Point, moved: int | None) -> tuple[float, float]:
        (value,), (size,) = at_each(repeat(point, 1))
        return float(value), float(size)

    return Vectorised(one, many)


def _distinct(points: Points) -> tuple[np.ndarray, np.ndarray]:
    """The first of each kind of point, and each point's kind. As bytes, long rows compare quickly."""
    table = np.ascontiguousarray(table_of(points))
    rows = table.view((np.void, table.shape[1] * table.itemsize)).ravel()
    return np.unique(rows, return_index=True, return_inverse=True)[1:]


def pinned(points: Points, variables: Mapping[str, Variable]) -> np.ndarray:
    """Which points rounding may have pushed on to a boundary, or so near one that densities overflow."""
    found = np.zeros(count_of(points), dtype=bool)
    for name, values in points.items():
        entries = np.abs(table_of({name: values}))
        usable = entries < 1e100
        if not variables[name].discrete:
            usable &= (entries > 1e-100) & (np.abs(entries - 1) > 1e-12)
        if values.shape[1:] == variables[name].shape:
            usable[:, variables[name].fixed] = True
        found |= ~usable.all(axis=1)
    return found


def table_of(points: Points) -> Array:
    """A row for each point, and a column for each entry."""
    return np.hstack(
        [values.reshape(len(values), int(np.prod(values.shape[1:]))) for values in points.values()]
    )


def count_of(points: Points) -> int:
    return len(next(iter(points.values())))


def point_of(points: Points, index: int | np.integer) -> dict[str, Array]:
    return {name: values[index] for name, values in points.items()}


def at_entry(index: Sequence[int]) -> Any:
    """The index that picks one entry, or row, from the value at each point."""
    return (slice(None), *index)


def take(points: Points, which: ArrayLike | slice) -> dict[str, Array]:
    return {name: values[which] for name, values in points.items()}  # type: ignore[index]


def only(points: Points, names: Sequence[str]) -> dict[str, Array]:
    return {name: points[name] for name in names}


def join(batches: Sequence[Points]) -> dict[str, Array]:
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def repeat(point: Point, n: int) -> dict[str, Array]:
    return {name: np.repeat(np.asarray(value)[None], n, axis=0) for name, value in point.items()}


def vary(point: Point, name: str, values: Array) -> dict[str, Array]:
    """Copies of a point that differ in one variable."""
    return {**repeat(point, len(values)), name: values}
