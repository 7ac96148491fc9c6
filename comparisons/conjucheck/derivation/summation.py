"""Sums a density over discrete entries: over every combination, or along a chain of neighbours."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from conjucheck.derivation.terms import EPS
from conjucheck.pymc_bridge.density import Density, Point, batched, count_of, point_of, repeat
from conjucheck_analytic.factors.chain import Points
from conjucheck_arguments import Array, PastLimit

_MOST_COMBINATIONS = 4096
_MOST_NUMBERS = 2e7
_TRIALS = 24


def summed_out(
    density: Density, masks: Mapping[str, np.ndarray], whole: Density, rng: np.random.Generator
) -> Density:
    """The chain runs through the entries in the order of the `whole` model."""
    masks = {name: masks[name] for name in whole.variables if name in masks}
    names, sizes = ", ".join(masks), [int(mask.sum()) for mask in masks.values()]
    for name in masks:
        if not np.isfinite(whole.variables[name].bounds).all():
            raise ValueError(
                f"{name} cannot be integrated out: it has no closed form, and no bound to sum up to"
            )
    lows, highs = np.repeat([whole.variables[name].bounds for name in masks], sizes, axis=0).T
    counts = (highs - lows + 1).astype(np.int64)
    is_chain = np.log(counts).sum() > np.log(_MOST_COMBINATIONS + 0.5)
    if is_chain and len(counts) ** 2 * float(counts.max()) ** 2 > _MOST_NUMBERS:
        raise PastLimit(f"{names} cannot be integrated out: there are too many values to sum over")
    choices = _changes(counts, rng) if is_chain else np.indices(tuple(counts)).reshape(len(counts), -1).T

    def at(point: Point) -> tuple[float, float]:
        points = repeat(point, 1)
        for (name, mask), part in zip(
            masks.items(), np.hsplit(lows + choices, np.cumsum(sizes)[:-1]), strict=True
        ):
            points[name] = np.array(np.broadcast_to(point.get(name, 0), (len(choices), *mask.shape)), float)
            points[name][:, mask] = part.reshape(points[name][:, mask].shape)
        values, size = density(points)
        total = _along_the_chain(values, choices, counts, size.max()) if is_chain else logsumexp(values)
        return total, size.max() * (len(counts) if is_chain else 1)

    def at_each(points: Points) -> tuple[Array, Array]:
        totals, size = np.transpose([at(point_of(points, i)) for i in range(count_of(points))])
        return totals, size

    kept = [name for name in density.variables if name not in masks or not masks[name].all()]
    found = density.over(kept, batched(at_each))
    if is_chain:
        usual = whole.inner_points(24, rng)
        if np.isnan(found({name: usual[name][:3] for name in kept})[0]).all():
            raise ValueError(
                f"{names} cannot be integrated out: there are over {_MOST_COMBINATIONS:,} combinations, "
                "and the entries are no Markov chain in which any value may follow any other"
            )
    return replace(found, cost=density.cost * len(choices), rounded_constants=0)


def _changes(counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each pair of neighbours in each combination, with the rest at 0. Then rows on which to try the fit."""
    rows = []
    for t in range(len(counts) - 1):
        block = np.zeros((counts[t] * counts[t + 1], len(counts)), dtype=np.int64)
        block[:, t : t + 2] = np.indices((counts[t], counts[t + 1])).reshape(2, -1).T
        rows.append(block)
    alike = np.minimum(np.arange(min(counts.max(), _TRIALS))[:, None], counts - 1)
    return np.vstack([*rows, alike, rng.integers(counts, size=(_TRIALS, len(counts)))])


@np.errstate(all="ignore")
def _along_the_chain(values: Array, choices: np.ndarray, counts: np.ndarray, size: float) -> float:
    """The forward algorithm. NaN unless the tables of neighbours give the density on every row."""
    if np.isneginf(values).all():
        return -np.inf
    ends = np.cumsum(counts[:-1] * counts[1:])
    blocks = np.split(values - values[0], ends)[:-1]
    tables = [block.reshape(-1, count) for block, count in zip(blocks, counts[1:], strict=True)]
    # An entry's own effect is in both of its tables, so the second gives it up.
    tables[1:] = [table - table[:, :1] for table in tables[1:]]
    fitted = values[0] + sum(table[choices[:, t], choices[:, t + 1]] for t, table in enumerate(tables))
    if not np.all((fitted == values) | (np.abs(fitted - values) <= 1e3 * EPS * size * len(counts))):
        return np.nan
    logs = np.zeros(counts[0])
    for table in tables:
        logs = np.logaddexp.reduce(logs[:, None] + table, axis=0)
    return float(values[0] + logsumexp(logs))
