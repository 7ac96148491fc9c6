"""Published answers, and small inputs on which other libraries have gone wrong."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pytest import approx

import conjucheck_analytic as analytic

MIDGE = [1.64, 1.70, 1.72, 1.74, 1.82, 1.82, 1.82, 1.90, 2.08]
MIDGE_PRIOR = dict(m=1.9, kappa=1, a=0.5, b=0.005)
REFERENCE = dict(m=0, kappa=0, a=-0.5, b=0)


def close(value, digits=11):
    return approx(value, rel=10.0**-digits, abs=0)


def test_the_rule_of_succession():
    coin = analytic.beta_binomial(750, 1000, a=1, b=1)
    assert coin.predictive().pmf(1) == close(751 / 1002, 14)
    assert coin.log_evidence == close(-np.log(1001), 14)
    assert coin.formula == "mu ~ Beta(a=751, b=251)"
    sunrise = analytic.beta_bernoulli(np.ones(1_826_250), a=1, b=1)
    assert sunrise.predictive().pmf(0) == close(1 / 1_826_252, 14)
    assert sunrise.log_evidence == close(-np.log(1_826_251), 14)
    assert sunrise.mode == {"mu": 1}


def test_wishart_mean():
    rows = [(1, 2), (3, 1), (2, 4), (0, 1)]
    exact = analytic.normal_wishart(rows, m=0, kappa=1, nu=3, W=[[2, 0.5], [0.5, 1]])
    right = [[1.08802060970374, -0.327608415629025], [-0.327608415629025, 0.775440103048519]]
    assert_allclose(exact.marginal("Lambda").mean(), right, 1e-13)


def test_modes_have_no_jacobian():
    assert analytic.beta_binomial(2, 10, a=1, b=1).mode == {"mu": close(0.2)}
    assert analytic.gamma_poisson(3, a=3, b=5, exposure=2).mode == {"rate": close(5 / 7)}


def test_an_unbounded_density_has_no_mode():
    exact = analytic.beta_binomial(0, 10, a=0.5, b=0.5)
    assert exact.mode is None
    assert "no single finite mode" in exact._repr_html_()
    assert exact.marginal("mu").mean() == close(1 / 22)


def test_gamma_takes_a_rate():
    exact = analytic.normal_precision([1, -2, 0.5], mu=0, a=2, b=3)
    assert exact.parameters == {"a": 3.5, "b": 5.625}
    assert exact.marginal("lam").mean() == close(0.622222222222222)


def test_midge():
    exact = analytic.normal_gamma(MIDGE, **MIDGE_PRIOR)
    assert exact.parameters == close(dict(m=1.814, kappa=10, a=5, b=0.07662))
    assert exact.marginal("mu").interval(0.95) == close((1.72677754163, 1.90122245837))
    assert exact.marginal("mu").std() == close(0.043766425488, 10)
    assert exact.log_evidence == close(3.37927655736)
    assert (exact.predictive().df, exact.predictive().scale) == close((10, 0.129832199396))


def test_student_t_has_no_variance_at_two_degrees():
    assert analytic.normal_gamma(MIDGE[:1], **MIDGE_PRIOR).predictive().var() == np.inf


def test_negative_binomial_has_p_the_right_way_round():
    predictive = analytic.gamma_poisson([], a=6, b=7).predictive(exposure=1)
    assert_allclose(predictive.pmf([0, 2]), [0.448795318603516, 0.147260963916779], 1e-13)


def test_dirichlet_with_a_tiny_alpha():
    exact = analytic.dirichlet_categorical([], alpha=[1e-4] * 4)
    assert_allclose(exact.marginal("pi").mean(), 0.25, 1e-14)
    assert_allclose(exact.marginal("pi").var(), 0.187425029988005, 1e-13)
    draws = exact.sample(20_000, seed=1)["pi"]
    assert_allclose(draws.sum(axis=1), 1)
    assert_allclose(draws.mean(axis=0), 0.25, atol=4 * np.sqrt(0.1875 / 20_000))


@pytest.mark.parametrize(
    ("k", "n", "shape", "right"),
    [(33, 67, 2, -3.8286413964891), (5e11, 1e12, 1, -27.6310211159295), (5, 10, 1e15, -1.40204271808803)],
)
def test_beta_binomial_keeps_its_digits(k, n, shape, right):
    assert analytic.beta_binomial([], [], a=shape, b=shape).predictive(trials=n).logpmf(k) == close(right, 13)
    assert analytic.beta_binomial(k, n, a=shape, b=shape).log_evidence == close(right, 13)


def test_ridge():
    exact = analytic.linear_regression([-2, -1, 0, 1, 2], [-3, -2, 0, 1, 4], sigma=2, precision=4)
    assert exact.mode["w"] == close([17 / 26], 14)


def test_an_offset_leaves_the_spread_alone():
    x = np.array([0.25, -1.5, 2.125, 0.75, 3.0])
    near, far = (analytic.normal_gamma(x + shift, m=0.5 + shift, kappa=2, a=1, b=1) for shift in (0, 1e8))
    assert far.parameters["b"] == close(near.parameters["b"], 14)


def test_impossible_data_is_refused():
    with pytest.raises(ValueError, match="9 successes in 5 trials"):
        analytic.beta_binomial(9, 5, a=1, b=1)


def test_newcomb(outside):
    exact = analytic.normal_gamma(pd.read_csv(outside / "newcomb.csv").y, **REFERENCE)
    row = exact.summary().loc["mu", ["mean", "lower", "upper"]]
    assert list(row) == close([26.2121212121, 23.5705906838, 28.8536517405])
    assert exact.log_evidence is None


def test_placenta_previa(outside):
    data = pd.read_csv(outside / "placenta_previa.csv")
    row = (
        analytic.beta_binomial(data.girls, data.births, a=1, b=1)
        .summary()
        .loc["mu", ["mean", "lower", "upper"]]
    )
    assert list(row) == close([0.446028513238, 0.415065492455, 0.477199770629])


def test_poll(outside):
    counts = pd.read_csv(outside / "poll_1988.csv", index_col="candidate")["count"]
    alpha = analytic.dirichlet_multinomial(counts, alpha=1).parameters["alpha"]
    assert alpha.to_dict() == {"Bush": 728, "Dukakis": 584, "other": 138}
    head_to_head = analytic.dirichlet_multinomial(counts.iloc[:2], alpha=1)
    assert head_to_head.marginal("pi").sf(0.5)[0] == close(0.999965660017)


def test_horse_kicks(outside):
    data = pd.read_csv(outside / "horse_kicks.csv")
    exact = analytic.gamma_poisson(data.deaths[data.fisher == "yes"], a=1, b=1)
    assert exact.parameters == {"a": 123, "b": 201}
    assert exact.marginal("rate").interval(0.95) == close((0.508582216372, 0.724717262944))
    assert exact.predictive().pmf(0) == close(0.543121031878)


def test_penguins(outside):
    data = pd.read_csv(outside / "penguins.csv").dropna(subset="body_mass_g").assign(intercept=1)
    exact = analytic.linear_regression(
        data[["intercept", "flipper_length_mm"]], data.body_mass_g, sigma=1, precision=0
    )
    assert exact.mode["w"] == close([-5780.83135807706, 49.6855664061001], 13)


@pytest.mark.parametrize(
    ("name", "degree", "digits"), [("Norris", 1, 13), ("Longley", 1, 13), ("Filip", 10, 7)]
)
def test_nist_regressions(outside, name, degree, digits):
    data = pd.read_csv(outside / f"nist_{name.lower()}.csv")
    certified = pd.read_csv(outside / "nist_certified.csv").query("dataset == @name")
    weights = certified[certified.quantity.str.startswith("B")]
    columns = data.drop(columns="y").to_numpy()
    X = np.hstack([np.ones((len(data), 1)), *(columns**power for power in range(1, degree + 1))])

    exact = analytic.regression_normal_gamma(X, data.y, precision=0, a=-X.shape[1] / 2, b=0)
    residual_sd = exact.marginal("lam").mean() ** -0.5
    assert exact.parameters["m"] == close(weights.value.to_numpy(), digits)
    assert exact.marginal("w").scale == close(weights.standard_deviation.to_numpy(), digits)
    assert residual_sd == close(certified.set_index("quantity").value["residual_sd"], digits)


def test_nist_mean_and_sd(outside):
    exact = analytic.normal_gamma(pd.read_csv(outside / "nist_numacc4.csv").y, **REFERENCE)
    assert exact.parameters["m"] == close(10000000.2, 15)
    assert exact.marginal("lam").mean() ** -0.5 == close(0.1, 8)
