"""Draws from any model's posterior, by the sampler that suits it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from conjucheck.factor_graph.density import count_of, point_of
from conjucheck.factor_graph.model import NoTarget
from conjucheck.sampling import pymc_steps
from conjucheck.sampling.sampler import sample
from conjucheck.sampling.target import Target
from conjucheck_arguments import Array


@dataclass(frozen=True)
class PosteriorDraws:
    values: dict[str, Array]
    """The model's free variables, each with shape (chain, draw, ...)."""
    divergences: int
    gradients: int
    """The work behind the draws, in leapfrog steps of nutpie."""
    method: str


_PYTHON_STEP = 25
"""A step that PyMC takes in Python is far slower than one of nutpie's, and counts as this many."""


def sample_posterior(
    source: Any,
    *,
    draws: int,
    seed: int,
    chains: int = 4,
    tune: int = 600,
    sampler: str = "nutpie",
    target_accept: float = 0.8,
    near: Mapping[str, Array] | None = None,
) -> PosteriorDraws:
    """NUTS on a Target or a model, or PyMC's compound step on a model that has no Target.

    Chains start at some of the points `near`, or else around the model's own initial point.
    """
    settings: dict[str, Any] = {"draws": draws, "tune": tune, "target_accept": target_accept}
    try:
        target = source if isinstance(source, Target) else Target(source)
        run = sample(target, seed=seed, chains=chains, sampler=sampler, near=near, **settings)
    except NoTarget:
        model = source.model if isinstance(source, Target) else source
        starts = [point_of(near, chain % count_of(near)) if near else {} for chain in range(chains)]
        values, divergences, steps = pymc_steps.compound(model, starts, seed, **settings)
        return PosteriorDraws(values, divergences, _PYTHON_STEP * steps, "PyMC's compound step")
    return PosteriorDraws(target.constrain(run.positions), run.divergences, run.gradients, "NUTS")
