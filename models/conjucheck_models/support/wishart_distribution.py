"""A Wishart prior that NUTS can sample on both PyMC generations, for any real nu.

`pm.Wishart` truncates nu, and on PyMC 5 `pm.WishartBartlett` is another distribution unless the
scale is diagonal.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from conjucheck_models.support.transforms import LogCholesky


def log_determinant(matrix: Any) -> Any:
    """NaN unless the matrix is positive definite."""
    return 2 * pt.sum(pt.log(pt.diagonal(pt.linalg.cholesky(matrix, on_error="nan"))))


def wishart(name: str, W: Any, nu: Any, size: int) -> Any:
    def logp(value: Any, W: Any, nu: Any) -> Any:
        log_gamma = size * (size - 1) / 4 * np.log(np.pi) + pt.sum(pt.gammaln((nu - np.arange(size)) / 2))
        normaliser = nu / 2 * (size * np.log(2) + log_determinant(W)) + log_gamma
        density = ((nu - size - 1) * log_determinant(value) - pt.sum(pt.linalg.inv(W) * value)) / 2
        return pt.where(pt.isnan(density), -np.inf, density - normaliser)

    return pm.CustomDist(
        name,
        pt.specify_shape(W, (size, size)),
        nu,
        logp=logp,
        random=_draw,
        support_point=lambda rv, size, W, nu: nu * W,
        signature="(d,d),()->(d,d)",
        default_transform=LogCholesky(size),
    )


def _draw(W: Any, nu: Any, rng: Any = None, size: Any = None) -> Any:
    from scipy import stats

    shape = np.shape(W)[-2:]
    draws = stats.wishart.rvs(np.asarray(nu).item(), np.reshape(W, shape), size or 1, rng)
    return np.reshape(draws, (*(size or ()), *shape))
