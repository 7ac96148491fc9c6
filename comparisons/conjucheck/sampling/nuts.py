"""NUTS, from nutpie or from PyMC itself."""

import logging
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from conjucheck.sampling.compiled import compile_copy
from conjucheck.sampling.target import Target
from conjucheck_arguments import Array, choice

SAMPLERS = ("nutpie", "pymc")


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
) -> Run:
    run = _nutpie if choice("sampler", sampler, SAMPLERS) == "nutpie" else _pymc
    return run(target, seed, draws=draws, chains=chains, tune=tune, target_accept=target_accept)


def _learns_correlations(target: Target) -> bool:
    """In many dimensions, learning them costs more than it saves."""
    return 1 < target.dim <= 50


def _nutpie(target: Target, seed: int, **settings: Any) -> Run:
    import nutpie
    import pyarrow

    job = nutpie.sample(
        _ForNutpie(target),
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

    def __init__(self, target: Target) -> None:
        self.target = target
        self.n_dim = target.dim

    def _make_sampler(self, settings: Any, init_mean: Any, cores: int, *reporting: Any) -> Any:
        from nutpie import _lib

        target, copy, dim, sizes = self.target, compile_copy(), self.n_dim, {}  # type: ignore[var-annotated]
        start = target.initial_point
        model = _lib.PyMcModel(
            _lib.LogpFunc(target._native.address, target._data_address, target),
            _lib.ExpandFunc(dim, dim, copy.address, target._data_address, copy),
            _lib.PyVariable.new_variables(["position"], ["float64"], [(dim,)], sizes, {}),
            dim,
            sizes,
            {},
            lambda seed: start + np.random.default_rng(seed).uniform(-1, 1, dim),
            None,
        )
        return _lib.PySampler.from_pymc(settings, cores, model, *reporting)


def _pymc(target: Target, seed: int, **settings: Any) -> Run:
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
                init="jitter+adapt_full" if _learns_correlations(target) else "jitter+adapt_diag",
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
