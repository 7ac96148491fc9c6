"""Means held as exact fractions, so that data far from zero costs no digits of its spread."""

from fractions import Fraction
from typing import Any

import numpy as np

from conjucheck_arguments import Array

exact = np.frompyfunc(Fraction, 1, 1)


def rounded(value: Any) -> Any:
    return np.asarray(value, dtype=np.float64)[()]


def split(value: Any) -> tuple[Any, Any]:
    """The nearest floats, and what rounding to them takes away."""
    return rounded(value), rounded(value - exact(rounded(value)))


def centre(x: Array) -> tuple[Any, Array]:
    """The mean of the rows (0 if there are none), and their deviations from it."""
    if not len(x):
        return exact(np.zeros(x.shape[1:])), x
    origin = x.mean(axis=0)
    if not np.isfinite(origin).all():
        raise ValueError("the sum of x overflows float64. Give the data in larger units")
    deviations = x - origin
    offset = deviations.mean(axis=0)
    deviations -= offset
    return exact(origin) + exact(offset), deviations


def weighted_mean(m: Any, prior_weight: float, mean: Any, data_weight: Any) -> Any:
    prior, data = Fraction(prior_weight), Fraction(data_weight)
    return (prior * exact(m) + data * mean) / (prior + data)
