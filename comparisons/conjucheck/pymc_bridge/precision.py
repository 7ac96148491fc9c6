"""Rewrites a graph so that it keeps its digits."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Constant, clone
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.scalar.basic import Cast
from pytensor.scalar.math import Sigmoid
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.special import Softmax

FLOAT32_ROUNDING = float(np.finfo(np.float32).eps)


def stabilised(outputs: list[Any]) -> list[Any]:
    """log(1 − sigmoid(x)) is −inf from x = 37. PyTensor's rewrites mend that, but they are slow."""
    operations = (getattr(node.op, "scalar_op", node.op) for node in toposort(outputs))
    if not any(isinstance(operation, Sigmoid | Softmax) for operation in operations):
        return outputs
    copies = clone(list(graph_inputs(outputs)), outputs, copy_inputs=False)[1]
    return list(rewrite_graph(copies, include=("canonicalize", "stabilize"), clone=False))


def widen(outputs: Sequence[Any], errors: Any) -> tuple[list[Any], int]:
    """The same outputs in float64, and the number of constants whose digits were lost beforehand.

    The i-th of those is multiplied by `1 + errors[i]`, so that the effect of its rounding can be measured.
    PyMC 5 stores a constant such as 3 or 0.5 in the narrowest type that holds it, and then computes log(3)
    in float32. Over a million observations that would move the log evidence in its second decimal.
    """
    wide: dict[Any, Any] = {}
    rounded = 0
    for node in toposort(outputs):
        for used in node.inputs:
            if isinstance(used, Constant) and _is_narrow(used) and used not in wide:
                wide[used] = pt.constant(used.data.astype(np.float64))
                if _was_rounded(used.data):
                    wide[used] = wide[used] * (1 + errors[rounded])
                    rounded += 1
        inputs = [wide.get(used, used) for used in node.inputs]
        if isinstance(node.op, Elemwise) and _is_narrow(node.outputs[0]):
            inputs = [pt.cast(used, "float64") for used in inputs]
            wide[node.outputs[0]] = inputs[0] if isinstance(node.op.scalar_op, Cast) else node.op(*inputs)
        elif inputs != node.inputs:
            if isinstance(node.op, HasInnerGraph):
                pairs = zip(inputs, node.inputs, strict=True)
                inputs = [pt.cast(new, old.dtype) if _is_narrow(old) else new for new, old in pairs]
            wide.update(
                zip(node.outputs, node.clone_with_new_inputs(inputs, strict=False).outputs, strict=True)
            )
    return [wide.get(output, output) for output in outputs], rounded


def _is_narrow(variable: Any) -> bool:
    return getattr(variable.type, "dtype", None) in ("float16", "float32")


def _was_rounded(values: np.ndarray) -> bool:
    """A whole number is exact, and so is one that ends in many zero bits, like 0.25."""
    values = values[np.isfinite(values)]
    exact = (values == np.round(values)) | (np.frexp(values)[0] * 2.0**12 % 1 == 0)
    return not exact.all()
