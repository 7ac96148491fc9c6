"""NUTS, from nutpie or from PyMC itself."""

import logging
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from conjucheck.sampling.compiled import compile_copy
from conjucheck.sampling.target import Target
from conjucheck_arguments import Array, choice

SAMPLERS = ("nutpie", "pymc")
_STARTS = 32


@dataclass(frozen=True)
class Run:
    positions: Array
    """Shape (chain, draw, dim), in unconstrained space."""
    divergences: int


def sample(
    target: Target,
    *,
    draws: int,
    seed: int,
    chains: int = 4,
    tune: int = 600,
    sampler: str = "nutpie",
    target_accept: float = 0.8,
    near: Mapping[str, Array] | None = None,
) -> Run:
    """Chains start at some of the points `near`, or else around the model's own initial point."""
    run = _nutpie if choice("sampler", sampler, SAMPLERS) == "nutpie" else _pymc
    return run(
        target,
        _starts(target, near, seed),
        seed,
        draws=draws,
        chains=chains,
        tune=tune,
        target_accept=target_accept,
    )


def _starts(target: Target, near: Mapping[str, Array] | None, seed: int) -> Array:
    given = [] if near is None else target._unconstrain(near)
    jittered = target.initial_point + np.random.default_rng(seed).uniform(-1, 1, (_STARTS, target.dim))
    for candidates in (given, jittered):
        if usable := [x for x in candidates if np.isfinite(np.append(*target.logp_and_grad(x))).all()]:
            return np.array(usable)
    raise ValueError("NUTS cannot start: the model's log density is not finite at any starting point")


def _learns_correlations(target: Target) -> bool:
    """In many dimensions, learning them costs more than it saves."""
    return 1 < target.dim <= 50


def _nutpie(target: Target, starts: Array, seed: int, **settings: Any) -> Run:
    import nutpie
    import pyarrow

    job = nutpie.sample(
        _ForNutpie(target, starts),
        seed=seed,
        adaptation="low_rank" if _learns_correlations(target) else "diag",
        progress_bar=False,
        return_raw_trace=True,
        # When it blocks, nutpie swallows Ctrl-C and returns a short trace.
        blocking=False,
        **settings,
    )
    try:
        chains, statistics = job.wait().get_arrow_trace()
    except KeyboardInterrupt:
        job.cancel()
        raise
    tune = settings["tune"]
    positions = [pyarrow.array(chain.column("position")).flatten().to_numpy() for chain in chains]
    divergences = sum(pyarrow.array(chain.column("diverging"))[tune:].true_count for chain in statistics)
    return Run(np.reshape(positions, (len(chains), -1, target.dim))[:, tune:], divergences)


class _ForNutpie:
    """Stands in for nutpie's compiled model, which can only be had by compiling in this process."""

    def __init__(self, target: Target, starts: Array) -> None:
        self.target, self.starts = target, starts
        self.n_dim = target.dim

    def _make_sampler(self, settings: Any, init_mean: Any, cores: int, *reporting: Any) -> Any:
        from nutpie import _lib

        target, copy, dim, sizes = self.target, compile_copy(), self.n_dim, {}  # type: ignore[var-annotated]
        model = _lib.PyMcModel(
            _lib.LogpFunc(target._native.address, target._data_address, target),
            _lib.ExpandFunc(dim, dim, copy.address, target._data_address, copy),
            _lib.PyVariable.new_variables(["position"], ["float64"], [(dim,)], sizes, {}),
            dim,
            sizes,
            {},
            lambda seed: self.starts[seed % len(self.starts)].copy(),
            None,
        )
        return _lib.PySampler.from_pymc(settings, cores, model, *reporting)


def _pymc(target: Target, starts: Array, seed: int, **settings: Any) -> Run:
    import pymc as pm

    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            trace = pm.sample(
                model=target.model,
                random_seed=seed,
                nuts_sampler="pymc",
                init="adapt_full" if _learns_correlations(target) else "adapt_diag",
                initvals=[
                    {
                        value.name: part[0]
                        for value, part in zip(target.model.value_vars, target._split(x), strict=True)
                    }
                    for x in np.resize(starts, (settings["chains"], target.dim))
                ],
                cores=1,
                progressbar=False,
                compute_convergence_checks=False,
                return_inferencedata=False,
                **settings,
            )
    finally:
        logger.setLevel(level)
    if trace.nchains < settings["chains"] or len(trace) < settings["draws"]:
        raise KeyboardInterrupt  # PyMC caught it, and returned what it had
    shape = (settings["chains"], settings["draws"], -1)
    columns = [np.reshape(trace.get_values(value.name), shape) for value in target.model.value_vars]
    return Run(np.concatenate(columns, axis=-1), int(trace.get_sampler_stats("diverging").sum()))
