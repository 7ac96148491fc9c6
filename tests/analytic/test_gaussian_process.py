import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, DotProduct, Matern, RationalQuadratic

import conjucheck as cc

RNG = np.random.default_rng(0)
X, Y, NEW = RNG.normal(size=(12, 2)), RNG.normal(size=12), RNG.normal(size=(5, 2))
KERNELS = [
    ("rbf", RBF()),
    ("matern12", Matern(nu=0.5)),
    ("matern32", Matern(nu=1.5)),
    ("matern52", Matern(nu=2.5)),
    ("matern", Matern(nu=2.5)),
    ("linear", DotProduct(0, "fixed")),
    (RationalQuadratic(), RationalQuadratic()),
]
LINE = np.linspace(0, 1, 40)
SINGULAR = {
    "linear": (X, Y, {"kernel": "linear"}),
    "repeated rows": (np.repeat(X[:6], 2, axis=0), Y, {"kernel": "matern52"}),
    "long Matérn": (LINE, np.sin(LINE), {"lengthscale": 5, "kernel": "matern"}),
    "long lengthscale": (LINE, np.sin(LINE), {"lengthscale": 5}),
}


@pytest.mark.parametrize(("kernel", "theirs"), KERNELS, ids=[str(kernel) for kernel, _ in KERNELS])
def test_each_kernel_agrees_with_scikit_learn_and_with_its_twin(kernel, theirs):
    lengths = np.array([0.7, 1.9])
    inputs = dict(sigma=0.5, lengthscale=lengths, amplitude=1.5, kernel=kernel)
    exact = cc.analytic.gaussian_process(X, Y, **inputs)
    fit = GaussianProcessRegressor(1.5**2 * theirs, alpha=0.25, optimizer=None).fit(X / lengths, Y)
    close = {"atol": 1e-7 if kernel == "linear" else 1e-12, "rtol": 0}
    f, new = exact.marginal("f"), exact.predictive(X=NEW)
    assert_allclose([f.mean(), f.std()], fit.predict(X / lengths, return_std=True), **close)
    assert_allclose(
        [new.mean(), np.sqrt(new.var() - 0.25)], fit.predict(NEW / lengths, return_std=True), **close
    )
    assert_allclose(exact.log_evidence, fit.log_marginal_likelihood_value_, **close)
    assert ("nearly singular" in exact.formula) == (kernel == "linear")
    result = cc.verify(cc.models.gaussian_process(X, Y, **inputs), exact)
    assert result.verdict == "pass", result.message


@pytest.mark.parametrize(("X", "y", "inputs"), SINGULAR.values(), ids=SINGULAR)
def test_a_singular_kernel_gets_the_same_stated_jitter_on_both_sides(X, y, inputs):
    exact = cc.analytic.gaussian_process(X, y, sigma=0.5, **inputs)
    result = cc.verify(cc.models.gaussian_process(X, y, sigma=0.5, **inputs), exact)
    assert "adds" in exact.formula
    assert result.verdict == "pass", result.message
    assert_allclose(result.log_evidence, exact.log_evidence, atol=1e-8)


@pytest.mark.parametrize("side", ["analytic", "models"])
@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"kernel": "matern25"}, "unknown kernel 'matern25'"),
        ({"kernel": lambda A, B: 1 - np.eye(len(A))}, "positive semi-definite"),
        ({"kernel": lambda A, B: np.tri(len(A))}, "symmetric"),
        ({"kernel": lambda A, B: A}, "12×12 matrix"),
        ({"lengthscale": [1, -1]}, r"lengthscale\[1\] is -1"),
        ({"amplitude": 0}, "amplitude must be positive"),
        ({"X": np.zeros(5_001), "y": np.zeros(5_001)}, "5,001 rows"),
    ],
)
def test_bad_input_is_refused(side, change, words):
    with pytest.raises(ValueError, match=words):
        getattr(cc, side).gaussian_process(**{"X": X, "y": Y, "sigma": 1} | change)


def textbook(x, y, new, sigma, lengthscale):
    """The mean and the sd of f at `new`, with 50 digits and no jitter."""

    def K(A, B):
        return mpmath.matrix(
            [[mpmath.exp(-(((mpmath.mpf(a) - b) / lengthscale) ** 2) / 2) for b in B] for a in A]
        )

    with mpmath.workdps(50):
        gain = K(new, x) * (K(x, x) + mpmath.mpf(sigma) ** 2 * mpmath.eye(len(x))) ** -1
        mean, explained = gain * mpmath.matrix(y), gain * K(x, new)
        return np.array([[mean[i], mpmath.sqrt(1 - explained[i, i])] for i in range(len(new))], float).T


@pytest.mark.parametrize("sigma", [1e-2, 1e-3, 1e-4])
def test_the_jitter_does_not_move_the_answer(sigma):
    x, new = np.linspace(0, 1, 20), [0.51, 1.2, 3.0]
    y = np.sin(x) + sigma * np.random.default_rng(1).normal(size=20)
    exact = cc.analytic.gaussian_process(x, y, sigma=sigma, lengthscale=3)
    mean, sd = textbook(x, y, [*x, *new], sigma, 3)
    sd[20:] = np.hypot(sd[20:], sigma)
    f, predictive = exact.marginal("f"), exact.predictive(X=new)
    assert "adds" in exact.formula
    assert np.abs((np.r_[f.mean(), predictive.mean()] - mean) / sd).max() < 1e-3
    assert_allclose(np.r_[f.std(), predictive.std()], sd, rtol=1e-3)


@pytest.mark.parametrize("side", ["analytic", "models"])
def test_a_jitter_that_would_move_the_answer_is_refused(side):
    with pytest.raises(ValueError, match=r"jitter of .* against sigma² = 1e-10 would move the posterior"):
        getattr(cc, side).gaussian_process(LINE, np.sin(LINE), sigma=1e-5, lengthscale=5)
