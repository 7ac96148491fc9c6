"""Whether a user's exponential family and its conjugate prior have the masses that they must."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from conjucheck_arguments.exponential_family import (
    NUMPY,
    ExponentialFamily,
    as_eta,
    eta_ranges,
    eta_shape,
    family_observations,
    statistics,
)
from conjucheck_arguments.integrals import Integral, LogDensity, from_line, integrate, locate, nesting
from conjucheck_arguments.propriety import proper
from conjucheck_arguments.values import Array, PastLimit, as_floats, non_negative

MAX_SUPPORT = 2**20
_TOLERANCE = 1e-6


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
    while len(x) < MAX_SUPPORT:
        more = np.arange(ends[0] + len(x), min(ends[0] + max(32, 2 * len(x)), ends[1] + 1), dtype=float)
        with np.errstate(all="ignore"):
            block = log_f(more)
        x, table = np.r_[x, more], block if table is None else np.concatenate([table, block], axis=-1)
        if x[-1] + 1 > ends[1] or np.all(block.max(axis=-1) < table.max(axis=-1) - 45):
            return x, table
    raise PastLimit(f"the family spreads x over more than {MAX_SUPPORT:,} whole numbers, which is the limit")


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
