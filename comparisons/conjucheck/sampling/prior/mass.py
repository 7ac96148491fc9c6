"""The test of a map from the unit cube: the density, times the map's Jacobian, is one constant."""

from collections.abc import Sequence

import numpy as np

from conjucheck.factor_graph.parametrisation import flat
from conjucheck.sampling.prior.conditional import ConditionalPrior, CubeMap
from conjucheck_arguments import Array

_SHARES = np.array([1e-3, 0.05, 0.2, 0.4, 0.6, 0.8, 0.95, 0.999, 0.99999])
_JOINT_TESTS = 4
_STEP = 1e-4
_ROUNDING = 1e-5
_AGREEMENT = 1e-4


def log_mass(prior: ConditionalPrior, from_cube: CubeMap) -> float | None:
    """The log of that constant, or None if it changes from point to point, or with the parents."""
    rng, start = np.random.default_rng(0), flat(prior.space.start())
    if prior.is_entrywise:
        u = np.tile(_SHARES[:, None], prior.size)
    else:
        u = rng.uniform(0.1, 0.9, (_JOINT_TESTS, prior.size))
    places = [start, *(start + rng.uniform(-0.5, 0.5, (2 * prior.has_parents, len(start))))]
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
    fine, coarse = (_log_jacobians(prior, from_cube, u, parents, step) for step in (_STEP, 3 * _STEP))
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
