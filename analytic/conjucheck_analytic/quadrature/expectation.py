"""Means over a partition, by a Gauss rule in each box that grows until it agrees with the one before."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from conjucheck_analytic.quadrature.box import Box
from conjucheck_analytic.quadrature.partition import Partition
from conjucheck_arguments import Array

_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)
_MOST_IN_A_BOX = 14_000
_WORST_MOMENT = 1e-4


class Mean(NamedTuple):
    value: Array
    error: Array
    nodes: Array
    weights: Array


@np.errstate(all="ignore")
def gauss_mean(
    f: Callable[[Array], Array], partition: Partition, tolerance: float, most_nodes: float, first_count: int
) -> Mean:
    """`f` takes points of the partition to (n, m) values, none much larger than the partition's weight."""
    sizes = partition.sizes
    tolerance *= max(sizes.sum() / 10, 1)
    used = np.flatnonzero(sizes > tolerance * 1e-5)
    boxes, skipped, sizes = [partition.boxes[k] for k in used], np.delete(sizes, used).sum(), sizes[used]
    levels = np.where(sizes > tolerance / 1e3, _COUNTS.index(first_count), 0)
    rules = [_rule(box, level, partition) for box, level in zip(boxes, levels, strict=True)]
    sums = _sums(f, rules)
    errors, spent = sizes[:, None] + np.zeros(sums.shape), 0
    while errors.sum(axis=0).max() > tolerance and spent < most_nodes:
        can_grow = [
            level + 1 < len(_COUNTS) and _COUNTS[level + 1] ** boxes[0].size <= _MOST_IN_A_BOX
            for level in levels
        ]
        worst = np.where(can_grow, errors.max(axis=1), 0)
        stuck = errors.max(axis=1).sum() - worst.sum()
        growing = np.flatnonzero(worst > max(max(tolerance, stuck) / len(boxes), worst.max() / 30))
        if not len(growing):
            break
        levels[growing] += 1
        for k in growing:
            rules[k] = _rule(boxes[k], levels[k], partition)
            spent += len(rules[k][1])
        finer = _sums(f, [rules[k] for k in growing])
        # Two rules may agree by chance, or both miss where a ridge leaves the box.
        defects = sizes[growing] * [boxes[k].defect(*rules[k]) for k in growing]
        least = np.maximum(errors[growing] * 1e-4, defects[:, None])
        errors[growing], sums[growing] = np.fmax(np.abs(finer - sums[growing]), least), finer
    nodes, weights = map(np.concatenate, zip(*rules, strict=True))
    return Mean(
        sums.sum(axis=0) / weights.sum(),
        3 * errors.sum(axis=0) + skipped,
        nodes,
        weights / weights.sum(),
    )


def _rule(box: Box, level: int, partition: Partition) -> tuple[Array, Array]:
    nodes, weights = box.rule(_COUNTS[level])
    weights = weights * np.exp(box.log_mass - partition.log_mass)
    return nodes[weights > 0], weights[weights > 0]


def _sums(f: Callable[[Array], Array], rules: list[tuple[Array, Array]]) -> Array:
    return np.array([weights @ f(nodes) for nodes, weights in rules])


@np.errstate(invalid="ignore")
def mean_and_variance(
    powers: Callable[[Array], Mean], centre: Array, scale: Array, name: str
) -> tuple[Array, Array]:
    """`powers(scale)` gives the means of each (x − centre) / scale, and then of their squares."""
    mean = powers(scale)
    first, second = np.nan_to_num(mean.value.reshape(2, -1), posinf=0, neginf=0)
    # A few draws understate a long tail, and one large column would swamp the errors of the rest.
    sizes = np.fmax(np.abs(first), np.sqrt(second))
    if sizes.max() > 30 and mean.error.max() < 0.01 * max(sizes.max(), second.max()):
        scale = scale * np.maximum(sizes, 1)
        mean = powers(scale)
    if not mean.error.max() <= _WORST_MOMENT:
        raise ValueError(
            f"the moments of {name} do not converge: their error is {mean.error.max():.1g} of its spread, "
            f"and the limit is {_WORST_MOMENT:g}"
        )
    first, second = mean.value.reshape(2, -1)
    return centre + scale * first, np.where(np.isfinite(first), scale**2 * (second - first**2), np.inf)
