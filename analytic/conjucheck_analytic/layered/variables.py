"""The two kinds of outer variable, and the limits on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from numpy.typing import ArrayLike

from conjucheck_analytic.distributions.base import Size
from conjucheck_arguments import Array, PastLimit

MAX_CONTINUOUS = 3
MAX_STATES = 65_536
_MAX_SPAN = 2**20
_MAX_WORK = 1e12
_USUAL_POINTS = (1, 300, 5_000, 50_000)


@dataclass(frozen=True, eq=False)
class Continuous:
    """The bounds broadcast to `shape`. `breaks` are known kinks and jumps, which saves finding them."""

    low: ArrayLike = -np.inf
    high: ArrayLike = np.inf
    shape: Size = ()
    breaks: Sequence[float] = ()

    @property
    def ends(self) -> list[tuple[float, float]]:
        low, high = (
            np.broadcast_to(np.asarray(end, dtype=float), self.shape).ravel() for end in (self.low, self.high)
        )
        return list(zip(low.tolist(), high.tolist(), strict=True))


@dataclass(frozen=True, eq=False)
class Finite:
    """Each entry takes one of the whole numbers `values`."""

    values: ArrayLike
    shape: Size = ()

    @property
    def levels(self) -> Array:
        return np.unique(np.asarray(self.values, dtype=float))


def require_within_limits(
    continuous: Mapping[str, Continuous], finite: Mapping[str, Finite], cost: float
) -> None:
    for name, variable in continuous.items():
        if not all(low < high for low, high in variable.ends):
            raise ValueError(f"the lower bound of {name} must lie below its upper bound")
    for name, listed in finite.items():
        levels = listed.levels
        if not len(levels) or np.any(levels != np.round(levels)) or np.ptp(levels) > _MAX_SPAN:
            raise ValueError(f"{name} must take whole numbers, which span at most {_MAX_SPAN:,}")
    entries = sum(prod(variable.shape) for variable in continuous.values())
    if entries > MAX_CONTINUOUS:
        raise PastLimit(
            f"quadrature over {', '.join(continuous)} has {entries:,} entries, "
            f"and the limit is {MAX_CONTINUOUS}"
        )
    digits = sum(prod(listed.shape) * np.log10(len(listed.levels)) for listed in finite.values())
    if digits > np.log10(MAX_STATES + 0.5):
        count = f"{round(10**digits):,}" if digits < 12 else f"over 1e{int(digits)}"
        raise PastLimit(
            f"enumerating {', '.join(finite)} takes {count} states, and the limit is {MAX_STATES:,}"
        )
    work = cost * 10**digits * _USUAL_POINTS[entries]
    if work > _MAX_WORK:
        raise PastLimit(
            f"integrating over {', '.join([*continuous, *finite])} would take about {work:.0g} operations, "
            f"and the limit is {_MAX_WORK:g}"
        )
