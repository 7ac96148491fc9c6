import json
import pickle
from dataclasses import replace
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import conjucheck as cc
import conjucheck_analytic as analytic
from conjucheck.catalogue import datasets
from conjucheck.penalties import agreement, conversion, examples, solvers
from conjucheck.penalties.examples import EXAMPLES
from conjucheck.penalties.table import EQUIVALENCES
from conjucheck.results.result import panels_of

X, Y = np.arange(-2.0, 3), np.array([-3.0, -2, 0, 1, 4])
built_in = cache(cc.equivalence)


def parts(result):
    return {part.name: part for part in result.parts}


@pytest.mark.sweep
@pytest.mark.parametrize("name", EQUIVALENCES)
def test_every_row_agrees_on_its_built_in_data(name):
    result = built_in(name)
    assert result.verdict == "pass", result.message
    assert result.name == name and result.details["absolute_gap"] < 1e-8
    assert len(result.details["paths"]) >= 3 or {"p = 1", "p = 2"} < set(parts(result))
    document = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert "~" in document["model"] and document["tables"][0]["rows"]
    assert len(panels_of(pickle.loads(pickle.dumps(result)))) >= 2


def test_the_lasso_on_diabetes_has_the_published_path():
    details = built_in("lasso").details
    number = {label: str(i + 1) for i, label in enumerate(details["labels"])}
    order = [" ".join(number.get(word, word) for word in event.split()) for event in details["order"]]
    assert order == [*["3", "9", "4", "7", "2", "10", "5", "8", "6", "1"], "7 leaves", "7"]
    mode, _, fitted = details["paths"].values()
    assert_array_equal(mode == 0, fitted == 0)
    threshold = 442 * details["strengths"]
    assert_array_equal(mode.any(axis=1), threshold < 949.435)
    assert_array_equal(
        mode[threshold < 100, 6] == 0, ((threshold > 1.31044) & (threshold < 2.18227))[threshold < 100]
    )


def test_labels_reach_the_plot():
    figure = built_in("ridge").plot()
    assert [text.get_text() for text in figure.axes[0].get_legend().texts] == list(datasets.diabetes()[0])
    plt.close(figure)


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("name", "data", "prior", "mode"),
    [
        ("ridge", (X, Y), {"sigma": 2, "precision": 4}, 17 / 26),
        ("ridge", (X, Y), {"sigma": 2, "precision": 4, "m": 1}, 33 / 26),
        ("tikhonov", (X, Y), {"sigma": 2, "precision": 4, "m": 1}, 33 / 26),
        ("lasso", (X, Y), {"sigma": 2, "scale": 0.5}, 0.9),
        ("lasso", (X, Y), {"sigma": 1, "scale": 1 / 17}, 0),
        ("lasso", (X, 0 * Y), {"sigma": 2, "scale": 0.5}, 0),
        ("lp", (X, Y), {"sigma": 2, "scale": 0.5, "p": 1}, 0.9),
        ("lp", (X, Y), {"sigma": 2, "scale": 0.5, "p": 2}, 17 / 42),
        ("lp", ([5, 6],), {"sigma": 1, "scale": 1, "p": 1.5}, 4),
        ("lp", (), {"x": [2.5, 2.5], "sigma": 1, "scale": 1, "p": 3}, 1),
        ("least_squares", (X, Y), {}, 1.7),
        ("least_squares", ([1, 2, 6],), {"sigma": 3}, 3),
        ("cross_entropy", ([1, 0, 0, 0],), {}, 0.25),
        ("cross_entropy", (["no", "no"],), {}, 0),
        ("cross_entropy", (3, 10), {}, 0.3),
        ("cross_entropy", ([1, 1, 1, 1], [1, 0, 0, 0]), {}, -np.log(3)),
        ("beta33", ([1, 0], [4, 6]), {}, 3 / 14),
        ("beta33", (1826250, 1826250), {}, 1826252 / 1826254),
        ("beta33", (0, 0), {}, 0.5),
    ],
)
def test_modes_known_on_paper(name, data, prior, mode):
    result = cc.equivalence(name, *data, **prior)
    assert result.verdict == "pass", result.message
    assert_allclose(result.details["mode"], [mode], rtol=1e-12, atol=1e-15)


