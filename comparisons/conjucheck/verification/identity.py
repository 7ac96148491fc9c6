"""Bayes' rule as a test: log p(data, θ) − log q(θ) is the same at every θ exactly when q is the posterior."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from conjucheck.verification.density import Density, Point, count_of, join, point_of, take
from conjucheck.verification.probes import log_density, other_points, own_draws
from conjucheck.verification.rounding import EPS, constant_errors, measured_error
from conjucheck_analytic.chain import Chain, Points
from conjucheck_arguments import Array

DRAWS = 32
FLOOR = 1e-7
"""Relative slack for the claim's own arithmetic, such as an explicit inverse, which cannot be seen."""
_COARSEST = 0.01
# How far below the claim's least likely draw a zero density may be underflow. A model loses 1 − p once it
# is under 1e-16; a claim's density lasts down to 1e-308.
_MODEL_UNDERFLOW, _CLAIM_UNDERFLOW = 30, 600


@dataclass(frozen=True)
class Offence:
    kind: Literal["differs", "model is zero", "claim is zero"]
    point: Point
    size: float
    allowed: float


@dataclass(frozen=True)
class Agreement:
    """How a claim and a model compare. The claim's own draws come first among the points."""

    points: Points
    draws: int
    model: Array
    claim: Array
    constant: float = np.nan
    constant_error: float = np.nan
    resolution: float = np.inf
    """The smallest change of log density across the claim's draws that would have been seen."""
    offence: Offence | None = None
    enough: bool = False

    @property
    def holds(self) -> bool:
        return self.offence is None and self.enough and self.resolution <= _COARSEST

    @property
    def compared(self) -> np.ndarray:
        return np.isfinite(self.model) & np.isfinite(self.claim)

    @property
    def differences(self) -> Array:
        with np.errstate(invalid="ignore"):
            return self.model - self.claim - self.constant

    @property
    def largest_difference(self) -> float:
        """Among the claim's own draws."""
        own = slice(self.draws)
        return float(np.max(np.abs(self.differences[own]), where=self.compared[own], initial=0))

    @property
    def cut_short(self) -> bool:
        """Whether the model's density ends somewhere in the claim's far tail."""
        return bool(np.any(np.isneginf(self.model) & np.isfinite(self.claim)))


@np.errstate(all="ignore")
def agreement(
    density: Density,
    chain: Chain,
    rng: np.random.Generator,
    *,
    error: float = 0.0,
    draws: int = DRAWS,
    explore: bool = True,
) -> Agreement:
    """`error` is the relative error that the claim owns up to. Without `explore`, only its draws are used."""
    points = own_draws(chain, density.variables, draws, rng)
    own = count_of(points)
    if explore and own:
        points = join([points, other_points(density, chain, points, rng)])
    (model, sizes), claim = density(points), log_density(chain, points)
    both = np.isfinite(model) & np.isfinite(claim)
    typical = np.flatnonzero(both[:own])
    lowest = np.min(claim[:own], where=np.isfinite(claim[:own]), initial=np.inf)
    spills = np.isneginf(model) & np.isfinite(claim) & (claim > lowest - _MODEL_UNDERFLOW)
    if not len(typical):
        # A model that is zero everywhere is no fault of the claim's.
        blamed = spills.any() and (np.isfinite(model).any() or count_of(density.inner_points(24, rng)))
        offence = Offence("model is zero", point_of(points, spills.argmax()), np.inf, 0) if blamed else None
        return Agreement(points, own, model, claim, offence=offence)

    middle = typical[np.argsort((model - claim)[typical])[len(typical) // 2]]
    constant = model[middle] - claim[middle]
    misses = np.isneginf(claim) & np.isfinite(model) & (model - constant > lowest - _CLAIM_UNDERFLOW)
    gaps = np.where(both, np.abs(model - claim - constant), np.where(spills | misses, np.inf, 0))
    slack = (FLOOR + 10 * error) * (1 + np.abs(claim - np.median(claim[typical])))
    allowed = np.where(both, slack + 16 * EPS * (sizes + sizes[middle] + np.abs(claim)), FLOOR)

    # That allowance is a cheap guess. Before a point counts against the claim, its rounding is measured.
    suspects = sorted(np.flatnonzero(gaps > allowed), key=lambda i: (both[i], i >= own, -gaps[i]))
    offence, shared, used = None, 0.0, allowed.copy()
    anchors = take(points, [middle, *typical[:2]])
    if suspects:
        shared = max(
            measured_error(density, chain, point_of(anchors, i), point_of(anchors, i - 1), rng)
            for i in range(count_of(anchors))
        )
        shared = shared if np.isfinite(shared) else 0.0
        used += shared
    for i in suspects:
        if gaps[i] <= used[i]:
            continue
        point = point_of(points, i)
        used[i] += measured_error(density, chain, point, point_of(points, middle), rng)
        if gaps[i] > used[i]:
            kind = "differs" if both[i] else "model is zero" if spills[i] else "claim is zero"
            offence = Offence(kind, point, gaps[i], used[i])  # type: ignore[arg-type]
            break
    constant_error = used[middle] + np.abs(constant_errors(density, point_of(points, middle))).sum()
    resolution = 2 * np.median(used[typical])
    enough = np.isfinite(used[typical]).sum() >= draws // 2
    return Agreement(points, own, model, claim, constant, constant_error, resolution, offence, enough)
