"""A few weighted observations with the same likelihood as many, so that sampling cost ignores N.

A twin is written one observation at a time, and its catalogue entry names the rule that suits it. The
sampler tests the shortcut against the twin as written before it takes it.
"""

from collections.abc import Callable, Mapping

import numpy as np

from conjucheck_arguments import Array

Data = Mapping[str, Array]
Condensed = tuple[dict[str, Array], Array]
"""Replacements for some of the model's data, and the weight of each observation that is left."""
Rule = Callable[[Data], Condensed]


def totals(*names: str) -> Rule:
    """Counts add up to one count."""
    return lambda data: ({name: data[name].sum(axis=0, keepdims=True) for name in names}, np.ones(1))


def extremes(statistic: Callable[[Array, Data], Array] = lambda x, data: x) -> Rule:
    """The smallest and largest x, weighted to keep the sum of a monotone `statistic`."""

    def rule(data: Data) -> Condensed:
        x = data["x"]
        ends = np.array([x.min(), x.max()])
        low, high = statistic(ends, data)
        upper_weight = np.sum(statistic(x, data) - low) / (high - low) if high != low else 0.0
        return {"x": ends}, np.array([len(x) - upper_weight, upper_weight])

    return rule


def tally(data: Data) -> Condensed:
    """Each category once, weighted by its count."""
    size = len(data["alpha"])
    return {"x": np.arange(float(size))}, np.bincount(data["x"].astype(np.intp), minlength=size).astype(float)


def moments(data: Data) -> Condensed:
    """Two points a dimension, with the mean and the scatter of x."""
    x = data["x"]
    table = x.reshape(len(x), -1)
    size = table.shape[1]
    centre = table.mean(axis=0)
    arms = _triangle(table - centre) * np.sqrt(size / len(x))
    points = centre + np.concatenate([arms, -arms])
    return {"x": points.reshape(-1, *x.shape[1:])}, np.full(2 * size, len(x) / (2 * size))


def log_moments(data: Data) -> Condensed:
    points, weights = moments({"x": np.log(data["x"])})
    return {"x": np.exp(points["x"])}, weights


def resultant(data: Data) -> Condensed:
    """Two angles whose unit vectors have the same sum as those of x."""
    mean = np.mean(np.exp(1j * data["x"]))
    opening = np.arccos(min(abs(mean), 1.0))
    angles = np.angle(np.exp(1j * (np.angle(mean) + np.array([-opening, opening]))))
    return {"x": angles}, np.full(2, len(data["x"]) / 2)


def cross_products(data: Data) -> Condensed:
    """One row a column, with the same XᵀX, Xᵀy and yᵀy."""
    triangle = _triangle(np.column_stack([data["X"], data["y"]]))
    weight = len(data["y"]) / len(triangle)
    triangle /= np.sqrt(weight)
    return {"X": triangle[:, :-1], "y": triangle[:, -1]}, np.full(len(triangle), weight)


def _triangle(table: Array) -> Array:
    """A square R with RᵀR = tableᵀ·table."""
    factor = np.linalg.qr(table, mode="r")
    return np.pad(factor, [(0, table.shape[1] - len(factor)), (0, 0)])
