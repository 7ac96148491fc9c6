"""The edges that are read from a graph, against those that moving each entry shows."""

import numpy as np
import pytensor.tensor as pt
import pytest

from conjucheck.factor_graph.incidence import adds_up, colouring, incidence_of, swaps
from conjucheck.factor_graph.numpy_backend import numpy_function

X, Z = pt.dmatrix("x"), pt.lvector("z")
DESIGN = np.array([[1.0, 0, 2], [0, 0, 1], [0, 3, 0], [1, 1, 1]])
EXACT = {
    "elementwise": lambda: pt.exp(X) * X[0] + 1,
    "sums": lambda: X.sum(axis=0) + pt.prod(X[:2], axis=0),
    "fixed labels": lambda: X[np.array([2, 0, 0, 1])][:, ::2].T,
    "differences": lambda: pt.diff(X, axis=1),
    "joined": lambda: pt.concatenate([X[0], pt.ones(2), X[:, 1]]),
    "stacked": lambda: pt.stack([X[0, 0], X[1, 2] * X[2, 2]]),
    "set": lambda: pt.set_subtensor(X[0], X[2] ** 2),
    "design on the left": lambda: DESIGN @ X,
    "design on the right": lambda: X[:, 0] @ DESIGN.T,
    "both factors": lambda: X[:2] @ X.T,
    "mask": lambda: X * np.eye(3, 4) + pt.switch(np.arange(4) < 1, X[1], 0),
    "softmax": lambda: pt.special.softmax(X, axis=-1),
    "diagonal": lambda: pt.diag(X[0]),
    "shape": lambda: X.shape[0] * pt.ones_like(X),
    "unknown labels": lambda: X[Z] * (1 + Z[:, None]),
    "unknown and fixed labels": lambda: X[Z, np.array([0, 3, 3])] + X[:, :3][:, Z].sum(axis=0),
    "pairs of labels": lambda: X[Z[1:], Z[:-1]],
}
WIDER = {
    "cumulative": lambda: pt.cumsum(X, axis=1),
    "sorted": lambda: pt.sort(X, axis=0),
    "added in place": lambda: pt.inc_subtensor(X[0], X[2]),
    "unknown slice": lambda: X[Z[0] :].sum(),
    "solved": lambda: pt.linalg.solve(X[:, :3] + 5 * np.eye(3), X[:, 3]),
}


def moved(output):
    """(entries of the output, entries of x and z): whether a move of one ever changes the other."""
    function, rng, found = numpy_function([X, Z], [output]), np.random.default_rng(0), False
    for _ in range(60):
        point = np.r_[rng.normal(size=12), rng.integers(3, size=3)]
        steps = np.diag(np.r_[np.ones(12), (point[12:] + 1) % 3 - point[12:]])
        values = [np.ravel(function(p[:12].reshape(3, 4), p[12:])[0]) for p in [point, *(point + steps)]]
        found = found | (np.array(values[1:]) != values[0]).T
    return found


@pytest.mark.parametrize("name", [*EXACT, *WIDER])
def test_no_edge_is_missing(name):
    output = (EXACT | WIDER)[name]()
    read = incidence_of([output], {X: np.ones((3, 4)), Z: np.zeros(3, int)}, [X, Z])
    shown = moved(output)
    assert np.all(read.toarray() >= shown)
    if name in EXACT and name != "pairs of labels":
        assert np.array_equal(read.toarray(), shown)
    colours = colouring(read)
    assert all(len(set(colours[row])) == row.sum() for row in read.toarray())


@pytest.mark.parametrize("pair", [None, (0, 1), (0, 4), (2, 6), (5, 6)])
def test_swaps_show_any_pair_that_interacts(pair):
    def log_density(x):
        values = np.sin(x).sum(axis=1) + (1e-6 * x[:, pair].prod(axis=1) if pair else 0)
        return values, np.abs(values)

    first, second = np.random.default_rng(1).normal(size=(2, 7))
    assert adds_up(log_density, swaps(first, second, (7,)), 1e-12) == (pair is None)
