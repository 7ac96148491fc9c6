"""Finds the variables that a model uses as covariance or precision matrices without declaring them so.

With `Q = pm.Flat("Q", shape=(2, 2))` and `pm.MvNormal(cov=Q)`, the Cholesky factorisation reads one triangle
of Q. The density is then finite at asymmetric matrices, but no derivation is meant for those.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import toposort

from conjucheck.factor_graph.density import OUT_OF_RANGE
from conjucheck.factor_graph.numpy_backend import name_of, numpy_function
from conjucheck_arguments import Array
from conjucheck_models.wishart import LogCholesky


class PositiveDefinite(LogCholesky):
    """The support of such a variable, which may be a stack of matrices."""

    def forward(self, value: Any, *inputs: Any) -> Any:
        # PyMC starts a flat variable at zero. That, like anything else outside, goes to the identity.
        position = super().forward(value)
        return pt.where(pt.isnan(position) | pt.isinf(position), 0, position)

    def backward(self, value: Any, *inputs: Any) -> Any:
        return pt.vectorize(super().backward, signature="(k)->(d,d)")(value)


def covariances_among(
    names: Sequence[str], values: Mapping[str, Any], terms: Sequence[Any], start: Mapping[str, Array]
) -> list[str]:
    """Those of these variables that must be symmetric for each matrix that is factorised to be symmetric."""
    shapes = {name: np.shape(start[name]) for name in names}
    square = [name for name, shape in shapes.items() if len(shape) > 1 and shape[-1] == shape[-2] > 1]
    factorised = [node.inputs[0] for node in toposort(terms) if _factorises(node)] if square else []
    if not factorised:
        return []
    matrices = numpy_function(list(values.values()), factorised)
    identities = {name: np.broadcast_to(np.eye(shapes[name][-1]), shapes[name]) for name in square}

    def are_symmetric(changes: Mapping[str, Array]) -> np.ndarray:
        found = matrices(*map({**start, **identities, **changes}.get, values))
        return np.array([np.allclose(each, each.mT, rtol=1e-9, atol=0, equal_nan=True) for each in found])

    def needs_symmetry(name: str) -> bool:
        lower = np.tri(shapes[name][-1], k=-1) / (10 * shapes[name][-1])
        symmetric, skewed = ({name: identities[name] + step} for step in (lower + lower.T, lower))
        with suppress(*OUT_OF_RANGE):  # the model has no density at these values
            return bool(np.any(are_symmetric(symmetric) & ~are_symmetric(skewed)))
        return False

    return list(filter(needs_symmetry, square))


def _factorises(node: Any) -> bool:
    return name_of(getattr(node.op, "core_op", node.op)) == "Cholesky"
