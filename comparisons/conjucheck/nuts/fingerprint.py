"""A name for a graph that is the same in every process, and changes if the graph does."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from pytensor.graph.basic import Constant
from pytensor.graph.op import HasInnerGraph, Op
from pytensor.graph.traversal import toposort
from pytensor.scalar.basic import ScalarOp


def fingerprint(inputs: Sequence[Any], outputs: Sequence[Any]) -> str | None:
    """None if the graph holds an operation from outside PyTensor and PyMC, whose code may change unseen."""
    return None if any(map(_is_foreign, _operations(outputs))) else name_in_process(inputs, outputs)


def name_in_process(inputs: Sequence[Any], outputs: Sequence[Any]) -> str:
    """It knows a foreign operation by its address, so it holds for as long as the graph is kept."""
    return hashlib.sha256(_graph(inputs, outputs).encode()).hexdigest()


def _operations(outputs: Sequence[Any]) -> Iterator[Op]:
    for node in toposort(outputs):
        yield from filter(
            None, (node.op, getattr(node.op, "core_op", None), getattr(node.op, "scalar_op", None))
        )
        if isinstance(core := getattr(node.op, "core_op", node.op), HasInnerGraph):
            yield from _operations(core.inner_outputs)


def _is_foreign(op: Op) -> bool:
    return not type(op).__module__.startswith(("pytensor.", "pymc.")) or type(op).__name__ == "FromFunctionOp"


def _graph(inputs: Sequence[Any], outputs: Sequence[Any]) -> str:
    names = {variable: f"input {i} {variable.type!r}" for i, variable in enumerate(inputs)}

    def name(variable: Any) -> str:
        return (
            f"{variable.type!r} {_describe(variable.data)}"
            if isinstance(variable, Constant)
            else names[variable]
        )

    for node in toposort(outputs):
        text = f"{_describe(node.op)}({', '.join(map(name, node.inputs))})"
        digest = hashlib.sha256(text.encode()).hexdigest()
        names.update({result: f"{digest} {i} {result.type!r}" for i, result in enumerate(node.outputs)})
    return ", ".join([*(names[variable] for variable in inputs), *map(name, outputs)])


def _describe(thing: Any) -> str:
    if isinstance(thing, np.ndarray):
        return f"{thing.shape} {thing.tobytes().hex()}"
    if isinstance(thing, tuple | list):
        return f"[{', '.join(map(_describe, thing))}]"
    if not isinstance(thing, Op):
        return repr(thing)
    kind = type(thing)
    if _is_foreign(thing):
        return f"{kind.__qualname__} {id(thing)}"
    settings = [getattr(thing, prop) for prop in getattr(thing, "__props__", ())]
    inner = _graph(thing.inner_inputs, thing.inner_outputs) if isinstance(thing, HasInnerGraph) else ""
    label = "" if isinstance(thing, ScalarOp) else str(thing)
    return f"{kind.__module__}.{kind.__qualname__} {label} {_describe(settings)} {inner}"
