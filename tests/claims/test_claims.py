import math
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from conjucheck.claims import as_net

COV = np.array([[2.0, 0.6, -0.3], [0.6, 1.0, 0.2], [-0.3, 0.2, 0.5]])
MEAN = np.array([1.0, -2.0, 0.5])
LAM = stats.gamma(4, scale=0.5)
VECTOR = stats.norm(MEAN, 1)

CLAIMS = {
    "scalar": {"x": stats.beta(2, 5)},
    "vector": {"x": stats.gamma([1.0, 2.0, 3.0], scale=2)},
    "matrix of scalars": {"x": stats.norm(COV, 2)},
    "discrete": {"x": stats.poisson(3.5)},
    "table": {"x": stats.rv_discrete(values=([0, 1, 4], [0.2, 0.5, 0.3]))},
    "angle": {"x": stats.vonmises(2, loc=2.5)},
    "dirichlet": {"x": stats.dirichlet([2.0, 0.7, 5.0])},
    "normal": {"x": stats.multivariate_normal(MEAN, COV)},
    "t": {"x": stats.multivariate_t(MEAN, COV, df=2.5)},
    "wishart": {"x": stats.wishart(4.5, COV)},
    "inverse wishart": {"x": stats.invwishart(4.5, COV)},
    "on a scalar": {"lam": LAM, "x": lambda lam: stats.norm(1, lam**-0.5)},
    "a vector on a scalar": {"lam": LAM, "x": lambda lam: stats.norm(MEAN, lam**-0.5)},
    "through math": {"lam": LAM, "x": lambda lam: stats.norm(1, 1 / math.sqrt(lam))},
    "through a sum": {"w": VECTOR, "x": lambda w: stats.gamma(3, scale=1 / (1 + np.sum(w**2)))},
    "through an index": {"w": VECTOR, "x": lambda w: stats.norm(w[0] - w[2], 1)},
    "through a product": {"w": VECTOR, "x": lambda w: stats.norm(COV @ w, 1)},
    "normal on a scalar": {"lam": LAM, "x": lambda lam: stats.multivariate_normal(MEAN, COV / lam)},
    "t on a scalar": {"lam": LAM, "x": lambda lam: stats.multivariate_t(MEAN, COV / lam, df=2 + lam)},
    "dirichlet on a scalar": {"lam": LAM, "x": lambda lam: stats.dirichlet(lam + np.arange(1, 4))},
    "on a matrix": {
        "P": stats.wishart(6, COV),
        "x": lambda P: stats.multivariate_normal(MEAN, np.linalg.inv(P)),
    },
    "on a label": {"z": stats.bernoulli(0.3), "x": lambda z: [stats.norm(0, 1), stats.laplace(2, 3)][z]},
}


def scipy_distribution(entry, point):
    is_function = type(entry).__name__ == "function"
    return entry(**point) if is_function else entry


def scipy_draws(claim, n):
    """Draws and their log densities from SciPy alone, one point at a time."""
    rng = np.random.default_rng(0)
    points, densities = [], np.zeros(n)
    for i in range(n):
        point = {}
        for name, entry in claim.items():
            distribution = scipy_distribution(entry, point)
            value = np.squeeze(distribution.rvs(random_state=rng))[()]
            log_density = getattr(distribution, "logpmf", None) or distribution.logpdf
            densities[i] += np.sum(log_density(value))
            point[name] = value
        points.append(point)
    return {name: np.array([point[name] for point in points], dtype=float) for name in claim}, densities


def assert_standard_normal(scores):
    columns = np.concatenate(list(scores.values()), axis=1)
    assert min(stats.kstest(column, "norm").pvalue for column in columns.T) > 1e-4
    for moment in (columns, columns**2):
        correlation = np.atleast_2d(np.corrcoef(moment.T))
        assert np.abs(correlation - np.eye(len(correlation))).max() < 5 / np.sqrt(len(columns))


@pytest.mark.sweep
@pytest.mark.parametrize("name", CLAIMS)
def test_density_draws_and_scores_agree_with_scipy(name):
    chain, rng = as_net(CLAIMS[name]), np.random.default_rng(1)
    points, densities = scipy_draws(CLAIMS[name], 250)
    np.testing.assert_allclose(chain.logpdf(points), densities, rtol=1e-9)
    assert_standard_normal(chain.to_normal(points, rng))
    assert_standard_normal(chain.to_normal(chain.sample(400, rng), rng))


def test_a_batch_as_long_as_a_vector_is_not_paired_with_it():
    centres = np.arange(8.0)
    claim = {"w": stats.norm(centres, 1), "x": lambda w: stats.norm(np.cumsum(w) + w.T, 1 + w.std())}
    points, densities = scipy_draws(claim, 8)
    np.testing.assert_allclose(as_net(claim).logpdf(points), densities)


def test_a_function_that_takes_arrays_is_not_called_for_each_point():
    calls = []
    chain = as_net({"lam": LAM, "x": lambda lam: calls.append(lam) or stats.norm(MEAN, lam**-0.5)})
    chain.sample(10_000, np.random.default_rng(0))
    assert len(calls) < 12


@pytest.mark.parametrize("name", ["on a scalar", "through math", "normal on a scalar"])
def test_an_argument_outside_its_support_spoils_only_its_own_point(name):
    chain, rng = as_net(CLAIMS[name]), np.random.default_rng(0)
    points = chain.sample(20, rng)
    points["lam"][3] = -1
    spoiled = np.isnan(chain.to_normal(points, rng)["x"]).any(axis=1)
    assert np.flatnonzero(spoiled).tolist() == [3]


@pytest.mark.parametrize(
    ("claim", "words"),
    [
        ({"mu": stats.norm}, "mu is the unfrozen distribution stats.norm"),
        ({"mu": stats.dirichlet}, "unfrozen distribution stats.dirichlet"),
        ({"lam": LAM, "mu": lambda lam: stats.norm}, "mu returns what is the unfrozen"),
        ({"mu": 1.5}, "mu is of type float"),
        ({"mu": stats.norm(0, -1)}, r"norm\(loc=0, scale=-1\), whose parameters are out of range"),
        ({"mu": stats.norm(np.nan, 1)}, "out of range"),
        ({"mu": lambda lam: stats.norm(0, lam), "lam": LAM}, "lam must come first"),
        ({"lam": LAM, "mu": lambda tau: stats.norm(0, tau)}, "tau, which is not an earlier variable"),
        ({"lam": LAM, "mu": lambda lam: stats.norm(0, lam.missing)}, "mu raised AttributeError"),
        (stats.norm(0, 1), "dict from variable name"),
        ({}, "it is empty"),
    ],
)
def test_a_malformed_claim_is_refused(claim, words):
    with pytest.raises(ValueError, match=words):
        as_net(claim)


def test_claims_do_not_import_pymc():
    code = "import sys, conjucheck.claims; sys.exit('pymc' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
