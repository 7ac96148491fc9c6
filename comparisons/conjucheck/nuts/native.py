"""Machine code from Numba, kept between processes in the user's cache folder.

An entry holds code and nothing else. It is named after the graph, the libraries, their settings and the
processor, and carries a checksum, so one that is stale, damaged or half written is compiled again.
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

import numba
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
# The settings that change the code.
_OF_PYTENSOR = (
    "cast_policy floatX numba__fastmath optimizer_excluding optimizer_including optimizer_requiring"
)
_OF_NUMBA = "BOUNDSCHECK DEBUGINFO_DEFAULT DISABLE_INTEL_SVML ENABLE_AVX LOOP_VECTORIZE OPT SLP_VECTORIZE"


class WrongCode(RuntimeError):
    """Compiled code failed its test, also when compiled afresh."""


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
    key: str,
    signature: Any,
    make_function: Callable[[], Callable[..., Any]],
    is_right: Callable[[int], bool] = lambda address: True,
    *,
    stored: bool = True,
) -> Native:
    """The C function for `key`, kept only in this process unless `stored`. `is_right` tests new code."""
    name = hashlib.sha256(f"{key} {_environment()} {_settings()}".encode()).hexdigest()
    if name not in _loaded:
        path = cache_folder() / name
        if stored and (code := _read(path)):
            _loaded[name] = _linked(code)
        else:
            _loaded[name], portable = _tested(signature, make_function, is_right)
            if stored and portable:
                _write(path, portable)
    return _loaded[name]


def _tested(
    signature: Any, make_function: Callable[[], Callable[..., Any]], is_right: Callable[[int], bool]
) -> tuple[Native, bytes | None]:
    """The function, and its code if another process can use that.

    PyTensor's own cache can hold two functions under one symbol, and Numba then links the wrong one.
    """
    _number_symbols_apart()
    for from_cache in (pytensor.config.numba__cache, False):
        with pytensor.config.change_flags(numba__cache=from_cache):
            compiled = _compile(signature, make_function())
        code = serialize.dumps(compiled._reduce())
        # The code may point into what it was made from.
        linked = _linked(code, compiled, make_function)
        if is_right(linked.address):
            return linked, None if compiled.library.has_dynamic_globals else code
    raise WrongCode("the compiled code disagrees with the model's graph")


def _number_symbols_apart() -> None:
    """Numba counts from 1 in every process, so cached functions can share a symbol. PyTensor 3 mends that."""
    if isinstance(FunctionIdentity._unique_ids, itertools.count):
        FunctionIdentity._unique_ids = iter(lambda: secrets.randbits(63), None)


def _linked(code: bytes, *kept: Any) -> Native:
    """With a linker of its own, also where the code was compiled a moment ago.

    Numba's shared one would bind it to other copies of its parts, which were optimised apart and round in
    other ways. A first run would then differ from every later one.
    """
    rtsys.initialize(cpu_target.target_context)
    context = cpu_target.target_context.subtarget(_internal_codegen=JITCPUCodegen("conjucheck"))
    compiled = CompileResult._rebuild(context, *pickle.loads(code))
    return Native(
        compiled.library.get_pointer_to_function(compiled.fndesc.llvm_cfunc_wrapper_name), (compiled, kept)
    )


def _compile(signature: Any, function: Callable[..., Any]) -> Any:
    from numba.core.ccallback import CFunc

    callback: Any = CFunc(function, (signature.args, signature.return_type), locals={}, options={})
    return callback._compile_uncached()


@cache
def _environment() -> str:
    versions = [version(name) for name in ("llvmlite", "numba", "numpy", "pymc", "pytensor", "scipy")]
    wrappers = hashlib.sha256(Path(__file__).with_name("compiled.py").read_bytes()).hexdigest()
    return f"{sys.version} {versions} {cpu_target.target_context.codegen().magic_tuple()} {wrappers}"


def _settings() -> list[Any]:
    sources = ((pytensor.config, _OF_PYTENSOR), (numba.config, _OF_NUMBA))
    return [getattr(config, name) for config, names in sources for name in names.split()]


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
