"""The second of two variables given the first, as a smooth map to and from its normal score.

Integrating afresh for each draw would take minutes. Instead the conditional quantiles are computed on a
grid of the two scores, where they vary slowly whatever the density's shape, and splines join them.
"""

import numpy as np
import scipy
from scipy.special import ndtr

from conjucheck_analytic.numerics.special import from_tails
from conjucheck_analytic.quadrature.table import DensityTable, require_accuracy
from conjucheck_arguments import Array
from conjucheck_arguments.integrals import LogDensity, locate

_REACH = 7.0
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(4)
_SIZES = (33, 65, 129, 257, 513)


class ScoreMap:
    """From `quantiles[i, j]`: the second variable at score j, when the first is at score i."""

    def __init__(self, quantiles: Array) -> None:
        grid = np.linspace(-_REACH, _REACH, len(quantiles))
        middle, sd = len(grid) // 2, len(grid) // 16
        centre, width = quantiles[:, middle], quantiles[:, middle + sd] - quantiles[:, middle - sd]
        v = np.arcsinh((quantiles - centre[:, None]) / width[:, None])
        fractions, even = (v - v[:, :1]) / (v[:, -1:] - v[:, :1]), np.linspace(0, 1, len(grid))
        self._frame = scipy.interpolate.make_interp_spline(
            grid, np.c_[centre, np.log(width), v[:, 0], v[:, -1]], k=7
        )
        scores = [scipy.interpolate.make_interp_spline(row, grid, k=5)(even) for row in fractions]
        self._scores = scipy.interpolate.RectBivariateSpline(grid, even, scores, kx=5, ky=5)
        self._fractions = scipy.interpolate.RectBivariateSpline(grid, grid, fractions, kx=5, ky=5)

    def to_normal(self, first_score: Array, second: Array) -> Array:
        first_score = np.clip(first_score, -_REACH, _REACH)
        centre, log_width, low, high = self._frame(first_score).T
        fraction = (np.arcsinh((second - centre) / np.exp(log_width)) - low) / (high - low)
        inside = np.clip(fraction, 0, 1)
        return self._scores.ev(first_score, inside) + 2 * _REACH * (fraction - inside)

    def values(self, first_score: Array, second_score: Array) -> Array:
        first_score = np.clip(first_score, -_REACH, _REACH)
        centre, log_width, low, high = self._frame(first_score).T
        fraction = self._fractions.ev(first_score, second_score)
        return centre + np.exp(log_width) * np.sinh(low + (high - low) * fraction)


def score_map(first: DensityTable, log_f: LogDensity, start: float, step: float) -> ScoreMap:
    """Doubles the grid until the coarser map already predicts the finer one. `log_f(second, first)`."""
    coarse, error = None, np.inf
    for size in _SIZES:
        grid = np.linspace(-_REACH, _REACH, size)
        tails = ndtr(-np.abs(grid))
        rows = np.where(
            grid < 0, first.cells.quantile(tails, upper=False), first.cells.quantile(tails, upper=True)
        )
        quantiles = _quantiles(log_f, rows, grid, start, step)
        if not np.all(np.diff(quantiles) > 0):
            coarse, error = None, np.inf
            continue
        if coarse:
            i, j = np.nonzero(np.hypot(grid[:, None], grid) < 6)
            misses = coarse.to_normal(grid[i], quantiles[i, j]) - grid[j]
            error = np.sqrt(np.average(misses**2, weights=np.exp(-(grid[i] ** 2 + grid[j] ** 2) / 2)))
        coarse = ScoreMap(quantiles)
        if error < 1e-5:
            return coarse
    require_accuracy(error, 1e-3)
    return ScoreMap(quantiles)


def _quantiles(log_f: LogDensity, rows: Array, scores: Array, start: float, step: float) -> Array:
    """NaN where the cells are too coarse for the density."""
    span = locate(log_f, start, step, [rows])
    cells = 4 * len(scores)
    edges = np.linspace(0, 1, cells + 1)
    t, log_rate = span.at((edges[:-1, None] + (_NODES + 1) / (2 * cells)).ravel())
    with np.errstate(all="ignore"):
        density = np.nan_to_num(np.exp(log_f(t, rows[:, None]) + log_rate - span.top[:, None]))
    masses = density.reshape(len(rows), cells, -1) @ _WEIGHTS
    masses /= masses.sum(axis=1, keepdims=True)
    z = from_tails(np.cumsum(masses, axis=1)[:, :-1], np.cumsum(masses[:, ::-1], axis=1)[:, -2::-1])
    usable = np.abs(z) < _REACH + 1.5
    if usable.sum(axis=1).min() < 12:
        return np.full((len(rows), len(scores)), np.nan)
    fractions = [
        scipy.interpolate.make_interp_spline(row[keep], edges[1:-1][keep], k=5)(scores)
        for row, keep in zip(z, usable, strict=True)
    ]
    return span.at(np.array(fractions))[0]
