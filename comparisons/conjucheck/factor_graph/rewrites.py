"""Rewrites a graph into plain float64 tensors that keep their digits."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Apply, Constant
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.replace import clone_replace
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import graph_inputs, toposort, walk
from pytensor.scalar.basic import Add, Cast, Exp, Log, Log1p, Mul, Neg, Pow, Sub, TrueDiv
from pytensor.scalar.math import Erf, Erfc, Sigmoid
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.special import Softmax

_NARROW = ("float16", "float32")
_ARITHMETIC = Add | Sub | Neg | Mul | TrueDiv | DimShuffle


def stabilised(outputs: list[Any]) -> list[Any]:
    """log(1 − sigmoid(x)) is −inf from x = 37. PyTensor's rewrites mend that, but they are slow."""
    if not any(map(_is_unstable, toposort(outputs))):
        return outputs
    # The rewrites fold constants in their own type. A rounded one stays narrow, so that it is still known.
    narrow = (x for x in graph_inputs(outputs) if _is_narrow(x) and isinstance(x, Constant | SharedVariable))
    if not any(was_rounded(x.data if isinstance(x, Constant) else x.get_value(borrow=True)) for x in narrow):
        outputs = widened(outputs)
    # Without ShapeOpt, PyTensor 2 rewrites some shapes in a circle for ever.
    return list(rewrite_graph(clone_replace(outputs), ("ShapeOpt", "canonicalize", "stabilize"), clone=False))


def _is_unstable(node: Any) -> bool:
    """A sigmoid, a softmax, or the log of an error function or of a sum with an exponential in it."""
    if _is_a(node, Sigmoid | Softmax):
        return True
    if not _is_a(node, Log | Log1p):
        return False
    parts = walk(node.inputs, lambda part: part.owner.inputs if _is_a(part.owner, _ARITHMETIC) else None)
    nodes = [node, *(part.owner for part in parts)]

    def holds(kind: Any) -> bool:
        return any(_is_a(each, kind) for each in nodes)

    return holds(Erf | Erfc) or (holds(Exp) and holds(Add | Sub | Log1p))


def _is_a(node: Any, kind: Any) -> bool:
    return node is not None and isinstance(getattr(node.op, "scalar_op", node.op), kind)


def placeholder(like: Any) -> Any:
    """A new input that can stand for `like` in a plain graph."""
    if is_sparse(like) or not (has_dims(like) or isinstance(like.type, pt.TensorType)):
        return like.type()
    # `pt.tensor` would take a name such as "long" or "1|group" for a dtype.
    return pt.TensorType("float64" if _is_narrow(like) else like.dtype, like.type.shape)(like.name)


def plain_input(like: Any) -> Any:
    """`like` itself if it will do as an input of a plain graph, else a placeholder."""
    return placeholder(like) if like.owner or has_dims(like) or _is_narrow(like) else like


def standing_for(like: Any, value: Any) -> Any:
    """A plain tensor in the type of `like`. `plain` takes the conversion out again."""
    if value.type == like.type:
        return value
    value = value.astype(like.dtype)
    return with_dims(value, like.dims) if has_dims(like) else value


def is_sparse(variable: Any) -> bool:
    return hasattr(variable.type, "format")


def has_dims(variable: Any) -> bool:
    return hasattr(variable.type, "dims")


def with_dims(value: Any, dims: Sequence[str] = ()) -> Any:
    from pytensor.xtensor import as_xtensor  # PyTensor 2 warns whoever imports it

    return as_xtensor(value, dims)


def plain(outputs: Sequence[Any], inputs: Mapping[Any, Any] | None = None) -> list[Any]:
    """The same outputs in float64 and without `pymc.dims`, with placeholders in place of `inputs`."""
    return widened(lowered(outputs, inputs), {} if _uses_dims(outputs, inputs) else inputs)


