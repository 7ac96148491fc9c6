"""Sums a density over discrete entries: over every combination, or along a chain of neighbours."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from conjucheck.elimination.label_chain import NeighbourTables, can_probe, neighbour_probes
from conjucheck.factor_graph.density import Density, Point, batched, count_of, point_of, repeat
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_arguments import Array, PastLimit

_MOST_COMBINATIONS = 4096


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
    if is_chain and not can_probe(counts):
        raise PastLimit(f"{names} cannot be integrated out: there are too many values to sum over")
    choices = (
        neighbour_probes(counts, rng) if is_chain else np.indices(tuple(counts)).reshape(len(counts), -1).T
    )

    def at(point: Point) -> tuple[float, float]:
        points = repeat(point, 1)
        for (name, mask), part in zip(
            masks.items(), np.hsplit(lows + choices, np.cumsum(sizes)[:-1]), strict=True
        ):
            points[name] = np.array(np.broadcast_to(point.get(name, 0), (len(choices), *mask.shape)), float)
            points[name][:, mask] = part.reshape(points[name][:, mask].shape)
        values, size = density(points)
        total = _along_the_chain(choices, values, counts, size.max()) if is_chain else logsumexp(values)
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


def _along_the_chain(probes: np.ndarray, values: Array, counts: np.ndarray, size: float) -> float:
    """NaN if the density is no chain here."""
    if np.isneginf(values).all():
        return -np.inf
    chain = NeighbourTables.read(probes, values, counts, size)
    return chain.log_total if chain else np.nan
