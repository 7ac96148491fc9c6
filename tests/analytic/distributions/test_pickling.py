import pickle
import subprocess
import sys

import pytest
from numpy.testing import assert_equal

from conjucheck.catalogue import FAMILIES

# The same text runs here and in a fresh process, which has none of this one's closures.
USE = """
def use(solution, new, marginal, predictive, chain):
    draws = solution.sample(3, seed=0)
    value = predictive.rvs(2, random_state=0)
    return [
        draws,
        solution.logpdf(draws),
        chain.logpdf(draws),
        marginal.mean(),
        marginal.labels,
        value, predictive.logpdf(value), solution.predictive(**new).logpdf(value),
    ]
"""
FRESH = """
import pickle, sys
pickle.dump([use(*case) for case in pickle.load(sys.stdin.buffer)], sys.stdout.buffer)
"""


@pytest.mark.slow
def test_every_family_works_in_a_fresh_process():
    cases, scope = [], {}
    for family in FAMILIES.values():
        inputs = family.problems[0].inputs
        solution, new = family.closed_form(**inputs), family.new_inputs(family.bind(**inputs))
        marginal = solution.marginal(list(solution.net.conditionals)[-1])
        cases.append((solution, new, marginal, solution.predictive(**new), solution.net))
    exec(USE, scope)
    here = [scope["use"](*case) for case in cases]
    there = subprocess.check_output([sys.executable, "-c", USE + FRESH], input=pickle.dumps(cases))
    assert_equal(pickle.loads(there), here)
