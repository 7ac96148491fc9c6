"""A model that Bambi builds is solved as it stands."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import conjucheck as cc

bambi = pytest.importorskip("bambi")


def test_varying_intercepts():
    rng, group = np.random.default_rng(0), np.repeat(np.arange(6), 5)
    x = rng.normal(size=30)
    y = 1 + 2 * x + rng.normal(size=6)[group] + 0.5 * rng.normal(size=30)
    priors = {
        "Intercept": bambi.Prior("Normal", mu=0, sigma=5),
        "x": bambi.Prior("Normal", mu=0, sigma=3),
        "1|group": bambi.Prior("Normal", mu=0, sigma=bambi.Prior("HalfNormal", sigma=2)),
        "sigma": bambi.Prior("HalfStudentT", nu=4, sigma=1),
    }
    table = pd.DataFrame({"y": y, "x": x, "group": np.array(list("abcdef"))[group]})
    model = bambi.Model("y ~ x + (1|group)", table, priors=priors)
    model.build()
    exact = cc.derive(model.backend.model)

    # The trapezoid rule in the logs of both scales, on the marginal likelihood. Bambi centres x.
    logs = np.linspace(-2.5, 1.5, 61), np.linspace(-14, 3, 171)
    sigma, tau = (np.exp(each).ravel() for each in np.meshgrid(*logs))
    centred, same = x - x.mean(), group[:, None] == group
    cov = 25 + 9 * np.outer(centred, centred) + np.multiply.outer(tau**2, same)
    cov += np.multiply.outer(sigma**2, np.eye(30))
    solved = np.linalg.solve(cov, y)
    masses = -(solved @ y + np.linalg.slogdet(2 * np.pi * cov)[1]) / 2 + np.log(sigma * tau / 150)
    masses += stats.t(4).logpdf(sigma) + np.log(2) + stats.halfnorm(scale=2).logpdf(tau)
    given = np.c_[sigma, tau, 9 * solved @ centred, tau**2 * solved[:, :5].sum(axis=1)]

    means = exact.summary().loc[["sigma", "1|group_sigma", "x", "1|group[a]"], "mean"]
    assert_allclose(means, special.softmax(masses) @ given, rtol=1e-6)
    assert exact.log_evidence == pytest.approx(special.logsumexp(masses), abs=1e-6)
