"""Parameters at which the usual formulas overflow, underflow or cancel."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import conjucheck_analytic as analytic
from conjucheck_analytic.distributions.circular import VonMises, VonMisesSum
from conjucheck_analytic.distributions.continuous import Beta, Gamma, StudentT
from conjucheck_analytic.distributions.counts import BetaNegativeBinomial, NegativeBinomial
from conjucheck_analytic.distributions.heavy_tailed import BetaPrime, Burr, Pareto, UniformBelowPareto
from conjucheck_analytic.distributions.transformed import LogGamma, LogitBeta
from conjucheck_analytic.distributions.two_piece import TwoPiece
from conjucheck_analytic.distributions.wishart_entries import VarianceGamma
from tests.analytic.oracle import mp

SHAPES = [1e-20, 3.0, 3e8, 3e17, 1e200]
UNITS = [1e-100, 1e100]
GRIDS = {
    Beta: (SHAPES, SHAPES),
    Gamma: (SHAPES, UNITS),
    StudentT: ([0.0], [1.0], SHAPES),
    NegativeBinomial: (SHAPES, [1e-17, 1.0, 1e17]),
    BetaNegativeBinomial: ([1.0], [0.01, 3e17], [3.0]),
    BetaPrime: (SHAPES, SHAPES[::2], [1.0]),
    Burr: (SHAPES, UNITS, [3.0]),
    Pareto: (UNITS, SHAPES),
    UniformBelowPareto: (UNITS, SHAPES),
    LogitBeta: (SHAPES[:-1], SHAPES[1:]),
    LogGamma: (SHAPES, UNITS),
    VonMises: ([1.0], SHAPES),
    VonMisesSum: ([1.0], SHAPES[::2], SHAPES[::2]),
    VarianceGamma: ([1.001, 3e8], [0.6], [0.8, 1e-12]),
    TwoPiece: ([1e-30, 1e30], [1.0, 1e25], [2.0, 1e20]),
}


@pytest.mark.sweep
@pytest.mark.parametrize("kind", GRIDS)
def test_nothing_is_nan_and_all_agrees(kind):
    levels = np.array([1e-9, 0.2, 0.9])
    for parameters in product(*GRIDS[kind]):
        ours = kind(*parameters)
        quantiles = ours.ppf(levels)
        x = np.r_[quantiles, 1e-300, 0.25, 1, 7, 1e300]
        assert not np.isnan([*x, *ours.logpdf(x), ours.var()]).any(), parameters
        assert_allclose(ours.cdf(x) + ours.sf(x), 1, 1e-8, err_msg=str(parameters))
        # A quantile is right to its last few bits, where floats reach it.
        seen = (np.abs(quantiles) < 1e300) & (np.abs(quantiles) > 1e-290)
        at, gap = quantiles[seen], np.maximum(1e-15 * np.abs(quantiles[seen]), ours.discrete)
        assert np.all(ours.cdf(at - gap) <= levels[seen] * (1 + 1e-6)), parameters
        assert np.all(ours.cdf(at + gap) >= levels[seen] * (1 - 1e-6)), parameters


def test_a_beta_posterior_of_huge_shapes():
    mu = analytic.beta_binomial(0, 1, a=1e17, b=3e17).marginal("mu")
    assert mu.cdf(0.25) == pytest.approx(0.5, abs=1e-6)
    assert_allclose(
        np.subtract(mu.interval(0.95), 0.25), stats.norm(0, 0.75**0.5 / 4e17**0.5 / 2).interval(0.95), 1e-6
    )


@pytest.mark.parametrize(
    ("a", "b"), [(9e7, 2e8), (1e8, 1e8), (1e8, 1e25), (1e17, 3e17), (40.0, 1e17), (5e5, 1e19), (40.0, 1e30)]
)
@pytest.mark.parametrize("z", [-5, -1e-3, 1, 12])
def test_beta_tails_and_density_against_mpmath(a, b, z):
    ours = Beta(a, b)
    x, sd = ours.mean() + z * ours.std(), ours.std()
    with mp.workdps(50):
        constant = mp.loggamma(mp.mpf(a) + b) - mp.loggamma(a) - mp.loggamma(b)

        def density(t):
            point = mp.mpf(x) + t * mp.mpf(sd)
            return mp.exp(constant + (mp.mpf(a) - 1) * mp.log(point) + (mp.mpf(b) - 1) * mp.log1p(-point))

        peak, end = density(0), 25 if z > 0 else -min(12, 0.999 * x / sd)
        tail = abs(mp.quad(lambda t: density(t) / peak, [0, end / 4, end], maxdegree=4)) * peak * sd
    # The last bit of x moves either by this much.
    tolerance = 1e-10 + 4 * (1 + abs(z)) * np.spacing(x) / sd
    assert_allclose(
        [ours.sf(x) if z > 0 else ours.cdf(x), ours.pdf(x)], [float(tail), float(peak)], tolerance
    )


def test_tails_where_the_argument_underflows():
    tiny = mp.mpf(1e-300) * mp.mpf(1e-100)
    assert_allclose(
        Gamma(1e-3, 1e-100).cdf(1e-300), float(mp.gammainc(1e-3, 0, tiny, regularized=True)), 1e-12
    )
    right = float(mp.betainc(1e-3, 3, 0, tiny, regularized=True))
    assert_allclose(BetaPrime(1e-3, 3.0, 1e100).cdf(1e-300), right, 1e-12)


def test_a_wishart_entry_of_two_equal_columns_is_a_chi_square():
    levels = [1e-6, 0.3, 0.99]
    assert_allclose(VarianceGamma(5e4, 1.0, 1e-15).ppf(levels), stats.chi2(5e4).ppf(levels), 1e-10)


def test_the_quantiles_of_a_large_matrix_are_those_of_its_entries():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 40)) @ np.triu(rng.normal(size=(40, 40)))
    marginal = analytic.wishart_precision(x, mu=0, W=np.eye(40), nu=41).marginal("Lambda")
    lower, upper = marginal.interval(0.9)
    for index in (0, 0), (0, 1), (39, 38), (7, 30):
        assert_allclose(marginal[index].cdf([lower[index], upper[index]]), [0.05, 0.95], 1e-8)
