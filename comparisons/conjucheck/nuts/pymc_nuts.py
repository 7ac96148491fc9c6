"""PyMC's own NUTS, on the twin as written."""

import logging
import warnings
from typing import Any

import numpy as np
import pymc as pm

from conjucheck.nuts.target import Target
from conjucheck_arguments import Array


def sample(
    target: Target, starts: Array, seed: int, *, dense: bool, draws: int, chains: int, **settings: Any
) -> tuple[Array, int, int]:
    """Positions (chain, draw, dim), and the numbers of divergences and of steps."""
    names = [value.name for value in target.model.value_vars]
    first = target._space.split(np.resize(starts, (chains, target.dim)))
    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            trace = pm.sample(
                draws,
                chains=chains,
                model=target.model,
                random_seed=seed,
                nuts_sampler="pymc",
                init="adapt_full" if dense else "adapt_diag",
                initvals=[dict(zip(names, values, strict=True)) for values in zip(*first, strict=True)],
                cores=1,
                progressbar=False,
                compute_convergence_checks=False,
                return_inferencedata=False,
                **settings,
            )
    finally:
        logger.setLevel(level)
    if trace.nchains < chains or len(trace) < draws:
        raise KeyboardInterrupt  # PyMC caught it, and returned what it had
    columns = [np.reshape(trace.get_values(name), (chains, draws, -1)) for name in names]
    divergences, steps = (int(trace.get_sampler_stats(name).sum()) for name in ("diverging", "tree_size"))
    return np.concatenate(columns, axis=-1), divergences, steps
