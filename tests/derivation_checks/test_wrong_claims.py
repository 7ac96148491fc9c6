"""Slips that people make, planted in every core family. The right values are worked out here, by hand."""

# A table reads best with a line for each row.
# ruff: noqa: E501

import re
from functools import cache

import numpy as np
import pytest
from numpy.linalg import inv
from scipy import stats

import conjucheck as cc
from tests.derivation_checks.textbook import MIDGE, WINGS, normal_gamma_claim, normal_gamma_model

FLIPS = np.array([1, 1, 0, 1, 0, 1, 1, 1, 0, 1])
FACES, ALPHA, COUNTS = np.array([0, 2, 2, 1, 2, 0, 2]), np.array([1.0, 2.0, 0.5]), np.array([2, 1, 4])
KICKS, YEARS = np.array([3, 0, 2, 5]), np.array([1.0, 0.5, 2.0, 3.0])
ROWS, W0 = np.array([[1.0, 2], [3, 1], [2, 4], [0, 1]]), np.array([[2, 0.5], [0.5, 1]])
X = np.array([[1, -2.0], [1, -1], [1, 0.5], [1, 1], [1, 4]])
Y = np.array([-3.0, -2, 0, 1, 4])

MODELS = {
    "beta_bernoulli": lambda: cc.models.beta_bernoulli(FLIPS, a=3, b=3),
    "beta_binomial": lambda: cc.models.beta_binomial(2, 10, a=3, b=3),
    "dirichlet_categorical": lambda: cc.models.dirichlet_categorical(FACES, alpha=ALPHA),
    "dirichlet_multinomial": lambda: cc.models.dirichlet_multinomial(COUNTS, alpha=ALPHA),
    "normal_mean": lambda: cc.models.normal_mean(WINGS, sigma=0.2, m=1.0, precision=25),
    "normal_precision": lambda: cc.models.normal_precision([1, -2, 0.5], mu=0, a=2, b=3),
    "normal_gamma": normal_gamma_model,
    "normal_wishart": lambda: cc.models.normal_wishart(ROWS, m=0, kappa=1, W=W0, nu=3),
    "gamma_poisson": lambda: cc.models.gamma_poisson(KICKS, a=2, b=3, exposure=YEARS),
    "linear_regression": lambda: cc.models.linear_regression(X, Y, sigma=2, m=0, precision=4),
    "regression_normal_gamma": lambda: cc.models.regression_normal_gamma(X, Y, m=0, precision=4, a=2, b=1),
    "natural_bernoulli": lambda: cc.models.beta_bernoulli(FLIPS, a=2, b=5 - 2),
}

MEAN, SD = (25 + WINGS.sum() / 0.04) / 250, 250**-0.5
SCATTER, CROSS = np.sum((WINGS - WINGS.mean()) ** 2), 0.9 * (WINGS.mean() - 1.9) ** 2
CENTRED = ROWS - ROWS.mean(axis=0)
ADDED = CENTRED.T @ CENTRED + 0.8 * np.outer(ROWS.mean(axis=0), ROWS.mean(axis=0))
W, ROW_MEAN = inv(inv(W0) + ADDED), 0.8 * ROWS.mean(axis=0)
COV = inv(4 * np.eye(2) + X.T @ X / 4)
WEIGHTS = COV @ X.T @ Y / 4
UNIT = inv(4 * np.eye(2) + X.T @ X)
SLOPES = UNIT @ X.T @ Y
RATE = 1 + (Y @ Y - SLOPES @ inv(UNIT) @ SLOPES) / 2
T_SCALE = (0.07662 / 50) ** 0.5


def midge(**slips):
    return normal_gamma_claim(**MIDGE | slips)


def through_t(df=10, scale=T_SCALE):
    """The other way round: the marginal of mu, then lam given mu."""
    return {
        "mu": stats.t(df, 1.814, scale),
        "lam": lambda mu: stats.gamma(5.5, scale=1 / (0.07662 + 5 * (mu - 1.814) ** 2)),
    }


def wishart(nu=7, W=W, m=ROW_MEAN, kappa=5):
    return {
        "Lambda": stats.wishart(nu, W),
        "mu": lambda Lambda: stats.multivariate_normal(m, inv(kappa * Lambda)),
    }


