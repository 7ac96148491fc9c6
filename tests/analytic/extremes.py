"""Random problems with shapes from 1e-6 to 1e12, data offset by up to 1e9, and N from 0."""

import numpy as np

from tests.analytic.examples import Example


def extreme(name, seed):
    rng = np.random.default_rng([seed, *name.encode()])
    n, offset = (0, 1, 2, 5, 20)[seed % 5], (0.0, 1e9)[seed % 2]

    def shapes(*names):
        return {key: 10 ** rng.uniform(-6, 12) for key in names}

    def matrix(scale):
        root = rng.normal(size=(3, 5))
        return scale * (root @ root.T) / 5

    counts = offset + rng.poisson(4, n)
    positive = offset + rng.gamma(2, size=n)
    values, rows = offset + rng.normal(size=n), offset + rng.normal(size=(n, 3))
    centre = offset + rng.normal(size=3)
    far = {"m": centre[0] if rng.random() < 0.7 else 0.0}
    X = np.column_stack([np.ones(n + 1), rng.normal(size=(n + 1, 2))])
    weights = {"m": np.array([centre[0], 0.3, -1]), "precision": matrix(10 ** rng.uniform(-6, 12))}
    wishart = {"nu": 2 + 10 ** rng.uniform(-6, 12), "W": matrix(10 ** rng.uniform(-12, 3))}
    ab, alpha = shapes("a", "b"), {"alpha": 10 ** rng.uniform(-6, 12, 3)}
    sigma, exposure = {"sigma": 10 ** rng.uniform(-3, 3)}, {"exposure": 10 ** rng.uniform(-3, 3)}
    trials = {"trials": int(2 * offset) + 9}
    cases = {
        "beta_bernoulli": ((rng.integers(2, size=n),), ab),
        "beta_binomial": ((counts, 2 * counts + rng.poisson(1, n)), ab, {}, trials),
        "beta_geometric": ((counts,), ab),
        "beta_negative_binomial": ((counts,), ab, shapes("r")),
        "dirichlet_categorical": ((rng.integers(3, size=n),), alpha),
        "dirichlet_multinomial": ((offset + rng.poisson(2, (n, 3)),), alpha, {}, trials),
        "gamma_poisson": ((counts,), ab, exposure, exposure),
        "normal_precision": ((values,), ab, {"mu": centre[0]}),
        "gamma_exponential": ((positive,), ab),
        "gamma_gamma": ((positive,), ab, shapes("shape")),
        "gamma_weibull": ((positive,), ab, {"shape": 10 ** rng.uniform(-6, 1)}),
        "gamma_pareto": ((positive + 0.5,), ab, {"minimum": offset + 0.5}),
        "normal_mean": ((values,), far | shapes("precision"), sigma),
        "multivariate_normal_mean": ((rows,), weights | {"m": centre}, {"cov": matrix(sigma["sigma"])}),
        "normal_gamma": ((values,), far | shapes("kappa") | ab),
        "lognormal_gamma": ((positive,), {"m": np.log(offset + 1)} | shapes("kappa") | ab),
        "normal_wishart": ((rows,), {"m": centre} | shapes("kappa") | wishart),
        "wishart_precision": ((rows,), wishart, {"mu": centre}),
        "linear_regression": ((X[1:], values), weights, sigma, {"X": X[:1]}),
        "regression_normal_gamma": ((X[1:], values), weights | ab, {}, {"X": X[:1]}),
        "pareto_uniform": ((positive,), {"minimum": offset + 2} | shapes("a")),
        "von_mises_mean": ((values,), far | shapes("kappa"), shapes("concentration")),
    }
    return Example(name, *cases[name])
