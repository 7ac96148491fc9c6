"""Variable selection. Given the columns that are included, this is a linear regression."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import conjucheck_arguments as check
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_analytic.distributions.continuous import Normal
from conjucheck_analytic.distributions.gaussian import MultivariateNormal
from conjucheck_analytic.layered.outer import Finite
from conjucheck_analytic.layered.posterior import Inner, Layered
from conjucheck_analytic.numerics.linear_algebra import log_determinant, regression_triangle, upright
from conjucheck_analytic.numerics.special import LOG_2PI
from conjucheck_analytic.solution.observed import Observed
from conjucheck_analytic.solution.solution import Solution
from conjucheck_arguments import Array, families

__all__ = ["spike_and_slab"]

_MAX_COLUMNS = 16


def spike_and_slab(
    X: ArrayLike, y: ArrayLike, *, sigma: float, scale: ArrayLike, inclusion: ArrayLike
) -> Solution:
    """A regression in which each column may have no effect. A weight that is left out keeps its prior.

    included[k] ~ Bernoulli(inclusion)
    w[k]        ~ Normal(0, sd=scale)
    y[n]        ~ Normal(X[n] · (included * w), sd=sigma)

    included | y    ~ by enumeration
    w | included, y ~ Normal(m_N, precision_N)

    Z           = X * included
    precision_N = 1 / scale² + ZᵀZ / sigma²
    m_N         = precision_N⁻¹ Zᵀy / sigma²

    It takes up to 16 columns, and the twin any number. `scale` and `inclusion` may have an entry for each
    column. A column's effect is `included * w`. `predictive(X=rows)` works row by row.
    """
    labels, X, y, sigma, scale, inclusion = families.spike_and_slab(X, y, sigma, scale, inclusion)
    n, size = X.shape
    if size > _MAX_COLUMNS:
        raise check.PastLimit(f"X has {size} columns, and the limit of enumeration is {_MAX_COLUMNS}")
    data = regression_triangle(X, y) / sigma
    rows = np.vstack([data, np.c_[np.diag(1 / scale), np.zeros(size)]])

    def triangle_given(given: Points) -> Array:
        """The QR factor for |y − Z w|² / sigma² + |w / scale|², with y for its last column."""
        table = np.tile(rows, (len(given["included"]), 1, 1))
        table[:, : len(data), :size] *= given["included"][:, None]
        return np.linalg.qr(table, mode="r")

    def update(given: Points) -> tuple[Array, Array]:
        """m_N, and the root of precision_N."""
        root, target = np.split(triangle_given(given)[:, :size], [size], axis=2)
        return np.linalg.solve(root, target)[..., 0], upright(root)

    def log_joint(given: Points) -> Array:
        triangle = triangle_given(given)
        root, minimum = triangle[:, :size, :size], triangle[:, size, size] ** 2
        log_prior = np.where(given["included"], np.log(inclusion), np.log1p(-inclusion)).sum(axis=1)
        log_occam = -np.log(scale).sum() - log_determinant(root)
        return log_prior + log_occam - n * (LOG_2PI / 2 + np.log(sigma)) - minimum / 2

    posterior = Layered(
        {"included": Finite([0, 1], (size,))},
        log_joint,
        {"w": Inner(lambda given: MultivariateNormal(*update(given)), (size,), width=size * (size + 4))},
        cost=5 * size**3,
    )

    def predictive(X: ArrayLike) -> Any:
        new = check.new_rows(X, size, labels)

        def response(given: Points) -> Normal:
            m_n, root = update(given)
            Z = new * given["included"][:, None]
            variance = np.sum(np.linalg.solve(root.mT, Z.mT) ** 2, axis=1)
            return Normal(np.einsum("nik,nk->ni", Z, m_n), np.sqrt(sigma**2 + variance))

        return posterior.mixture(response, (len(new),))

    return posterior.solution(
        formula="w | included ~ Normal(m=P⁻¹Zᵀy/sigma², precision=P), "
        "with Z = X·included, P = 1/scale² + ZᵀZ/sigma²",
        observed=Observed(y, lambda included, w: Normal((included * w) @ X.T, sigma).logpdf(y), X),
        predictive=predictive,
        labels={"included": labels, "w": labels},
    )
