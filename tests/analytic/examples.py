"""One ordinary data set and prior for each conjugate family."""

from dataclasses import dataclass, field

import numpy as np

import conjucheck_analytic as analytic

ROWS = np.array([[1.0, 2], [3, 1], [2, 4], [0, 1], [1.5, 0.2], [2.2, 3.1]])
VALUES = np.array([1.2, 0.7, 2.9, 1.6, 0.9, 2.1])
COUNTS = np.array([0, 3, 1, 4, 0, 2])
MATRIX = np.array([[2, 0.5], [0.5, 1]])
AB = {"a": 2.5, "b": 1.5}


@dataclass(frozen=True)
class Example:
    name: str
    data: tuple
    prior: dict
    known: dict = field(default_factory=dict)
    new: dict = field(default_factory=dict)

    def solve(self, rows=slice(None), prior=None):
        data = (np.asarray(column)[rows] for column in self.data)
        return getattr(analytic, self.name)(*data, **self.known, **(prior or self.prior))


EXAMPLES = [
    Example("beta_bernoulli", ([1, 0, 1, 1, 0, 1],), AB),
    Example("beta_binomial", (COUNTS, COUNTS + 2), AB, new={"trials": 7}),
    Example("beta_geometric", (COUNTS,), AB),
    Example("beta_negative_binomial", (COUNTS,), AB, {"r": 2.5}),
    Example("dirichlet_categorical", ([0, 2, 2, 1, 0, 2],), {"alpha": [1.5, 2, 0.7]}),
    Example("dirichlet_multinomial", (COUNTS.reshape(2, 3),), {"alpha": [1.5, 2, 0.7]}, new={"trials": 7}),
    Example("gamma_poisson", (COUNTS,), AB, {"exposure": 1.5}, {"exposure": 2.0}),
    Example("normal_precision", (VALUES,), AB, {"mu": 1.1}),
    Example("gamma_exponential", (VALUES,), AB),
    Example("gamma_gamma", (VALUES,), AB, {"shape": 2.2}),
    Example("gamma_weibull", (VALUES,), AB, {"shape": 1.7}),
    Example("gamma_pareto", (VALUES,), AB, {"minimum": 0.6}),
    Example("normal_mean", (VALUES,), {"m": 0.4, "precision": 0.6}, {"sigma": 0.8}),
    Example("multivariate_normal_mean", (ROWS,), {"m": [1, -1], "precision": MATRIX}, {"cov": MATRIX + 1}),
    Example("normal_gamma", (VALUES,), {"m": 0.4, "kappa": 1.7, **AB}),
    Example("lognormal_gamma", (VALUES,), {"m": 0.4, "kappa": 1.7, **AB}),
    Example("normal_wishart", (ROWS,), {"m": [1, -1], "kappa": 1.7, "W": MATRIX, "nu": 3.5}),
    Example("wishart_precision", (ROWS,), {"W": MATRIX, "nu": 3.5}, {"mu": [1, 2]}),
    Example(
        "linear_regression", (ROWS, VALUES), {"m": [1, -1], "precision": MATRIX}, {"sigma": 0.8}, {"X": ROWS}
    ),
    Example(
        "regression_normal_gamma", (ROWS, VALUES), {"m": [1, -1], "precision": MATRIX, **AB}, new={"X": ROWS}
    ),
    Example("pareto_uniform", (VALUES,), {"minimum": 1.3, "a": 2.5}),
    Example("von_mises_mean", (VALUES,), {"m": 0.4, "kappa": 1.7}, {"concentration": 2.2}),
]
