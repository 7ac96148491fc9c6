"""The parameters of an EM step as one vector, and the values from which the step is tried."""

import math
from collections.abc import Sequence

import numpy as np

from conjucheck.derivation_checks.states import likely_points
from conjucheck.derivation_checks.variational.maximum import units_at
from conjucheck.factor_graph.density import Density, Point, count_of, join, only, repeat
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_arguments import Array

_JITTER = 2.0
_MOST_LABELS = 1000


class ParameterVector:
    """The parameters as one vector with no constraint. `example` is a possible point of the whole model."""

    def __init__(self, density: Density, names: Sequence[str], example: Point) -> None:
        self._space, self._names, self._example = density.joint.space, names, example
        blocks = [np.arange(self._space.dim)[self._space.blocks[name]] for name in names]
        self._places, self._position = np.concatenate(blocks), self._space.unconstrain(repeat(example, 1))
        self.owners = np.repeat(names, list(map(len, blocks)))
        self.longest = np.where(np.isin(self.owners, list(density.joint.transforms)), 1.0, np.inf)
        """A log or a logit is far from quadratic over more than this."""

    def positions(self, *points: Point) -> Array:
        return self._space.unconstrain(join([repeat({**self._example, **each}, 1) for each in points]))[
            :, self._places
        ]

    def parameters(self, positions: Array) -> dict[str, Array]:
        full = self._position.repeat(len(positions), axis=0)
        full[:, self._places] = positions
        return only(self._space.constrain(full), self._names)

    def point(self, position: Array) -> dict[str, Array]:
        return {name: values[0] for name, values in self.parameters(position[None]).items()}


def tied_points(density: Density, latent: Sequence[str], rng: np.random.Generator) -> Points:
    """Likely points with the labels spread evenly, as no data tie an empty cluster's parameters."""
    labels = {}
    for name in latent:
        (low, high), shape = density.variables[name].bounds, density.variables[name].shape
        if high - low < _MOST_LABELS:
            labels[name] = low + rng.permutation(math.prod(shape)).reshape(shape) % (high - low + 1)
    found, _ = likely_points(density.given(labels), rng)
    if labels and not count_of(found):
        return likely_points(density, rng)[0]
    return {**found, **repeat(labels, count_of(found))}


def jittered(
    density: Density, coordinates: ParameterVector, point: Point, rng: np.random.Generator
) -> dict[str, Array]:
    """Parameters a few standard deviations from a likely point's. At a fixed point, many slips vanish."""

    def objective(positions: Array) -> tuple[Array, Array]:
        values, sizes = density({**repeat(point, len(positions)), **coordinates.parameters(positions)})
        return values[:, None], sizes

    (position,) = coordinates.positions(point)
    units, bends = units_at(objective, position, coordinates.longest)
    moved = position + np.where(bends > 0.1, _JITTER * units * rng.standard_normal(len(units)), 0)
    return coordinates.point(moved if np.isfinite(objective(moved[None])[0]).all() else position)
