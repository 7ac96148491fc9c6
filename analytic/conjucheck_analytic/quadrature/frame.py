"""The grid's coordinates: centred on the main peak, rid of strong correlation, and short in the tails."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from conjucheck_analytic.quadrature.integrand import Integrand
from conjucheck_analytic.quadrature.survey import Survey
from conjucheck_arguments import Array

_WORTH_SHEARING = 0.5
_HEAVY_POWER = 30.0
_DEPTH = 26.0


@dataclass(frozen=True)
class Frame:
    """t = centre + shear @ (scale · sinh(u)). The shear is lower triangular, to keep the entries' order."""

    centre: Array
    shear: Array
    scale: Array
    sd: Array
    """The width of the main peak along each column of the shear."""
    bulk: Array
    """Two rows: the corners, in u, of a box around the main peak."""

    def to_line(self, u: Array) -> Array:
        size = u.shape[1]
        return self.centre[:size] + (self.scale[:size] * np.sinh(u)) @ self.shear[:size, :size].T

    def from_line(self, t: Array) -> Array:
        """Like `to_line`, this also takes the first few entries alone."""
        size = t.shape[1]
        offsets = solve_triangular(
            self.shear[:size, :size], (t - self.centre[:size]).T, lower=True, check_finite=False
        )
        return np.arcsinh(offsets.T / self.scale[:size])

    def log_slopes(self, u: Array) -> Array:
        return np.log(self.scale[: u.shape[1]] / 2) + np.logaddexp(u, -u)

    def along(self, axis: int, t: Array) -> Array:
        """u from t, for an entry that is not sheared."""
        return np.arcsinh((t - self.centre[axis]) / self.scale[axis])

    def is_sheared(self, axis: int) -> bool:
        return bool(self.shear[axis, :axis].any())


@np.errstate(all="ignore")
def frame_of(integrand: Integrand, found: Survey) -> Frame:
    peak, size = found.peaks[0], integrand.size
    root = np.linalg.qr(peak.basis.T, mode="r").T
    root = root * np.sign(np.diag(root))
    # A shear would turn kinks and walls askew, so weak correlation is left as it is.
    is_sheared = np.diag(root) < _WORTH_SHEARING * peak.sd
    residuals = solve_triangular(root / np.diag(root), np.eye(size), lower=True)
    shear = solve_triangular(np.where(is_sheared[:, None], residuals, np.eye(size)), np.eye(size), lower=True)
    basis = solve_triangular(shear, peak.basis, lower=True)
    sd = np.linalg.norm(basis, axis=1)
    # A step of one sd in each coordinate, with the others following as they are most likely to.
    steps = (basis / sd[:, None]) @ peak.basis.T
    shoulders, feet = _falls(integrand, peak.place, peak.height, np.vstack([-steps, steps]))
    width = shoulders.reshape(2, size).max(axis=0) / 2
    powers = np.array(
        [min(tail.power()[0] for tail in found.tails if tail.axis == axis) for axis in range(size)]
    )
    # Where no tail is heavy the map stays all but linear, as the log density is then nearest a polynomial.
    stretch = np.where(~integrand.is_mapped & (powers < _HEAVY_POWER), 3.0, 300.0)
    reach = np.minimum(feet.reshape(2, size) / width, 12) * [[-1], [1]]
    return Frame(peak.place, shear, stretch * width * sd, width * sd, np.arcsinh(reach / stretch))


def _falls(integrand: Integrand, centre: Array, height: float, steps: Array) -> tuple[Array, Array]:
    """How many of each step it takes for the log density to fall by 2, and by the depth of the first box."""
    shoulders, feet = np.full((2, len(steps)), np.inf)
    for multiple in 2.2 * 1.5 ** np.arange(90):
        rows = np.flatnonzero((feet == np.inf) & (multiple < 6 * shoulders))
        if not len(rows):
            break
        falls = height - integrand(centre + multiple * steps[rows])
        for reached, depth in ((shoulders, 2.0), (feet, _DEPTH)):
            reached[rows] = np.where(falls < depth, reached[rows], np.minimum(reached[rows], multiple))
    return np.minimum(shoulders, multiple), feet
