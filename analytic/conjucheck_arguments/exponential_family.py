"""An exponential family as a user states it, and the checks that it is one."""

import math as scalar_math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from conjucheck_arguments.values import ArgumentError, Array, observations, require


class _NumPyMath:
    """NumPy's functions, and the two of PyTensor's that it lacks."""

    @staticmethod
    def softplus(x: Any) -> Any:
        return np.logaddexp(0.0, x)

    @staticmethod
    def gammaln(x: Any) -> Any:
        x = np.asarray(x, dtype=float)
        inside = (x > 0) & (x < 1e300)
        values = np.vectorize(scalar_math.lgamma, otypes=[float])(np.where(inside, x, 1.0))
        return np.where(inside, values, np.inf)

    def __getattr__(self, name: str) -> Any:
        return getattr(np, name)


NUMPY = _NumPyMath()


@dataclass(frozen=True, kw_only=True)
class ExponentialFamily:
    """p(x | eta) = h(x) * g(eta) * exp(eta @ u(x)), for single numbers x.

    `log_h`, `u` and `log_g` work entry by entry and take a second argument, `math`, which is NumPy on one
    side and PyTensor on the other (`math.log`, `exp`, `log1p`, `sqrt`, `softplus`, `gammaln`, ...).

    With one natural parameter, `eta_range` is a pair (low, high) and `eta` is a number. With two, it is a
    list of two pairs, `eta[0]` and `eta[1]` are the parameters, and `u` returns a list of two statistics.
    """

    log_h: Callable[[Any, Any], Any] = field(repr=False)
    u: Callable[[Any, Any], Any] = field(repr=False)
    log_g: Callable[[Any, Any], Any] = field(repr=False)
    x_range: tuple[float, float] = (-np.inf, np.inf)
    eta_range: tuple[float, float] | Sequence[tuple[float, float]] = (-np.inf, np.inf)
    discrete: bool = False
    """Whether x takes only the whole numbers in its range."""
    draw: Callable[[Any, np.random.Generator], Any] | None = field(default=None, repr=False)
    """`draw(eta, rng)` gives one x for each entry of eta. Without it, draws come from the density."""

    def __post_init__(self) -> None:
        for name in ("log_h", "u", "log_g"):
            if not callable(getattr(self, name)):
                raise ValueError(f"{name} must be a function of a value and a math namespace")
        _require_ranges("x_range", self.x_range, 1)
        _require_ranges("eta_range", self.eta_range, 2)
        if self.discrete and not float(self.x_range[0]).is_integer():
            raise ValueError(f"x_range must start at a whole number for a discrete x, not {self.x_range[0]}")


def _require_ranges(name: str, value: Any, depth: int) -> None:
    try:
        ends = np.asarray(value, dtype=float)
    except (TypeError, ValueError):
        ends = np.zeros(0)
    if not (1 <= ends.ndim <= depth and ends.shape[-1] == 2 and np.all(ends[..., 0] < ends[..., 1])):
        several = ", or a list of such pairs" if depth > 1 else ""
        raise ValueError(f"{name} must be a pair (low, high) with low < high{several}, but it is {value!r}")


def eta_shape(family: ExponentialFamily) -> tuple[int, ...]:
    return np.shape(family.eta_range)[:-1]


def eta_ranges(family: ExponentialFamily) -> list[tuple[float, float]]:
    return [(low, high) for low, high in np.reshape(family.eta_range, (-1, 2)).astype(float)]


def as_eta(family: ExponentialFamily, entries: Sequence[Any]) -> Any:
    """A list of entries in the form that the family's functions take."""
    return list(entries) if eta_shape(family) else entries[0]


def statistics(family: ExponentialFamily, x: Any, math: Any = NUMPY) -> list[Any]:
    """u(x) as a list, with one statistic for each entry of eta."""
    return list(family.u(x, math)) if eta_shape(family) else [family.u(x, math)]


def in_range(family: ExponentialFamily, x: Any, math: Any = NUMPY) -> Any:
    inside = (x >= family.x_range[0]) & (x <= family.x_range[1])
    return inside & (x - math.floor(x) <= 0) if family.discrete else inside


def family_observations(family: Any, x: Any) -> Array:
    """Observations at which the family has a finite density."""
    if not isinstance(family, ExponentialFamily):
        raise ArgumentError("family", "must be a conjucheck.ExponentialFamily", f"is {family!r}")
    values = observations("x", x)
    kind = "whole numbers" if family.discrete else "numbers"
    require("x", values, in_range(family, values), "{} from {:g} to {:g}".format(kind, *family.x_range))
    size = len(eta_ranges(family))
    with np.errstate(all="ignore"):
        u = family.u(values, NUMPY)
        if [np.shape(entry) for entry in (u if eta_shape(family) else [u])] != [values.shape] * size:
            raise ValueError(f"u must return one statistic for each pair in eta_range, which has {size}")
        finite = np.isfinite(family.log_h(values, NUMPY)) & np.isfinite(u).reshape(size, -1).all(axis=0)
    require("x", values, finite, "where h is positive and u is finite")
    return values
