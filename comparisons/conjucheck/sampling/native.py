"""Machine code, kept between processes in the user's cache folder.

An entry holds code and nothing else. It is named after the graph, the libraries, their settings and the
processor, and carries a checksum, so one that is stale, damaged or half written is compiled again.
"""

import hashlib
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import pytensor
from platformdirs import user_cache_path

from conjucheck.sampling.lock import PYTENSOR_LOCK
from conjucheck.sampling.machine import Native, processor

_CHECKSUM_BYTES = 32
# The settings that change the code.
_OF_PYTENSOR = (
    "cast_policy floatX numba__fastmath optimizer_excluding optimizer_including optimizer_requiring"
)
_OF_NUMBA = (
    "BOUNDSCHECK CPU_FEATURES CPU_NAME DEBUGINFO DISABLE_INTEL_SVML DISABLE_JIT ENABLE_AVX LOOP_VECTORIZE "
    "OPT SLP_VECTORIZE"
)

_loaded: dict[str, Native] = {}


def cache_folder() -> Path:
    return Path(os.environ.get("CONJUCHECK_CACHE") or user_cache_path("conjucheck"))


def native(
    key: str,
    build: Callable[[], tuple[Native, bytes | None]],
    link: Callable[[bytes], Native],
    is_right: Callable[[Native], bool],
    *,
    stored: bool = True,
) -> Native:
    """The C function for `key`, kept only in this process unless `stored`.

    `build` makes it, with the code to keep if another process can `link` that. Code that was made earlier,
    in this process or another, is used only if it `is_right`.
    """
    name = hashlib.sha256(f"{key} {_environment()} {_settings()}".encode()).hexdigest()
    with PYTENSOR_LOCK:
        path = cache_folder() / name
        if name not in _loaded and stored and (code := _read(path)):
            _loaded[name] = link(code)
        if name not in _loaded or not is_right(_loaded[name]):
            _loaded[name], portable = build()
            if stored and portable:
                _write(path, portable)
        return _loaded[name]


@cache
def _environment() -> str:
    versions = [version(name) for name in ("llvmlite", "numba", "numpy", "pymc", "pytensor", "scipy")]
    here = Path(__file__).parent
    compilers = [here / "compiled.py", here / "by_numba.py", here / "machine.py", *here.glob("loops/*.py")]
    source = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(compilers))).hexdigest()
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