def regression(a=4.5, b=RATE, m=SLOPES, cov=UNIT):
    return {"lam": stats.gamma(a, scale=1 / b), "w": lambda lam: stats.multivariate_normal(m, cov / lam)}


def mu_scale(given):
    return (10 * given["lam"]) ** -0.5


# slip: (model, claim, variable, parameter, right value or a function of the given variables, words)
WRONG = {
    "prior dropped": ("beta_bernoulli", {"mu": stats.beta(7, 6)}, "mu", "a", 10, ""),
    "heads and tails swapped": ("beta_bernoulli", {"mu": stats.beta(6, 10)}, "mu", "b", 6, "swapped"),
    "N for tails": ("beta_bernoulli", {"mu": stats.beta(10, 13)}, "mu", "b", 6, ""),
    "mode for mean": ("beta_binomial", {"mu": stats.beta(4, 10)}, "mu", "a", 5, "one count too few"),
    "maximum likelihood for MAP": ("beta_binomial", {"mu": stats.beta(3, 9)}, "mu", "b", 11, ""),
    "Jacobian left in": ("beta_binomial", {"mu": stats.beta(6, 12)}, "mu", "a", 5, "Jacobian"),
    "Jacobian left out": ("natural_bernoulli", {"mu": stats.beta(10, 7)}, "mu", "a", 9, "one count too many"),
    "counts alone": ("dirichlet_categorical", {"pi": stats.dirichlet(COUNTS)}, "pi", "alpha", ALPHA + COUNTS, ""),
    "one count lost": ("dirichlet_categorical", {"pi": stats.dirichlet([3, 3, 3.5])}, "pi", "alpha", [3, 3, 4.5], "alpha[2]"),
    "exponents for alpha": ("dirichlet_multinomial", {"pi": stats.dirichlet([2, 2, 3.5])}, "pi", "alpha", [3, 3, 4.5], "one count too few"),
    "frequencies for counts": ("dirichlet_multinomial", {"pi": stats.dirichlet(ALPHA + COUNTS / 7)}, "pi", "alpha", [3, 3, 4.5], ""),
    "variance for sd": ("normal_mean", {"mu": stats.norm(MEAN, SD**2)}, "mu", "scale", SD, "a variance was given"),
    "precision for sd": ("normal_mean", {"mu": stats.norm(MEAN, 250)}, "mu", "scale", SD, "a precision was given"),
    "standard error called a variance": ("normal_mean", {"mu": stats.norm(MEAN, SD**0.5)}, "mu", "scale", SD, "root was taken twice"),
    "sample mean for posterior mean": ("normal_mean", {"mu": stats.norm(WINGS.mean(), SD)}, "mu", "loc", MEAN, ""),
    "rounded": ("normal_mean", {"mu": stats.norm(MEAN, 0.0632)}, "mu", "scale", SD, "right to 3 digits"),
    "rate for scale": ("normal_precision", {"lam": stats.gamma(3.5, scale=5.625)}, "lam", "scale", 1 / 5.625, "a rate was given"),
    "rate read as loc": ("normal_precision", {"lam": stats.gamma(3.5, 5.625)}, "lam", "loc", 0, "write scale="),
    "N for N/2": ("normal_precision", {"lam": stats.gamma(5, scale=1 / 5.625)}, "lam", "a", 3.5, "half-count"),
    "squares not halved": ("normal_precision", {"lam": stats.gamma(3.5, scale=1 / 8.25)}, "lam", "scale", 1 / 5.625, "should be 5.625"),
    "sample variance with N − 1": ("normal_gamma", midge(b=0.005 + SCATTER * 9 / 16 + CROSS / 2), "lam", "scale", 1 / 0.07662, "should be 0.07662"),
    "cross term dropped": ("normal_gamma", midge(b=0.005 + SCATTER / 2), "lam", "scale", 1 / 0.07662, "should be 0.07662"),
    "cross term not halved": ("normal_gamma", midge(b=0.005 + SCATTER / 2 + CROSS), "lam", "scale", 1 / 0.07662, "should be 0.07662"),
    "a + N": ("normal_gamma", midge(a=9.5), "lam", "a", 5, "half-count"),
    "a + (N + 1)/2": ("normal_gamma", midge(a=5.5), "lam", "a", 5, "half a count too many"),
    "kappa not updated": ("normal_gamma", midge(kappa=9), "mu", "scale", mu_scale, "(9*lam)**-0.5, and should be (10*lam)**-0.5"),
    "prior mean ignored": ("normal_gamma", midge(m=WINGS.mean()), "mu", "loc", 1.814, ""),
    "two slips": ("normal_gamma", midge(kappa=9, b=0.0722), "lam", "scale", 1 / 0.07662, "(10*lam)"),
    "conditional variance for sd": ("normal_gamma", midge() | {"mu": lambda lam: stats.norm(1.814, 0.1 / lam)}, "mu", "scale", mu_scale, "a variance was given"),
    "t sd for scale": ("normal_gamma", through_t(scale=T_SCALE * 1.25**0.5), "mu", "scale", T_SCALE, "standard deviation was given"),
    "t precision for scale": ("normal_gamma", through_t(scale=T_SCALE**-2), "mu", "scale", T_SCALE, "a precision was given"),
    "t with a degrees": ("normal_gamma", through_t(df=5), "mu", "df", 10, "half of what"),
    "W updated for its inverse": ("normal_wishart", wishart(W=W0 + ADDED), "Lambda", "scale", W, ""),
    "inverse given for W": ("normal_wishart", wishart(W=inv(W)), "Lambda", "scale", W, "inverse of the right matrix"),
    "outer product dropped": ("normal_wishart", wishart(W=inv(inv(W0) + CENTRED.T @ CENTRED)), "Lambda", "scale", W, ""),
    "nu + N/2": ("normal_wishart", wishart(nu=5), "Lambda", "df", 7, "N/2 too few"),
    "mean not shrunk": ("normal_wishart", wishart(m=ROWS.mean(axis=0)), "mu", "mean", ROW_MEAN, ""),
    "N for kappa + N": ("normal_wishart", wishart(kappa=4), "mu", "cov", lambda given: inv(5 * given["Lambda"]), "1.25 times"),
    "exposure ignored": ("gamma_poisson", {"rate": stats.gamma(12, scale=1 / 7)}, "rate", "scale", 1 / 9.5, "should be 9.5"),
    "Poisson rate for scale": ("gamma_poisson", {"rate": stats.gamma(12, scale=9.5)}, "rate", "scale", 1 / 9.5, "a rate was given"),
    "N for the total": ("gamma_poisson", {"rate": stats.gamma(6, scale=1 / 9.5)}, "rate", "a", 12, ""),
    "precision for covariance": ("linear_regression", {"w": stats.multivariate_normal(WEIGHTS, inv(COV))}, "w", "cov", COV, "a precision was given"),
    "regression mean squared": ("linear_regression", {"w": stats.multivariate_normal(WEIGHTS**2, COV)}, "w", "mean", WEIGHTS, "square"),
    "sigma for its square": ("linear_regression", {"w": stats.multivariate_normal(COV @ X.T @ Y / 2, COV)}, "w", "mean", WEIGHTS, ""),
    "least squares for MAP": ("linear_regression", {"w": stats.multivariate_normal(inv(X.T @ X) @ X.T @ Y, COV)}, "w", "mean", WEIGHTS, ""),
    "diagonal only": ("linear_regression", {"w": stats.multivariate_normal(WEIGHTS, np.diag(COV))}, "w", "cov", COV, "dependence"),
    "residuals alone": ("regression_normal_gamma", regression(b=1 + np.sum((Y - X @ SLOPES) ** 2) / 2), "lam", "scale", 1 / RATE, ""),
    "weights counted as data": ("regression_normal_gamma", regression(a=5.5), "lam", "a", 4.5, ""),
    "prior precision dropped": ("regression_normal_gamma", regression(cov=inv(X.T @ X)), "w", "cov", lambda given: UNIT / given["lam"], ""),
}  # fmt: skip


