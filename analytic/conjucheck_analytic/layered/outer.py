"""The posterior of the outer variables: quadrature over the continuous ones of a sum over the finite ones."""

from collections.abc import Callable, Mapping
from functools import cached_property
from math import prod

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp, softmax

from conjucheck_analytic.distributions.bayes_net import Points, entry_name
from conjucheck_analytic.distributions.counts import Categorical
from conjucheck_analytic.distributions.entrywise import Entrywise
from conjucheck_analytic.distributions.integrated import CubatureMarginal
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.layered.variables import Continuous, Finite, require_within_limits
from conjucheck_analytic.numerics.chunks import chunks
from conjucheck_analytic.numerics.progress import Progress
from conjucheck_analytic.quadrature.cubature import Cubature, Mean
from conjucheck_analytic.quadrature.integrand import ImproperPosterior, Integrand
from conjucheck_analytic.quadrature.polynomials import Indices
from conjucheck_arguments import EPS, Array

OfPoints = Callable[[Points], Array]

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
        self.cubature = self._integrate(hints) if self.continuous else None
        if self.cubature:
            self.log_mass, self.error = self.cubature.log_mass, self.cubature.error
        else:
            self.log_mass = logsumexp(self._only_table)
            self.error = 4 * EPS * (1 + abs(self.log_mass))

    def before(self, name: str) -> tuple[str, ...]:
        return self.names[: self.names.index(name)]

    def _integrate(self, hints: Mapping[str, ArrayLike] | None) -> Cubature:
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
        return Cubature(integrand, self.rows(hints) if hints else np.zeros((0, len(entries))))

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
