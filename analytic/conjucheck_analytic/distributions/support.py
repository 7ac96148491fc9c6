"""Where a variable may lie."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Support:
    """No entry lies outside `low` and `high`, which broadcast to the shape."""

    shape: tuple[int, ...]
    discrete: bool = False
    low: Any = -np.inf
    high: Any = np.inf
    is_stated: bool = False
    """Whether the bounds are the variable's own. Without a transform, only its density knows them."""
    is_box: bool = True
    """False if the entries constrain each other, as on a simplex."""
    moves: bool = False
    """Whether a bound depends on another variable."""

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    @property
    def is_whole_space(self) -> bool:
        return not self.discrete and self.may_be(-np.inf, np.inf)

    def holds(self, values: Any) -> np.ndarray:
        """Entry by entry, as far as the bounds tell."""
        is_inside = (values >= self.low) & (values <= self.high)
        return is_inside & (values == np.round(values)) if self.discrete else is_inside

    def may_be(self, low: float, high: float) -> bool:
        if self.is_stated:
            return self.is_box and bool(np.all((self.low == low) & (self.high == high)))
        return not self.moves
