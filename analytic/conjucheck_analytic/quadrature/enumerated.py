"""Discrete distributions given by a list of their probabilities."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from conjucheck_analytic.distributions.scalar import Discrete, Size
from conjucheck_arguments import Array
from conjucheck_arguments.normalisers import whole_numbers


class _Listed(Discrete):
    @property
    @abstractmethod
    def _list(self) -> Array:
        """The probabilities along the last axis, from the lower end of the support."""

    def _look_up(self, table: Array, x: Array) -> Array:
        place = np.clip(np.nan_to_num(x) - self.support()[0], 0, table.shape[-1] - 1).astype(np.intp)
        return table[*np.indices(self.shape, sparse=True), place]

    def _tail(self, x: Array, upper: bool) -> Any:
        if not upper:
            return np.minimum(self._look_up(np.cumsum(self._list, axis=-1), x), 1)
        after = np.concatenate([self._list[..., 1:], np.zeros((*self.shape, 1))], axis=-1)
        return self._look_up(np.cumsum(after[..., ::-1], axis=-1)[..., ::-1], x)

    def _moments(self) -> tuple[Any, Any]:
        k = self.support()[0] + np.arange(self._list.shape[-1])
        mean = self._list @ k
        return mean, np.sum(self._list * (k - np.expand_dims(mean, -1)) ** 2, axis=-1)

    def _quantile(self, q: Array, upper: bool) -> Any:
        k = self.support()[0] + np.arange(self._list.shape[-1])
        tails = self._tail(k.reshape(-1, *(1,) * len(self.shape)), upper)
        q = np.broadcast_to(q, np.broadcast_shapes(q.shape, self.shape))
        return k[0] + sum(tail > q if upper else tail < q for tail in tails[:-1]) + np.zeros(q.shape)


@dataclass(frozen=True, eq=False)
class Successes(_Listed):
    """Counts from 0 to `trials`, with a row of `probabilities` for each entry."""

    probabilities: Array
    trials: Array

    @property
    def _list(self) -> Array:
        return self.probabilities

    @property
    def shape(self) -> Size:
        return np.shape(self.trials)

    def entry(self, index: Size) -> "Successes":
        return replace(self, probabilities=self.probabilities[index], trials=self.trials[index])

    def support(self) -> tuple[Any, Any]:
        return 0.0, self.trials

    def _logpdf(self, x: Array) -> Any:
        return np.log(self._look_up(self.probabilities, x))


@dataclass(frozen=True, eq=False)
class Enumerated(_Listed):
    """Whole numbers between `ends`, listed only when a tail or a moment is asked for."""

    log_probability: Callable[[Array], Array]
    ends: tuple[float, float]

    @cached_property
    def _list(self) -> Array:
        return np.exp(whole_numbers(self.log_probability, self.ends)[1])

    @property
    def shape(self) -> Size:
        return ()

    def support(self) -> tuple[Any, Any]:
        return self.ends

    def _logpdf(self, x: Array) -> Any:
        values, back = np.unique(np.clip(np.nan_to_num(x), *self.ends), return_inverse=True)
        return self.log_probability(values)[back]
