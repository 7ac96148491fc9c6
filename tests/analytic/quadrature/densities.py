"""Normalised log densities, written without the code under test."""

import numpy as np
from scipy.special import gammaln

from conjucheck_analytic.layered.outer import Continuous
from conjucheck_analytic.layered.posterior import Layered

LINE, POSITIVE = (-np.inf, np.inf), (0, np.inf)


def normal(x, mean=0.0, sd=1.0):
    return -(((x - mean) / sd) ** 2) / 2 - np.log(sd * np.sqrt(2 * np.pi))


def student(x, df):
    return (
        gammaln((df + 1) / 2) - gammaln(df / 2) - np.log(df * np.pi) / 2 - (df + 1) / 2 * np.log1p(x**2 / df)
    )


def gamma(x, a):
    return (a - 1) * np.log(x) - x - gammaln(a)


def inverse_gamma(x, a):
    return -(a + 1) * np.log(x) - 1 / x - gammaln(a)


def either(first, second, share=0.5):
    return np.logaddexp(first + np.log1p(-share), second + np.log(share))


def solved(log_f, *ends, **options):
    """The variables are x, y and z."""
    outer = {name: Continuous(*pair) for name, pair in zip("xyz", ends, strict=False)}
    return Layered(outer, lambda given: log_f(*given.values()), **options)
