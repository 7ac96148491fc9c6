"""Checks for the families that are conjugate once a few variables are held fixed."""

from typing import Any

import numpy as np

from conjucheck_arguments.labels import Labels, by_column, by_row, row_labels
from conjucheck_arguments.matrices import design
from conjucheck_arguments.values import (
    ArgumentError,
    Array,
    PastLimit,
    binomial_counts,
    counts,
    non_negative,
    number,
    observations,
    one_each,
    positive,
    positive_each,
    require,
)

MAX_STATES = 2**16


def hierarchical_normal(y: Any, sigma: Any, m: Any, precision: Any, tau_scale: Any) -> tuple[Any, ...]:
    """The groups' labels come first, here and below."""
    values, (errors,) = _enough("y", observations("y", y), 1), by_row(y, sigma=sigma)
    errors = positive_each("sigma", errors, len(values), "entries of y")
    prior = number("m", m), non_negative("precision", precision), positive("tau_scale", tau_scale)
    return row_labels(y, sigma), values, errors, *prior


def hierarchical_binomial(successes: Any, trials: Any) -> tuple[Labels, Array, Array]:
    hits, tries = binomial_counts(successes, trials)
    return row_labels(successes, trials), _enough("successes", hits, 1), tries


def hierarchical_poisson(x: Any, exposure: Any, a: Any, b: Any) -> tuple[Any, ...]:
    values, (exposures,) = _enough("x", counts("x", x), 1), by_row(x, exposure=exposure)
    exposures = positive_each("exposure", exposures, len(values), "entries of x")
    return row_labels(x, exposure), values, exposures, positive("a", a), positive("b", b)


def poisson_change_point(x: Any, a: Any, b: Any) -> tuple[Array, np.float64, np.float64]:
    values = _enough("x", counts("x", x), 2)
    if len(values) > MAX_STATES + 1:
        raise PastLimit(f"x has {len(values):,} counts, and the limit is {MAX_STATES + 1:,}")
    return values, positive("a", a), positive("b", b)


def spike_and_slab(X: Any, y: Any, sigma: Any, scale: Any, inclusion: Any) -> tuple[Any, ...]:
    labels, scale, inclusion = by_column(X, scale=scale, inclusion=inclusion)
    X, y = design(X, y)
    scale = positive_each("scale", scale, X.shape[1], "columns")
    inclusion = _chance("inclusion", one_each("inclusion", inclusion, X.shape[1], "columns"))
    return labels, X, y, positive("sigma", sigma), scale, inclusion


def normal_mixture(x: Any, sigma: Any, weight: Any, m: Any, precision: Any) -> tuple[Any, ...]:
    """A flat prior would leave a mean that explains no point free to go anywhere."""
    known = positive("sigma", sigma), _chance("weight", number("weight", weight))
    return observations("x", x), *known, number("m", m), positive("precision", precision)


def local_level(y: Any, sigma: Any, step: Any, m: Any, precision: Any) -> tuple[Any, ...]:
    values = _enough("y", observations("y", y), 2)
    known = positive("sigma", sigma), positive("step", step)
    return row_labels(y), values, *known, number("m", m), non_negative("precision", precision)


def _enough(name: str, values: Array, least: int) -> Array:
    if len(values) < least:
        raise ArgumentError(name, f"must have {least} or more entries", f"has {len(values)}")
    return values


def _chance(name: str, values: Any) -> Any:
    require(name, values, (values > 0) & (values < 1), "above 0 and below 1")
    return values
