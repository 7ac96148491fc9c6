"""A triangular map from a distribution to independent standard Normals, fitted to weighted points.

Each entry is standardised given those before it, and then bent into a Normal (Marzouk and others 2016):

    r[k] = (x[k] − mean_k(r[:k])) / exp(log_sd_k(r[:k]))        z[k] = spline_k⁻¹(r[k])

The mean follows a curved ridge, the log sd follows a funnel, and the spline follows a skew. The first two are
polynomials, which gain a term only where the points show one. A poor fit costs points, never accuracy.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from conjucheck_arguments import Array

Monomial = tuple[int, ...]
"""The entries that are multiplied: the first as it is, or −1 for none, and the others standardised."""

_REACH = 4.5
"""In sds. A polynomial is level beyond the points to which it was fitted."""
_SIGNIFICANT, _WORTHWHILE = 3.0, 5e-4
"""A new term's t statistic, and the share of the variance that it must explain."""
_MOST_TERMS, _HIGHEST_DEGREE = 48, 4
_CONSTANT, _STEPS = (-1,), 3
_KNOTS = np.arange(-3.0, 4)
_SCORES = np.linspace(-3, 3, 25)
"""Of the quantiles to which a spline is fitted."""


def effective_size(weights: Array) -> float:
    """Kish's: the number of equal weights that would give the same variance."""
    return float(weights.sum() ** 2 / np.sum(weights**2))


class _Earlier(NamedTuple):
    """The entries before one, each as a row: as they are, and standardised and clipped."""

    x: Array
    clipped: Array

    def product(self, term: Monomial) -> Array:
        first = [self.x[term[0]]] if term[0] >= 0 else []
        factors = [*first, *(self.clipped[j] for j in term[1:])]
        return reduce(np.multiply, factors) if factors else np.ones(self.x.shape[1])


@dataclass(frozen=True)
class _Polynomial:
    linear: Array
    terms: Sequence[Monomial]
    coefficients: Array

    def __call__(self, earlier: _Earlier) -> Array:
        total = self.linear @ earlier.x[: len(self.linear)] + self.coefficients[0]
        for term, coefficient in zip(self.terms[1:], self.coefficients[1:], strict=True):
            total += coefficient * earlier.product(term)
        return total


def _regression(
    y: Array, earlier: _Earlier, linear: int, weights: Array, terms: Sequence[Monomial], steps: int
) -> _Polynomial:
    """Weighted least squares on so many `linear` entries and the terms, with forward selection of more.

    The candidates are the present terms times an entry, as in Friedman's (1991) MARS.
    """
    names, clipped = [*((j,) for j in range(linear)), *terms], earlier.clipped
    design = np.array([earlier.product(term) for term in names])
    least = max(_SIGNIFICANT**2 / effective_size(weights), _WORTHWHILE)
    while True:
        weighted = design * weights
        gram = weighted @ design.T
        fitted = np.linalg.solve(gram + 1e-10 * np.diag(np.diag(gram)), weighted @ y)
        steps -= 1
        if steps < 0 or len(names) - linear >= _MOST_TERMS:
            break
        residuals = y - fitted @ design
        sizes = (weighted * design) @ (clipped**2).T
        shares = (weighted * residuals @ clipped.T) ** 2 / sizes / (weights @ residuals**2)
        rows, columns = np.nonzero(shares > least)
        order = np.argsort(-shares[rows, columns])
        found = dict.fromkeys(
            (names[i][0], *sorted((*names[i][1:], int(j))))
            for i, j in zip(rows[order], columns[order], strict=True)
        )
        new = [term for term in found if term not in names and len(term) <= _HIGHEST_DEGREE + 1][
            : _MOST_TERMS // 4
        ]
        if not new:
            break
        names, design = names + new, np.vstack([design, *map(earlier.product, new)])
    return _Polynomial(fitted[:linear], names[linear:], fitted[linear:])


