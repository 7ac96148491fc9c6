"""Models as their users write them: with and without dims and `pm.Data`, by `sigma` or by `tau`."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt


def regression_data(n, d=3):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    return X, X @ np.resize([1.2, 0.0, -0.4], d) + rng.normal(size=n)


def clusters(n):
    rng = np.random.default_rng(0)
    return rng.normal(rng.choice([-3.0, 0.0, 3.0], n))


def counts(*shape):
    return np.random.default_rng(0).poisson(3, shape)


def beta_bernoulli(n=12):
    with pm.Model() as model:
        theta = pm.Beta("theta", pm.Data("a", 2.0), pm.Data("b", 3.0))
        pm.Bernoulli("y", theta, observed=counts(n) % 2)
    return model


def dirichlet_categorical(n=12):
    with pm.Model(coords={"face": range(4), "roll": range(n)}) as model:
        p = pm.Dirichlet("p", pm.Data("alpha", [1.0, 2.0, 0.5, 1.0], dims="face"), dims="face")
        pm.Categorical("y", p, observed=counts(n) % 4, dims="roll")
    return model


def gamma_poisson(n=12):
    with pm.Model() as model:
        exposure = pm.Data("t", np.linspace(0.5, 2, n))
        pm.Poisson("y", pm.Gamma("rate", 2, 0.7) * exposure, observed=counts(n))
    return model


def independent_normal_gamma(n=5):
    with pm.Model(coords={"n": range(n)}) as model:
        a, b = pm.Data("a", 2.0), pm.Data("b", 1.0)
        mu, tau = pm.Normal("mu", 0, 1), pm.Gamma("tau", a, b)
        pm.Normal("x", mu, tau=tau, observed=clusters(n), dims="n")
    return model


def normal_gamma(n=12):
    with pm.Model() as model:
        a0, b0, mu0, lambda0 = (pm.Data(k, v) for k, v in dict(a0=2.0, b0=1.0, mu0=0.5, lambda0=0.1).items())
        tau = pm.Gamma("tau", a0, b0)
        pm.Normal("x", pm.Normal("mu", mu0, tau=lambda0 * tau), tau=tau, observed=clusters(n))
    return model


def normal_wishart(n=12):
    with pm.Model() as model:
        W, m, beta = pm.Data("W", [[1.0, 0.3], [0.3, 2.0]]), pm.Data("m", [0.5, -1.0]), pm.Data("beta", 0.5)
        precision = pm.Wishart("Lambda", nu=4, V=W)
        mu = pm.MvNormal("mu", m, tau=beta * precision)
        pm.MvNormal("x", mu, tau=precision, observed=regression_data(n, 2)[0])
    return model


def regression(n=12):
    X, y = regression_data(n)
    with pm.Model() as model:
        alpha, beta = pm.Gamma("alpha", pm.Data("a0", 2.0), pm.Data("b0", 1.0)), pm.Gamma("beta", 3, 2)
        w = pm.Normal("w", 0, tau=alpha, shape=3)
        pm.Normal("y", pm.Data("X", X) @ w, tau=beta, observed=y)
    return model


def regression_with_intercept(n=12):
    X, y = regression_data(n)
    with pm.Model() as model:
        sigma2, b = pm.InverseGamma("sigma2", 2, 1), pm.Normal("b", 0, 10)
        w = pm.MvNormal("w", [1.0, 0.0, 0.5], sigma2 * (np.eye(3) + 0.2))
        mean = pm.Deterministic("mean", b + pm.math.dot(X, w))
        pm.Normal("y", mean, pm.math.sqrt(sigma2), observed=y)
    return model


def mixture(n=12):
    with pm.Model() as model:
        pi = pm.Dirichlet("pi", np.full(3, 1.5))
        mu, tau = pm.Normal("mu", 0, 5, shape=3), pm.Gamma("tau", 3, 2, shape=3)
        z = pm.Categorical("z", pi, shape=n)
        pm.Normal("x", mu[z], tau=tau[z], observed=clusters(n))
    return model


def lda(n=12):
    with pm.Model(coords={"d": range(3), "k": range(2), "v": range(5), "n": range(n)}) as model:
        doc = pm.Data("doc", np.arange(n) % 3, dims="n")
        theta = pm.Dirichlet("theta", pm.Data("alpha", 0.7) * np.ones(2), dims=("d", "k"))
        phi = pm.Dirichlet("phi", pm.Data("beta", 0.4) * np.ones(5), dims=("k", "v"))
        z = pm.Categorical("z", theta[doc], dims="n")
        pm.Categorical("w", phi[z], observed=counts(n) % 5, dims="n")
    return model


def eight_schools():
    with pm.Model(coords={"j": range(8)}) as model:
        sigma = pm.Data("sigma", [15.0, 10, 16, 11, 9, 11, 10, 18], dims="j")
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        theta = pm.Normal("theta", mu, tau, dims="j")
        pm.Normal("y", theta, sigma, observed=[28.0, 8, -3, 7, -1, 1, 18, 12], dims="j")
    return model


def horseshoe(n=12):
    X, y = regression_data(n)
    with pm.Model(coords={"j": range(3)}) as model:
        sigma2, xi = pm.InverseGamma("sigma2", 3, 2), pm.InverseGamma("xi", 0.5, 1)
        nu = pm.InverseGamma("nu", 0.5, 1, dims="j")
        t2, l2 = pm.InverseGamma("t2", 0.5, 1 / xi), pm.InverseGamma("l2", 0.5, 1 / nu, dims="j")
        beta = pm.Normal("beta", 0, pm.math.sqrt(t2 * l2), dims="j")
        pm.Normal("y", pm.Data("X", X) @ beta, pm.math.sqrt(sigma2), observed=y)
    return model


def lasso(n=12):
    X, y = regression_data(n)
    with pm.Model() as model:
        sigma2, lam = pm.InverseGamma("sigma2", 2, 1), pm.Data("lam", 1.5)
        tau2 = pm.Exponential("tau2", lam**2 / 2, shape=3)
        beta = pm.Normal("beta", 0, pm.math.sqrt(sigma2 * tau2))
        pm.Normal("y", pt.dot(X, beta), pm.math.sqrt(sigma2), observed=y)
    return model


def poisson_factorisation(n=4):
    with pm.Model(coords={"u": range(n), "i": range(3), "k": range(2)}) as model:
        theta, beta = pm.Gamma("theta", 2, 1, dims=("u", "k")), pm.Gamma("beta", 3, 2, dims=("i", "k"))
        z = pm.Poisson("z", theta[:, None] * beta, dims=("u", "i", "k"))
        pm.DiracDelta("y", z.sum(axis=-1), observed=counts(n, 3), dims=("u", "i"))
    return model


def poisson_factorisation_by_shares(n=4):
    y = counts(n, 3)
    with pm.Model() as model:
        W, H = pm.Gamma("W", 2, 1, shape=(n, 2)), pm.Gamma("H", 3, 2, shape=(2, 3))
        pm.Poisson("y", W @ H, observed=y)
        rates = W[:, None, :] * H.T
        pm.Multinomial("z", y, rates / rates.sum(axis=-1, keepdims=True))
    return model


TEXTBOOK = [
    beta_bernoulli,
    dirichlet_categorical,
    gamma_poisson,
    independent_normal_gamma,
    normal_gamma,
    normal_wishart,
    regression,
    regression_with_intercept,
    mixture,
    lda,
    eight_schools,
    horseshoe,
    lasso,
    poisson_factorisation,
    poisson_factorisation_by_shares,
]