def test_the_bioassay():
    assert_allclose(built_in("cross_entropy").details["mode"], [0.846580228091, 7.74881715059], rtol=1e-11)
    assert_allclose(built_in("logistic_ridge").details["mode"], [0.652315485527, 6.4935557598], rtol=1e-11)


def test_penguin_mass_on_flipper_length():
    birds = datasets.penguins()
    design = pd.DataFrame({"intercept": 1.0, "flipper": birds["flipper_length_mm"]})
    result = cc.equivalence("least_squares", design, birds["body_mass_g"])
    assert result.verdict == "pass"
    assert_allclose(result.details["mode"], [-5780.83135807706, 49.6855664061001], rtol=1e-12)


def test_longley(outside):
    table = pd.read_csv(outside / "nist_longley.csv")
    assert (
        cc.equivalence("least_squares", table.drop(columns="y").assign(one=1.0), table["y"]).verdict == "pass"
    )


@pytest.mark.sweep
@pytest.mark.parametrize(("across", "up"), [(1e-6, 1e6), (1e6, 1e-6)])
@pytest.mark.parametrize("name", ["ridge", "lasso", "lp"])
def test_units_do_not_matter(name, across, up):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(12, 3))
    weight = up / across
    prior = {
        "ridge": {"precision": weight**-2},
        "lasso": {"scale": weight},
        "lp": {"scale": weight, "p": 1.2},
    }
    result = cc.equivalence(
        name, across * rows, up * (rows[:, 0] + rng.normal(size=12)), sigma=up, **prior[name]
    )
    assert result.verdict == "pass", result.message


def test_a_lasso_with_more_columns_than_rows():
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(15, 40))
    result = cc.equivalence("lasso", rows, 3 * rows[:, 0] + rng.normal(size=15), sigma=1, scale=0.2)
    assert result.verdict == "pass", result.message


@pytest.mark.sweep
@pytest.mark.parametrize(
    "kernel", ["matern12", "matern32", "matern52", "linear", lambda A, B: (1 + A @ B.T) ** 2]
)
def test_kernels(kernel):
    result = cc.equivalence("kernel_ridge", X, Y, sigma=0.7, lengthscale=2, amplitude=3, kernel=kernel)
    assert result.verdict == "pass", result.message


def test_beta33_for_every_count():
    found = parts(built_in("beta33"))
    assert_allclose(
        found["every count"].details["paths"][agreement.PYMC][:, 0], np.arange(2, 13) / 14, rtol=1e-14
    )
    errors = found["standard error"].details
    assert errors["without_prior"][0] == errors["without_prior"][-1] == 0
    assert errors["with_prior"][0] == pytest.approx((6 / 490) ** 0.5)
    assert found["near a half"].details["sd"] == pytest.approx(0.25)
    assert_array_equal(found["towards the ends"].details["l2"][[0, 5, 10]], [0, 0.5, 1])


def wrong_rule(name, forward):
    return lambda patch: patch.setitem(
        conversion._PENALTIES, name, replace(conversion._PENALTIES[name], forward=forward)
    )


def wrong_solver(name, change):
    right = getattr(solvers, name)
    return lambda patch: patch.setattr(solvers, name, lambda *arguments: right(*change(*arguments)))


LOGISTIC = conversion._PENALTIES["logistic_ridge"].forward
SIGMA_FOR_ITS_SQUARE = wrong_solver("tikhonov", lambda X, y, penalty, m: (X, y, penalty / 54, m))


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("name", "slip"),
    [
        ("least_squares", SIGMA_FOR_ITS_SQUARE),
        ("ridge", wrong_rule("ridge", lambda precision, sigma: sigma * precision)),
        ("ridge", wrong_rule("ridge", lambda precision, sigma: sigma**2 * precision * (1 + 1e-6))),
        ("tikhonov", SIGMA_FOR_ITS_SQUARE),
        ("lasso", wrong_rule("lasso", lambda scale, sigma, n: sigma**2 / scale)),
        ("lasso", wrong_rule("lasso", lambda scale, sigma, n: sigma / (n * scale))),
        ("lp", wrong_solver("lp", lambda X, y, weight, p: (X, y, weight / 54, p))),
        ("cross_entropy", wrong_rule("logistic_ridge", lambda precision: LOGISTIC(precision / 20))),
        ("logistic_ridge", wrong_rule("logistic_ridge", lambda precision: LOGISTIC(precision**0.5))),
        ("beta33", wrong_solver("proportion", lambda s, f, k: (s, f, k + 1))),
        ("kernel_ridge", wrong_rule("kernel_ridge", lambda sigma, amplitude: sigma)),
    ],
)
def test_a_wrong_factor_fails(name, slip, monkeypatch):
    slip(monkeypatch)
    result = cc.equivalence(name, **EXAMPLES[name].inputs())
    assert result.verdict == "fail" and "1e-08 is allowed" in result.message
    assert name == "lp" or "look at the penalty's factor" in result.message


