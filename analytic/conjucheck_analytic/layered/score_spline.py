"""A stand-in for a distribution function that is too slow to compute at every draw."""

from typing import Any

import numpy as np
import scipy
from scipy.special import ndtr

from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.numerics.special import from_tails
from conjucheck_arguments import Array
from conjucheck_arguments.integrals import from_line, to_line

_FIRST_KNOTS = 17
_MOST_ROUNDS = 10
_TOLERANCE = 2e-5


class ScoreSpline:
    """A spline of the normal score over the range of the values. It gains knots until it predicts them."""

    @np.errstate(all="ignore")
    def __init__(self, distribution: Scalar, centre: float, scale: float, values: Array) -> None:
        self._distribution, self._ends = distribution, distribution.support()
        self._centre = to_line(centre, *self._ends)
        self._scale = 4 * min(scale / np.exp(from_line(self._centre, *self._ends)[1]), 1e300)
        places = self._place(values)
        places = places[np.isfinite(places)]
        knots = np.linspace(min(places.min(initial=0), -0.5), max(places.max(initial=0), 0.5), _FIRST_KNOTS)
        scores, doubtful = self._exact(knots), np.arange(len(knots) - 1)
        for _ in range(_MOST_ROUNDS):
            middles = (knots[doubtful] + knots[doubtful + 1]) / 2
            exact = self._exact(middles)
            misses = np.abs(scipy.interpolate.CubicSpline(knots, scores)(middles) - exact)
            knots, scores = np.insert(knots, doubtful + 1, middles), np.insert(scores, doubtful + 1, exact)
            # Few draws fall in the far tails, where the score may be coarser.
            first = (doubtful + np.arange(len(doubtful)))[misses > _TOLERANCE * np.exp(exact**2 / 6)]
            doubtful = np.sort(np.r_[first, first + 1])
            if not len(doubtful):
                break
        self._spline = scipy.interpolate.CubicSpline(knots, scores, extrapolate=False)

    def _place(self, x: Array) -> Array:
        return np.arcsinh((to_line(x, *self._ends) - self._centre) / self._scale)

    def _exact(self, places: Array) -> Array:
        x = from_line(self._centre + self._scale * np.sinh(places), *self._ends)[0]
        below = self._distribution.cdf(x)
        above, is_far = 1 - below, below > 1 - 1e-6
        above[is_far] = self._distribution.sf(x[is_far])
        return from_tails(below, above)

    def support(self) -> tuple[Any, Any]:
        return self._ends

    def _score(self, x: Array) -> Array:
        places = self._place(np.asarray(x))
        return self._spline(np.clip(places, self._spline.x[0], self._spline.x[-1]))

    def cdf(self, x: Array) -> Array:
        return ndtr(self._score(x))

    def sf(self, x: Array) -> Array:
        return ndtr(-self._score(x))
