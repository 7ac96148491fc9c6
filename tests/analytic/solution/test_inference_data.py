import arviz as az
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import conjucheck_analytic as analytic
from conjucheck.catalogue import FAMILIES
from conjucheck_analytic.distributions.bayes_net import BayesNet, Conditional
from conjucheck_analytic.distributions.continuous import Normal
from conjucheck_analytic.solution.observed import Observed
from conjucheck_analytic.solution.solution import Solution
from tests.analytic.examples import ROWS, VALUES


@pytest.mark.sweep
@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
def test_the_log_likelihood_is_the_twin_s(family):
    import pymc as pm

    problem = family.problems[0]
    exact, twin = family.closed_form(**problem.inputs), family.twin(**problem.inputs)
    data = exact.to_arviz(5, seed=0)
    (observed,) = twin.observed_RVs
    values = twin.rvs_to_values[observed].eval(mode="FAST_COMPILE")
    # Twins put angles between −π and π.
    assert_allclose(np.exp(1j * data.observed_data[observed.name].values), np.exp(1j * values))
    point = {twin[name]: values.values[3, 1] for name, values in data.posterior.data_vars.items()}
    right = pm.logp(observed, twin.rvs_to_values[observed]).eval(
        point, mode="FAST_COMPILE", on_unused_input="ignore"
    )
    assert_allclose(data.log_likelihood[observed.name][3, 1], right, 1e-8, 1e-10)


def test_arviz_reads_it():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"one": 1.0, "age": rng.normal(size=30)})
    y = X @ [1, 2] + rng.normal(size=30)

    def fit(rows):
        return analytic.linear_regression(X[rows], y[rows], sigma=1, precision=1)

    exact = fit(X.index >= 0)
    data = exact.to_arviz(seed=1)
    assert dict(data.posterior["w"].sizes) == {"chain": 4, "draw": 1000, "w_dim_0": 2}
    table = az.summary(data, round_to="none")
    assert_allclose(table.loc[["w[one]", "w[age]"], "mean"], exact.marginal("w").mean(), atol=0.015)
    left_out = [fit(X.index != i).predictive(X=X.loc[[i]]).logpdf(y[i])[0] for i in X.index]
    loo = az.loo(data, pointwise=True)
    assert_allclose(loo.loo_i if az.__version__.startswith("0.") else loo.elpd_i, left_out, atol=0.05)


def test_both_axes_of_a_matrix_are_labelled():
    exact = analytic.normal_wishart(pd.DataFrame(ROWS, columns=["u", "v"]), m=0, kappa=1, W=np.eye(2), nu=3)
    data = exact.to_arviz(5, seed=0)
    Lambda, mu = data.posterior["Lambda"][0, 0], data.posterior["mu"][0, 0]
    assert Lambda.sel(Lambda_dim_0="v", Lambda_dim_1="u") == Lambda[1, 0]
    right = stats.multivariate_normal(mu, np.linalg.inv(Lambda)).logpdf(ROWS)
    assert_allclose(data.log_likelihood["observed"][0, 0], right)


def test_long_data_is_neither_copied_nor_multiplied():
    x = np.zeros(100_000)
    with pytest.warns(UserWarning, match="the log likelihood is left out"):
        data = analytic.normal_mean(x, sigma=1, precision=1).to_arviz()
    assert np.shares_memory(data.observed_data["observed"].values, x)


def test_data_that_changed_since_is_refused():
    X = ROWS.copy()
    exact = analytic.linear_regression(X, VALUES, sigma=1, precision=1)
    X -= X.mean(axis=0)
    with pytest.raises(ValueError, match="changed in place"):
        exact.to_arviz()


def test_a_model_s_own_dims():
    mu, y = Normal(np.arange(6.0).reshape(2, 3), 1.0), np.zeros((2, 3))
    dims = {"site": ["north", "south"], "year": [2001, 2002, 2003]}
    exact = Solution(
        parameters={},
        net=BayesNet({"mu": Conditional(mu)}),
        marginals={"mu": mu},
        predictive=None,
        mode=None,
        log_evidence=None,
        formula="",
        # The last axis is one observation, as a multinomial's is.
        observed={"y": Observed(y, lambda mu: Normal(mu, 1.0).logpdf(y).sum(axis=-1))},
        labels={"mu": (dims["site"], ["2001", "2002", "2003"])},
        dims={"mu": dims, "y": dims},
    )
    assert exact.marginal("mu[south,2002]").mean() == exact.marginal("mu")["south", "2002"].mean() == 4
    assert exact.summary().loc["mu[north,2003]", "mean"] == 2
    shuffled = pd.DataFrame(mu.loc, dims["site"], dims["year"]).iloc[::-1, [2, 0, 1]]
    assert exact.logpdf({"mu": shuffled}) == pytest.approx(6 * stats.norm.logpdf(0))
    data = exact.to_arviz(5, seed=0)
    assert data.posterior["mu"].sel(site="south", year=2002)[0, 0] == data.posterior["mu"][0, 0, 1, 1]
    assert data.log_likelihood["y"].dims == ("chain", "draw", "site")