@cache
def model(name):
    return MODELS[name]()


def numbers_in(message):
    return np.array([float(number) for number in re.findall(r"-?\d+\.?\d*(?:e[-+]\d+)?", message)])


@pytest.mark.sweep
@pytest.mark.parametrize("slip", WRONG)
def test_a_slip_fails_and_is_named(slip):
    name, claim, variable, parameter, right, words = WRONG[slip]
    result = cc.verify(model(name), claim)
    assert result.verdict == "fail"
    assert f"{variable}: {parameter}" in result.message
    assert words in result.message
    findings = result.details["findings"]
    (finding,) = (f for f in findings if (f["variable"], f.get("parameter")) == (variable, parameter))
    right = right(finding["given"]) if callable(right) else right
    np.testing.assert_allclose(finding["right"], right, rtol=1e-6, atol=1e-9)
    shown = numbers_in(finding["text"].split("should be", 1)[1])[0]
    assert np.isclose(shown, right, rtol=1e-5, atol=1e-9).any()
    if slip != "two slips":
        assert {f["variable"] for f in findings} == {variable}


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("name", "claim"),
    [
        ("beta_bernoulli", {"mu": stats.beta(10, 6)}),
        ("beta_binomial", {"mu": stats.beta(5, 11)}),
        ("dirichlet_categorical", {"pi": stats.dirichlet(ALPHA + COUNTS)}),
        ("dirichlet_multinomial", {"pi": stats.dirichlet(ALPHA + COUNTS)}),
        ("normal_mean", {"mu": stats.norm(MEAN, SD)}),
        ("normal_precision", {"lam": stats.gamma(3.5, scale=1 / 5.625)}),
        ("normal_gamma", midge()),
        ("normal_gamma", through_t()),
        ("normal_wishart", wishart()),
        ("gamma_poisson", {"rate": stats.gamma(12, scale=1 / 9.5)}),
        ("linear_regression", {"w": stats.multivariate_normal(WEIGHTS, COV)}),
        ("regression_normal_gamma", regression()),
    ],
)
def test_without_the_slip_the_claim_passes(name, claim):
    assert cc.verify(model(name), claim).verdict == "pass"


