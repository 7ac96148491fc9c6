"""nutpie's Rust sampler, on a density that was compiled earlier.

nutpie's Python layer only takes models compiled in this process, and importing it (and so ArviZ and
matplotlib) takes longer than sampling eight problems. So this speaks to its extension module, and
pyproject.toml holds nutpie to the releases that it is tested with.
"""

import inspect
import os
import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any

import numpy as np
import pyarrow

from conjucheck.sampling.compiled import compile_copy
from conjucheck.sampling.target import Target
from conjucheck_arguments import Array

_EXTENSION = "nutpie._lib"


def _extension() -> Any:
    if _EXTENSION not in sys.modules:
        package: Any = find_spec("nutpie")
        spec: Any = PathFinder.find_spec(_EXTENSION, package.submodule_search_locations)
        # It can be initialised only once, so a later `import nutpie` has to find it here.
        sys.modules[_EXTENSION] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[_EXTENSION])
    return sys.modules[_EXTENSION]


def sample(
    target: Target,
    starts: Array,
    seed: int,
    *,
    dense: bool,
    draws: int,
    chains: int,
    tune: int,
    target_accept: float,
) -> tuple[Array, int, int]:
    """Positions (chain, draw, dim), and the numbers of divergences and of steps."""
    core = _extension()
    settings = (core.PyNutsSettings.LowRank if dense else core.PyNutsSettings.Diag)(seed)
    settings.num_tune, settings.num_draws, settings.num_chains = tune, draws, chains
    settings.target_accept = target_accept
    # Later releases take a progress callback and its rate as well.
    callback = (None, 100) if len(inspect.signature(core.PySampler.from_pymc).parameters) > 5 else ()
    job = core.PySampler.from_pymc(
        settings,
        min(chains, os.cpu_count() or 1),
        _model(core, target, starts),
        core.ProgressType.none(),
        *callback,
        core.PyStorage.arrow(),
    )
    try:
        job.wait(None)
    except KeyboardInterrupt:
        job.abort()
        raise
    traces, statistics = job.take_results().get_arrow_trace()
    positions = [pyarrow.array(trace.column("position")).flatten().to_numpy() for trace in traces]
    divergences, steps = (
        sum(int(np.sum(pyarrow.array(chain.column(name))[tune:].to_numpy(False))) for chain in statistics)
        for name in ("diverging", "n_steps")
    )
    return np.reshape(positions, (chains, -1, target.dim))[:, tune:], divergences, steps


def _model(core: Any, target: Target, starts: Array) -> Any:
    copy, dim, data = compile_copy(), target.dim, target._density.packed.ctypes.data
    axis_lengths: dict[str, int] = {}
    return core.PyMcModel(
        core.LogpFunc(target._native.address, data, target),
        core.ExpandFunc(dim, dim, copy.address, data, copy),
        core.PyVariable.new_variables(["position"], ["float64"], [(dim,)], axis_lengths, {}),
        dim,
        axis_lengths,
        {},
        lambda seed: starts[seed % len(starts)].copy(),
        None,
    )
