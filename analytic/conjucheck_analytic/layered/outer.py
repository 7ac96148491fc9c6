"""The posterior of the outer variables: cubature over the continuous ones of a sum over the finite ones.

    p(x, state | data) ∝ exp(log_joint(x, state))

In a Bayes net the continuous variables come first, and each entry is conditioned on all those before it.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp, ndtr, softmax

from conjucheck_analytic.distributions.base import Distribution, Size
from conjucheck_analytic.distributions.bayes_net import Conditional, Points, entry_name
from conjucheck_analytic.distributions.counts import Categorical
from conjucheck_analytic.distributions.entrywise import Entrywise
from conjucheck_analytic.distributions.integrated import CubatureMarginal
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.numerics.chunks import chunks, in_chunks
from conjucheck_analytic.numerics.progress import Progress
from conjucheck_analytic.numerics.special import from_tails
from conjucheck_analytic.quadrature.cubature import Cubature, Mean
from conjucheck_analytic.quadrature.integrand import ImproperPosterior, Integrand
from conjucheck_analytic.quadrature.polynomials import Indices, Mask
from conjucheck_arguments import EPS, Array, PastLimit

MAX_CONTINUOUS = 3
MAX_STATES = 65_536
_MAX_SPAN = 2**20
_MAX_WORK = 1e12
_USUAL_POINTS = (1, 300, 5_000, 50_000)


@dataclass(frozen=True, eq=False)
class Continuous:
    """The bounds broadcast to `shape`. `breaks` are known kinks and jumps, which saves finding them."""

    low: ArrayLike = -np.inf
    high: ArrayLike = np.inf
    shape: Size = ()
    breaks: Sequence[float] = ()

    @property
    def ends(self) -> list[tuple[float, float]]:
        low, high = (
            np.broadcast_to(np.asarray(end, dtype=float), self.shape).ravel() for end in (self.low, self.high)
        )
        return list(zip(low.tolist(), high.tolist(), strict=True))


@dataclass(frozen=True, eq=False)
class Finite:
    """Each entry takes one of the whole numbers `values`."""

    values: ArrayLike
    shape: Size = ()

    @property
    def levels(self) -> Array:
        return np.unique(np.asarray(self.values, dtype=float))


def require_within_limits(
    continuous: Mapping[str, Continuous], finite: Mapping[str, Finite], cost: float
) -> None:
    for name, variable in continuous.items():
        if not all(low < high for low, high in variable.ends):
            raise ValueError(f"the lower bound of {name} must lie below its upper bound")
    for name, listed in finite.items():
        levels = listed.levels
        if not len(levels) or np.any(levels != np.round(levels)) or np.ptp(levels) > _MAX_SPAN:
            raise ValueError(f"{name} must take whole numbers, which span at most {_MAX_SPAN:,}")
    entries = sum(prod(variable.shape) for variable in continuous.values())
    if entries > MAX_CONTINUOUS:
        raise PastLimit(
            f"quadrature over {', '.join(continuous)} has {entries:,} entries, "
            f"and the limit is {MAX_CONTINUOUS}"
        )
    digits = sum(prod(listed.shape) * np.log10(len(listed.levels)) for listed in finite.values())
    if digits > np.log10(MAX_STATES + 0.5):
        count = f"{round(10**digits):,}" if digits < 12 else f"over 1e{int(digits)}"
        raise PastLimit(
            f"enumerating {', '.join(finite)} takes {count} states, and the limit is {MAX_STATES:,}"
        )
    work = cost * 10**digits * _USUAL_POINTS[entries]
    if work > _MAX_WORK:
        raise PastLimit(
            f"integrating over {', '.join([*continuous, *finite])} would take about {work:.0g} operations, "
            f"and the limit is {_MAX_WORK:g}"
        )


OfPoints = Callable[[Points], Array]
Search = Callable[["Outer", Integrand, Array, float | None], Cubature]
"""Makes the cubature from its hints and its tolerance, after a search of its own for modes."""

_NEGLIGIBLE = 1e-30
_DROPPED_MASS = 1e-13


class Outer:
    """A point is a row x of the continuous entries, and a state: a number for all the finite entries."""

    def __init__(
        self,
        variables: Mapping[str, Continuous | Finite],
        log_joint: OfPoints,
        hints: Mapping[str, ArrayLike] | None,
        cost: float,
        tolerance: float | None,
        search: Search | None = None,
    ) -> None:
        self.continuous = {name: each for name, each in variables.items() if isinstance(each, Continuous)}
        self.finite = {name: each for name, each in variables.items() if isinstance(each, Finite)}
        require_within_limits(self.continuous, self.finite, cost)
        self.names, self.log_joint, self.cost = (*self.continuous, *self.finite), log_joint, cost
        self.variables = variables
        self.columns = _places(self.continuous)
        self.digits = _places(self.finite)
        self.levels = [each.levels for each in self.finite.values() for _ in np.ndindex(each.shape)]
        self.states = prod(map(len, self.levels))
        self.cubature = self._integrate(hints, tolerance, search) if self.continuous else None
        if self.cubature:
            self.log_mass, self.error = self.cubature.log_mass, self.cubature.error
        else:
            self.log_mass = logsumexp(self._only_table)
            self.error = np.float64(4 * EPS * (1 + abs(self.log_mass)))

    def before(self, name: str) -> tuple[str, ...]:
        return self.names[: self.names.index(name)]

    def _integrate(
        self, hints: Mapping[str, ArrayLike] | None, tolerance: float | None, search: Search | None
    ) -> Cubature:
        entries = [
            (name, index, each) for name, each in self.continuous.items() for index in np.ndindex(each.shape)
        ]
        integrand = Integrand(
            self.log_density,
            [entry_name(name, index) for name, index, _ in entries],
            [ends for each in self.continuous.values() for ends in each.ends],
            self.cost * self.states,
            [each.breaks for _, _, each in entries],
        )
        rows = self.rows(hints) if hints else np.zeros((0, len(entries)))
        return search(self, integrand, rows, tolerance) if search else Cubature(integrand, rows, tolerance)

    def rows(self, given: Mapping[str, ArrayLike]) -> Array:
        """The continuous entries of those variables that are given, which must be the first ones."""
        parts = [
            np.reshape(given[name], (-1, len(place))) for name, place in self.columns.items() if name in given
        ]
        return np.hstack(parts, dtype=float)

    def points(self, x: Array, states: Indices) -> dict[str, Array]:
        given = {
            name: x[:, place].reshape(-1, *self.continuous[name].shape)
            for name, place in self.columns.items()
        }
        return given | {name: values[states] for name, values in self._values.items()}

    @cached_property
    def _values(self) -> dict[str, Array]:
        """Each finite variable's value in every state."""
        if not self.finite:
            return {}
        digits = np.transpose(
            np.unravel_index(np.arange(self.states), [len(levels) for levels in self.levels])
        )
        return {
            name: each.levels[digits[:, self.digits[name]]].reshape(-1, *each.shape)
            for name, each in self.finite.items()
        }

    @np.errstate(all="ignore")
    def at_pairs(
        self, f: OfPoints, x: Array, pairs: Indices, cost: float, progress: Progress | None = None
    ) -> Array:
        """f at each row of x and each state, numbered row · states + state."""
        results = []
        for part in chunks(len(pairs), cost):
            rows, states = np.divmod(pairs[part], self.states)
            results.append(f(self.points(x[rows], states)))
            if progress:
                progress.advance(len(rows))
        return np.concatenate(results, dtype=float)

    def table(self, x: Array, f: OfPoints | None = None, progress: Progress | None = None) -> Array:
        """(rows, states): the log joint, or f."""
        pairs = np.arange(len(x) * self.states)
        return self.at_pairs(f or self.log_joint, x, pairs, self.cost, progress).reshape(len(x), self.states)

    def log_density(self, x: Array) -> Array:
        table = self.table(x)
        return logsumexp(table, axis=1) if self.finite else table[:, 0]

    @cached_property
    def _only_table(self) -> Array:
        """With no continuous variable, there is one row."""
        names = ", ".join(self.finite)
        table = self.table(np.zeros((1, 0)), progress=Progress(f"enumerating {names}"))
        for is_bad, error, trouble in (
            (table == np.inf, ImproperPosterior, "is improper: it has infinite mass"),
            (np.isnan(table), ValueError, "cannot be computed"),
        ):
            if is_bad.any():
                place = ", ".join(
                    f"{name} = {values[is_bad.argmax()]}" for name, values in self._values.items()
                )
                raise error(f"the posterior {trouble} at {place}")
        if table.max() == -np.inf:
            raise ValueError(f"the data is impossible at every value of {names}")
        return table

    def log_table(self, x: Array) -> Array:
        return self.table(x) if self.cubature else self._only_table

    def chances(self, x: Array) -> Array:
        """(rows, states): the probability of each state given each row."""
        return np.nan_to_num(softmax(self.log_table(x), axis=1)) if self.finite else np.ones((len(x), 1))

    def _averaged(self, f: OfPoints, cost: float, task: str) -> Callable[[Array], Array]:
        """The columns of f, averaged over the states at each row."""
        progress = Progress(task)
        if not self.finite:
            return lambda x: self.at_pairs(f, x, np.arange(len(x)), cost, progress)

        @np.errstate(all="ignore")
        def averaged(x: Array) -> Array:
            rows = []
            for row in x[:, None]:
                chances = self.chances(row)[0]
                used = np.flatnonzero(chances >= min(_NEGLIGIBLE, chances.max()))
                parts = [used[part] for part in chunks(len(used), cost)]
                rows.append(
                    sum(chances[part] @ self.at_pairs(f, row, part, cost, progress) for part in parts)
                )
            return np.array(rows)

        return averaged

    def mean(self, f: OfPoints, cost: float, task: str, *, may_jump: bool = False) -> Mean:
        """The means of columns (n, m) that are of order 1 where the mass is."""
        averaged = self._averaged(f, cost, task)
        if self.cubature:
            return self.cubature.mean(averaged, cost * self.states, may_jump=may_jump)
        (value,) = averaged(np.zeros((1, 0)))
        return Mean(
            value,
            self.error * (1 + np.abs(np.nan_to_num(value, posinf=0, neginf=0))),
            np.zeros((1, 0)),
            np.ones(1),
        )

    def rule(self, f: OfPoints, cost: float, task: str) -> tuple[Points, Array, float]:
        """Points and weights that resolve the means of columns between −1 and 1, and the error of those."""
        x, weights, error = np.zeros((1, 0)), np.ones(1), self.error
        if self.cubature:
            _, errors, x, weights = self.cubature.rule(self._averaged(f, cost, task), cost * self.states)
            error = errors.max()
        weights = (weights[:, None] * self.chances(x)).ravel()
        order = np.argsort(weights)
        kept = np.sort(order[np.cumsum(weights[order]) > max(_DROPPED_MASS, self.error / 10)])
        return (
            self.points(x[kept // self.states], kept % self.states),
            weights[kept] / weights[kept].sum(),
            error,
        )

    def draws(self, n: int, rng: np.random.Generator) -> Points:
        """A few draws, to learn the size of things."""
        if not self.cubature:
            return self.points(np.zeros((n, 0)), rng.choice(self.states, n, p=self._state_chances))
        x = self.cubature.from_normal(rng.standard_normal((n, self.cubature.size)))
        return self.points(x, np.array([rng.choice(self.states, p=row) for row in self.chances(x)]))

    @cached_property
    def _state_chances(self) -> Array:
        if self.cubature:
            return self.cubature.rule(self.chances, self.cost * self.states).value
        return self.chances(np.zeros((1, 0)))[0]

    def marginal(self, name: str) -> Scalar:
        if self.cubature and name in self.continuous:
            parts = np.array(
                [CubatureMarginal(self.cubature, axis) for axis in self.columns[name]], dtype=object
            )
            shape = self.continuous[name].shape
            return Entrywise(parts.reshape(shape)) if shape else parts[0]
        levels, values = self.finite[name].levels, self._values[name].reshape(self.states, -1)
        weights = [np.bincount((column - levels[0]).astype(int), self._state_chances) for column in values.T]
        return Categorical(np.reshape(weights, (*self.finite[name].shape, -1)), levels[0])


def _places(variables: Mapping[str, Continuous | Finite]) -> dict[str, range]:
    """Where each variable's entries lie, when all are put in a row."""
    stops = np.cumsum([0, *(prod(each.shape) for each in variables.values())])
    return {name: range(start, stop) for name, start, stop in zip(variables, stops, stops[1:], strict=False)}


def outer_conditional(outer: Outer, name: str) -> Conditional:
    kind, parents = _ContinuousEntries if name in outer.continuous else _FiniteEntries, outer.before(name)
    return Conditional(
        lambda **given: kind(outer, name, given), outer.variables[name].shape, kind.discrete, parents=parents
    )


@dataclass(frozen=True, eq=False)
class _OuterEntries(Distribution):
    """One variable, at n points of those before it."""

    _outer: Outer
    _name: str
    _given: Points

    @property
    def shape(self) -> Size:
        return self._outer.variables[self._name].shape

    def inverts(self, entries: int, *, has_parents: bool) -> bool:
        return True

    def sample(self, size: Size, rng: np.random.Generator) -> Array:
        return self.from_normal(rng.standard_normal(size))

    def _earlier_rows(self, n: int) -> Array:
        earlier = {name: x for name, x in self._given.items() if name in self._outer.continuous}
        return self._outer.rows(earlier) if earlier else np.zeros((n, 0))


class _ContinuousEntries(_OuterEntries):
    @property
    def _cubature(self) -> Cubature:
        assert self._outer.cubature
        return self._outer.cubature

    @property
    def _axes(self) -> range:
        return self._outer.columns[self._name]

    def _rows(self, values: Array) -> Array:
        return np.c_[self._earlier_rows(len(values)), np.reshape(values, (-1, len(self._axes)))]

    @np.errstate(all="ignore")
    def logpdf(self, values: Array) -> Array:
        """The last variable takes the true density less the others' shares, so the net's sum is exact."""
        x, cubature = self._rows(values), self._cubature
        low, high = np.transpose(cubature.integrand.ends[: x.shape[1]])
        inside = np.all((x >= low) & (x <= high) & np.isfinite(x), axis=1)
        x, result = x[inside], np.full(len(x), -np.inf)
        if not len(x):
            return result
        if x.shape[1] < cubature.size:
            result[inside] = sum(cubature.log_conditional(x[:, : axis + 1]) for axis in self._axes)
        else:
            shares = sum(cubature.log_conditional(x[:, : axis + 1]) for axis in range(self._axes.start))
            result[inside] = cubature.integrand.in_own_units(x) - cubature.log_mass - shares
        return np.where(np.isnan(result), -np.inf, result)

    def to_normal(self, values: Array, rng: np.random.Generator) -> Array:
        x = self._rows(values)
        return np.column_stack([self._cubature.score(x[:, : axis + 1], rng) for axis in self._axes])

    def from_normal(self, z: Array) -> Array:
        x = self._earlier_rows(len(z))
        for column in z.reshape(len(z), len(self._axes)).T:
            x = np.c_[x, self._cubature.from_score(x, column)]
        return x[:, self._axes].reshape(len(z), *self.shape)


class _FiniteEntries(_OuterEntries):
    """An entry's chances sit in a table with a row for each point and each state of the earlier entries."""

    discrete = True

    @property
    def _levels(self) -> Array:
        return self._outer.finite[self._name].levels

    def _digits(self, name: str, values: Array) -> tuple[Indices, Mask]:
        """Each entry's place among its levels, and whether all of a point's entries have one."""
        levels, flat = (
            self._outer.finite[name].levels,
            np.reshape(values, (-1, len(self._outer.digits[name]))),
        )
        digits = np.minimum(np.searchsorted(levels, flat), len(levels) - 1)
        return digits, np.all(levels[digits] == flat, axis=1)

    def _tables(self, n: int) -> Iterator[tuple[slice, Array, Indices]]:
        """For runs of points: log masses (rows, states from this variable on), and each point's row."""
        outer, earlier = self._outer, np.zeros(n, dtype=int)
        for name in outer.before(self._name)[len(outer.continuous) :]:
            for digit in self._digits(name, self._given[name])[0].T:
                earlier = earlier * len(outer.finite[name].levels) + digit
        x = self._earlier_rows(n)
        before = prod(len(levels) for levels in outer.levels[: outer.digits[self._name].start])
        for part in in_chunks(n, outer.states) if outer.cubature else [slice(n)]:
            table = outer.log_table(x[part])
            rows = earlier[part] + before * np.arange(len(table))
            yield part, table.reshape(len(table) * before, -1), rows

    def _chances(self, table: Array, entry: int) -> Array:
        """(rows and states of this variable's earlier entries, levels)"""
        count = len(self._levels)
        logs = logsumexp(table.reshape(len(table) * count**entry, count, -1), axis=2)
        return np.nan_to_num(np.exp(logs - logsumexp(logs, axis=1, keepdims=True)))

    @np.errstate(all="ignore")
    def logpdf(self, values: Array) -> Array:
        digits, is_valid = self._digits(self._name, values)
        count, result = len(self._levels), np.empty(len(digits))
        states = digits @ count ** np.arange(digits.shape[1])[::-1]
        for part, table, rows in self._tables(len(digits)):
            logs = logsumexp(table.reshape(len(table), count ** digits.shape[1], -1), axis=2)
            result[part] = logs[rows, states[part]] - logsumexp(logs, axis=1)[rows]
        return np.where(is_valid & ~np.isnan(result), result, -np.inf)

    @np.errstate(all="ignore")
    def to_normal(self, values: Array, rng: np.random.Generator) -> Array:
        digits, is_valid = self._digits(self._name, values)
        z, spread = np.empty(digits.shape), rng.random(digits.shape)
        for part, table, rows in self._tables(len(digits)):
            for entry, digit in enumerate(digits[part].T):
                chances, share = self._chances(table, entry), spread[part, entry]
                own = chances[rows, digit]
                is_possible = np.any(table.reshape(*chances.shape, -1) > -np.inf, axis=2)
                below = np.cumsum(chances, axis=1)[rows, digit] - (1 - share) * own
                above = np.cumsum(chances[:, ::-1], axis=1)[rows, -1 - digit] - share * own
                z[part, entry] = np.where(is_possible[rows, digit], from_tails(below, above), np.nan)
                rows = rows * len(self._levels) + digit
        return np.where(is_valid[:, None], z, np.nan)

    @np.errstate(all="ignore")
    def from_normal(self, z: Array) -> Array:
        z = z.reshape(len(z), prod(self.shape))
        count, digits = len(self._levels), np.empty(z.shape, dtype=int)
        shares = np.clip(ndtr(z), 1e-9, 1 - 1e-9)
        for part, table, rows in self._tables(len(z)):
            for entry in range(z.shape[1]):
                sums = np.minimum(np.cumsum(self._chances(table, entry), axis=1), 1)
                # Adding its number to each row lets one search serve them all.
                found = np.searchsorted(
                    (sums + np.arange(len(sums))[:, None]).ravel(), rows + shares[part, entry]
                )
                digits[part, entry] = np.clip(found - rows * count, 0, count - 1)
                rows = rows * count + digits[part, entry]
        return self._levels[digits].reshape(len(z), *self.shape)
