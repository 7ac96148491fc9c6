"""Labels are matched or refused, on both sides. Plain arrays in the data's order give the right answer."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import conjucheck as cc

RNG = np.random.default_rng(0)
NAMES, MIXED, ROWS = list("abc"), list("cab"), list("uvwxyz")
X = pd.DataFrame(RNG.normal(size=(6, 3)), ROWS, NAMES)
Y = pd.Series([3.0, 0, 1, 4, 2, 2], ROWS)
TRIALS = pd.Series([4.0, 5, 6, 7, 8, 9], ROWS)
VECTOR = pd.Series([1.0, 2, 4], NAMES)
MATRIX = pd.DataFrame([[2, 0.3, 0.1], [0.3, 3, -0.6], [0.1, -0.6, 5]], NAMES, NAMES)
CASES = {
    "linear_regression": dict(X=X, y=Y, sigma=1, m=VECTOR, precision=MATRIX),
    "regression_normal_gamma": dict(X=X, y=Y, m=VECTOR, precision=VECTOR, a=1, b=1),
    "multivariate_normal_mean": dict(x=X, cov=MATRIX, m=VECTOR, precision=MATRIX),
    "normal_wishart": dict(x=X, m=VECTOR, kappa=1, W=MATRIX, nu=4),
    "wishart_precision": dict(x=X, mu=VECTOR, W=MATRIX, nu=4),
    "gaussian_process": dict(X=X, y=Y, sigma=1, lengthscale=VECTOR),
    "logistic_regression": dict(X=X[["a", "b"]], y=Y, trials=TRIALS, precision=VECTOR[:2]),
    "laplace_regression": dict(X=X[["a", "b"]], y=Y, sigma=1, scale=1),
    "gamma_poisson": dict(x=Y, exposure=TRIALS, a=1, b=1),
    "beta_binomial": dict(successes=Y, trials=TRIALS, a=1, b=1),
    "hierarchical_normal": dict(y=Y, sigma=TRIALS, precision=1, tau_scale=1),
    "hierarchical_poisson": dict(x=Y, exposure=TRIALS, a=2, b=1),
    "spike_and_slab": dict(X=X, y=Y, sigma=1, scale=VECTOR, inclusion=VECTOR / 5),
}


def changed(inputs, change):
    """Every labelled argument but the first."""
    first = next(iter(inputs))
    return {
        name: change(value) if hasattr(value, "axes") and name != first else value
        for name, value in inputs.items()
    }


def rotated(value):
    value = value.iloc[np.roll(np.arange(len(value)), 1)]
    return value if value.ndim == 1 else value.iloc[:, ::-1]


def held(model):
    return {variable.name: variable.get_value().tolist() for variable in model.data_vars}


@pytest.mark.sweep
@pytest.mark.parametrize("family", CASES)
def test_labelled_arguments_are_put_in_the_order_of_the_data(family):
    plain, mixed = changed(CASES[family], np.asarray), changed(CASES[family], rotated)
    closed_form, twin = getattr(cc.analytic, family), getattr(cc.models, family)
    assert closed_form(**mixed).log_evidence == pytest.approx(closed_form(**plain).log_evidence, abs=1e-12)
    assert held(twin(**mixed)) == held(twin(**plain))


@pytest.mark.parametrize("side", ["analytic", "models"])
@pytest.mark.parametrize("family", CASES)
def test_labels_that_the_data_lacks_are_refused(side, family):
    wrong = changed(CASES[family], lambda value: value.rename({"a": "q", "u": "q"}))
    with pytest.raises(ValueError, match=r"must have the same labels as .* has none for '[au]'"):
        getattr(getattr(cc, side), family)(**wrong)


def weights(X, **prior):
    return cc.analytic.linear_regression(X, [0, 0], sigma=1, **{"precision": 1} | prior).summary()["mean"]


@pytest.mark.parametrize(
    "m", [pd.Series({"b": 10, "a": 0}), {"b": 10, "a": 0}, xr.DataArray([10, 0], {"w": ["b", "a"]})]
)
def test_a_prior_mean_reaches_the_column_that_it_names(m):
    assert dict(weights(pd.DataFrame(np.eye(2), columns=["a", "b"]), m=m)) == pytest.approx(
        {"w[a]": 0, "w[b]": 5}
    )


def test_where_the_data_names_no_columns_the_priors_must_agree_with_each_other():
    found = weights(np.eye(2), m={"b": 10, "a": 0}, precision={"a": 1, "b": 4})
    assert dict(found) == pytest.approx({"w[b]": 8, "w[a]": 0})
    assert list(weights(np.eye(2), m={1: 10, 0: 0})) == pytest.approx([0, 5])


def test_a_matrix_that_names_only_its_columns_has_its_rows_in_their_order():
    unnamed = MATRIX.loc[MIXED, MIXED].reset_index(drop=True)
    first, second = (cc.analytic.wishart_precision(X, mu=0, W=W, nu=4) for W in (MATRIX, unnamed))
    assert first.log_evidence == second.log_evidence


def test_an_index_of_positions_is_not_a_set_of_labels():
    def slope(X, y):
        return cc.analytic.linear_regression(X, y, sigma=1, precision=0).mode["w"][0]

    assert slope(pd.DataFrame([1, 2]), pd.Series([3, 6], [17, 4])) == pytest.approx(3)
    with pytest.raises(ValueError, match="by label or by position"):
        slope(pd.DataFrame([1, 2]), pd.Series([3, 6], [1, 0]))


@pytest.mark.parametrize("family", list(CASES)[:5])
def test_a_continued_update_remembers_its_columns(family):
    closed_form, inputs = getattr(cc.analytic, family), CASES[family]
    data = [name for name in inputs if name in ("X", "x", "y")]
    first = closed_form(**inputs | {name: inputs[name][:2] for name in data})
    rest = {name: inputs[name][2:] for name in data} | {data[0]: X[2:][MIXED]}
    second = closed_form(**inputs | rest | first.parameters)
    assert first.log_evidence + second.log_evidence == pytest.approx(closed_form(**inputs).log_evidence)


def test_new_rows_are_matched_by_column_and_by_row():
    exact = cc.analytic.logistic_regression(**CASES["logistic_regression"])
    plain = exact.predictive(X=X[["a", "b"]].to_numpy(), trials=TRIALS.to_numpy())
    np.testing.assert_array_equal(exact.predictive(X=X[["b", "a"]], trials=TRIALS[::-1]).mean(), plain.mean())


def test_category_numbers_as_labels_give_the_order():
    exact = cc.analytic.dirichlet_multinomial(pd.Series([1, 1, 1, 0]).value_counts(), alpha=[10, 20])
    assert list(exact.parameters["alpha"]) == [11, 23]
    exact = cc.analytic.dirichlet_multinomial(pd.Series([1, 3]), alpha={1: 20, 0: 10})
    assert list(exact.parameters["alpha"]) == [11, 23]


def test_theta_names_every_category_but_the_last():
    first = cc.analytic.natural_categorical(list("abbccc"), theta=pd.Series({"c": 10, "a": 20}), nu=40)
    second = cc.analytic.natural_categorical(["a"], **first.parameters)
    assert (second.labels["eta"], list(second.parameters["theta"])) == (["c", "a"], [13, 22])
    with pytest.raises(ValueError, match="has the category 'd'"):
        cc.analytic.natural_categorical(list("abd"), **first.parameters)
