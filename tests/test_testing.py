import re

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import conjucheck as cc

Z = np.random.default_rng(1).normal(size=(4, 1000))


def test_assert_draws_lets_only_a_pass_through():
    claim = {"mu": stats.norm()}
    assert cc.testing.assert_draws({"mu": Z}, claim).verdict == "pass"
    with pytest.raises(AssertionError, match=r"fail: mu is .* too high"):
        cc.testing.assert_draws({"mu": Z + 1}, claim)
    with pytest.raises(AssertionError, match=r"inconclusive: .* draws a chain would settle it"):
        cc.testing.assert_draws({"mu": Z[:, :20]}, claim)


def test_assert_posterior_lets_only_a_pass_through():
    model = cc.models.beta_binomial(2, 10, a=1, b=1)
    assert cc.testing.assert_posterior(model, {"mu": stats.beta(3, 9)}).verdict == "pass"
    with pytest.raises(AssertionError, match="fail: "):
        cc.testing.assert_posterior(model, {"mu": stats.beta(2, 8)})


def test_assert_evidence_lets_only_a_pass_through():
    right = np.log(1 / 1001)  # Under a flat prior, each number of heads is as likely.
    assert cc.testing.assert_evidence("coin", right).verdict == "pass"
    for wrong, error, verdict in [(right + 1, 0.1, "fail"), (right, 50, "inconclusive")]:
        with pytest.raises(AssertionError, match=f"{verdict}: "):
            cc.testing.assert_evidence("coin", wrong, error=error)


@cc.testing.parametrize_with_problems(["midge", "poll"])
def test_each_problem_reaches_the_test_under_its_name(problem, request):
    assert request.node.name.endswith(f"[{problem.name}]")
    exact = problem.exact()
    cc.testing.assert_draws({name: x[None] for name, x in exact.sample(4000, seed=1).items()}, exact)


def tuned():
    return stats.norm().rvs(size=-1)  # It is NumPy that raises, several calls further down.


def broken(*args, **kwargs):
    return tuned()


def with_a_latent():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("z", pm.Flat("mu"), 1, shape=2), 1, observed=[0.5, 1.5])
    return model


def logp(mu, z):
    return -np.sum((z - mu) ** 2 + (z - [0.5, 1.5]) ** 2) / 2


CALLERS = {
    "sampler": lambda: cc.check_sampler(broken, "bernoulli"),
    "calibrated sampler": lambda: cc.calibrate("beta_binomial", sampler=broken, seed=1),
    "kernel": lambda: cc.check_kernel(broken, {"mu": stats.norm()}),
    "claim": lambda: cc.check_draws({"mu": Z}, {"mu": broken}),
    "logp": lambda: cc.verify_density(with_a_latent(), broken),
    "grad": lambda: cc.verify_density(with_a_latent(), logp, broken),
    "EM step": lambda: cc.verify_em(with_a_latent(), broken, ["z"]),
}


@pytest.mark.parametrize("caller", CALLERS)
def test_what_a_user_s_function_raises_is_told_with_the_user_s_last_line(caller):
    try:
        told = CALLERS[caller]().message
    except ValueError as error:
        told = str(error)
    assert "raised ValueError: negative dimensions" in told
    assert f"({__file__}, line {tuned.__code__.co_firstlineno + 1})" in told


@pytest.mark.parametrize("assertion", [cc.testing.assert_kernel, cc.testing.assert_sampler])
def test_an_assertion_carries_the_traceback_of_a_function_that_raises(assertion):
    with pytest.raises(AssertionError, match=re.escape(__file__)) as caught:
        assertion(broken, "bernoulli")
    assert "in broken" in caught.value.__notes__[0]
