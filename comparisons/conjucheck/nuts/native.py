"""Machine code from Numba, kept between processes in the user's cache folder.

An entry holds code and nothing else. It is named after the graph, the libraries and the processor, and
carries a checksum, so one that is stale, damaged or half written is simply compiled again.
"""

import hashlib
import itertools
import os
import pickle
import secrets
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pytensor
from numba.core import serialize
from numba.core.bytecode import FunctionIdentity
from numba.core.codegen import JITCPUCodegen
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from platformdirs import user_cache_path

_CHECKSUM_BYTES = 32


@dataclass(frozen=True)
class Native:
    address: int
    owner: Any
    """Keeps the code in memory."""


_loaded: dict[str, Native] = {}


def cache_folder() -> Path:
    return Path(os.environ.get("CONJUCHECK_CACHE") or user_cache_path("conjucheck"))


@global_compiler_lock
def native(
    key: str | None,
    signature: Any,
    make_function: Callable[[], Callable[..., Any]],
    is_right: Callable[[int], bool] = lambda address: True,
) -> Native:
    """The C function for `key`. With no key, it is compiled every time. `is_right` tests new code."""
    if key is None:
        return _entry_point(_tested(signature, make_function, is_right))
    if key not in _loaded:
        path = cache_folder() / hashlib.sha256(f"{key} {_environment()}".encode()).hexdigest()
        compiled = _read(path)
        if compiled is None:
            compiled = _tested(signature, make_function, is_right)
            _write(path, compiled)
        _loaded[key] = _entry_point(compiled)
    return _loaded[key]


def _tested(
    signature: Any, make_function: Callable[[], Callable[..., Any]], is_right: Callable[[int], bool]
) -> Any:
    """PyTensor's own cache can hold two functions under one symbol, and Numba then links the wrong one."""
    _number_symbols_apart()
    compiled = _compile(signature, make_function())
    if is_right(_entry_point(compiled).address):
        return compiled
    with pytensor.config.change_flags(numba__cache=False):
        return _compile(signature, make_function())


@cache
def _number_symbols_apart() -> None:
    """Numba counts from 1 in every process, which is how two cached functions come to share a symbol."""
    FunctionIdentity._unique_ids = itertools.count(secrets.randbits(48))


def _entry_point(compiled: Any) -> Native:
    return Native(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_cfunc_wrapper_name), compiled)


def _compile(signature: Any, function: Callable[..., Any]) -> Any:
    from numba.core.ccallback import CFunc

    callback: Any = CFunc(function, (signature.args, signature.return_type), locals={}, options={})
    return callback._compile_uncached()


@cache
def _environment() -> str:
    versions = [version(name) for name in ("llvmlite", "numba", "numpy", "pymc", "pytensor", "scipy")]
    wrappers = hashlib.sha256(Path(__file__).with_name("compiled.py").read_bytes()).hexdigest()
    return f"{sys.version} {versions} {cpu_target.target_context.codegen().magic_tuple()} {wrappers}"


def _checksum(path: Path, payload: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + payload).digest()


def _read(path: Path) -> Any:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    payload = stored[_CHECKSUM_BYTES:]
    if stored[:_CHECKSUM_BYTES] != _checksum(path, payload):
        return None
    rtsys.initialize(cpu_target.target_context)
    # Numba numbers its symbols afresh in each process, so two entries must not share a linker.
    context = cpu_target.target_context.subtarget(_internal_codegen=JITCPUCodegen(path.name))
    return CompileResult._rebuild(context, *pickle.loads(payload))


def _write(path: Path, compiled: Any) -> None:
    if compiled.library.has_dynamic_globals:
        return
    payload = serialize.dumps(compiled._reduce())
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, suffix=".part", delete=False) as part:
            part.write(_checksum(path, payload) + payload)
        os.replace(part.name, path)
