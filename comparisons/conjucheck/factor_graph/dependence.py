"""Which variables of a graph change with its inputs: in their entries, and in their shape.

Most shapes follow from the shapes of the inputs alone, so `x.shape` stays as it is when `x` changes. That of
`y[y > a]` or `arange(k)` does not.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pytensor.tensor as pt
from pytensor.compile.builders import infer_shape
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import toposort, walk
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.shape import Shape, Shape_i


class Dependents(NamedTuple):
    changed: set[Variable]
    """The inputs, and each variable whose value may change with them."""
    resized: set[Variable]
    """Those whose shape may change too."""


def dependents(outputs: Sequence[Variable], inputs: Iterable[Variable]) -> Dependents:
    changed: set[Variable] = set(inputs)
    resized: set[Variable] = set()
    for node in toposort(outputs, blockers=list(changed)):
        if (resized if is_shape(node) else changed).isdisjoint(node.inputs):
            continue
        changed.update(node.outputs)
        unsized = [result for result in node.outputs if None in getattr(result.type, "shape", ())]
        if unsized and (resized.intersection(node.inputs) or _is_sized_by(node, changed)):
            resized.update(unsized)
    return Dependents(changed, resized)


def is_shape(node: Apply) -> bool:
    return isinstance(node.op, Shape | Shape_i)


def _is_sized_by(node: Apply, changed: set[Variable]) -> bool:
    """Whether PyTensor's formula for the shape of a result reads the entries of a changed input.

    Where PyTensor has no formula, it gives the shape of the result itself, which reads every input.
    """
    if isinstance(node.op, Elemwise | DimShuffle | CAReduce | CheckAndRaise):
        return False
    roots = [used if isinstance(used, Constant) else used.type() for used in node.inputs]
    results = Apply(node.op, roots, [result.type() for result in node.outputs]).outputs
    shapes = infer_shape(results, roots, list(map(_lengths, roots)))
    read = set(walk([length for shape in shapes for length in shape or ()], _entries_read))
    return any(root in read and used in changed for root, used in zip(roots, node.inputs, strict=True))


def _lengths(root: Variable) -> list[Variable] | None:
    return [pt.lscalar() for _ in range(root.ndim)] if isinstance(root.type, pt.TensorType) else None


def _entries_read(variable: Variable) -> list[Variable]:
    node = variable.owner
    return [] if node is None or (is_shape(node) and node.inputs[0].owner is None) else node.inputs
