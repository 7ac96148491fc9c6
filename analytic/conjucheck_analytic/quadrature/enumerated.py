"""Discrete distributions given by a list of their probabilities."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from conjucheck_analytic.distributions.base import Size
from conjucheck_analytic.distributions.counts import Categorical
from conjucheck_analytic.distributions.scalar import Discrete
from conjucheck_arguments import Array
from conjucheck_arguments.exponential_family import whole_numbers


@dataclass(frozen=True, eq=False, repr=False)
class Successes(Categorical):
    """Counts from 0 to `trials`, with a row of weights for each entry."""

    trials: Array = field(kw_only=True)

    def entry(self, index: Size) -> "Successes":
        return replace(self, weights=self.weights[index], trials=self.trials[index])

    def support(self) -> tuple[Any, Any]:
        return 0.0, self.trials


@dataclass(frozen=True, eq=False, repr=False)
class Enumerated(Discrete):
    """Whole numbers between `ends`, listed only when a tail or a moment is asked for."""

    log_probability: Callable[[Array], Array]
    ends: tuple[float, float]

    @cached_property
    def _listed(self) -> Categorical:
        return Categorical(np.exp(whole_numbers(self.log_probability, self.ends)[1]), self.ends[0])

    @property
    def shape(self) -> Size:
        return ()

    def support(self) -> tuple[Any, Any]:
        return self.ends

    def _logpdf(self, x: Array) -> Any:
        values, back = np.unique(np.clip(np.nan_to_num(x), *self.ends), return_inverse=True)
        return self.log_probability(values)[back]

    def _tail(self, x: Array, upper: bool) -> Any:
        return self._listed._tail(x, upper)

    def _quantile(self, q: Array, upper: bool) -> Any:
        return self._listed._quantile(q, upper)

    def _moments(self) -> tuple[Any, Any]:
        return self._listed._moments()
