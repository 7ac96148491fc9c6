"""A name for a graph that changes if anything in the graph does.

It is a hash of the types, the constants, the wiring and the whole state of each operation. An object is
described by its contents only if it is of a kind that is known to have no others. Any other, such as a user's
function or operation, is described by its address.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import is_dataclass
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.op import HasInnerGraph, Op
from pytensor.graph.traversal import toposort
from pytensor.graph.type import Type
from scipy import sparse

from conjucheck.factor_graph.graphs import is_foreign

_PLAIN = str | int | float | complex | np.generic | np.dtype | PurePath | Type | None
# Attributes of an operation that repeat its inner graph or its types, or that are filled in when it runs.
_REDUNDANT = {
    "fgraph",
    "inputs",
    "outputs",
    "output_types_preference",
    "nfunc",
    "ufunc",
    "prepare_node_called",
}


class Fingerprint(NamedTuple):
    name: str
    is_portable: bool
    """False if it rests on an address. It then holds only in this process, while the graph is kept."""


def fingerprint(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Fingerprint:
    describer = _Describer()
    return Fingerprint(describer.graph(inputs, outputs), describer.is_portable)


class _Describer:
    def __init__(self) -> None:
        self.is_portable = True

    def graph(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> str:
        names = {variable: f"input {i} {variable.type!r}" for i, variable in enumerate(inputs)}

        def name(variable: Variable) -> str:
            is_constant = isinstance(variable, Constant)
            return self.text([variable.type, variable.data]) if is_constant else names[variable]

        for node in toposort(outputs):
            digest = _digest(f"{self.text(node.op)}({', '.join(map(name, node.inputs))})".encode())
            names.update({result: f"{digest} {i} {result.type!r}" for i, result in enumerate(node.outputs)})
        return _digest(", ".join(map(name, [*inputs, *outputs])).encode())

    def text(self, thing: object) -> str:
        if isinstance(thing, _PLAIN):
            return repr(thing)
        if isinstance(thing, tuple | list):
            return f"[{', '.join(map(self.text, thing))}]"
        if isinstance(thing, Mapping):
            return self.text(list(thing.items()))
        if isinstance(thing, slice):
            return f"slice{self.text([thing.start, thing.stop, thing.step])}"
        if isinstance(thing, np.ndarray) and not thing.dtype.hasobject:
            return f"{thing.dtype} {thing.shape} {_digest(thing.tobytes())}"
        if sparse.issparse(thing):
            entries = sparse.coo_array(thing)
            return self.text([entries.shape, entries.coords, entries.data])
        if isinstance(thing, type) and thing.__module__.startswith(
            ("builtins", "numpy", "pytensor.", "pymc.")
        ):
            return f"{thing.__module__}.{thing.__qualname__}"
        if isinstance(thing, Op) and not is_foreign(thing):
            has_graph = isinstance(thing, HasInnerGraph)
            inner = self.graph(thing.inner_inputs, thing.inner_outputs) if has_graph else ""
            return self.text([type(thing), _state(thing), inner])
        if is_dataclass(thing) and not is_foreign(thing):  # the taps of a scan
            return self.text([type(thing), _state(thing)])
        self.is_portable = False
        return f"at {id(thing)}"


def _state(thing: object) -> dict[str, object]:
    """`__props__` are what PyTensor compares operations by, but many leave settings out of them."""
    public = (name for name in vars(thing) if not name.startswith("_"))
    names = {*getattr(thing, "__props__", ()), *public} - _REDUNDANT
    return {name: getattr(thing, name) for name in sorted(names)}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
