"""The draws of an entry over its exact distribution."""

from collections.abc import Iterable

import numpy as np

from conjucheck.sampler_checks.judge.scores import Coordinate, ScoredDraws
from conjucheck.sampler_checks.judge.weights import Weights
from conjucheck_analytic.solution.panels import CONTRAST, EXACT, SAMPLED, Panel, Series
from conjucheck_arguments import Array

PANELS = 3
"""The most suspects that are plotted."""

_BINS = 48
_CURVE_POINTS = 161
_TAIL = 0.002
"""The mass that a histogram may leave out on each side."""


def histograms(scored: ScoredDraws, suspects: Iterable[int]) -> list[Panel]:
    """Of the first suspects, and of the scalars that others depend on: a fault there shows in all below."""
    names = {name for coordinate in scored.coordinates for name in coordinate.given}
    parents = [Coordinate(each, ()) for each in scored.variables if each.name in names and not each.shape]
    shown = dict.fromkeys(scored.entries(suspects)[:PANELS] + parents[:PANELS])
    panels = [_histogram(scored, entry) for entry in shown]
    return [*panels, _concentration(scored.weights)] if scored.weights else panels


def _concentration(weights: Weights) -> Panel:
    """How few draws hold most of the weight."""
    held = np.cumsum(np.sort(weights.shares[weights.shares > 0])[::-1])
    counts = np.unique(np.geomspace(1, len(held), _CURVE_POINTS).round().astype(int))
    drawn = Series("line", counts, held[counts - 1], "these weights", CONTRAST)
    equal = Series("dashed", counts, counts / len(held), "equal weights", EXACT)
    return Panel(weights.summary, "heaviest draws", "share of the weight", (drawn, equal), log_x=True)


def _histogram(scored: ScoredDraws, coordinate: Coordinate) -> Panel:
    low, high = _window(scored, coordinate)
    if coordinate.variable.discrete:
        # A neighbour is shown too, so that a value that is all but certain does not fill the panel.
        low = np.floor(low) - (low >= 1)
        high = max(np.round(high), low + 1)
        width = np.ceil((high - low + 1) / _BINS)
        edges = np.arange(low, high + 1 + width, width) - 0.5
        exact = Series("points", _middles(edges), _exact_heights(scored, coordinate, edges), "exact", EXACT)
    else:
        edges = np.linspace(low, high, _BINS + 1)
        exact = _density(scored, coordinate, edges)
    heights = _heights(coordinate.column, edges, scored.weights)
    drawn = Series("bars", edges, heights, "weighted draws" if scored.weights else "draws", SAMPLED)
    height = "probability" if coordinate.variable.discrete else "density"
    return Panel(coordinate.entry, "value", height, (drawn, exact))


def _window(scored: ScoredDraws, coordinate: Coordinate) -> tuple[float, float]:
    """Both distributions, without the far tails that would squeeze them into one bin."""
    levels = np.array([_TAIL, 0.25, 0.75, 1 - _TAIL])
    both = scored.exact(coordinate), scored.drawn(coordinate)
    low, lower, upper, high = np.transpose([each.ppf(levels) for each in both])
    if not coordinate.variable.discrete:
        low = np.maximum(low, lower - 5 * (upper - lower))
        high = np.minimum(high, upper + 5 * (upper - lower))
    start, end = float(np.nanmin(low)), float(np.nanmax(high))
    # Draws pinned to one value still need bins that floating point can tell apart.
    return start, max(end, start + max(abs(start) * 1e-12, 1e-300))


def _density(scored: ScoredDraws, coordinate: Coordinate, edges: Array) -> Series:
    marginal, middles = coordinate.marginal, _middles(edges)
    if marginal is None:
        return Series("points", middles, _exact_heights(scored, coordinate, edges), "exact draws", EXACT)
    # Half a bin in, a density that is unbounded at the edge is still on the scale of the bars.
    grid = np.linspace(middles[0], middles[-1], _CURVE_POINTS)
    return Series("line", grid, marginal.pdf(grid), "exact", EXACT)


def _exact_heights(scored: ScoredDraws, coordinate: Coordinate, edges: Array) -> Array:
    if coordinate.marginal is None:
        return _heights(scored.exact_column(coordinate), edges)
    return np.diff(coordinate.marginal.cdf(np.floor(edges))) / np.diff(edges)


def _heights(values: Array, edges: Array, weights: Weights | None = None) -> Array:
    shares = weights.shares if weights else np.full(values.shape, 1 / values.size)
    return np.histogram(values, edges, weights=shares)[0] / np.diff(edges)


def _middles(edges: Array) -> Array:
    return (edges[:-1] + edges[1:]) / 2
