"""The outer variables as conditionals of a net, each entry given all those before it."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

import numpy as np
from scipy.special import logsumexp, ndtr

from conjucheck_analytic.distributions.base import Distribution, Size
from conjucheck_analytic.distributions.bayes_net import Conditional, Points
from conjucheck_analytic.layered.outer import Outer
from conjucheck_analytic.numerics.chunks import in_chunks
from conjucheck_analytic.numerics.special import from_tails
from conjucheck_analytic.quadrature.cubature import Cubature
from conjucheck_analytic.quadrature.polynomials import Indices, Mask
from conjucheck_arguments import Array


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