@dataclass(frozen=True)
class _Spline:
    """A rising quadratic spline r(z), with these slopes at the knots, and `start` at the first.

    Past the knots its slope keeps growing, which makes a Normal tail an exponential one.
    """

    start: float
    slopes: Array

    @classmethod
    def fit(cls, r: Array, weights: Array) -> "_Spline":
        """To the quantiles, each by its precision, and drawn towards a straight line where they are few."""
        order = np.argsort(r)
        quantiles = np.interp(ndtr(_SCORES), np.cumsum(weights[order]) - weights[order] / 2, r[order])
        # Neighbouring quantiles share their noise, but the steps between them do not.
        middles, steps = (_SCORES[1:] + _SCORES[:-1]) / 2, np.diff(quantiles) / np.diff(_SCORES)
        roots = np.sqrt(effective_size(weights) * np.diff(ndtr(_SCORES)))
        hats, bends = np.maximum(1 - np.abs(middles[:, None] - _KNOTS), 0), np.diff(np.eye(len(_KNOTS)), 2).T
        table, target = (
            np.vstack([roots[:, None] * hats, 10 * bends]),
            np.r_[roots * steps, np.zeros(len(bends))],
        )
        slopes = np.maximum(np.linalg.lstsq(table, target)[0], np.median(steps) / 4 + 1e-9)
        return cls(quantiles[len(_SCORES) // 2] - cls(0.0, slopes)(np.zeros(1))[0][0], slopes)

    def _pieces(self) -> tuple[Array, Array, Array, Array]:
        """For each stretch, the outer two included: a knot, and the value, slope and curvature there."""
        slopes, bends = self.slopes, np.diff(self.slopes)
        values = self.start + np.r_[0, np.cumsum(slopes[:-1] + bends / 2)]
        bends = np.r_[min(bends[0], -slopes[0] / 8), bends, max(bends[-1], slopes[-1] / 8)]
        return np.r_[_KNOTS[0], _KNOTS], np.r_[values[0], values], np.r_[slopes[0], slopes], bends

    def __call__(self, z: Array) -> tuple[Array, Array]:
        """r, and its slope."""
        piece = np.clip(z - _KNOTS[0] + 1, 0, len(_KNOTS)).astype(np.intp)
        knot, value, slope, bend = (each[piece] for each in self._pieces())
        there = slope + bend * (z - knot)
        return value + (z - knot) * (slope + there) / 2, there

    def inverse(self, r: Array) -> tuple[Array, Array]:
        """z, and the slope of r there."""
        pieces = self._pieces()
        piece = np.searchsorted(pieces[1][1:], r)
        knot, value, slope, bend = (each[piece] for each in pieces)
        there = np.sqrt(slope**2 + 2 * bend * (r - value))
        return knot + 2 * (r - value) / (slope + there), there


@dataclass(frozen=True)
class _Entry:
    mean: _Polynomial
    log_sd: _Polynomial
    spline: _Spline

    def given(self, earlier: _Earlier) -> tuple[Array, Array]:
        """The mean and the log sd, which stays within bounds whatever its terms do."""
        usual = self.log_sd.coefficients[0]
        return self.mean(earlier), np.clip(self.log_sd(earlier), usual - 8, usual + 8)

    @classmethod
    def fit(cls, x: Array, earlier: _Earlier, weights: Array) -> tuple["_Entry", Array]:
        """Also gives the entry's own r. The mean and the log sd take turns, by Fisher's scoring."""
        mean = _regression(x, earlier, len(earlier.x), weights, [_CONSTANT], steps=_STEPS)
        residuals = x - mean(earlier)
        logs = np.full(len(x), np.log(weights @ residuals**2) / 2)
        terms: Sequence[Monomial] = [_CONSTANT]
        for turn in range(8):
            working = logs + (np.minimum((residuals * np.exp(-logs)) ** 2, 12) - 1) / 2
            log_sd = _regression(working, earlier, 0, weights, terms, steps=1)
            entry, terms = cls(mean, log_sd, _Spline(0.0, _KNOTS)), log_sd.terms
            before, logs = logs, entry.given(earlier)[1]
            if weights @ (logs - before) ** 2 < (_WORTHWHILE if turn else 5 * _WORTHWHILE) / 4:
                break
            mean = _regression(x, earlier, len(earlier.x), weights * np.exp(-2 * logs), mean.terms, steps=1)
            residuals = x - mean(earlier)
        centre, logs = entry.given(earlier)
        own = (x - centre) * np.exp(-logs)
        return replace(entry, spline=_Spline.fit(own, weights)), own


@dataclass(frozen=True)
class Transport:
    """x = centre + basis @ (the entries' map of z). With no `entries` it is affine. Points are rows."""

    centre: Array
    basis: Array
    entries: Sequence[_Entry] = ()

    @classmethod
    def affine(cls, x: Array, weights: Array) -> "Transport":
        """It matches the mean and the covariance. The weights sum to 1."""
        centre = weights @ x
        root = np.linalg.qr((x - centre) * np.sqrt(weights)[:, None], mode="r")
        return cls(centre, root.T * np.sign(np.diag(root)))

    @classmethod
    @np.errstate(all="ignore")
    def fit(cls, x: Array, weights: Array) -> "Transport":
        affine, is_used = cls.affine(x, weights), weights > 1e-6 / len(weights)
        white, weights = affine._whitened(x[is_used]), weights[is_used]
        r, clipped, entries = np.empty(white.shape), np.empty(white.shape), []
        for k, row in enumerate(white):
            entry, r[k] = _Entry.fit(row, _Earlier(white[:k], clipped[:k]), weights)
            clipped[k] = np.clip(r[k], -_REACH, _REACH)
            entries.append(entry)
        return replace(affine, entries=entries)

    def _whitened(self, x: Array) -> Array:
        """With a row for each entry."""
        return np.linalg.inv(self.basis) @ (x - self.centre).T

    @np.errstate(all="ignore")
    def to_normal(self, x: Array) -> tuple[Array, Array]:
        """z, and log |dx/dz|."""
        white = self._whitened(x)
        z, (r, clipped) = white.copy(), np.empty((2, *white.shape))
        log_slope = np.full(len(x), np.linalg.slogdet(self.basis)[1])
        for k, entry in enumerate(self.entries):
            mean, log_sd = entry.given(_Earlier(white, clipped))
            r[k] = (z[k] - mean) * np.exp(-log_sd)
            clipped[k] = np.clip(r[k], -_REACH, _REACH)
            z[k], slope = entry.spline.inverse(r[k])
            log_slope += log_sd + np.log(slope)
        return z.T, log_slope

    @np.errstate(all="ignore")
    def from_normal(self, z: Array) -> Array:
        white = z.T.copy()
        r, clipped = np.empty((2, *white.shape))
        for k, entry in enumerate(self.entries):
            mean, log_sd = entry.given(_Earlier(white, clipped))
            r[k] = entry.spline(white[k])[0]
            clipped[k] = np.clip(r[k], -_REACH, _REACH)
            white[k] = mean + np.exp(log_sd) * r[k]
        return self.centre + (self.basis @ white).T
