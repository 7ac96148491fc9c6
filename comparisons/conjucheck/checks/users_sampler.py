"""Calling a user's sampler, which may do anything."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from conjucheck.catalogue.problems import Problem
from conjucheck.nuts.lock import PYTENSOR_LOCK as PYTENSOR_LOCK
from conjucheck_arguments import Array

Sampler = Callable[[Any, int, int], ArrayLike]


def prepared(problem: Problem) -> Any:
    """The problem's Target, with its graphs built before any thread needs them; or else its model."""
    from conjucheck.pymc_bridge.model import NoTarget

    try:
        target = problem.target()
        target.logp(target.initial_point)
    except NoTarget:
        return problem.model()
    target.constrain(target.initial_point[None])
    return target


def require_sampler(sampler: object) -> None:
    if not callable(sampler):
        raise ValueError(f"sampler must be a function of (target, draws, seed), not {type(sampler).__name__}")


def checked_positions(returned: Any, draws: int, dim: int) -> Array:
    wanted = f"the sampler must return an array of real numbers with shape (chain, {draws}, {dim})"
    try:
        positions = np.asarray(returned)
    except (TypeError, ValueError):
        raise ValueError(f"{wanted}, but it returned no regular array") from None
    if positions.dtype.kind not in "iuf":
        held = f" of {positions.dtype}" if positions.ndim else ""
        raise ValueError(f"{wanted}, but it returned {type(returned).__name__}{held}")
    if positions.ndim != 3 or positions.shape[2] != dim or not positions.size:
        raise ValueError(f"{wanted}, but it returned shape {positions.shape}")
    # A sampler may thin its draws, but steps read as chains would raise a false alarm.
    if positions.shape[1] != draws and positions.shape[0] > positions.shape[1]:
        raise ValueError(f"{wanted}, but it returned shape {positions.shape}: swap the first two axes")
    # A transform can turn an infinite position into a harmless value at the edge of the support.
    if bad := np.count_nonzero(~np.isfinite(positions)):
        chain, draw, _ = np.argwhere(~np.isfinite(positions))[0]
        raise ValueError(
            f"the sampler returned NaN or infinity in {bad:,} of {positions.size:,} values, "
            f"first at draw {draw} of chain {chain}"
        )
    return positions.astype(np.float64, copy=False)
