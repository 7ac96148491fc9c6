"""Variables of a net that have a distribution together, but none that is known one after another."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from conjucheck_analytic.distributions.base import Constraint, Size
from conjucheck_analytic.distributions.bayes_net import BayesNet, Conditional, Points
from conjucheck_analytic.distributions.gaussian import Stacking
from conjucheck_analytic.distributions.weighted import Weighted
from conjucheck_arguments import Array


class Block:
    """`whole` is the conditional of the variables as one vector, in this `layout`.

    Its scores belong to each variable's `free` entries in turn, which are all of them unless it is named.
    """

    def __init__(self, whole: Conditional, layout: Stacking, free: Mapping[str, Sequence[Size]] = {}) -> None:
        self.whole, self.layout = whole, layout
        self.free = {name: list(free.get(name, np.ndindex(shape))) for name, shape in layout.shapes.items()}
        self.scores = Stacking({name: (len(entries),) for name, entries in self.free.items()})
        self._latest: tuple[bytes, Points] = b"", {}

    def to_normal(self, points: Points, rng: np.random.Generator) -> Points:
        """The latest scores are kept, as each variable asks in turn."""
        values, latest = self.layout.join(points), self._latest
        key = b"".join(x.tobytes() for x in (values, *(points[name] for name in self.whole.parents)))
        if latest[0] != key:
            latest = self._latest = key, self.scores.split(self.whole.to_normal(values, rng, points))
        return latest[1]


class Jointly(Conditional):
    """One variable of a block. `given` must hold the others too. The last one has the whole density."""

    block: Block

    def __init__(
        self, block: Block, name: str, constraint: Constraint = None, fixed: Sequence[Size] = ()
    ) -> None:
        """`fixed` are the entries that never vary, such as the diagonal of a correlation matrix."""
        names = list(block.layout.shapes)
        self.block, self._name, self._fixed_entries = block, name, set(fixed)
        self.shape, self.discrete, self.constraint = block.layout.shapes[name], False, constraint
        self.parents = (*block.whole.parents, *names[: names.index(name)])

    def distinct_entries(self) -> list[Size]:
        return [index for index in super().distinct_entries() if index not in self._fixed_entries]

    @cached_property
    def entries(self) -> list[Size]:
        return self.block.free[self._name]

    def work(self, given: Points) -> float:
        return self.block.whole.work(given) / len(self.block.free)

    def logpdf(self, values: Array, given: Points) -> Array:
        if self.block.layout.after(self._name):
            return np.zeros(len(values))
        return self.block.whole.logpdf(self.block.layout.join({**given, self._name: values}), given)

    def to_normal(self, values: Array, rng: np.random.Generator, given: Points) -> Array:
        return self.block.to_normal({**given, self._name: values}, rng)[self._name]

    def _each(self, n: int, given: Points, method: Any) -> Array:
        """Only the net can draw it."""
        raise ValueError(f"{self._name} has a distribution only as one of {', '.join(self.block.free)}")


def weighted_blocks(net: BayesNet) -> list[tuple[Block, Weighted]]:
    """The parts of a net that are known by importance sampling. They have no parents."""
    blocks = dict.fromkeys(each.block for each in net.conditionals.values() if each.block)
    return [(each, each.whole.fixed) for each in blocks if isinstance(each.whole.fixed, Weighted)]


def sampling_error(net: BayesNet) -> float:
    """The part of an answer's error that comes from weighted points. It is 0 for the first grade."""
    return sum(each.error for _, each in weighted_blocks(net))
