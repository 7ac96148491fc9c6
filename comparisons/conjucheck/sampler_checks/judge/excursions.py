"""How much slower a chain is in its tails than at its centre, from its steps there.

An estimate from autocorrelations gives a tail the weight that the run happened to give it. So a run that
lacks the rare long excursions looks too narrow and, at once, quick to mix. Here each tail has its right
mass. Let the scores z have the density φ, and let a probe f have mean 0 and variance 1. Its autocorrelation
time has a part from each of two ways to be slow:

    4 ∫ F(z)² / (δ²(z) φ(z)) dz     a diffusion with mean square step δ², where F(z) = ∫ f φ up to z
    2 ∫ f(z)² s(z) φ(z) dz          stays of mean length s, as when a proposal's tails are too light

A random walk on a heavy tail is of the first kind: its steps in z shrink as it goes out.
"""

import numpy as np

from conjucheck.sampler_checks.judge.probes import Probe, Scores, series_of
from conjucheck.sampler_checks.judge.weights import Weights
from conjucheck_arguments import Array

_BINS = 24
"""Across the range of the draws: about a quarter of an sd each."""
_GRID, _SPACING = np.linspace(-6, 6, 601, retstep=True)
_MASSES = np.exp(-(_GRID**2) / 2) * _SPACING / np.sqrt(2 * np.pi)


def time_in_tails(scores: Scores, probe: Probe, weights: Weights | None = None) -> float:
    """What the tails add to the time of a probe of one coordinate, whose `scores` are (chain, draw).

    It is about 0 for light tails. Beyond the farthest draw, the chain is taken to move as it does there.
    """
    z = scores.astype(np.float64)
    if not np.diff(z).any():
        return 0.0
    edges = np.linspace(z.min(), z.max(), _BINS + 1)
    bins = np.minimum((z - edges[0]) / (edges[1] - edges[0]), _BINS - 1).astype(np.intp)
    visits = np.bincount(bins.ravel(), weights.shares.ravel() * z.size if weights else None, _BINS)
    middle = np.searchsorted(np.cumsum(visits), z.size * np.array([0.25, 0.75]))

    def slowness(moves: Array) -> Array:
        """Draws for each unit of movement, along the grid, beyond those in the middle half of the draws."""
        # A move counts half at each of its ends, so even a single visit has its way in and its way out.
        halves = moves.ravel() / 2
        moved = np.add(*(np.bincount(ends.ravel(), halves, _BINS) for ends in (bins[:, 1:], bins[:, :-1])))
        seen, centre = (moved > 0) & (visits > 0), slice(middle[0], middle[1] + 1)
        if not seen[centre].any():
            return np.zeros(len(_GRID))
        places = (edges[1:] + edges[:-1])[seen] / 2
        return (
            np.interp(_GRID, places, visits[seen] / moved[seen]) - visits[centre].sum() / moved[centre].sum()
        )

    f = series_of(probe._replace(coordinates=(0,)), _GRID.astype(np.float32)[None, None], 1)[0]
    f = f - f @ _MASSES
    flux = np.cumsum(f * _MASSES) * _SPACING
    # Steps are taken in the draws' own sd, so that draws which are merely too narrow do not seem slow.
    diffusion = 4 * (flux**2 / _MASSES) @ slowness(np.square(np.diff(z)) / z.var())
    stays = 2 * (f**2 * _MASSES) @ slowness(np.diff(z) != 0)
    return float(np.clip(max(diffusion, stays), 0, z.shape[1]))
