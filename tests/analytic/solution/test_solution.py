import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import conjucheck_analytic as analytic
from tests.analytic.examples import EXAMPLES, MATRIX, ROWS, VALUES

every_family = pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)


@every_family
def test_empty_data_gives_back_the_prior(example):
    solution = example.solve(slice(0))
    assert (solution.n, solution.log_evidence) == (0, 0)
    for name, value in example.prior.items():
        assert_array_equal(solution.parameters[name], value)


@every_family
def test_parameters_continue_the_update(example):
    whole, first = example.solve(), example.solve(slice(1))
    second = example.solve(slice(1, None), first.parameters)
    for name, value in whole.parameters.items():
        assert_allclose(second.parameters[name], value, 1e-12)
    assert_allclose(first.log_evidence + second.log_evidence, whole.log_evidence, 1e-12)


@every_family
def test_the_mode_is_the_peak(example):
    solution = example.solve()
    draws = solution.sample(200, seed=0)
    nearby = {name: peak + 1e-3 * (draws[name] - peak) for name, peak in solution.mode.items()}
    assert solution.logpdf(nearby).max() < solution.logpdf(solution.mode)


@every_family
def test_marginals_describe_the_joint_draws(example):
    solution = example.solve()
    for name, draws in solution.sample(3000, seed=0).items():
        marginal = solution.marginal(name)
        assert stats.kstest(marginal.cdf(draws), "uniform").pvalue.min() > 1e-4
        assert np.all(np.abs(draws.mean(axis=0) - marginal.mean()) < 4.5 * marginal.std() / np.sqrt(3000))
        assert marginal.rvs(7, random_state=0).shape == draws[:7].shape


@pytest.mark.parametrize(
    "solve",
    [
        lambda: analytic.beta_bernoulli([], a=1, b=1),
        lambda: analytic.dirichlet_multinomial([3, 0, 2], alpha=0.5),
        lambda: analytic.gamma_poisson([0], a=0.5, b=1),
        lambda: analytic.normal_gamma([], m=0, kappa=1, a=0.5, b=1),
        lambda: analytic.wishart_precision([], mu=0, W=MATRIX, nu=3),
        lambda: analytic.normal_wishart([], m=0, kappa=1, W=MATRIX, nu=2),
        lambda: analytic.von_mises_mean([0, np.pi], concentration=1, m=0, kappa=0),
    ],
)
def test_no_single_finite_mode(solve):
    assert solve().mode is None


@pytest.mark.parametrize("example", EXAMPLES[:-2], ids=lambda example: example.name)
def test_an_improper_prior_has_no_evidence_and_needs_data(example):
    flat = next((name for name in ("kappa", "precision", "a", "alpha") if name in example.prior), None)
    if flat is None:
        with pytest.raises(ValueError, match="nu must exceed"):
            example.solve(prior={**example.prior, "nu": 0})
        return
    prior = {**example.prior, flat: np.zeros_like(example.prior[flat])}
    assert example.solve(prior=prior).log_evidence is None
    with pytest.raises(ValueError, match="the posterior is improper"):
        example.solve(slice(0), prior)


def test_angles_across_the_cut():
    solution = analytic.von_mises_mean([3.1, -3.1, 3.0], concentration=20, m=0, kappa=0)
    lower, upper = solution.marginal("mu").interval(0.95)
    assert 2.8 < lower < np.pi < upper < 3.4
    draws = solution.sample(1000, seed=0)["mu"]
    assert -np.pi <= draws.min() < 0 < draws.max() <= np.pi


def test_category_labels_carry_through():
    first = analytic.dirichlet_categorical(pd.Series(["red", "blue", "red"]), alpha=1)
    second = analytic.dirichlet_categorical(["red"], **first.parameters)
    assert second.parameters["alpha"].to_dict() == {"blue": 2, "red": 4}
    assert (
        list(second.summary().index) == [panel.title for panel in second.panels()] == ["pi[blue]", "pi[red]"]
    )


def test_matrix_entries_are_named_by_column():
    solution = analytic.normal_wishart(pd.DataFrame(ROWS, columns=["u", "v"]), m=0, kappa=1, W=MATRIX, nu=3)
    table = solution.summary(level=0.5)
    assert list(table.columns) == ["mean", "sd", "lower", "upper"]
    assert list(table.index) == ["Lambda[u,u]", "Lambda[u,v]", "Lambda[v,u]", "Lambda[v,v]", "mu[u]", "mu[v]"]
    assert_allclose(solution.marginal("mu").cdf(table.upper.iloc[-2:]), 0.75)
    assert len(solution.panels()) == 5


