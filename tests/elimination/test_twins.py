"""derive must find, from a twin alone, the answer that its other side derives by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import conjucheck as cc
from conjucheck.catalogue import FAMILIES

NAMES = [family.problems[0].name for family in FAMILIES.values()]


@pytest.mark.sweep
@pytest.mark.parametrize("name", NAMES)
def test_a_twin_gives_the_answer_of_its_other_side(name):
    problem = cc.problem(name)
    derived, exact = cc.derive(problem.model()), problem.exact()
    assert derived.log_evidence == pytest.approx(exact.log_evidence, abs=1e-6)
    assert derived.error == 0 or exact.error > 0 or problem.family in ("natural_gaussian", "laplace_mean")
    for variable in exact.net.conditionals:
        ours, theirs = derived.marginal(variable), exact.marginal(variable)
        assert_allclose(ours.std(), theirs.std(), rtol=1e-6, atol=1e-9)
        slack = 1e-6 * np.nan_to_num(theirs.std(), posinf=0) + 1e-9
        assert np.isclose(ours.mean(), theirs.mean(), rtol=0, atol=slack).all()
