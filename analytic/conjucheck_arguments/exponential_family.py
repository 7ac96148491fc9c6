"""An exponential family as a user states it, and the checks that it and its conjugate prior integrate to 1.

    p(x | eta) = h(x) · g(eta) · exp(eta · u(x))
    p(eta)     = f(theta, nu) · g(eta)^nu · exp(eta · theta)

Each entry of eta is mapped onto the whole line. With two, 1/f is an integral over the outer entry of an
integral over the inner one.
"""

import math as scalar_math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from conjucheck_arguments.integrals import Integral, LogDensity, from_line, integrate, locate, nesting
from conjucheck_arguments.priors import proper
from conjucheck_arguments.values import (
    ArgumentError,
    Array,
    PastLimit,
    as_floats,
    non_negative,
    observations,
    require,
)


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


_MAX_SUPPORT = 2**20
_TOLERANCE = 1e-6
"""The relative error that f(theta, nu) may have."""


def conjugate_arguments(x: Any, family: Any, theta: Any, nu: Any) -> tuple[Array, Array, np.float64, Any]:
    """x, theta as a vector, nu, and the log of the prior's mass, which is None if it has none."""
    x = family_observations(family, x)
    size = len(eta_ranges(family))
    if size > 2:
        raise PastLimit(f"family has {size} natural parameters, and quadrature covers one or two")
    theta, nu = prior_sums(theta, eta_shape(family)), non_negative("nu", nu)
    sums = np.sum(statistics(family, x), axis=1)
    both = conjugate_mass(family, np.array([theta, theta + sums]), np.array([nu, nu + len(x)]))
    is_accurate = both.error < _TOLERANCE
    # A density with no integral ends in a cliff, far out where eta overflows or rounds onto a bound.
    has_mass = np.isfinite(both.log_mass) & (is_accurate | (np.abs(both.mean) + 3 * both.sd < 30))
    proper(
        has_mass[1],
        "g(eta)^nu * exp(eta @ theta) has no integral within reach of float64, even with the data. "
        "Check g and eta_range, and give a larger nu with theta/nu among the values of u(x)",
    )
    if np.any(has_mass & ~is_accurate):
        raise ValueError(
            f"quadrature cannot find f(theta, nu) to {_TOLERANCE:g}. Check that log_g is smooth "
            "on eta_range, and give a larger nu"
        )
    posterior = [np.array([value]) for value in (nu + len(x), *(theta + sums))]
    peak = locate(outer_on_line(family), 0.0, args=posterior)
    for offset in (0.0, -0.5, 0.5):
        _require_unit_mass(family, peak.centre + offset * peak.width, posterior)
    return x, theta, nu, both.log_mass[0] if has_mass[0] else None


def prior_sums(theta: Any, shape: tuple[int, ...]) -> Array:
    values = as_floats("theta", theta)
    if values.shape != shape:
        wanted = f"{shape[0]} numbers" if shape else "a single number"
        raise ValueError(f"theta must be {wanted}, like eta, but it has shape {values.shape}")
    return np.atleast_1d(values)


def conjugate_on_line(family: ExponentialFamily) -> LogDensity:
    """log g(eta)^nu·exp(eta @ theta) with eta mapped to the whole line, at (inner, outer, nu, *theta)."""
    ranges = eta_ranges(family)

    def log_f(*values: Array) -> Array:
        t, (nu, *theta) = values[: len(ranges)][::-1][nesting(ranges)], values[len(ranges) :]
        eta, slopes = zip(
            *(from_line(entry, *ends) for entry, ends in zip(t, ranges, strict=True)), strict=True
        )
        tilt = sum(entry * weight for entry, weight in zip(eta, theta, strict=True))
        return nu * family.log_g(as_eta(family, eta), NUMPY) + tilt + sum(slopes)

    return log_f


def outer_on_line(family: ExponentialFamily) -> LogDensity:
    """The same with any inner entry of eta integrated out, at (outer, nu, *theta)."""
    joint = conjugate_on_line(family)
    if len(eta_ranges(family)) == 1:
        return joint

    def log_f(*values: Array) -> Array:
        rows = np.broadcast_arrays(*values)
        inner = integrate(joint, 0.0, args=[row.ravel() for row in rows])
        return np.where(inner.error < 1e-3, inner.log_mass, np.nan).reshape(rows[0].shape)

    return log_f


def conjugate_mass(family: ExponentialFamily, theta: Array, nu: Array) -> Integral:
    """1/f(theta, nu) for each row of theta. The mean and sd are those of eta's outer entry, on the line."""
    return integrate(outer_on_line(family), 0.0, args=[nu, *theta.T])


def observation_on_line(family: ExponentialFamily) -> LogDensity:
    """log h(x)·exp(eta @ u(x)) at (t, *eta). A continuous x is mapped to the whole line."""

    def log_f(t: Array, *eta: Array) -> Array:
        x, slope = (t, 0.0) if family.discrete else from_line(t, *family.x_range)
        tilt = sum(entry * u for entry, u in zip(eta, statistics(family, x), strict=True))
        return family.log_h(x, NUMPY) + tilt + slope

    return log_f


def whole_numbers(log_f: Callable[[Array], Array], ends: Sequence[float]) -> tuple[Array, Array]:
    """The whole numbers from the lower end until every row of `log_f` has died away, and those rows."""
    x, table = np.zeros(0), None
    while len(x) < _MAX_SUPPORT:
        more = np.arange(ends[0] + len(x), min(ends[0] + max(32, 2 * len(x)), ends[1] + 1), dtype=float)
        with np.errstate(all="ignore"):
            block = log_f(more)
        x, table = np.r_[x, more], block if table is None else np.concatenate([table, block], axis=-1)
        if x[-1] + 1 > ends[1] or np.all(block.max(axis=-1) < table.max(axis=-1) - 45):
            return x, table
    raise PastLimit(f"the family spreads x over more than {_MAX_SUPPORT:,} whole numbers, which is the limit")


def eta_from_line(family: ExponentialFamily, t: list[Array]) -> list[Array]:
    """The entries of eta, from their places on the line in the order outer, inner."""
    ranges = eta_ranges(family)
    return [from_line(entry, *ends)[0] for entry, ends in zip(t[nesting(ranges)], ranges, strict=True)]


def _require_unit_mass(family: ExponentialFamily, outer: Array, posterior: list[Array]) -> None:
    t = [outer]
    if len(eta_ranges(family)) == 2:
        inner = locate(conjugate_on_line(family), 0.0, args=[outer, *posterior])
        t.append(inner.centre + inner.width / 2)
    eta = eta_from_line(family, t)
    log_f = observation_on_line(family)
    if family.discrete:
        log_mass, error = np.logaddexp.reduce(whole_numbers(lambda x: log_f(x, *eta), family.x_range)[1]), 0.0
    else:
        integral = integrate(log_f, 0.0, args=eta)
        log_mass, error = integral.log_mass[0], min(integral.error[0], 1e-3)
    log_total = np.squeeze(log_mass + family.log_g(as_eta(family, eta), NUMPY))
    if not abs(log_total) < 1e-8 + 1e-13 * min(abs(log_mass), 1e10) + 10 * error:
        where = ", ".join(f"{entry[0]:.6g}" for entry in eta)
        raise ValueError(
            f"family does not normalise: at eta = {where}, h(x) * g(eta) * exp(eta @ u(x)) has mass "
            f"{np.exp(min(log_total, 709.0)):.9g} over x_range, not 1. Check log_g, log_h and x_range"
        )
