"""A vector whose entries are the scalar variables of a chain of their own."""

import numpy as np

from conjucheck_analytic.distributions.bayes_net import BayesNet, Conditional, Points
from conjucheck_arguments import Array


class StackedFactor(Conditional):
    """`names` lists the chain's variables in the order of the vector's entries."""

    def __init__(self, net: BayesNet, names: tuple[str, ...]) -> None:
        self.shape = (len(names),)
        self._chain, self._names = net, names

    def _split(self, values: Array) -> Points:
        return dict(zip(self._names, values.T, strict=True))

    def _join(self, columns: Points) -> Array:
        return np.column_stack([columns[name] for name in self._names])

    def logpdf(self, values: Array, given: Points) -> Array:
        return self._chain.logpdf(self._split(values))

    def sample(self, n: int, rng: np.random.Generator, given: Points) -> Array:
        return self._join(self._chain.sample(n, rng))

    def to_normal(self, values: Array, rng: np.random.Generator, given: Points) -> Array:
        return self._join(self._chain.to_normal(self._split(values), rng))

    def from_normal(self, z: Array, rng: np.random.Generator, given: Points) -> Array:
        order = [self._names.index(name) for name in self._chain.conditionals]
        return self._join(self._chain.from_normal(z[:, order], rng))