@pytest.mark.sweep
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("slipped", "named"), [("m", "mu: loc"), ("kappa", "mu: scale"), ("a", "lam: a"), ("b", "lam: scale")]
)
def test_one_part_in_ten_thousand_is_caught(slipped, named, sign):
    result = cc.verify(model("normal_gamma"), midge(**{slipped: MIDGE[slipped] * (1 + sign * 1e-4)}))
    assert result.message.startswith(f"fail: {named} is")
    assert len(result.details["findings"]) == 1


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("name", "claim", "words"),
    [
        ("gamma_poisson", {"rate": stats.lognorm(0.3, scale=1.2)}, "family is wrong: it is gamma(a=12, scale=0.105263)"),
        ("beta_binomial", {"mu": stats.norm(0.3, 0.11)}, "family is wrong: it is beta(a=5, b=11)"),
        ("normal_mean", {"mu": stats.t(30, MEAN, SD)}, "family is wrong: it is norm("),
        ("normal_mean", {"mu": stats.poisson(2)}, "it is discrete, and mu is continuous"),
        ("dirichlet_categorical", {"pi": stats.beta([3, 3, 4.5], [7.5, 7.5, 6])}, "dirichlet(alpha=[3, 3, 4.5])"),
        ("normal_gamma", through_t() | {"mu": stats.norm(1.814, T_SCALE)}, "mu: the family is wrong"),
        ("normal_gamma", midge() | {"mu": stats.norm(1.814, T_SCALE)}, "mu depends on lam"),
        ("normal_gamma", midge() | {"mu": stats.t(10, 1.814, T_SCALE)}, "mu depends on lam"),
        ("linear_regression", {"w": stats.norm(WEIGHTS, np.diag(COV) ** 0.5)}, "w[0] and w[1] have correlation -0.0882"),
    ],
)  # fmt: skip
def test_a_wrong_family_or_missing_dependence_is_called_so(name, claim, words):
    result = cc.verify(model(name), claim)
    assert result.verdict == "fail"
    assert words in result.message


def test_a_wrong_solution_is_diagnosed_too():
    wrong = cc.analytic.normal_gamma([], **MIDGE | {"kappa": 9.0, "a": 4.5})
    message = cc.verify(model("normal_gamma"), wrong).message
    assert "lam: a is 4.5, should be 5" in message
    assert "should be (10*lam)**-0.5" in message