def lowered(outputs: Sequence[Any], inputs: Mapping[Any, Any] | None = None) -> list[Any]:
    """Operations on named dimensions cannot be evaluated or differentiated as they stand."""
    if not _uses_dims(outputs, inputs):
        return list(outputs)
    tensors = [output.values if has_dims(output) else output for output in outputs]
    replacements = {old: standing_for(old, new) for old, new in (inputs or {}).items() if old is not new}
    copies = clone_replace(tensors, replacements, rebuild_strict=False)
    return list(rewrite_graph(copies, include=("lower_xtensor",), clone=False))


def _uses_dims(outputs: Sequence[Any], inputs: Mapping[Any, Any] | None) -> bool:
    made = (result for node in toposort(outputs, blockers=list(inputs or ())) for result in node.outputs)
    return any(map(has_dims, [*outputs, *(inputs or ()), *made]))


def widened(
    outputs: Sequence[Any],
    inputs: Mapping[Any, Any] | None = None,
    on_number: Callable[[Any, Any], Any] = lambda held, wide: wide,
) -> list[Any]:
    """The same outputs in float64. `on_number` may change each narrow constant or `pm.Data` on its way.

    PyMC 5 stores a constant such as 3 or 0.5 in the narrowest type that holds it, and then computes log(3)
    in float32. Over a million observations that would move the log evidence in its second decimal.
    """
    wide = dict(inputs or {})
    for node in toposort(outputs, blockers=list(wide)):
        for used in node.inputs:
            if used.owner is None and used not in wide and _is_narrow(used) and not has_dims(used):
                if isinstance(used, Constant):
                    wide[used] = on_number(used.data, pt.constant(used.data.astype("float64")))
                elif isinstance(used, SharedVariable):
                    wide[used] = on_number(used.get_value(borrow=True), pt.cast(used, "float64"))
        results = _widened_node(node, [wide.get(used, used) for used in node.inputs])
        for old, new in zip(node.outputs, results, strict=True):
            wide.setdefault(old, new)
    return [wide.get(output, output) for output in outputs]


def _widened_node(node: Any, inputs: list[Any]) -> list[Any]:
    op = node.op
    if isinstance(op, Elemwise) and _is_narrow(node.outputs[0]):
        inputs = [pt.cast(used, "float64") for used in inputs]
        return inputs if isinstance(op.scalar_op, Cast) else op(*inputs, return_list=True)
    if (result := _as_compiled(node, inputs)) is not None:
        return [result.astype("float64" if _is_narrow(node.outputs[0]) else node.outputs[0].dtype)]
    if isinstance(op, HasInnerGraph):
        pairs = zip(inputs, node.inputs, strict=True)
        inputs = [pt.cast(new, old.dtype) if _is_narrow(old) else new for new, old in pairs]
    elif getattr(op, "dtype", None) in _NARROW:
        op = copy(op)
        op.dtype = "float64"
        return op.make_node(*inputs).outputs
    if inputs == list(node.inputs):
        return node.outputs
    if all(new.type == old.type for new, old in zip(inputs, node.inputs, strict=True)):
        return Apply(op, inputs, [output.type() for output in node.outputs]).outputs
    return op.make_node(*inputs).outputs


def _as_compiled(node: Any, inputs: list[Any]) -> Any:
    """What PyTensor's compiled code computes, up to its dtype, where NumPy would differ. None elsewhere."""
    op, dtype = node.op, getattr(node.outputs[0].type, "dtype", "")
    if isinstance(op, CAReduce) and not node.inputs[0].ndim:
        return inputs[0]  # `pm.CAR` sums a scalar over its last axis, which NumPy refuses
    if _is_a(node, Pow) and "int" in dtype:
        return inputs[0].astype("float64") ** inputs[1]  # NumPy refuses 2 ** -1 in integers
    return None


def _is_narrow(variable: Any) -> bool:
    return getattr(variable.type, "dtype", None) in _NARROW and not is_sparse(variable)


def was_rounded(values: Any) -> bool:
    """A whole number is exact, and so is one that ends in many zero bits, like 0.25."""
    values = np.asarray(values)[np.isfinite(values)]
    exact = (values == np.round(values)) | (np.frexp(values)[0] * 2.0**12 % 1 == 0)
    return not exact.all()
