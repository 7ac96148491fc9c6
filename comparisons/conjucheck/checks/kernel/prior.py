"""Chains that start at draws from the prior, each with data of its own (Geweke 2004).

The parameters that made a data set are an exact draw from its posterior, so no exact answer is needed.
"""

from collections.abc import Callable, Collection
from itertools import chain, islice, zip_longest
from typing import Any

import numpy as np
from scipy import special

from conjucheck.checks.kernel.starts import KernelFault, Row, Starts
from conjucheck.pymc_bridge.density import count_of, join, take
from conjucheck.pymc_bridge.model import is_discrete
from conjucheck.pymc_bridge.simulation import NoPriorDraws, Simulation
from conjucheck_analytic.factors.chain import Points, entry_name
from conjucheck_arguments import Array

_REFERENCE = 2_000
_LEVELS = special.ndtr(np.linspace(-3, 3, 61))
_DIGITS = 1e8
"""Data this many times the size of the model's own, or of their spread, lose half their digits."""
_LEAST_USABLE = 0.005
_CONDITIONAL_VALUES = 1_000
"""Entries with a conditional score, times the values in a state. Each such score reads them four times."""
_MOST_CONDITIONAL = 12
_NUDGE = 1e-4
_FARTHEST = 4.0


class PriorStarts(Starts):
    """The rows are ranks in the prior, scores in the full conditionals, and log densities.

    Where the data say much, ranks in the prior hardly change, and a wrong spread does not show in them.
    """

    origin = "the prior, with fresh data for each chain"

    def __init__(self, model: Any, seed: np.random.SeedSequence) -> None:
        self._simulation = simulation = Simulation(model)
        self.observed = [rv.name for rv in model.observed_RVs]
        self.discrete = [rv.name for rv in model.basic_RVs if is_discrete(rv)]
        self.labels = {}
        self._sizes = {name: np.abs(data).max(initial=1) for name, data in simulation.data().items()}
        self._drawn = self._kept = 0
        rng = np.random.default_rng(seed)
        example = simulation.draws(1, rng)
        self.values_per_chain = sum(values.size for values in example.values())
        self.shapes = {rv.name: example[rv.name].shape[1:] for rv in model.free_RVs}
        reference = self.draw(int(np.clip(5e6 // self.values_per_chain, 100, _REFERENCE)), rng)

        self._entries = [(name, index) for name, shape in self.shapes.items() for index in np.ndindex(shape)]
        self._ranks = [_ranker(reference[name][:, *index]) for name, index in self._entries]
        self._positive = {name for name in self.shapes if (reference[name] >= 0).all()}
        self._near_zero = {name for name in self.shapes if _is_tiny(reference[name], 1e-20).any()}
        # No entry of a simplex can move on its own.
        alone = [
            name
            for name in self.shapes
            if name not in self.discrete
            and simulation.is_possible(name, {**reference, name: reference[name] * 0.99}).any()
        ]
        self._nudged = self._in_turn(alone)
        self.independent = len(self._entries)
        self.rows = [Row(entry_name(*entry), entry[0], "prior sd") for entry in self._entries]
        self.rows += [Row(f"{entry_name(*entry)} given the rest", entry[0]) for entry in self._nudged]
        self.rows += [Row(f"the log likelihood of {name}") for name in self.observed]
        self.rows += [Row("the log density")]

    def draw(self, n: int, rng: np.random.Generator) -> Points:
        """Leaving out data sets for what they are keeps the parameters of the others exact draws."""
        batches: list[Points] = []
        while (lacking := n - sum(map(count_of, batches))) > 0:
            drawn = self._simulation.draws(min(n, max(100, 4 * lacking)), rng)
            batches.append(take(drawn, self._usable(drawn)))
            self._drawn, self._kept = self._drawn + count_of(drawn), self._kept + count_of(batches[-1])
            if self._kept < _LEAST_USABLE * (self._drawn - _REFERENCE):
                raise NoPriorDraws(
                    "nearly all the data that this prior gives are too extreme for floating point. "
                    "Check the kernel under a narrower prior"
                )
        return take(join(batches), slice(n))

    def require_support(self, state: Points) -> None:
        """Parents come first, so an index is known to be in range before it is used."""
        for name in [*self.shapes, *self.observed]:
            impossible = ~self._simulation.is_possible(name, state)
            parents = self._simulation.depends_on[name]
            for each in parents if name in self.shapes and impossible.any() else ():
                impossible &= ~self._rounded_to_edge(each, state[each])
            if count := np.count_nonzero(impossible):
                first, blamed = impossible.argmax(), [name] if name in self.shapes else parents[:-1]
                what = (
                    "is outside the support" if name in self.shapes else f"makes the data {name} impossible"
                )
                shown = np.array2string(state[blamed[0]][first], precision=6, threshold=9, separator=", ")
                raise KernelFault(
                    f"{' or '.join(blamed)} {what} in {count:,} of {len(impossible):,} chains; "
                    f"in chain {first}, {blamed[0]} is {' '.join(shown.split()).removesuffix('.')}"
                )

    @np.errstate(all="ignore")
    def scores(self, state: Points, wanted: Collection[int] | None = None) -> Array:
        terms = {name: self._simulation.log_term(name, state) for name in self._simulation.depends_on}
        rows = [
            rank(state[name][:, *at]) for rank, (name, at) in zip(self._ranks, self._entries, strict=True)
        ]
        for name, index in self._nudged:
            is_wanted = wanted is None or len(rows) in wanted
            rows.append(self._conditional_score(name, index, state, terms) if is_wanted else rows[0])
        return np.array([*rows, *(terms[name] for name in self.observed), sum(terms.values())])

    @np.errstate(all="ignore")
    def forgotten(self, start: Points, end: Points) -> Array:
        """If k Gaussian entries forget a share r of their start, the log density changes by √(2kr)."""
        terms = {name: self._simulation.log_term(name, start) for name in self._simulation.depends_on}
        shares = {}
        for name, shape in self.shapes.items():
            change = np.nan_to_num(self._change(name, end[name], start, terms), nan=0)
            shares[name] = min(np.minimum(change**2 / (2 * np.prod(shape)), 5).mean(), 1)
        return np.array([shares.get(row.variable, max(shares.values())) for row in self.rows])

    def notes(self) -> list[str]:
        if (share := 1 - self._kept / self._drawn) < 0.005:
            return []
        return [
            f"{share:.0%} of the simulated data sets were too extreme for floating point, and were redrawn."
        ]

    def _in_turn(self, names: list[str]) -> list[tuple[str, tuple[int, ...]]]:
        """An entry of each variable, and then further ones as far as the cost allows."""
        turns = zip_longest(*([entry for entry in self._entries if entry[0] == name] for name in names))
        count = max(len(names), min(_MOST_CONDITIONAL, _CONDITIONAL_VALUES // self.values_per_chain))
        return list(islice(filter(None, chain(*turns)), count))

    def _change(self, name: str, values: Array, state: Points, terms: Points) -> Array:
        """Of the log density, when one variable takes other values."""
        moved = {**state, name: values}
        blanket = [term for term, parents in self._simulation.depends_on.items() if name in parents]
        return np.sum([self._simulation.log_term(term, moved) - terms[term] for term in blanket], axis=0)

    def _conditional_score(self, name: str, index: tuple[int, ...], state: Points, terms: Points) -> Array:
        """The z of the Gaussian with the full conditional's slope and curvature; in logs, if positive.

        Any function of the state makes a valid probe, so a poor fit costs only power.
        """
        value, changes = state[name][:, *index], []
        for nudge in (_NUDGE, -_NUDGE):
            moved = state[name].astype(float)
            if name in self._positive:
                moved[:, *index] *= np.exp(nudge)
            else:
                moved[:, *index] += nudge * np.maximum(np.abs(value), np.abs(value).clip(1e-2, 1) ** 0.5)
            changes.append(self._change(name, moved, state, terms) + nudge * (name in self._positive))
        up, down = changes
        z = (down - up) / (2 * np.sqrt(-(up + down)))
        return np.where(np.isfinite(z) & ~_is_tiny(value, 1e-100), z.clip(-_FARTHEST, _FARTHEST), 0)

    @np.errstate(all="ignore")
    def _usable(self, drawn: Points) -> np.ndarray:
        n = count_of(drawn)
        usable = np.all([np.isfinite(each.reshape(n, -1)).all(axis=1) for each in drawn.values()], axis=0)
        for name in self.observed:
            data = drawn[name].reshape(n, -1)
            size = np.abs(data).max(axis=1, initial=0)
            usable &= (size < _DIGITS * self._sizes[name]) & np.isfinite(
                self._simulation.log_term(name, drawn)
            )
            if name not in self.discrete and data.shape[1] > 1:
                usable &= _DIGITS * np.ptp(data, axis=1) > size
        return usable

    def _rounded_to_edge(self, name: str, values: Array) -> np.ndarray:
        """Right draws of a Beta round to 1, and those of a vague Gamma to 0."""
        on_edge = (values == 1) | (values == 0) & (name in self._near_zero)
        return on_edge.reshape(len(values), -1).any(axis=1) & (name not in self.discrete)


def _is_tiny(values: Array, limit: float) -> np.ndarray:
    return np.abs(values) < limit


def _ranker(reference: Array) -> Callable[[Array], Array]:
    """The normal score of a value's rank among draws that take no other part in the test."""
    ordered = np.sort(reference)
    knots = np.unique(ordered[(_LEVELS * len(ordered)).astype(np.intp)])
    ranks = sum(np.searchsorted(ordered, knots, side) for side in ("left", "right"))  # type: ignore[call-overload]
    scores = special.ndtri(ranks / (2 * len(ordered)))
    if reference.dtype.kind != "f" or ordered[0] < 0:
        return lambda values: np.interp(values, knots, scores)
    # Under a vague prior, neighbouring knots lie orders of magnitude apart.
    return lambda values: np.interp(np.log(values + 1e-300), np.log(knots + 1e-300), scores)
