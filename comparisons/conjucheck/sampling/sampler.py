"""NUTS, from nutpie or from PyMC itself."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from pymc.logprob.transforms import SimplexTransform

from conjucheck.sampling import nutpie_core, pymc_steps
from conjucheck.sampling.target import Target
from conjucheck_arguments import Array, choice

SAMPLERS: dict[str, Any] = {"nutpie": nutpie_core.sample, "pymc": pymc_steps.nuts}
_STARTS = 32


@dataclass(frozen=True)
class Run:
    positions: Array
    """Shape (chain, draw, dim), in unconstrained space."""
    divergences: int
    gradients: int
    """The leapfrog steps behind the draws."""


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
    engine = SAMPLERS[choice("sampler", sampler, SAMPLERS)]
    # In many dimensions, learning the correlations costs more than it saves, but for a simplex's:
    # its transform makes one direction far narrower than the rest.
    has_simplex = any(isinstance(each, SimplexTransform) for each in target.model.rvs_to_transforms.values())
    dense = 1 < target.dim <= (200 if has_simplex else 50)
    settings = {"draws": draws, "chains": chains, "tune": tune, "target_accept": target_accept}
    return Run(*engine(target, _starts(target, near, seed), seed, dense=dense, **settings))


def _starts(target: Target, near: Mapping[str, Array] | None, seed: int) -> Array:
    given = np.empty(0) if near is None else target._space.unconstrain(near)
    jitter = np.random.default_rng(seed).uniform(-1, 1, (_STARTS, target.dim))
    for candidates in (given, target.initial_point + jitter, target.initial_point[None]):
        if usable := [x for x in candidates if np.isfinite(np.append(*target.logp_and_grad(x))).all()]:
            return np.array(usable)
    raise ValueError("NUTS cannot start: the model's log density is not finite at any starting point")
