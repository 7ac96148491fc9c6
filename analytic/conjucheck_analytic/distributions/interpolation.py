"""Quick interpolation of a rising function, which says where it cannot be trusted.

Incomplete beta and gamma functions are slow, but a value and its normal score are smooth functions of each
other. So for many values, the scores are computed on a grid and interpolated.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from conjucheck_arguments import Array

_QUINTIC = np.linalg.inv(np.vander(np.arange(-2.0, 4)))
_TOLERANCE = 1e-6
"""Of the rise over one cell."""


@np.errstate(all="ignore")
def interpolate(knots: Array, position: Array) -> Array:
    """A rising function that is known at 0, 1, 2…, by the quintic through the six nearest knots.

    NaN near the ends, and wherever the sixth differences show that the quintic is not accurate.
    """
    left, right = knots[3:-4], knots[4:-3]
    roughness = np.abs(np.diff(knots, 6))
    error = np.maximum(roughness[:-1], roughness[1:]) / 200
    smooth = np.isfinite(error) & (error <= _TOLERANCE * (right - left) + np.abs(np.spacing(left)))
    coefficients = _QUINTIC @ (sliding_window_view(knots[1:-1], 6).T - left)

    on_grid = (position >= 3) & (position < len(knots) - 4)
    cell = np.where(on_grid, position - 3, 0).astype(np.intp)
    part, rise = position - 3 - cell, 0.0
    for row in coefficients[:-1]:
        rise = (rise + row[cell]) * part
    return np.where(on_grid & smooth[cell], np.minimum(left[cell] + np.abs(rise), right[cell]), np.nan)
