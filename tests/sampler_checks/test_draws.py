"""What check_draws and check_predictive take, refuse and return."""

import json
import pickle
import subprocess
import sys

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray
from scipy import stats

import conjucheck as cc
from benchmarks import zoo
from conjucheck.results.result import panels_of
from conjucheck.sampler_checks.draws import check_predictive

NORMAL = {"mu": stats.norm()}
Z = np.random.default_rng(1).normal(size=(4, 1000))


def chains(values):
    return values.reshape(4, -1, *values.shape[1:])


@pytest.mark.parametrize(
    ("draws", "options", "expected"),
    [
        ({"theta": Z}, {}, "no variable mu; it has theta"),
        ({"mu": Z[..., None]}, {}, r"mu must have shape \(chain, draw\), but they have \(4, 1000, 1\)"),
        ({"mu": Z[:, :0]}, {}, "no draws of mu"),
        ({"mu": Z}, {"alpha": 0}, "alpha must be"),
        ({"mu": Z}, {"alpha": 5}, "alpha must be"),
        ({"mu": Z}, {"tolerance": np.nan}, "tolerance must be"),
        ({"mu": Z}, {"tolerance": -1}, "tolerance must be"),
        ({"mu": Z}, {"seed": -1}, "seed must be"),
    ],
)
def test_bad_input_is_refused(draws, options, expected):
    with pytest.raises(ValueError, match=expected):
        cc.check_draws(draws, NORMAL, **options)


def test_variables_must_have_the_same_length():
    with pytest.raises(ValueError, match="lam has 4 × 1000, mu has 4 × 10"):
        cc.check_draws({"lam": Z**2, "mu": Z[:, :10]}, zoo.midge())


def test_extra_variables_are_ignored():
    assert cc.check_draws({"mu": Z, "lp": np.full((4, 1000, 2), np.nan)}, NORMAL)


def test_the_draws_are_left_as_they_were():
    draws = Z.copy()
    draws.flags.writeable = False
    assert cc.check_draws({"mu": draws}, NORMAL)


@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_the_scale_does_not_matter(scale):
    found = cc.check_draws({"mu": scale * Z}, {"mu": stats.norm(0, scale)})
    assert found.message == cc.check_draws({"mu": Z}, NORMAL).message


def test_divergences_in_arviz_data_are_reported():
    groups = {"posterior": {"mu": Z}, "sample_stats": {"diverging": np.arange(4000).reshape(4, -1) < 7}}
    data = az.from_dict(**groups) if az.__version__.startswith("0") else az.from_dict(groups)
    result = cc.check_draws(data, NORMAL)
    assert result.details["divergences"] == 7
    assert "7 divergences" in result.message


def test_details_hold_every_probe_as_strict_json():
    exact = zoo.midge()
    found = cc.check_draws(
        {name: chains(x) for name, x in exact.sample(4000, seed=1).items()}, exact
    ).to_dict()
    json.dumps(found, allow_nan=False)
    probes = {probe["probe"]: probe for probe in found["probes"]}
    assert {"mean of lam", "spread of mu", "5% quantile of mu given lam"} <= set(probes)
    assert {"spread of mu given lam against lam", "spread of lam against mu given lam"} <= set(probes)
    assert -0.2 < probes["spread of mu"]["lower"] < 0 < probes["spread of mu"]["upper"] < 0.2
    assert found["draws"] == 4000


def test_panels_show_the_worst_entry_first_and_survive_pickling():
    w = np.random.default_rng(1).normal([0, 0, 0, 0, 0.5, 0], 1, (4, 1000, 6))
    result = cc.check_draws({"w": w}, {"w": stats.norm(np.zeros(6), 1)})
    panels = panels_of(pickle.loads(pickle.dumps(result)))
    assert (len(panels), panels[0].title) == (3, "w[4]")
    bars, curve = panels[0].series
    assert np.diff(bars.x) @ bars.y == pytest.approx(1, abs=0.01)
    np.testing.assert_allclose(curve.y, stats.norm.pdf(curve.x))
    assert len(result.plot().axes) == 3


def test_a_discrete_predictive_is_judged_and_shown():
    rng, predictive = np.random.default_rng(1), zoo.horse_kicks().predictive()
    rates = rng.gamma(123, 1 / 201, (4, 1000))
    result = check_predictive(rng.poisson(rates), predictive)
    assert result
    exact = panels_of(result)[0].series[1]
    np.testing.assert_allclose(exact.y, stats.nbinom(123, 201 / 202).pmf(exact.x))
    assert "too high" in check_predictive(rng.poisson(1.3 * rates), predictive).message


