"""One sampler on one problem. It is given by name, so that any worker can rebuild it."""

import threading
import traceback
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from conjucheck.catalogue import problem
from conjucheck.checks.draws import check_draws
from conjucheck.judge.sequential import settle
from conjucheck.results.result import Result, Verdict, conclude
from conjucheck_arguments import Array

Sampler = Callable[[Any, int, int], ArrayLike]

_FIRST_DRAWS = 2_000
PYTENSOR_LOCK = threading.Lock()
"""PyTensor keeps global settings while it builds and compiles, so threads take turns at that."""


@dataclass(frozen=True)
class Trial:
    sampler: Sampler
    seed: int
    alpha: float
    tolerance: float
    max_draws: int

    def run(self, name: str) -> Result:
        from conjucheck.nuts.target import Target

        exact = problem(name).exact()
        with PYTENSOR_LOCK:
            target = Target(problem(name).model(), name)
            target.logp(target.initial_point)

        def attempt(draws: int, alpha: float, look: int) -> Result:
            # From the name rather than the place in a list, so that a problem can be rerun alone.
            entropy = np.random.SeedSequence([self.seed, zlib.crc32(name.encode()), look])
            seed = int(entropy.generate_state(1)[0] >> 1)
            try:
                returned = self.sampler(target, draws, seed)
            except Exception as error:
                reason = (
                    f"the sampler raised {type(error).__name__} ({error}) on {draws:,} draws, seed {seed}."
                )
                return conclude(Verdict.FAIL, reason, details={"traceback": traceback.format_exc()})
            try:
                positions = checked_positions(returned, draws, target.dim)
            except ValueError as error:
                return conclude(Verdict.FAIL, f"{error}.")
            with PYTENSOR_LOCK, np.errstate(all="ignore"):
                values = target.constrain(positions)
            return check_draws(values, exact, alpha, self.tolerance, seed=seed)

        result = settle(attempt, alpha=self.alpha, draws=_FIRST_DRAWS, max_draws=self.max_draws)
        return replace(result, name=name)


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
