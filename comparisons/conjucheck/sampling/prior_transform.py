"""A model's prior as a map from the unit cube, as nested sampling needs it.

Each variable is mapped given its parents, one after another. A one-to-one map x(u) onto the support takes
uniform points to draws from a density p if

    p(x(u)) · |det dx/du| = the integral of p, for every u.

A variable gets the first candidate for which that product is constant, which also gives the prior's mass.
"""

from collections.abc import Sequence

import numpy as np
from pytensor.tensor import TensorVariable

from conjucheck.factor_graph.density import OUT_OF_RANGE
from conjucheck.factor_graph.model import is_flat
from conjucheck.factor_graph.parametrisation import Parametrisation, flat
from conjucheck.sampling.prior_maps import CANDIDATES, ConditionalPrior, CubeMap
from conjucheck_analytic.quadrature.integrand import ImproperPosterior
from conjucheck_arguments import Array

_EDGE = 2.0**-53
"""Points are kept so far inside the cube: it is the gap between 1 and the float below."""
_FURTHEST = 700.0
"""The position of a value that rounds to the edge of its support: a log that still has an exponential."""
_TEST_LEVELS = np.array([1e-3, 0.05, 0.2, 0.4, 0.6, 0.8, 0.95, 0.999, 0.99999])
"""Independent entries are tested at these quantiles, and others at `_JOINT_TESTS` random points."""
_JOINT_TESTS = 4
_DIFFERENCE = 1e-4
"""The step of a central difference, as a share of the distance to the nearest face of the cube."""
_ROUNDING = 1e-5
"""A log Jacobian is trusted if a step three times as long changes it by less."""
_AGREEMENT = 10 * _ROUNDING


class PriorTransform:
    """`terms` holds each free variable's log density given its parents, with its Jacobian."""

    def __init__(self, space: Parametrisation, terms: Sequence[TensorVariable]) -> None:
        self._maps: list[tuple[ConditionalPrior, CubeMap]] = []
        self._obstacles: list[str] = []
        self.log_mass = 0.0
        """Of the prior as written. It is not 0 where a transform, such as an ordering, cuts the support."""
        for index, term in enumerate(terms):
            self._add(ConditionalPrior(space, index, term))

    @np.errstate(all="ignore")
    def __call__(self, u: Array) -> Array:
        """Positions (n, dim), for points (n, dim) of the cube."""
        if self._obstacles:
            raise ValueError(f"the model has no prior transform: {self._obstacles[0]}")
        u, x = np.clip(u, _EDGE, 1 - _EDGE), np.empty(u.shape)
        for prior, from_cube in self._maps:
            own = from_cube(u[:, prior.block], prior.parents_at(x))
            x[:, prior.block] = np.where(np.isinf(own), np.copysign(_FURTHEST, own), own)
        return x

    @np.errstate(all="ignore")
    def _add(self, prior: ConditionalPrior) -> None:
        """The variable's map, or why it has none."""
        is_improper = is_flat(prior.distribution)
        for candidate in () if is_improper else CANDIDATES:
            try:
                if (from_cube := candidate(prior)) and (mass := _log_mass(prior, from_cube)) is not None:
                    self._maps.append((prior, from_cube))
                    self.log_mass += mass
                    return
            except ImproperPosterior:
                is_improper = True
                break
            except (NotImplementedError, TypeError, *OUT_OF_RANGE):
                continue
        self._obstacles.append(
            f"the prior of {prior.name} is improper, so nothing can be drawn from it. Give it a proper one"
            if is_improper
            else f"the prior of {prior.name} is improper, or no map from the unit cube gives its density. "
            "Write it as a Deterministic of variables with standard distributions"
        )


def _log_mass(prior: ConditionalPrior, from_cube: CubeMap) -> float | None:
    """The log of that product, or None if it changes from point to point, or with the parents."""
    rng, start = np.random.default_rng(0), flat(prior.space.start())
    if prior.is_entrywise:
        u = np.tile(_TEST_LEVELS[:, None], prior.size)
    else:
        u = rng.uniform(0.1, 0.9, (_JOINT_TESTS, prior.size))
    places = [start, *(start + rng.uniform(-0.5, 0.5, (2 * bool(prior.parents), len(start))))]
    given = [prior.parents_at(x[None]) for x in places]
    if any(np.isnan(from_cube(u, parents)).any() for parents in given):
        return None
    found = np.vstack([_log_products(prior, from_cube, u, parents) for parents in given])
    if np.isfinite(found).sum(axis=0).min() < 2:
        return None
    if (np.nanmax(found, axis=0) - np.nanmin(found, axis=0)).max() > _AGREEMENT:
        return None
    masses = np.nanmedian(found, axis=0)
    return float(masses[np.abs(masses) > _AGREEMENT].sum())


def _log_products(prior: ConditionalPrior, from_cube: CubeMap, u: Array, parents: Sequence[Array]) -> Array:
    """NaN where rounding hides the Jacobian, as it does near the edge of a support."""
    fine, coarse = (
        _log_jacobians(prior, from_cube, u, parents, step) for step in (_DIFFERENCE, 3 * _DIFFERENCE)
    )
    products = prior.log_density(from_cube(u, parents), parents) + fine
    return np.where(np.isfinite(products) & (np.abs(fine - coarse) < _ROUNDING), products, np.nan)


def _log_jacobians(
    prior: ConditionalPrior, from_cube: CubeMap, u: Array, parents: Sequence[Array], step: float
) -> Array:
    def changes(centres: Array, moves: Array) -> Array:
        return (from_cube(centres + moves, parents) - from_cube(centres - moves, parents)) / 2

    steps = step * np.minimum(u, 1 - u)
    if prior.is_entrywise:
        return np.log(np.abs(changes(u, steps)) / steps)
    slopes = (changes(point, np.diag(own)) / own[:, None] for point, own in zip(u, steps, strict=True))
    return np.array([[np.linalg.slogdet(matrix)[1]] for matrix in slopes])
