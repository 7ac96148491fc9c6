"""What is judged: draws in the user's units, beside their normal scores."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from conjucheck.sampler_checks.judge.probes import Scores
from conjucheck.sampler_checks.judge.rounding import Rounding, find_rounding
from conjucheck.sampler_checks.judge.weights import Weights
from conjucheck_analytic.distributions.base import Labels
from conjucheck_analytic.distributions.bayes_net import entry_name
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_arguments import Array

Index = tuple[int, ...]

_EXACT_DRAWS = 20_000
_EXACT_VALUES = 2_000_000


@dataclass(frozen=True, eq=False)
class VariableDraws:
    name: str
    values: Array
    """(chain, draw, *shape)"""
    discrete: bool
    marginal: Scalar | None = None
    """The exact distribution of each entry on its own, where it is known."""
    labels: Labels = None

    @property
    def shape(self) -> Index:
        return self.values.shape[2:]

    @cached_property
    def rounding(self) -> Rounding | None:
        return None if self.discrete else find_rounding(self.values)

    def as_stored(self, values: Array) -> Array:
        """Other values, rounded as these were."""
        return self.rounding(values) if self.rounding else values

    def column(self, index: Index) -> Array:
        return entry_of(self.values, index)

    def entry(self, index: Index) -> str:
        return entry_name(self.name, index, self.labels)


class Coordinate(NamedTuple):
    """What one row of scores stands for."""

    variable: VariableDraws
    place: Index
    given: tuple[str, ...] = ()
    """What the entry is conditioned on: variables, and "other entries" of its own."""

    @property
    def entry(self) -> str:
        return self.variable.entry(self.place)

    @property
    def name(self) -> str:
        return f"{self.entry} given {' and '.join(self.given)}" if self.given else self.entry

    @property
    def marginal(self) -> Any:
        return self.variable.marginal and self.variable.marginal.entry(self.place)

    @property
    def in_own_units(self) -> bool:
        """Whether figures of the values describe the scores. Those of an angle a turn away do not."""
        if self.given or self.marginal is None or self.variable.rounding:
            return not self.given
        ends, (low, high) = np.array([self.column.min(), self.column.max()]), self.marginal.support()
        return bool(
            low <= ends[0] and ends[1] <= high and np.all(np.abs(self.marginal.cdf(ends) - 0.5) <= 0.5)
        )

    @property
    def column(self) -> Array:
        return self.variable.column(self.place)


@dataclass(frozen=True)
class ScoredDraws:
    variables: list[VariableDraws]
    coordinates: list[Coordinate]
    scores: Scores
    """(coordinate, chain, draw)"""
    independent: int
    """How many of the first coordinates are independent if the draws are right."""
    sample_exact: Callable[[int], Mapping[str, Array]]
    title: str = "the exact posterior"
    control: Scores | None = None
    """Scores of exact draws before and after rounding like these draws': (2, coordinate, 1, draw)."""
    notes: tuple[str, ...] = ()
    weights: Weights | None = None
    numbered: bool = True
    """Whether the user could look a draw up by its place in its chain."""

    @property
    def is_nested(self) -> bool:
        """Whether the draws are in the order of nested sampling, which is no chain's."""
        return self.weights is not None and self.weights.shrinkage is not None

    def rearranged(self, change: Callable[[Any], Any], note: str) -> "ScoredDraws":
        """`change` moves the draws of an array (chain, draw, ...) to other chains."""
        changed = {variable: replace(variable, values=change(variable.values)) for variable in self.variables}
        return replace(
            self,
            variables=list(changed.values()),
            coordinates=[each._replace(variable=changed[each.variable]) for each in self.coordinates],
            scores=np.stack([change(row) for row in self.scores]),
            notes=(*self.notes, note),
        )

    @cached_property
    def _exact_draws(self) -> Mapping[str, Array]:
        return self.sample_exact(exact_sample_size(len(self.coordinates)))

    def exact_column(self, variable: VariableDraws, index: Index) -> Array:
        """Exact draws of one entry, made on first use. They describe a fault or excuse it, and find none."""
        return entry_of(self._exact_draws[variable.name], index)

    def drawn_figure(self, coordinate: Coordinate, method: str, *arguments: ArrayLike) -> Any:
        """An entry's "mean", "std" or "ppf" in the draws."""
        return sample_figure(coordinate.column, method, *arguments, weights=self.weights)

    def exact_figure(self, coordinate: Coordinate, method: str, *arguments: ArrayLike) -> Any:
        """An entry's "mean", "std" or "ppf": from its marginal, or failing that from exact draws."""
        if coordinate.marginal is None:
            return sample_figure(self.exact_column(*coordinate[:2]), method, *arguments)
        return np.asarray(getattr(coordinate.marginal, method)(*arguments), dtype=float).tolist()


def exact_sample_size(coordinates: int) -> int:
    return min(_EXACT_DRAWS, max(2_000, _EXACT_VALUES // coordinates))


def entry_of(values: Any, index: Index) -> Array:
    """One entry of every draw."""
    return values[..., *index]


def sample_figure(values: Array, method: str, *arguments: Any, weights: Weights | None = None) -> Any:
    shares = weights.shares if weights else None
    with np.errstate(all="ignore"):
        if method == "ppf":
            rule: Any = "inverted_cdf" if weights else "linear"
            return np.quantile(values, arguments[0], weights=shares, method=rule).astype(float).tolist()
        mean = np.average(values, weights=shares)
        return float(mean if method == "mean" else np.sqrt(np.average((values - mean) ** 2, weights=shares)))
