import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from conjucheck_analytic.distributions.circular import VonMises
from conjucheck_analytic.distributions.continuous import Beta, Gamma, StudentT
from conjucheck_analytic.distributions.counts import BetaBinomial, Categorical, NegativeBinomial
from conjucheck_analytic.distributions.frozen import as_scalar
from conjucheck_analytic.distributions.heavy_tailed import Pareto


def equal_densities(theirs, level):
    def limits(log_below):
        return theirs.ppf(np.exp(log_below) + np.array([0, level]))

    return limits(
        optimize.brentq(lambda t: np.diff(theirs.logpdf(limits(t)))[0], -60, np.log(0.9999 - level))
    )


@pytest.mark.parametrize(
    ("ours", "right"),
    [
        (Beta(2.0, 5.0), equal_densities(stats.beta(2, 5), 0.9)),
        (Gamma(1.1, 1.0), equal_densities(stats.gamma(1.1), 0.9)),
        (as_scalar(stats.lognorm(2)), equal_densities(stats.lognorm(2), 0.9)),
        (StudentT(3.0, 1.0, 1.0), 3 + np.tan([-0.45 * np.pi, 0.45 * np.pi])),
        (Gamma(1.0, 2.0), [0, np.log(10) / 2]),
        (Beta(3.0, 1.0), [0.1 ** (1 / 3), 1]),
        (Pareto(2.0, 0.5), [2, 200]),
        (Beta(0.5, 0.4), [stats.beta(0.5, 0.4).ppf(0.1), 1]),
        (Beta(1.0, 1.0), [0.05, 0.95]),
        (VonMises(3.0, 4.0), 3 + np.array(stats.vonmises(4).interval(0.9))),
    ],
    ids=repr,
)
def test_peaked_monotone_u_shaped_flat_and_circular(ours, right):
    assert_allclose(ours.hdi(0.9), right, 1e-8)


def test_entry_by_entry():
    right = [[0, np.log(10)], equal_densities(stats.gamma(50), 0.9)]
    assert_allclose(np.transpose(Gamma(np.array([1.0, 50]), 1.0).hdi(0.9)), right, 1e-8)


@pytest.mark.parametrize(("level", "centre", "sd", "share"), [(0.2, 10, 0.3, 0.3), (0.5, 0, 1, 0.7)])
def test_two_peaks(level, centre, sd, share):
    edges = np.linspace(-6, 12, 9001)
    masses = np.diff(0.7 * stats.norm.cdf(edges) + 0.3 * stats.norm.cdf(edges, 10, 0.3))
    lower, upper = as_scalar(stats.rv_histogram((masses, edges), density=False)()).hdi(level)
    assert_allclose([lower, upper], stats.norm(centre, sd).interval(level / share), atol=3e-3)


@pytest.mark.parametrize(
    "ours",
    [
        NegativeBinomial(2.5, 3.0),
        NegativeBinomial(0.5, 3.0),
        NegativeBinomial(40.0, 60.0),
        BetaBinomial(30, 0.5, 0.4),
        Categorical(np.array([0.05, 0.95])),
        Categorical(np.random.default_rng(0).gamma(0.2, size=300)),
    ],
    ids=repr,
)
@pytest.mark.parametrize("level", [0.3, 0.95])
def test_counts_against_every_interval(ours, level):
    through = np.r_[0, np.cumsum(ours.pmf(np.arange(6000)))]
    for width in range(1, 6000):
        masses = through[width:] - through[:-width]
        if masses.max() >= level - 1e-13:
            break
    assert ours.hdi(level) == (masses.argmax(), masses.argmax() + width - 1)


def test_a_level_is_a_probability():
    with pytest.raises(ValueError, match="level must be between 0 and 1"):
        Beta(2.0, 5.0).hdi(95)
