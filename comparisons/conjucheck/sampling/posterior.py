"""Draws from any model's posterior, by the sampler that suits it.

A model with a Target gets the No-U-Turn Sampler (Hoffman and Gelman 2014): nutpie's on the compiled density,
or PyMC's on the model as written. A model with a discrete variable or no gradient gets PyMC's compound step.
"""

import inspect
import logging
import os
import sys
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any

import numpy as np
import pyarrow
import pymc as pm
from pymc.exceptions import SamplingError
from pymc.logprob.transforms import SimplexTransform

from conjucheck.factor_graph.density import Point, count_of, point_of
from conjucheck.factor_graph.model import NoTarget
from conjucheck.sampling import machine
from conjucheck.sampling.target import Target
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_arguments import Array, choice

_JITTERED_STARTS = 32
"""Enough that some lie inside a support which the transforms do not describe."""
_PYTHON_STEP = 25
"""A step that PyMC takes in Python is far slower than one of nutpie's, and counts as this many."""
_NUTPIE_EXTENSION = "nutpie._lib"
# nutpie calls a C function to turn each position into what it stores. This one copies the position.
_COPY = f"""
define i64 @{machine.ENTRY}(i64 %dim, i64 %size, ptr %position, ptr %out, ptr %data) {{
  %bytes = mul i64 %dim, 8
  call void @llvm.memcpy.p0.p0.i64(ptr %out, ptr %position, i64 %bytes, i1 false)
  ret i64 0
}}
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
"""


@dataclass(frozen=True)
class PosteriorDraws:
    values: dict[str, Array]
    """The model's free variables, each with shape (chain, draw, ...)."""
    divergences: int
    gradients: int
    """The work behind the draws, in leapfrog steps of nutpie."""
    method: str
    positions: Array | None = None
    """Those of NUTS in unconstrained space, with shape (chain, draw, dim)."""


@dataclass(frozen=True)
class _RunSettings:
    draws: int
    seed: int
    chains: int
    tune: int
    target_accept: float


def sample_posterior(
    source: Target | pm.Model,
    *,
    draws: int,
    seed: int,
    chains: int = 4,
    tune: int = 600,
    sampler: str = "nutpie",
    target_accept: float = 0.8,
    near: Points | None = None,
) -> PosteriorDraws:
    """Chains start at some of the points `near`, or else around the model's own initial point."""
    nuts = SAMPLERS[choice("sampler", sampler, SAMPLERS)]
    settings = _RunSettings(draws, seed, chains, tune, target_accept)
    try:
        target = source if isinstance(source, Target) else Target(source)
        return nuts(target, _starts(target, near, seed), settings)
    except NoTarget:
        return _compound_step(source.model if isinstance(source, Target) else source, near, settings)


def _starts(target: Target, near: Points | None, seed: int) -> Array:
    """Positions at which the density and its gradient are finite."""
    given = np.empty(0) if near is None else target._space.unconstrain(near)
    jitter = np.random.default_rng(seed).uniform(-1, 1, (_JITTERED_STARTS, target.dim))
    for candidates in (given, target.initial_point + jitter, target.initial_point[None]):
        if usable := [x for x in candidates if np.isfinite(np.append(*target.logp_and_grad(x))).all()]:
            return np.array(usable)
    raise ValueError("NUTS cannot start: the model's log density is not finite at any starting point")


def _learns_correlations(target: Target) -> bool:
    """In many dimensions, a full mass matrix costs more than it saves.

    It pays for longer with a simplex, whose transform makes one direction far narrower than the rest.
    """
    has_simplex = any(isinstance(each, SimplexTransform) for each in target.model.rvs_to_transforms.values())
    return 1 < target.dim <= (200 if has_simplex else 50)


def _nutpie_nuts(target: Target, starts: Array, settings: _RunSettings) -> PosteriorDraws:
    core, tune, chains = _nutpie_extension(), settings.tune, settings.chains
    adaptation = core.PyNutsSettings.LowRank if _learns_correlations(target) else core.PyNutsSettings.Diag
    options = adaptation(settings.seed)
    options.num_tune, options.num_draws, options.num_chains = tune, settings.draws, chains
    options.target_accept = settings.target_accept
    # Later releases take a progress callback and its rate as well.
    callback = (None, 100) if len(inspect.signature(core.PySampler.from_pymc).parameters) > 5 else ()
    job = core.PySampler.from_pymc(
        options,
        min(chains, os.cpu_count() or 1),
        _nutpie_model(core, target, starts),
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
    columns = [pyarrow.array(trace.column("position")).flatten().to_numpy() for trace in traces]
    positions = np.reshape(columns, (chains, -1, target.dim))[:, tune:]
    divergences, steps = (
        sum(int(np.sum(pyarrow.array(chain.column(name))[tune:].to_numpy(False))) for chain in statistics)
        for name in ("diverging", "n_steps")
    )
    return PosteriorDraws(target.constrain(positions), divergences, steps, "NUTS", positions)


def _nutpie_extension() -> Any:
    """nutpie's Rust sampler. pyproject.toml holds nutpie to the releases that this is tested with.

    Its Python layer takes only models compiled in this process, and importing it (and so ArviZ and
    matplotlib) takes longer than sampling eight problems.
    """
    if _NUTPIE_EXTENSION not in sys.modules:
        package: Any = find_spec("nutpie")
        spec: Any = PathFinder.find_spec(_NUTPIE_EXTENSION, package.submodule_search_locations)
        # It can be initialised only once, so a later `import nutpie` has to find it here.
        sys.modules[_NUTPIE_EXTENSION] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[_NUTPIE_EXTENSION])
    return sys.modules[_NUTPIE_EXTENSION]


