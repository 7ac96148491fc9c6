"""Machine code, kept between processes in the user's cache folder.

An entry holds code and nothing else. It is named after the graph, the libraries, their settings and the
processor, and carries a checksum, so one that is stale, damaged or half written is compiled again.
"""

import hashlib
import os
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import is_dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np
import pytensor
from platformdirs import user_cache_path
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.op import HasInnerGraph, Op
from pytensor.graph.traversal import toposort
from pytensor.graph.type import Type
from scipy import sparse

from conjucheck.factor_graph.numpy_backend import is_foreign
from conjucheck.sampling import PYTENSOR_LOCK
from conjucheck.sampling.machine import Native, processor

_CHECKSUM_BYTES = hashlib.sha256().digest_size
# The settings that change the code.
_OF_PYTENSOR = (
    "cast_policy floatX numba__fastmath optimizer_excluding optimizer_including optimizer_requiring"
)
_OF_NUMBA = (
    "BOUNDSCHECK CPU_FEATURES CPU_NAME DEBUGINFO DISABLE_INTEL_SVML DISABLE_JIT ENABLE_AVX LOOP_VECTORIZE "
    "OPT SLP_VECTORIZE"
)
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
_loaded: dict[str, Native] = {}


class Fingerprint(NamedTuple):
    name: str
    is_portable: bool
    """False if it rests on an address. It then holds only in this process, while the graph is kept."""


def cached(
    key: Fingerprint,
    build: Callable[[], tuple[Native, bytes | None]],
    link: Callable[[bytes], Native],
    is_right: Callable[[Native], bool],
) -> Native:
    """The C function for `key`, kept only in this process unless the key is portable.

    `build` makes it, with the code to keep if another process can `link` that. Code that was made earlier,
    in this process or another, is used only if it `is_right`.
    """
    name = _digest(f"{key.name} {_environment()} {_settings()}".encode())
    path = Path(os.environ.get("CONJUCHECK_CACHE") or user_cache_path("conjucheck")) / name
    with PYTENSOR_LOCK:
        if name not in _loaded and key.is_portable and (code := _read(path)):
            _loaded[name] = link(code)
        if name not in _loaded or not is_right(_loaded[name]):
            _loaded[name], code = build()
            if key.is_portable and code:
                _write(path, code)
        return _loaded[name]


@cache
def _environment() -> str:
    """The versions and the processor, and the source of our own compilers."""
    versions = [version(name) for name in ("llvmlite", "numba", "numpy", "pymc", "pytensor", "scipy")]
    here = Path(__file__).parent
    compilers = [here / "compiled.py", here / "by_numba.py", here / "machine.py", *here.glob("loops/*.py")]
    source = _digest(b"".join(path.read_bytes() for path in sorted(compilers)))
    return f"{sys.version} {versions} {processor()} {source}"


def _settings() -> list[object]:
    of_numba = [os.environ.get(f"NUMBA_{name}") for name in _OF_NUMBA.split()]
    return [*(getattr(pytensor.config, name) for name in _OF_PYTENSOR.split()), *of_numba]


def _checksum(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + code).digest()


def _read(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    code = stored[_CHECKSUM_BYTES:]
    return code if stored[:_CHECKSUM_BYTES] == _checksum(path, code) else None


def _write(path: Path, code: bytes) -> None:
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, suffix=".part", delete=False) as part:
            part.write(_checksum(path, code) + code)
        os.replace(part.name, path)


def fingerprint(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Fingerprint:
    """A name for a graph: a hash of its types, constants and wiring, and of the state of each operation.

    An object is described by its contents only if it is of a kind that is known to have no others. Any other,
    such as a user's function or operation, is described by its address.
    """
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
