"""From a graph of a log density and its gradient to the text of one function."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Apply, Constant
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.scalar.basic import ScalarOp
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, Elemwise

from conjucheck.factor_graph.numpy_backend import numpy_function
from conjucheck.sampling.loops import operations
from conjucheck.sampling.loops.program import (
    Formula,
    Program,
    Stored,
    Unknown,
    Unsupported,
    call,
    shape_of,
    where,
)
from conjucheck.sampling.machine import ENTRY, NOT_FINITE

_POINTERS = ("%position", "%gradient", "%logp", "%data")
_MAX_COPIES = 8
_MAX_DEPTH = 40
"""Formulas are written out by recursion, so a long chain of them is stored now and then."""


def translated(inputs: Sequence[Any], outputs: Sequence[Any]) -> str:
    """status = f(dim, position, gradient out, logp out, data), for (position, data) -> (logp, gradient)."""
    program, (dim, data_size) = Program(), (one.type.shape[0] for one in inputs)
    position, gradient, logp, data = map(Stored, _POINTERS, map(np.arange, (dim, dim, 1, data_size)))
    for target, value in zip(
        (logp, gradient), _traced(program, inputs, outputs, [position, data]), strict=True
    ):
        program.assign(target, value)
    is_finite = call("Abs", program.reduced(gradient, [0]) + logp) < np.inf
    arguments = ", ".join(f"ptr noalias {pointer}" for pointer in _POINTERS)
    return program.text(f"i64 @{ENTRY}(i64 %dim, {arguments})", where(is_finite, 0, NOT_FINITE))


def _traced(
    program: Program, inputs: Sequence[Any], outputs: Sequence[Any], given: Sequence[Any]
) -> list[Any]:
    nodes = list(toposort(outputs, blockers=inputs))
    reads = [*outputs, *(used for node in nodes for used in node.inputs)]
    readers = Counter([*outputs, *(used for node in nodes for used in set(node.inputs[_shape_only(node) :]))])
    values = {used: used.data for used in reads if isinstance(used, Constant)}
    depths: Counter[Any] = Counter()

    def keep(variable: Any, value: Any, depth: int) -> None:
        if isinstance(value, Formula) and (readers[variable] > 1 or depth > _MAX_DEPTH):
            value = program.copy(value)
        values[variable], depths[variable] = value, depth * isinstance(value, Formula)

    for variable, value in zip(inputs, given, strict=True):
        keep(variable, value, _MAX_DEPTH + 1)
    for node in nodes:
        results = _results(program, node, [values[used] for used in node.inputs])
        for variable, value in zip(node.outputs, results, strict=True):
            keep(variable, value, 1 + max((depths[used] for used in node.inputs), default=0))
    return [values[output] for output in outputs]


def _shape_only(node: Apply) -> bool:
    """Whether the entries of the first input are left unread."""
    return type(getattr(node.op, "scalar_op", node.op)).__name__ in ("Second", "Shape", "Shape_i")


def _results(program: Program, node: Apply, values: list[Any]) -> Sequence[Any]:
    op = node.op
    if not any(isinstance(value, Unknown) for value in values):
        return numpy_function(node.inputs, node.outputs)(*values)
    if any("complex" in getattr(result.type, "dtype", "complex") for result in node.outputs):
        raise Unsupported(f"the type of {op}")
    if isinstance(op, Blockwise) and type(op.core_op).__name__ not in operations.BATCHED:
        return _one_by_one(program, node, values)
    if isinstance(op, OpFromGraph):
        return _traced(program, op.inner_inputs, op.inner_outputs, values)
    result = _rule(op)(program, node, *values)
    return result if isinstance(result, list) else [result]


def _one_by_one(program: Program, node: Apply, values: list[Any]) -> Sequence[Any]:
    """The code of the core operation, once for each entry of the axes in front."""
    core, ndim = node.op._create_dummy_core_node(node.inputs), node.op.batch_ndim(node)
    values = [program.stored(x) if isinstance(x, Unknown) else np.asarray(x) for x in values]
    front = np.broadcast_shapes(*(x.shape[:ndim] for x in values))
    if not 0 < np.prod(front) <= _MAX_COPIES:
        raise Unsupported(f"{node.op} on a large stack")
    results: list[Stored] = []
    for index in np.ndindex(front):
        parts = _results(program, core, [x[*np.mod(index, x.shape[:ndim]), ...] for x in values])
        results = results or [program.filled(front + shape_of(part)) for part in parts]
        for result, part in zip(results, parts, strict=True):
            program.assign(result[index], part)
    return results


def _rule(op: Any) -> operations.Operation:
    if isinstance(op, Elemwise | ScalarOp):
        return operations.elementwise
    if isinstance(op, CAReduce):
        return operations.reduction
    if isinstance(op, CheckAndRaise):
        return operations.checked
    kind = type(op.core_op if isinstance(op, Blockwise) else op)
    if kind.__name__ not in operations.RULES or not kind.__module__.startswith("pytensor."):
        raise Unsupported(str(op))
    return operations.RULES[kind.__name__]
