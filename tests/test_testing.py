import numpy as np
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


@cc.testing.parametrize_with_problems(["midge", "poll"])
def test_each_problem_reaches_the_test_under_its_name(problem, request):
    assert request.node.name.endswith(f"[{problem.name}]")
    exact = problem.exact()
    cc.testing.assert_draws({name: x[None] for name, x in exact.sample(4000, seed=1).items()}, exact)