def test_a_slip_in_a_twin_fails(monkeypatch):
    twin = cc.models.laplace_regression
    monkeypatch.setattr(
        cc.models, "laplace_regression", lambda X, y, sigma, scale: twin(X, y, sigma=sigma**2, scale=scale)
    )
    assert cc.equivalence("lasso", X, Y, sigma=2, scale=0.5).verdict == "fail"


def paths_of(first, second, converged=True, **options):
    modes = {agreement.PYMC: np.array([first])}
    minima = solvers.Minima("a", "solver", np.array([second]), converged)
    return agreement.Paths(["a", "b"], "alpha", np.ones(1), 0, modes, minima, **options)


@pytest.mark.parametrize(
    ("second", "options", "verdict", "words"),
    [
        ([1, 1e-30], {"zeros": np.array([False, True])}, "fail", "exact zeros"),
        ([1, np.nan], {}, "fail", "b is 0 by PyMC's mode and nan"),
        ([1 + 1e-6, 0], {}, "fail", "1e-08 is allowed"),
        ([1 + 1e-6, 0], {"condition": 1e12}, "inconclusive", "rounding"),
        ([1.1, 0], {"condition": 1e20}, "fail", "a is 1 by"),
        ([1.1, 0], {"converged": False}, "inconclusive", "did not converge"),
    ],
)
def test_what_is_not_a_pass(second, options, verdict, words):
    result = agreement.judge(paths_of([1.0, 0.0], second, **options))
    assert result.verdict == verdict and words in result.message


def test_the_full_posterior_is_shown_beside_the_fits():
    assert list(parts(built_in("least_squares"))) == ["path", "held-out score", "Student-t to Gaussian"]
    assert list(parts(built_in("lasso"))["shrinkage"].details["means"]) == ["ridge", "LASSO", "horseshoe"]
    assert examples.held_out().message == parts(built_in("least_squares"))["held-out score"].message


def test_a_wrong_predictive_is_noticed(monkeypatch):
    right = analytic.normal_gamma
    monkeypatch.setattr(analytic, "normal_gamma", lambda x, **prior: right(np.tile(x, 3), **prior))
    assert examples.student_to_gaussian().verdict == "fail"


@pytest.mark.parametrize(
    ("name", "data", "prior", "cause"),
    [
        ("lp", (Y,), {"sigma": 1, "scale": 1, "p": 0.5}, "not convex"),
        ("laso", (), {}, "did you mean 'lasso'"),
        ("ridge", (X, Y), {"sigma": 1}, "ridge takes .* 'precision'"),
        ("ridge", (X, Y[:3]), {"sigma": 1, "precision": 1}, "y must have one value"),
        ("ridge", (np.c_[X, X**2], Y), {"sigma": 1, "precision": [1, 2]}, "use tikhonov"),
        ("lasso", (X, Y), {"sigma": 1, "scale": -1}, "scale must be positive"),
        ("least_squares", (pd.DataFrame({"a": X, "b": 2 * X}), Y), {}, "collinear columns a, b"),
        ("least_squares", ([],), {}, "x is empty"),
        ("cross_entropy", (X, [0, 0, 1, 1, 1]), {}, "separates"),
        ("beta33", (9, 5), {}, "successes cannot exceed trials"),
    ],
)
def test_bad_input(name, data, prior, cause):
    with pytest.raises(ValueError, match=cause):
        cc.equivalence(name, *data, **prior)