def _nutpie_model(core: Any, target: Target, starts: Array) -> Any:
    copy, dim, data = machine.from_text(_COPY), target.dim, target._density.packed.ctypes.data
    axis_lengths: dict[str, int] = {}
    return core.PyMcModel(
        core.LogpFunc(target._joint.native.address, data, target),
        core.ExpandFunc(dim, dim, copy.address, data, copy),
        core.PyVariable.new_variables(["position"], ["float64"], [(dim,)], axis_lengths, {}),
        dim,
        axis_lengths,
        {},
        lambda seed: starts[seed % len(starts)].copy(),
        None,
    )


def _pymc_nuts(target: Target, starts: Array, settings: _RunSettings) -> PosteriorDraws:
    names = [value.name for value in target.model.value_vars]
    first = target._space.split(np.resize(starts, (settings.chains, target.dim)))
    initvals = [dict(zip(names, values, strict=True)) for values in zip(*first, strict=True)]
    init = "adapt_full" if _learns_correlations(target) else "adapt_diag"
    trace = _pymc_trace(target.model, initvals, settings, init=init, target_accept=settings.target_accept)
    columns = [np.reshape(trace.get_values(name), (settings.chains, settings.draws, -1)) for name in names]
    positions = np.concatenate(columns, axis=-1, dtype=float)
    return PosteriorDraws(target.constrain(positions), *_divergences_and_steps(trace), "NUTS", positions)


SAMPLERS = {"nutpie": _nutpie_nuts, "pymc": _pymc_nuts}


def _compound_step(model: pm.Model, near: Points | None, settings: _RunSettings) -> PosteriorDraws:
    """With the step methods that PyMC assigns."""
    initvals = [point_of(near, chain % count_of(near)) if near else {} for chain in range(settings.chains)]
    _, assigned = pm.sampling.mcmc.assign_step_methods(model, None)
    options = {"nuts": {"target_accept": settings.target_accept}} if pm.NUTS in assigned else {}
    trace = _pymc_trace(model, initvals, settings, **options)
    values = {
        rv.name: np.array(trace.get_values(rv.name, combine=False, squeeze=False)) for rv in model.free_RVs
    }
    divergences, steps = _divergences_and_steps(trace)
    return PosteriorDraws(values, divergences, _PYTHON_STEP * steps, "PyMC's compound step")


class _Interrupted(BaseException):
    """Ctrl-C, in a form that PyMC lets through."""


def _pymc_trace(model: pm.Model, initvals: Sequence[Point], settings: _RunSettings, **options: Any) -> Any:
    """`pm.sample`, in silence and in this process."""
    lengths: Counter[int] = Counter()

    def count(trace: Any, draw: Any) -> None:
        # PyMC takes Ctrl-C to end one chain, and would go on to the next.
        lengths[draw.chain] += 1
        if draw.chain and lengths[draw.chain - 1] < settings.draws + settings.tune:
            raise _Interrupted

    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            trace = pm.sample(
                settings.draws,
                tune=settings.tune,
                chains=settings.chains,
                model=model,
                random_seed=settings.seed,
                nuts_sampler="pymc",
                initvals=initvals,
                cores=1,
                progressbar=False,
                compute_convergence_checks=False,
                return_inferencedata=False,
                callback=count,
                **options,
            )
    except _Interrupted:
        raise KeyboardInterrupt from None
    except SamplingError as error:
        raise ValueError(f"PyMC cannot sample the model: {error}") from None
    finally:
        logger.setLevel(level)
    if trace.nchains < settings.chains or len(trace) < settings.draws:
        raise KeyboardInterrupt  # PyMC caught it, and returned what it had
    return trace


def _divergences_and_steps(trace: Any) -> tuple[int, int]:
    """Each method but NUTS counts as one step a draw."""
    if "tree_size" not in trace.stat_names:
        return 0, trace.nchains * len(trace)
    return int(trace.get_sampler_stats("diverging").sum()), int(trace.get_sampler_stats("tree_size").sum())