def test_labels_stay_text():
    solution = analytic.dirichlet_multinomial({"<script>": 3, r"$\bad{$": 2}, alpha=1)
    page = solution._repr_html_()
    assert "<script>" not in page
    assert all(part in page for part in ("pi[&lt;script&gt;]", "Dirichlet(alpha=[4, 3])", "<table", "<img"))


def test_plot_fills_the_given_axes():
    figure, axes = plt.subplots(1, 2)
    assert analytic.normal_gamma(VALUES, m=0, kappa=1, a=1, b=1).plot(ax=axes) is figure
    assert [ax.get_title(loc="left") for ax in axes] == ["lam", "mu"]
    plt.close(figure)


def test_many_entries_share_one_panel():
    (panel,) = analytic.dirichlet_multinomial(np.arange(50), alpha=1).panels()
    assert len(panel.series[-1].y) == 50


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda s: s.marginal("lamb"), "did you mean 'lam'"),
        (lambda s: s.predictive(), "takes X"),
        (lambda s: s.predictive(X=[[1, 2, 3]]), "X must have 2 columns"),
        (lambda s: s.logpdf({"lam": 1}), "point must give lam, w"),
        (lambda s: s.logpdf({"lam": 1, "w": [1, 2, 3]}), r"w must have shape \(2,\)"),
        (lambda s: s.sample(-1), "n must be a whole number"),
        (lambda s: s.summary(95), "level must be between 0 and 1"),
    ],
)
def test_misuse_is_named(misuse, message):
    with pytest.raises(ValueError, match=message):
        misuse(analytic.regression_normal_gamma(ROWS, VALUES, precision=1, a=1, b=1))


def test_density_is_zero_outside_the_support():
    assert analytic.normal_gamma(VALUES, m=0, kappa=1, a=1, b=1).logpdf({"lam": -1, "mu": 0}) == -np.inf


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_overflow_is_refused():
    with pytest.raises(ValueError, match="b overflows"):
        analytic.normal_gamma([1e200, -1e200], m=0, kappa=1, a=1, b=1)


def test_importing_is_light():
    heavy = ("pandas", "matplotlib", "scipy.stats", "pymc")
    script = f"import sys, conjucheck_analytic; print([name for name in {heavy} if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_a_marginal_knows_its_entries():
    solution = analytic.normal_wishart(pd.DataFrame(ROWS, columns=["u", "v"]), m=0, kappa=1, W=MATRIX, nu=3)
    mu, Lambda = solution.marginal("mu"), solution.marginal("Lambda")
    assert mu.labels == ["u", "v"]
    assert type(mu.mean()) is np.ndarray
    for entry in (mu["v"], mu[1], mu[-1], solution.marginal("mu[v]"), solution.marginal("mu[1]")):
        assert entry.ppf(0.3) == mu.ppf(0.3)[1]
    assert Lambda["u", "v"].var() == pytest.approx(Lambda.var()[0, 1])
    assert solution.marginal("Lambda[v,v]").mean() == pytest.approx(Lambda.mean()[1, 1])
    with pytest.raises(ValueError, match=r"unknown entry 'mu\[w\]'"):
        solution.marginal("mu[w]")
    with pytest.raises(ValueError, match="unknown entry '2'"):
        mu[2]


def test_labelled_values_are_read_by_their_labels():
    solution = analytic.multivariate_normal_mean(
        pd.DataFrame(ROWS, columns=["u", "v"]), cov=MATRIX, m=0, precision=1
    )
    backwards = pd.Series({"v": 2.0, "u": 1.0})
    for method in (
        lambda x: solution.logpdf({"mu": x}),
        solution.predictive().logpdf,
        solution.marginal("mu").cdf,
    ):
        assert_array_equal(method(backwards), method([1, 2]))
        assert_array_equal(method(backwards.to_frame().T), method([[1, 2]]))
        with pytest.raises(ValueError, match="has none for 'v'"):
            method(pd.Series({"u": 1.0, "w": 2.0}))


def test_a_discrete_variable_in_every_member():
    solution = analytic.poisson_change_point([5, 6, 4, 1, 0, 1], a=1, b=1)
    change = solution.marginal("change")
    early = solution.expect(lambda change: change <= 3)
    assert abs(early.value - change.cdf(3)) <= early.error < 1e-4
    assert change.hdi(0.5) == (3, 3)
    assert solution.to_arviz(5).posterior["change"].dtype.kind == "i"
    assert solution.panels()[0].ylabel == "posterior probability"
