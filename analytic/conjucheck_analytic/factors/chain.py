"""A joint distribution as an ordered chain of factors, such as p(lam)·p(mu | lam)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from conjucheck_arguments import Array

Points = Mapping[str, Array]
"""A batch of n points: each variable's values, stacked along the first axis."""


class Factor(Protocol):
    """One variable's distribution. `given` holds the same n points of the earlier variables."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one value."""

    @property
    def discrete(self) -> bool: ...

    def logpdf(self, values: Array, given: Points) -> Array:
        """Shape (n,); −inf outside the support."""

    def sample(self, n: int, rng: np.random.Generator, given: Points) -> Array:
        """Shape (n, *shape)."""

    def scores(self, values: Array, rng: np.random.Generator, given: Points) -> Array:
        """Shape (n, k): independent N(0, 1) if the values are right, and NaN outside the support.

        `rng` spreads a discrete value, or one that rounding pinned to a boundary, over its cell.
        """

    @property
    def entries(self) -> list[tuple[int, ...]]:
        """For each of the k scores, the index of the entry that it stands for."""


@dataclass(frozen=True)
class Chain:
    factors: Mapping[str, Factor]

    def logpdf(self, points: Points) -> Array:
        return np.sum([factor.logpdf(points[name], points) for name, factor in self.factors.items()], axis=0)

    def sample(self, n: int, rng: np.random.Generator) -> dict[str, Array]:
        points: dict[str, Array] = {}
        for name, factor in self.factors.items():
            points[name] = factor.sample(n, rng, points)
        return points

    def scores(self, points: Points, rng: np.random.Generator) -> dict[str, Array]:
        return {name: factor.scores(points[name], rng, points) for name, factor in self.factors.items()}


def entry_name(variable: str, index: tuple[int, ...], labels: list[str] | None = None) -> str:
    """`mu`, `w[3]`, `w[bmi]` or `Lambda[0,1]`."""
    if not index:
        return variable
    return f"{variable}[{','.join(labels[i] if labels else str(i) for i in index)}]"
