"""The best step under a quadratic model of the log density, within a box."""

import numpy as np
from scipy import linalg

from conjucheck_arguments import Array

FLAT = 1e-14
"""Below this, an eigenvalue of a curvature matrix with a unit diagonal may be rounding error."""


def unit_scale(curvature: Array) -> Array:
    """The units in which each coordinate has curvature 1, or 1 where it has none."""
    scale = np.sqrt(np.abs(np.diag(curvature)))
    return np.where(scale > 0, scale, 1.0)


def best_step(curvature: Array, gradient: Array, low: Array, high: Array) -> Array:
    """Maximise gradient·step − step·curvature·step/2, for `low` ≤ step ≤ `high`.

    A coordinate that meets a bound stays there. The next Newton iteration frees it if it should be free.
    """
    scale = unit_scale(curvature)
    matrix = _definite(curvature / scale / scale[:, None])
    slope, floor, ceiling = gradient / scale, low * scale, high * scale
    step = np.zeros_like(slope)
    free = np.ones(len(slope), dtype=bool)
    while free.any():
        move = np.zeros_like(step)
        factor = linalg.cho_factor(matrix[np.ix_(free, free)], check_finite=False)
        residual = slope - matrix @ step
        move[free] = linalg.cho_solve(factor, residual[free], check_finite=False)
        limit = np.where(move > 0, ceiling, floor)
        room = np.where(move != 0, (limit - step) / move, np.inf)
        # Going past the first bound in the way fixes many coordinates at once, if the model gains by it.
        length = 1.0
        while length > max(room.min(), 1e-3):
            change = np.clip(step + length * move, floor, ceiling) - step
            if change @ (residual - matrix @ change / 2) > 0:
                break
            length /= 2
        else:
            length = min(room.min(), 1.0)
        stopped = room <= length
        step = np.where(stopped, limit, step + length * move)
        if not stopped.any():
            break
        free &= ~stopped
    return np.select([step <= floor, step >= ceiling], [low, high], step / scale)


def _definite(matrix: Array) -> Array:
    """The matrix itself if it is safely positive definite, else one that still leads uphill."""
    identity = np.eye(len(matrix))
    try:
        linalg.cholesky(matrix - FLAT * identity, check_finite=False)
    except linalg.LinAlgError:
        values, vectors = np.linalg.eigh(matrix)
        sizes = np.abs(values)
        return (vectors * np.maximum(sizes, FLAT * len(matrix) * max(1.0, sizes.max()))) @ vectors.T
    return matrix
