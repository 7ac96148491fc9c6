"""Variables that are jointly Gaussian, perhaps given one more that scales their covariance."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from conjucheck.claims.named import NamedDistribution
from conjucheck.pymc_bridge.density import Density, Variable, only, table_of
from conjucheck_analytic.factors import GaussianFactor
from conjucheck_analytic.factors.chain import Factor, Points
from conjucheck_analytic.numerics.linear_algebra import cholesky, inverse_triangle
from conjucheck_arguments import Array

Shapes = Mapping[str, tuple[int, ...]]
SCALES = {"gamma": 1, "invgamma": -1, "wishart": 1}
"""The families of a scale, and the power of it that the precision goes with."""


@dataclass(frozen=True)
class GaussianBlock:
    shapes: Shapes
    law: NamedDistribution
    """Of all the entries in a row, where the scale is 1 or the identity."""
    scale: str = ""
    family: str = ""
    scale_law: NamedDistribution | None = None

    def law_given(self, value: Array) -> NamedDistribution:
        cov = self.law.parameters["cov"]
        scaled = cov[0, 0] * np.linalg.pinv(value) if value.ndim else cov / value ** SCALES[self.family]
        return self.law.changed(cov=scaled)

    def unpacked(self, row: Array) -> dict[str, Array]:
        return _unpacked(row, self.shapes)

    def factors(self) -> dict[str, Factor]:
        factors = {self.scale: self.scale_law.factor()} if self.scale_law else {}
        mean, lower = self.law.parameters["mean"], cholesky(self.law.parameters["cov"])
        if self.family == "wishart":
            (name,) = self.shapes
            factors[name] = GaussianFactor(
                mean, lambda **given: cholesky(given[self.scale]).mT / lower[0, 0], parents=[self.scale]
            )
            return factors
        earlier: list[str] = []
        for name, places in _unpacked(np.arange(len(mean)), self.shapes).items():
            factors[name] = self._conditional(list(earlier), places, lower)
            earlier.append(name)
        return factors

    def _conditional(self, earlier: list[str], places: np.ndarray, lower: Array) -> GaussianFactor:
        mean = self.law.parameters["mean"]
        own, before = slice(places.min(), places.max() + 1), slice(places.min())
        slopes = lower[own, before] @ np.linalg.inv(lower[before, before])

        def centre(**given: Array) -> Array:
            known = table_of(only(given, earlier))
            return mean[own] + (known - mean[before]) @ slopes.T

        return GaussianFactor(
            centre if earlier else mean[own],
            inverse_triangle(lower[own, own]),
            weight=(lambda **given: given[self.scale] ** SCALES[self.family]) if self.scale else None,
            shape=places.shape,
            parents=[*earlier, self.scale] if self.scale else earlier,
        )


def unit_covariance(law: NamedDistribution, value: Array, family: str) -> NamedDistribution:
    """The inverse of `GaussianBlock.law_given`."""
    cov = law.parameters["cov"]
    if value.ndim:
        return law.changed(cov=np.trace(cov @ value) / len(cov) * np.eye(len(cov)))
    return law.changed(cov=cov * value ** SCALES[family])


def packed(density: Density, shapes: Shapes) -> Density:
    """The same density over one vector that holds every entry."""
    sizes = [int(np.prod(shape)) for shape in shapes.values()]

    def rows(points: Points) -> Points:
        return {"": table_of(only(points, list(shapes)))}

    return replace(
        density,
        variables={"": Variable((sum(sizes),), discrete=False)},
        at=lambda point, moved: density.at(_unpacked(point[""], shapes), moved),
        prior=lambda n, rng: rows(density.prior(n, rng)),
        scatter=lambda n, rng: rows(density.scatter(n, rng)),
        initial=lambda rng: rows(density.initial(rng)),
    )


def _unpacked(row: np.ndarray, shapes: Shapes) -> dict[str, Array]:
    parts = np.split(row, np.cumsum([int(np.prod(shape)) for shape in shapes.values()])[:-1])
    return {name: part.reshape(shape) for (name, shape), part in zip(shapes.items(), parts, strict=True)}
