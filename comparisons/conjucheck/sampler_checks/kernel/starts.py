"""Where chains start, and the numbers by which their states are compared."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from conjucheck.claims import as_net
from conjucheck.sampler_checks.draws import variables_of
from conjucheck.sampler_checks.judge.scores import ScoredDraws, score_draws
from conjucheck_analytic.distributions.base import Labels
from conjucheck_analytic.distributions.bayes_net import Points, entry_name
from conjucheck_analytic.distributions.jointly import sampling_error
from conjucheck_analytic.numerics.special import TINY
from conjucheck_arguments import Array

if TYPE_CHECKING:
    from conjucheck.sampling.target import Target

_REMEMBERED, _REMEMBERED_VALUES = 10, 10_000_000
"""The most states, and values in them, that are kept to hold a derived answer against."""


class ScoreRow(NamedTuple):
    """What one row of scores stands for."""

    name: str
    variable: str = ""
    """Empty for a log density. Any other row is on the scale of a standard normal."""
    place: tuple[int, ...] = ()
    """The index of its entry in the variable."""
    unit: str = "sd"


class Starts(ABC):
    """A distribution of states that a right kernel leaves unchanged."""

    origin: str
    shapes: dict[str, tuple[int, ...]]
    """Of the variables that the step moves."""
    discrete: Collection[str]
    rows: list[ScoreRow]
    independent: int
    """How many of the first rows cover each entry once."""
    error = 0.0
    """Of the distribution from which they are drawn."""
    observed: Collection[str] = ()
    values_per_chain: int
    is_array = False
    """Whether the user is handed the state's one array, and no dict."""
    labels: dict[str, Labels]
    reached: Sequence[Points] = ()
    """The latest states to which a step has led, in the model's variables."""

    @abstractmethod
    def draw(self, n: int, rng: np.random.Generator) -> Points:
        """The states of n independent chains."""

    @abstractmethod
    def require_support(self, state: Points) -> None:
        """Raises UnusableDraws for a state that is impossible."""

    @abstractmethod
    def scores(self, state: Points, wanted: Collection[int] | None = None) -> Array:
        """(row, chain). The same function of every state. Rows that are not `wanted` may hold anything."""

    def variables(self, state: Points) -> Points:
        """The free variables, in their own units."""
        return {name: state[name] for name in self.shapes}

    @abstractmethod
    def decorrelation(self, start: Points, end: Points) -> Array:
        """For each row, one less the correlation of end with start, where the scores understate it."""

    def entry(self, variable: str, index: tuple[int, ...]) -> str:
        return entry_name(variable, index, self.labels.get(variable))

    def notes(self) -> list[str]:
        return []


class PosteriorStarts(Starts):
    """Exact draws of a posterior. The rows are the judge's normal scores, and then the log density."""

    origin = "exact draws"

    def __init__(self, exact: Any, seed: np.random.SeedSequence) -> None:
        self._net, self._seed = as_net(exact), seed
        self.labels = getattr(exact, "labels", {})
        example = self._net.sample(1, np.random.default_rng(0))
        one_draw = {name: values[None] for name, values in example.items()}
        self._variables = variables_of(self._net, exact, one_draw, self.labels)
        self.shapes = {each.name: each.shape for each in self._variables}
        self.discrete = [each.name for each in self._variables if each.discrete]
        self.values_per_chain = sum(values.size for values in example.values())
        self._example = self._score(example)
        self.rows = [
            ScoreRow(each.name, each.variable.name, each.place) for each in self._example.coordinates
        ]
        self.rows.append(ScoreRow("the log density"))
        self.independent, self.error = self._example.independent, sampling_error(self._net)

    def draw(self, n: int, rng: np.random.Generator) -> Points:
        return self._net.typed(self._net.sample(n, rng))

    def require_support(self, state: Points) -> None:
        room = np.clip(_REMEMBERED_VALUES // sum(values.size for values in state.values()), 1, _REMEMBERED)
        self.reached = [self.variables(state), *self.reached][:room]
        # The density is the quicker to find, and the scores know a value that only rounding put on an edge.
        if not np.isfinite(self._log_density(state)).all():
            self._score(self.variables(state))

    def scores(self, state: Points, wanted: Collection[int] | None = None) -> Array:
        return np.vstack([self._score(self.variables(state)).scores[..., 0], self._log_density(state)])

    def decorrelation(self, start: Points, end: Points) -> Array:
        """Most of a discrete entry's score is the random place in its step, which stays. Its value tells."""
        shares, before, after = {}, self.variables(start), self.variables(end)
        for name in self.discrete:
            square = np.square(after[name] - before[name], dtype=float).mean(axis=0)
            fresh = before[name].var(axis=0) + after[name].var(axis=0)
            shares[name] = square / np.maximum(fresh, square + TINY)
        return np.array(
            [shares[row.variable][row.place] if row.variable in shares else 0 for row in self.rows]
        )

    def as_draws(self, states: Sequence[Points], scores: Sequence[Array]) -> ScoredDraws:
        """States and their scores, as the judge takes them: as the successive draws of each chain."""
        points = [self.variables(state) for state in states]
        values = {name: np.stack([at[name] for at in points], axis=1, dtype=float) for name in self.shapes}
        stacked = np.stack([each[:-1] for each in scores], axis=2, dtype=np.float32)
        return replace(self._example.with_draws(values, stacked), numbered=False)

    def _score(self, points: Points) -> ScoredDraws:
        variables = [
            replace(each, values=points[each.name][:, None].astype(float)) for each in self._variables
        ]
        # The same random numbers each time, so a discrete value that stays keeps its score.
        return score_draws(self._net, variables, np.random.default_rng(self._seed))

    @np.errstate(all="ignore")
    def _log_density(self, state: Points) -> Array:
        return self._net.logpdf({name: each.astype(float) for name, each in self.variables(state).items()})


class TargetStarts(PosteriorStarts):
    """The step moves positions in unconstrained space, which are judged in the model's own variables."""

    is_array = True

    def __init__(self, target: "Target", seed: np.random.SeedSequence) -> None:
        self._target = target
        super().__init__(target.exact(), seed)

    def draw(self, n: int, rng: np.random.Generator) -> Points:
        return {"x": self._target.sample(n, rng)}

    @np.errstate(all="ignore")
    def variables(self, state: Points) -> Points:
        return super().variables(self._target.constrain(state["x"]))
