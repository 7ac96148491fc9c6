"""A graph evaluated at many points at once gives what NumPy gives at each."""

import numpy as np
import pytensor.tensor as pt
import pytest

from conjucheck.factor_graph.batching import Batched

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