def test_a_constant_predictive_passes_only_where_it_is_right():
    ones = np.ones((4, 1000))
    assert check_predictive(ones, cc.analytic.beta_bernoulli([], a=1e7, b=1).predictive())
    seldom_zero = cc.analytic.beta_bernoulli([], a=9, b=1).predictive()
    assert "never moves" in check_predictive(ones, seldom_zero).message
    assert check_predictive(ones, seldom_zero, independent=True).verdict == "fail"


def test_a_plug_in_predictive_is_too_narrow():
    assert "too narrow" in check_predictive(Z, zoo.standard_normal().predictive()).message


def test_the_rows_of_a_predictive_may_be_correlated():
    exact, rows = zoo.correlated_pair(), np.array([[5, 0], [5, 1], [5, 5.0]])
    values = exact.sample(4000, seed=1)["w"] @ rows.T + np.random.default_rng(2).normal(size=(4000, 3))
    assert check_predictive(chains(values), exact.predictive(X=rows))
    with pytest.raises(ValueError, match=r"must have shape \(chain, draw, 3\)"):
        check_predictive(chains(values[:, :2]), exact.predictive(X=rows))


def test_the_judge_imports_neither_pymc_nor_arviz_nor_matplotlib():
    code = "import sys, conjucheck.sampler_checks.judge.verdict\n"
    code += "print({'pymc', 'arviz', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_multivariate_predictive_is_judged_on_its_dependence_too():
    covariance, rng = np.array([[1, 0.3], [0.3, 1]]), np.random.default_rng(1)
    exact = cc.analytic.multivariate_normal_mean(np.zeros((1, 2)), cov=covariance, m=0, precision=0)
    values = rng.multivariate_normal([0, 0], 2 * covariance, (4, 1000))
    assert check_predictive(values, exact.predictive())
    values[..., 1] = values[::-1, :, 1].copy()
    assert (
        "correlation between prediction[0] and prediction[1] is missing"
        in check_predictive(values, exact.predictive()).message
    )


def labelled(values, labels):
    groups = {"posterior": {"w": values}}
    names = {"coords": {"term": labels}, "dims": {"w": ["term"]}}
    return (
        az.from_dict(**groups, **names) if az.__version__.startswith("0") else az.from_dict(groups, **names)
    )


def test_arviz_data_is_judged_on_the_right_entries_in_any_order():
    exact = cc.analytic.linear_regression(
        pd.DataFrame(np.eye(3), columns=[*"abc"]), [0, 5, 9], sigma=1, m=0, precision=0
    )
    w = np.moveaxis(zoo.autoregressive(np.random.default_rng(1), 0.4, (3, 4, 1000)), 0, -1)
    w += np.array([0, 5, 9])
    expected = cc.check_draws({"w": w}, exact)
    assert expected
    data = labelled(w[..., [2, 0, 1]], [*"cab"])
    backwards = data.posterior["w"].transpose("term", "draw", "chain")
    shuffled = data.posterior["w"].isel(draw=np.random.default_rng(2).permutation(1000))
    for draws in data, {"w": backwards}, shuffled, az.extract(data), az.extract(data, num_samples=4000):
        assert cc.check_draws(draws, exact).message == expected.message
    some = cc.check_draws(az.extract(data, num_samples=500), exact, tolerance=0.5)
    assert (some.verdict, some.details["draws"]) == ("pass", 500)
    assert cc.check_draws(labelled(w, [*"cab"]), exact).verdict == "fail"
    assert cc.check_draws(labelled(w, [*"xyz"]), exact)
    with pytest.raises(ValueError, match="has none for 'c'"):
        cc.check_draws(labelled(w, [*"baz"]), exact)


def test_unnamed_dimensions_are_put_back_in_order():
    means = np.arange(4.0).reshape(2, 2)
    w = xarray.DataArray(
        np.random.default_rng(1).normal(means, 1, (4, 1000, 2, 2)),
        dims=("chain", "draw", "w_dim_0", "w_dim_1"),
    )
    assert cc.check_draws({"w": w.T}, {"w": stats.norm(means)})


def test_a_problem_its_name_or_its_model_stands_for_the_answer():
    problem, rng = cc.problem("bernoulli"), np.random.default_rng(1)
    right, wrong = ({"mu": rng.beta(a, 9, (4, 1000))} for a in (3, 4))
    for exact in problem, "bernoulli", problem.model():
        assert [cc.check_draws(draws, exact).verdict for draws in (right, wrong)] == ["pass", "fail"]
    mistaken = cc.Problem(problem.model(), {"mu": stats.beta(4, 9)})
    assert cc.check_draws(wrong, mistaken).verdict == "inconclusive"
