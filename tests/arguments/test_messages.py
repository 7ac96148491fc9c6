import pickle

import numpy as np
import pandas as pd
import pytest

import conjucheck as cc
from conjucheck_arguments import ArgumentError

WISHART = dict(x=[[1, 2]], m=0, kappa=1, nu=3)
LINE = np.column_stack([np.ones(4), np.arange(4), 2 * np.arange(4)])


@pytest.mark.parametrize("side", ["analytic", "models"])
@pytest.mark.parametrize(
    ("family", "inputs", "message"),
    [
        ("normal_mean", dict(x=[1, np.nan], sigma=1, precision=1), r"x must be finite, but x\[1\] is NaN"),
        ("normal_mean", dict(x=[[1, 2]], sigma=1, precision=1), r"x must be one-dimensional.*\(1, 2\)"),
        ("normal_mean", dict(x=[1j], sigma=1, precision=1), "x must hold real numbers"),
        ("normal_mean", dict(x=np.ma.masked_equal([1, 2], 2), sigma=1, precision=1), "x has masked entries"),
        ("normal_mean", dict(x=[], sigma=1, precision=0), "improper: precision is 0 and x is empty"),
        ("gamma_poisson", dict(x=[2, -1], a=1, b=1), r"not negative, but x\[1\] is -1"),
        ("beta_binomial", dict(successes=9, trials=5, a=1, b=1), "9 successes in 5 trials"),
        ("beta_bernoulli", dict(x=[0, 0], a=0, b=0), "improper: a is 0 and the data has no successes"),
        ("normal_gamma", dict(x=[2, 2], m=0, kappa=0, a=-0.5, b=0), "improper: b is 0 and x has no spread"),
        ("normal_wishart", dict(W=[[1, 2], [2, 1]], **WISHART), "W must be positive definite.* -1"),
        ("normal_wishart", dict(W=[[1, 0.5], [0, 1]], **WISHART), "W must be symmetric"),
        ("dirichlet_categorical", dict(x=[0, 3], alpha=[1, 1, 1]), r"from 0 to 2.* x\[1\] is 3"),
        ("dirichlet_categorical", dict(x=["a", None], alpha=1), "x has missing values"),
        ("dirichlet_categorical", dict(x=["c"], alpha={"a": 1, "b": 1}), "'c', which alpha does not name"),
        ("dirichlet_categorical", dict(x=[0, 1e12], alpha=1), "the limit is 2,000"),
        (
            "linear_regression",
            dict(X=pd.DataFrame(LINE, columns=["one", "cm", "twice"]), y=range(4), sigma=1, precision=0),
            "collinear columns cm, twice,",
        ),
    ],
)
def test_bad_input_names_the_argument_and_the_cause(side, family, inputs, message):
    with pytest.raises(ValueError, match=message):
        getattr(getattr(cc, side), family)(**inputs)


def test_a_refusal_carries_its_argument_and_entry_even_between_processes():
    with pytest.raises(ArgumentError) as caught:
        cc.analytic.gamma_poisson([2, 1], a=1, b=1, exposure=[1, -3])
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.argument, error.index) == ("exposure", (1,))
    assert (error.rule, error.found) == ("must be positive", "is -3")


def test_labelled_counts_are_matched_to_alpha_by_name():
    exact = cc.analytic.dirichlet_multinomial({"b": 5, "a": 2}, alpha={"a": 10, "b": 20, "c": 30})
    assert dict(exact.parameters["alpha"]) == {"a": 12, "b": 25, "c": 30}


def test_words_are_bernoulli_data():
    assert cc.analytic.beta_bernoulli([" Yes", "no", True, "FALSE", 1], a=1, b=1).parameters == {
        "a": 4,
        "b": 3,
    }
