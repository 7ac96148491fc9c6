"""Refits a Gaussian that has too many parameters for least squares."""

import numpy as np

from conjucheck.bayes_identity.diagnosis.candidates import NoFit, coefficients_of, tidy
from conjucheck.bayes_identity.points import affordable
from conjucheck.claims.named import NamedDistribution
from conjucheck.factor_graph.density import Density
from conjucheck_arguments import Array


def rescaled_gaussian(
    claimed: NamedDistribution, x: Array, log_density: Array, sizes: Array
) -> NamedDistribution | None:
    """Finds its mean, and a factor on its covariance."""
    mean, cov = claimed.parameters["mean"], claimed.parameters["cov"]
    lower = np.linalg.cholesky(cov)
    z = np.linalg.solve(lower, (x - mean).T).T
    try:
        solution = coefficients_of(
            np.column_stack([z, -np.sum(z**2, axis=1) / 2]), log_density, 1 / (1 + sizes)
        )
    except NoFit:
        return None
    weight = solution[-1]
    return (
        claimed.changed(mean=mean + lower @ solution[:-1] / weight, cov=cov / weight) if weight > 0 else None
    )


def differenced_gaussian(density: Density, claimed: NamedDistribution) -> NamedDistribution | None:
    """A quadratic's second differences are exact. They are taken in steps of the claim's own size."""
    (name,), mean = density.variables, claimed.parameters["mean"]
    rows, columns = np.tril_indices(len(mean))
    if affordable(density, len(rows)) < len(rows) / 8:
        return None
    lower = np.linalg.cholesky(claimed.parameters["cov"])
    steps = np.vstack([0 * mean, lower.T, lower.T[rows] + lower.T[columns]])
    at_mean, singles, pairs = np.split(density({name: mean + steps})[0], [1, 1 + len(mean)])
    precision = np.empty(lower.shape)
    precision[rows, columns] = precision[columns, rows] = singles[rows] + singles[columns] - pairs - at_mean
    if not np.isfinite(precision).all() or np.linalg.eigvalsh(precision)[0] <= 0:
        return None
    spread = lower @ np.linalg.inv(precision)
    return claimed.changed(
        mean=mean + spread @ (singles - at_mean + np.diag(precision) / 2), cov=tidy(spread @ lower.T)
    )
