"""Where chains start, and the numbers by which their states are compared."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from conjucheck_analytic.distributions.base import Labels
from conjucheck_analytic.distributions.bayes_net import Points, entry_name
from conjucheck_arguments import Array


class KernelFault(Exception):
    """The step gave no usable state, which is a fail rather than bad input."""


class Row(NamedTuple):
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
    rows: list[Row]
    independent: int
    """How many of the first rows cover each entry once."""
    observed: Collection[str] = ()
    values_per_chain: int
    is_array = False
    """Whether the step takes the state's one array, and no dict."""
    labels: dict[str, Labels]

    @abstractmethod
    def draw(self, n: int, rng: np.random.Generator) -> Points:
        """The states of n independent chains."""

    @abstractmethod
    def require_support(self, state: Points) -> None:
        """Raises a KernelFault."""

    @abstractmethod
    def scores(self, state: Points, wanted: Collection[int] | None = None) -> Array:
        """(row, chain). The same function of every state. Rows that are not `wanted` may hold anything."""

    def variables(self, state: Points) -> Points:
        """The free variables, in their own units."""
        return {name: state[name] for name in self.shapes}

    @abstractmethod
    def forgotten(self, start: Points, end: Points) -> Array:
        """For each row, how much of its start a chain has lost, where the scores cannot show that."""

    def entry(self, variable: str, index: tuple[int, ...]) -> str:
        return entry_name(variable, index, self.labels.get(variable))

    def notes(self) -> list[str]:
        return []
