"""A graph evaluated at many points at once gives what NumPy gives at each."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

from conjucheck.factor_graph.batching import Batched
from conjucheck.factor_graph.broadcasting import Broadcast

INDEXINGS = {
    "rows": lambda x, z: x[z],
    "columns": lambda x, z: x[:, z],
    "pairs": lambda x, z: x[z[:-1], z[1:]],
    "parted by a slice": lambda x, z: x[z, :, z[::-1]],
    "one label": lambda x, z: x[z[0]],
    "with a constant": lambda x, z: x[:, np.array([[0], [2]]), z],
}


@pytest.mark.parametrize("tables", [1, 6])
@pytest.mark.parametrize("name", INDEXINGS)
def test_labels_that_differ_from_point_to_point_index_without_a_loop(name, tables, monkeypatch):
    rng, index = np.random.default_rng(0), INDEXINGS[name]
    x, z = rng.normal(size=(tables, 3, 3, 3)), rng.integers(3, size=(6, 5))
    inputs = [pt.dtensor3(), pt.lvector()]
    monkeypatch.setattr(np, "ndindex", None)
    (found,) = Batched(inputs, [index(*inputs)])(x, z)
    monkeypatch.undo()
    np.testing.assert_array_equal(found, [index(x[i % tables], z[i]) for i in range(6)])


def test_a_scan_takes_all_the_points_in_each_step():
    rate, start = pt.dscalar(), pt.dvector()
    state, squares = pytensor.scan(
        lambda push, older, last, rate: (rate * last - older / 2 + push, last**2),
        [pt.arange(6.0) * rate],
        [dict(initial=pt.stack([start, 2 * start]), taps=[-2, -1]), None],
        [rate],
        return_updates=False,
    )
    rates, starts = np.linspace(-1, 1, 3).reshape(3, 1), np.arange(8.0).reshape(1, 4, 2)
    found = Broadcast([rate, start], [state, squares])(rates, starts)
    for i, j in np.ndindex(3, 4):
        states = [starts[0, j], 2 * starts[0, j]]
        for t in range(6):
            states.append(rates[i, 0] * (states[-1] + t) - states[-2] / 2)
        np.testing.assert_allclose(found[0][i, j], states[2:])
        np.testing.assert_allclose(found[1][i, j], np.square(states[1:-1]))
