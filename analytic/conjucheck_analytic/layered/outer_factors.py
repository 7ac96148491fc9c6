"""The outer variables as factors of a chain, each entry given all those before it."""

from abc import abstractmethod
from collections.abc import Iterator
from math import prod

import numpy as np
from scipy.special import logsumexp, ndtr

from conjucheck_analytic.distributions.bayes_net import Conditional, Points
from conjucheck_analytic.distributions.scores import from_tails
from conjucheck_analytic.layered.outer import Outer
from conjucheck_analytic.quadrature.cubature import Cubature
from conjucheck_analytic.quadrature.polynomials import Indices, Mask
from conjucheck_arguments import Array

_VALUES_AT_ONCE = 2**20


class _OuterFactor(Conditional):
    def __init__(self, outer: Outer, name: str) -> None:
        self._outer, self._name = outer, name
        self.shape = (outer.continuous | outer.finite)[name].shape
        self.parents = outer.names[: outer.names.index(name)]

    @abstractmethod
    def from_normal(self, z: Array, rng: np.random.Generator, given: Points) -> Array: ...

    def sample(self, n: int, rng: np.random.Generator, given: Points) -> Array:
        return self.from_normal(rng.standard_normal((n, len(self.entries))), rng, given)

    def _earlier_rows(self, n: int, given: Points) -> Array:
        earlier = {name: given[name] for name in self.parents if name in self._outer.continuous}
        return self._outer.rows(earlier) if earlier else np.zeros((n, 0))


class ContinuousFactor(_OuterFactor):
    def __init__(self, outer: Outer, cubature: Cubature, name: str) -> None:
        super().__init__(outer, name)
        self._cubature, self._axes = cubature, outer.columns[name]

    def _rows(self, values: Array, given: Points) -> Array:
        return np.c_[self._earlier_rows(len(values), given), np.reshape(values, (-1, len(self._axes)))]

    @np.errstate(all="ignore")
    def logpdf(self, values: Array, given: Points) -> Array:
        """The last variable takes the true density less the others' shares, so the chain's sum is exact."""
        x, cubature = self._rows(values, given), self._cubature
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

    def to_normal(self, values: Array, rng: np.random.Generator, given: Points) -> Array:
        x = self._rows(values, given)
        return np.column_stack([self._cubature.score(x[:, : axis + 1], rng) for axis in self._axes])

    def from_normal(self, z: Array, rng: np.random.Generator, given: Points) -> Array:
        x = self._earlier_rows(len(z), given)
        for column in z.T:
            x = np.c_[x, self._cubature.from_score(x, column)]
        return x[:, self._axes].reshape(len(z), *self.shape)


class FiniteFactor(_OuterFactor):
    """An entry's chances sit in a table with a row for each point and each state of the earlier entries."""

    discrete = True

    def __init__(self, outer: Outer, name: str) -> None:
        super().__init__(outer, name)
        self._levels = outer.finite[name].levels
        self._before = prod(len(levels) for levels in outer.levels[: outer.digits[name].start])

    def _digits(self, name: str, values: Array) -> tuple[Indices, Mask]:
        """Each entry's place among its levels, and whether all of a point's entries have one."""
        levels, flat = (
            self._outer.finite[name].levels,
            np.reshape(values, (-1, len(self._outer.digits[name]))),
        )
        digits = np.minimum(np.searchsorted(levels, flat), len(levels) - 1)
        return digits, np.all(levels[digits] == flat, axis=1)

    def _tables(self, n: int, given: Points) -> Iterator[tuple[slice, Array, Indices]]:
        """For runs of points: log masses (rows, states from this variable on), and each point's row."""
        outer, earlier = self._outer, np.zeros(n, dtype=int)
        for name in self.parents[len(outer.continuous) :]:
            for digit in self._digits(name, given[name])[0].T:
                earlier = earlier * len(outer.finite[name].levels) + digit
        x = self._earlier_rows(n, given)
        step = max(_VALUES_AT_ONCE // outer.states if outer.cubature else n, 1)
        for part in (slice(start, start + step) for start in range(0, n, step)):
            table = outer.log_table(x[part])
            rows = earlier[part] + self._before * np.arange(len(table))
            yield part, table.reshape(len(table) * self._before, -1), rows

    def _chances(self, table: Array, entry: int) -> Array:
        """(rows and states of this variable's earlier entries, levels)"""
        count = len(self._levels)
        logs = logsumexp(table.reshape(len(table) * count**entry, count, -1), axis=2)
        return np.nan_to_num(np.exp(logs - logsumexp(logs, axis=1, keepdims=True)))

    @np.errstate(all="ignore")
    def logpdf(self, values: Array, given: Points) -> Array:
        digits, is_valid = self._digits(self._name, values)
        count, result = len(self._levels), np.empty(len(digits))
        states = digits @ count ** np.arange(digits.shape[1])[::-1]
        for part, table, rows in self._tables(len(digits), given):
            logs = logsumexp(table.reshape(len(table), count ** digits.shape[1], -1), axis=2)
            result[part] = logs[rows, states[part]] - logsumexp(logs, axis=1)[rows]
        return np.where(is_valid & ~np.isnan(result), result, -np.inf)

    @np.errstate(all="ignore")
    def to_normal(self, values: Array, rng: np.random.Generator, given: Points) -> Array:
        digits, is_valid = self._digits(self._name, values)
        z, spread = np.empty(digits.shape), rng.random(digits.shape)
        for part, table, rows in self._tables(len(digits), given):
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
    def from_normal(self, z: Array, rng: np.random.Generator, given: Points) -> Array:
        count, digits = len(self._levels), np.empty(z.shape, dtype=int)
        shares = np.clip(ndtr(z), 1e-9, 1 - 1e-9)
        for part, table, rows in self._tables(len(z), given):
            for entry in range(z.shape[1]):
                sums = np.minimum(np.cumsum(self._chances(table, entry), axis=1), 1)
                # Adding its number to each row lets one search serve them all.
                found = np.searchsorted(
                    (sums + np.arange(len(sums))[:, None]).ravel(), rows + shares[part, entry]
                )
                digits[part, entry] = np.clip(found - rows * count, 0, count - 1)
                rows = rows * count + digits[part, entry]
        return self._levels[digits].reshape(len(z), *self.shape)
