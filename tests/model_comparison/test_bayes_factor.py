import numpy as np
import pytest
from pytest import approx

import conjucheck_analytic as analytic
from conjucheck import bayes_factor
from tests.analytic.examples import ROWS, VALUES


def coin(x, shape):
    return analytic.beta_bernoulli(x, a=shape, b=shape)


def test_a_biased_coin_against_a_fair_one():
    # Ten heads have probability 1/11 under a uniform prior, and 1/1024 for a fair coin.
    biased, fair = coin([1] * 10, 1), coin([1] * 10, 1e15)
    result = bayes_factor(biased, fair)
    assert float(result) == approx(1024 / 11)
    assert bayes_factor(fair, biased).log_factor == approx(np.log(11 / 1024))
    assert "93.1 times as probable under the first" in str(result)
    assert bayes_factor(fair, biased).message.endswith("strong evidence for the second.")
    assert "as probable under one model" in bayes_factor(fair, fair).message


def test_a_factor_past_the_largest_float():
    result = bayes_factor(coin([1] * 5000, 1), coin([1] * 5000, 1e18))
    assert result.factor == np.inf
    assert result.log_factor == approx(5000 * np.log(2) - np.log(5001))
    assert "10^1501 times" in result.message


def test_predictors_and_families_may_differ():
    line = analytic.regression_normal_gamma(np.ones(6), VALUES, precision=2, a=1, b=1)
    assert bayes_factor(line, analytic.normal_gamma(VALUES, m=0, kappa=2, a=1, b=1)).factor == approx(1)
    plane = analytic.regression_normal_gamma(ROWS, VALUES, precision=2, a=1, b=1)
    assert bayes_factor(line, plane).log_factor == line.log_evidence - plane.log_evidence


def test_the_order_of_labels_in_the_prior_does_not_matter():
    for family, data in (
        (analytic.dirichlet_categorical, ["u", "v", "v"]),
        (analytic.dirichlet_multinomial, {"u": 1, "v": 2}),
    ):
        pair = (family(data, alpha=alpha) for alpha in ({"u": 1, "v": 2, "a": 3}, {"a": 3, "v": 2, "u": 1}))
        assert bayes_factor(*pair).factor == approx(1)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (coin([1, 0], 1), "3 and 2 observations"),
        (coin([1, 0, 0], 1), "responses differ"),
        (coin([1, 0, 1], 0), "b has an improper prior"),
        (0.5, "b must be a Solution"),
    ],
)
def test_refusals(other, message):
    with pytest.raises(ValueError, match=message):
        bayes_factor(coin([1, 0, 1], 1), other)
