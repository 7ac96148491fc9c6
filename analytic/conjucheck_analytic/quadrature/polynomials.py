"""Nodes, weights and interpolation on [−1, 1], and along the axes of a grid."""

from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, legendre
from numpy.typing import NDArray

from conjucheck_arguments import Array

Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


class Nodes(NamedTuple):
    places: Array
    weights: Array
    to_series: Array
    """Takes values at the places to the coefficients of the polynomial through them."""


def chebyshev_at(places: Array, terms: int) -> Any:
    return chebyshev.chebvander(places, terms - 1)


@cache
def lobatto(count: int) -> Nodes:
    """Chebyshev's extrema, which nest. They end just short of ±1, so a jump on an edge does no harm."""
    places = -np.cos(np.pi * np.arange(count) / (count - 1)) * (1 - 1e-10)
    to_series = np.linalg.inv(chebyshev_at(places, count))
    integrals = chebyshev.chebval(1.0, chebyshev.chebint(np.eye(count), lbnd=-1))
    return Nodes(places, integrals @ to_series, to_series)


@cache
def gauss(count: int) -> Nodes:
    """Gauss–Legendre nodes, with a Legendre series."""
    places, weights = legendre.leggauss(count)
    return Nodes(
        places,
        weights,
        (legendre.legvander(places, count - 1) * weights[:, None] * (np.arange(count) + 0.5)).T,
    )


@cache
def chebyshev_at_gauss(terms: int, count: int) -> Array:
    return chebyshev_at(gauss(count).places, terms)


@cache
def nearest_lobatto(coarse: int, fine: int) -> Array:
    """Adds what each of the Gauss nodes holds to the nearest of the Lobatto nodes."""
    return np.eye(coarse)[np.abs(gauss(fine).places[:, None] - lobatto(coarse).places).argmin(axis=1)].T


@cache
def between_three(count: int) -> Array:
    """Takes values at −1, 0 and 1 to the Lobatto nodes, along straight lines."""
    return np.maximum(1 - np.abs(lobatto(count).places[:, None] - [-1, 0, 1]), 0)


def axis_last(values: Array, axis: int) -> Array:
    """On arrays this small, NumPy's `moveaxis` spends more on its checks than the arithmetic takes."""
    return values.transpose(*range(axis), *range(axis + 1, values.ndim), axis)


def transformed(values: Array, matrices: Sequence[Array]) -> Array:
    """Applies one matrix along each of the last axes."""
    lead = values.ndim - len(matrices)
    for matrix in matrices:
        values = axis_last(values, lead) @ matrix.T
    return values


def outer_product(vectors: Sequence[Array]) -> Array:
    return reduce(np.multiply.outer, vectors, np.ones(()))


def grid(axes: Sequence[Array]) -> Array:
    """(points, d), in the order of an array with one axis for each."""
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))


def series_at(series: Array, points: Array, vander: Callable[..., Any] = chebyshev.chebvander) -> Array:
    """Fixes the first axes of a series at each of the points (n, k), which leaves (n, *other axes)."""
    if not points.shape[1]:
        return np.broadcast_to(series, (len(points), *series.shape))
    first, *rest = (vander(column, size - 1) for column, size in zip(points.T, series.shape, strict=False))
    result = first @ series.reshape(len(series), -1)
    for basis in rest:
        result = (basis[:, None] @ result.reshape(*basis.shape, -1))[:, 0]
    return result.reshape(len(points), *series.shape[points.shape[1] :])


@np.errstate(all="ignore")
def concave_bound(logs: Array, axes: Sequence[Array]) -> Array:
    """How high a concave function might be near each node.

    A ridge narrower than the grid shows as steep slopes that face each other.
    """
    rises = np.zeros((logs.ndim, *logs.shape))
    for axis, places in enumerate(axes):
        values, rise = axis_last(logs, axis), axis_last(rises[axis], axis)
        gaps = np.diff(places)
        slopes = np.diff(values) / gaps
        up, down = slopes[..., :-2], slopes[..., 2:]
        # Where the lines through the two pairs of neighbours cross.
        crossing = up * np.clip(gaps[1:-1] * (slopes[..., 1:-1] - down) / (up - down), 0, gaps[1:-1])
        top = np.where((up > 0) & (down < 0), values[..., 1:-2] + crossing, np.nan)
        rise[..., 1:-2] = np.fmax(top - values[..., 1:-2], 0) * (slopes[..., 1:-1] <= 0)
        rise[..., 2:-1] += np.fmax(top - values[..., 2:-1], 0) * (slopes[..., 1:-1] > 0)
        # An end has neighbours on one side only, so a parabola stands in.
        for end, inner, sign in ((0, 1, 1), (-1, -2, -1)):
            bend = sign * (slopes[..., end] - slopes[..., inner]) / (gaps[end] + gaps[inner])
            slope = sign * slopes[..., end] + bend * gaps[end]
            is_inside = (bend > 0) & (slope > 0) & (slope < 2 * bend * gaps[end])
            rise[..., end] = np.where(is_inside, slope**2 / (4 * bend), 0)
    return np.fmax(logs + np.where(np.isfinite(rises), rises, 0).sum(axis=0), -1e300)


def gauss_rules(places: Array, masses: Array, count: int) -> tuple[Array, Array]:
    """For each row of masses on the places, the Gauss rule of that distribution, by Lanczos' recurrence."""
    jacobi = np.zeros((len(masses), count, count))
    current = np.sqrt(masses / masses.sum(axis=1, keepdims=True))
    carried = np.zeros_like(current)
    for k in range(count):
        jacobi[:, k, k] = current**2 @ places
        following = (places - jacobi[:, k, k, None]) * current - carried
        length = np.linalg.norm(following, axis=1, keepdims=True)
        if k + 1 < count:
            jacobi[:, k + 1, k] = length[:, 0]
        current, carried = following / np.maximum(length, 1e-300), length * current
    nodes, vectors = np.linalg.eigh(jacobi)
    return np.clip(nodes, -1, 1), vectors[:, 0] ** 2


def integral_and_value(series: Array, x: Array) -> tuple[Array, Array]:
    """Of each row's Legendre series: its integral from −1 to x, and its value there."""
    terms = series.shape[1]
    basis = legendre.legvander(x, terms)
    integrals = np.c_[x + 1, (basis[:, 2:] - basis[:, :-2]) / (2 * np.arange(1, terms) + 1)]
    return np.einsum("ij,ij->i", series, integrals), np.einsum("ij,ij->i", series, basis[:, :-1])


@np.errstate(all="ignore")
def invert_integral(densities: Array, masses: Array) -> Array:
    """Where the integral from −1 of each row, a density at the Gauss nodes, reaches its mass.

    The sums of Gauss weights interlace the nodes, which gives so close a start that four of Newton's steps
    are enough. Every draw pays for them, and a bracketing search would take twice as many.
    """
    nodes, rows = gauss(densities.shape[1]), np.arange(len(densities))
    sums = np.cumsum(densities * nodes.weights, axis=1)
    cell = np.minimum(np.sum(sums < masses[:, None], axis=1), densities.shape[1] - 1)
    places, ends = np.r_[-1, nodes.places, 1], np.cumsum(nodes.weights) - 1
    low, high = places[cell], places[cell + 2]
    x, series = (
        ends[cell] - (sums[rows, cell] - masses) / densities[rows, cell],
        densities @ nodes.to_series.T,
    )
    for _ in range(4):
        x = np.clip(np.nan_to_num(x), low, high)
        reached, height = integral_and_value(series, x)
        x = np.where(height > 0, x - (reached - masses) / height, x)
    return np.clip(x, low, high)
