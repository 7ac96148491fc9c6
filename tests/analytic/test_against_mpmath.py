import numpy as np
import pytest

from tests.analytic.examples import EXAMPLES
from tests.analytic.extremes import extreme
from tests.analytic.oracle import ORACLES, precise

TOLERANCE = 1e-10


def assert_agrees(what, value, right, floor=1):
    """Relative to the largest entry; logs near 0 are held to an absolute error."""
    error = np.max(np.abs(precise(value) - right)) / max(floor, np.max(np.abs(right)))
    assert error <= TOLERANCE, f"{what} is {value}, off by {float(error):.1e}"


def each_precise(values):
    return {name: precise(value) for name, value in values.items()}


def a_point(solution, seed):
    point = {name: draws[0] for name, draws in solution.sample(1, seed).items()}
    if "Lambda" in point and solution.parameters["nu"] < 4:
        # Such draws are singular but for rounding, which then decides their determinant.
        point["Lambda"] += np.diag(np.diag(point["Lambda"])) / 100
    return point


def as_row(example, value):
    """A predicted value in the form of a row of the data."""
    if "X" in example.new:
        return precise(example.new["X"][0]), precise(value[0])
    if len(example.data) == 2:
        return precise(value), precise(example.new["trials"])
    return precise(value)


def check(example, seed):
    oracle, solution = ORACLES[example.name], example.solve()
    columns = [precise(column) for column in example.data]
    rows = list(columns[0]) if len(columns) == 1 else list(zip(*columns, strict=True))
    prior, known = each_precise(example.prior), each_precise(example.known)
    posterior = oracle.update(rows, **prior, **known)

    assert set(solution.parameters) == set(prior)
    for name, right in posterior.items():
        assert_agrees(name, solution.parameters[name], right, floor=1e-300)

    for point in (a_point(solution, seed), a_point(solution, seed + 1)):
        values = [precise(value) for value in point.values()]
        assert_agrees("log evidence", solution.log_evidence, oracle.log_evidence(rows, values, prior, known))
    point = a_point(solution, seed)
    values = [precise(value) for value in point.values()]
    assert_agrees("log density", solution.logpdf(point), oracle.density(*values, **posterior))

    predictive = solution.predictive(**example.new)
    # Past 2^53 floats skip whole numbers, and the oracle's sums of squares would need more digits.
    new = np.clip(predictive.rvs(random_state=seed), -(2.0**53), 2.0**53)
    row = as_row(example, new)
    known |= {name: precise(value) for name, value in example.new.items() if name in known}
    # A bound on the data must allow the new value.
    values = [max(values[0], row)] if "upper" in point else values
    right = oracle.log_evidence([row], values, posterior, known)
    assert_agrees("log predictive", np.ravel(predictive.logpdf(new))[0], right)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_ordinary_problems(example):
    check(example, seed=0)


@pytest.mark.sweep
@pytest.mark.parametrize("name", ORACLES)
def test_extreme_problems(name):
    for seed in range(40):
        check(extreme(name, seed), seed)


def test_the_comparison_sees_a_small_slip():
    with pytest.raises(AssertionError):
        assert_agrees("a", 1 + 3e-10, precise(1))
