"""PyMC's own samplers, on the model as written: its NUTS, and its compound step."""

import logging
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
from pymc.exceptions import SamplingError

from conjucheck.sampling.target import Target
from conjucheck_arguments import Array


class _Interrupted(BaseException):
    """Ctrl-C, in a form that PyMC lets through."""


def nuts(
    target: Target, starts: Array, seed: int, *, dense: bool, draws: int, chains: int, **settings: Any
) -> tuple[Array, int, int]:
    """Positions (chain, draw, dim), and the numbers of divergences and of steps."""
    names = [value.name for value in target.model.value_vars]
    first = target._space.split(np.resize(starts, (chains, target.dim)))
    initvals = [dict(zip(names, values, strict=True)) for values in zip(*first, strict=True)]
    init = "adapt_full" if dense else "adapt_diag"
    trace = _trace(target.model, initvals, seed, draws, init=init, **settings)
    columns = [np.reshape(trace.get_values(name), (chains, draws, -1)) for name in names]
    return np.concatenate(columns, axis=-1, dtype=float), *_work(trace)


def compound(
    model: Any,
    initvals: Sequence[Mapping[str, Array]],
    seed: int,
    *,
    draws: int,
    tune: int,
    target_accept: float,
) -> tuple[dict[str, Array], int, int]:
    """The step methods that PyMC assigns, with a chain from each of `initvals`."""
    _, assigned = pm.sampling.mcmc.assign_step_methods(model, None)
    settings = {"nuts": {"target_accept": target_accept}} if pm.NUTS in assigned else {}
    trace = _trace(model, initvals, seed, draws, tune=tune, **settings)
    values = {
        rv.name: np.array(trace.get_values(rv.name, combine=False, squeeze=False)) for rv in model.free_RVs
    }
    return values, *_work(trace)


def _trace(
    model: Any, initvals: Sequence[Mapping[str, Array]], seed: int, draws: int, **settings: Any
) -> Any:
    lengths: Counter[int] = Counter()

    def count(trace: Any, draw: Any) -> None:
        # PyMC takes Ctrl-C to end one chain, and would go on to the next.
        lengths[draw.chain] += 1
        if draw.chain and lengths[draw.chain - 1] < draws + settings["tune"]:
            raise _Interrupted

    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            trace = pm.sample(
                draws,
                chains=len(initvals),
                model=model,
                random_seed=seed,
                nuts_sampler="pymc",
                initvals=initvals,
                cores=1,
                progressbar=False,
                compute_convergence_checks=False,
                return_inferencedata=False,
                callback=count,
                **settings,
            )
    except _Interrupted:
        raise KeyboardInterrupt from None
    except SamplingError as error:
        raise ValueError(f"PyMC cannot sample the model: {error}") from None
    finally:
        logger.setLevel(level)
    if trace.nchains < len(initvals) or len(trace) < draws:
        raise KeyboardInterrupt  # PyMC caught it, and returned what it had
    return trace


def _work(trace: Any) -> tuple[int, int]:
    """The numbers of divergences and of steps. Each method but NUTS counts as one step a draw."""
    if "tree_size" not in trace.stat_names:
        return 0, trace.nchains * len(trace)
    return int(trace.get_sampler_stats("diverging").sum()), int(trace.get_sampler_stats("tree_size").sum())
