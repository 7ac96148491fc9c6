"""A conjugate family, and the one fit that reads its parameters off any log density.

The family's log density is linear in its k statistics T, so k differences from an origin give the parameters:

    log p(x) − log p(origin) = natural · (T(x) − T(origin)) + log h(x) − log h(origin)

A variable is a row of independent units: its entries, or the rows of a table of chances, or one whole matrix.
Values here have the axes (point, probe, unit, ...), where a point is one value of the variable's parents.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from conjucheck_analytic.conjugate_families.statistics import MeanStatistics
from conjucheck_analytic.distributions.base import Distribution, Support
from conjucheck_analytic.distributions.entrywise import Entrywise
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.numerics.linear_algebra import inverses
from conjucheck_analytic.numerics.special import pair
from conjucheck_arguments import EPS, Array

Parameters = dict[str, Array]
Probe = Callable[[np.ndarray, Array], tuple[Array, Array, Array]]
"""Takes some points' numbers and their origins. Gives the k values that it moved each unit to, what each move
alone added to the log density, and the size of the terms that changed."""

STEP = np.log(2)
"""A move, in the log of a scale or of odds."""
ROUNDS = 10
"""The moves of the origin towards the mass, where differences keep their digits."""
_NEAR = 5
"""An origin serves if the centre is within this log ratio of it."""
_CANCELLED = 30
"""About how much larger than a natural parameter are the log gammas that cancel within its term."""
FIT_ERROR = 1e-9
"""A fitted shape of 1 may come out this much below it."""


@dataclass(frozen=True)
class NaturalFit:
    """At each of n points. Arrays of units have the axes (n, 1, unit, ...)."""

    natural: Array
    origin: Array
    settled: np.ndarray
    """Whether the origin lies near the mass."""
    holds: np.ndarray
    """False where the fit is known to be wrong."""
    size: Array
    """Of the terms, which sets their rounding error."""

    def with_points(self, points: np.ndarray, other: "NaturalFit") -> "NaturalFit":
        """Where the other fit failed, as at an origin outside the support, this one stays."""
        is_found = ~np.isnan(other.natural).any(axis=(1, 2, 3))
        merged = {name: np.array(values) for name, values in vars(self).items()}
        for name, values in merged.items():
            values[points[is_found]] = getattr(other, name)[is_found]
        return NaturalFit(**merged)


class ConjugateFamily(ABC):
    title: str
    ndim = 0
    """The axes of one unit."""
    discrete = False
    mixes = True
    """Whether its marginal takes arrays of parameters, as a mixture over outer points needs."""
    exponent_degree: float = 0
    """The most that its density needs. Any more may be a mixture, whose far component no probe would see."""
    power = 0
    """For a family that may scale a Gaussian, the power of the variable that the precision goes with."""
    starts_at_origin = False
    """Whether its support starts at a parameter. The origin must then be the least possible value."""
    most_rise = 1e4
    """How far the log density at an origin may lie below that at the centre."""
    scipy_name: str | None = None
    """Its name in `scipy.stats`, if it has one. A claim can then be refitted in this family."""

    @abstractmethod
    def suits(self, support: Support) -> bool:
        """Whether a variable with this support may have the family."""

    def in_scipy(self, *values: Any, **parameters: Any) -> Parameters:
        """The parameters as `scipy_name` takes them."""
        return parameters

    def from_scipy(self, *values: Any, **parameters: Any) -> Parameters | None:
        """The inverse of `in_scipy`, if it has `mean_statistics`. None if it is shifted or stretched."""
        return None

    def mean_statistics(self, *values: Any, **parameters: Any) -> MeanStatistics | None:
        """Without them, an expectation under the family takes a quadrature."""
        return None

    @abstractmethod
    def start(self, like: Array) -> Array:
        """A first origin, given a value that the model allows."""

    def steps(self, unit: tuple[int, ...]) -> Array:
        """The k moves from the origin, along the first axis."""
        return np.array([STEP, -STEP])

    @abstractmethod
    def moved(self, origin: Array, steps: Array) -> Array: ...

    def random_steps(self, unit: tuple[int, ...], size: tuple[int, int], rng: np.random.Generator) -> Array:
        steps = self.steps(unit)
        return np.tensordot(rng.standard_normal((*size, len(steps))), steps, axes=1)

    @abstractmethod
    def statistics(self, x: Array, origin: Array) -> Array:
        """Along a last axis. They have no units, and are 0 at the origin."""

    def log_base(self, x: Array, origin: Array) -> Any:
        """The part of the log density that has no parameter, less its value at the origin."""
        return 0.0

    @np.errstate(all="ignore")
    def fit(self, probe: Probe, origin: Array, rounds: int = ROUNDS) -> NaturalFit:
        """The origin moves to the centre of each fit, until it is near enough for the next to be sharp."""
        points = np.arange(len(origin))
        fit, centre = self._fit_at(probe, points, origin)
        for _ in range(rounds - 1):
            goes_on = ~fit.settled[points] & np.isfinite(centre).reshape(len(points), -1).all(axis=1)
            if not goes_on.any():
                break
            points = points[goes_on]
            better, centre = self._fit_at(probe, points, centre[goes_on])
            fit = fit.with_points(points, better)
        return fit

    def _fit_at(self, probe: Probe, points: np.ndarray, origin: Array) -> tuple[NaturalFit, Array]:
        x, differences, sizes = probe(points, origin)
        natural = self.natural(x, origin, differences, 16 * EPS * sizes.max(axis=1))
        centre = self.centre(origin, **self.parameters(natural, origin))
        is_near = np.abs(self.log_ratio(centre, origin)) < _NEAR
        settled = is_near & (self.kernel(natural, centre, origin) < self.most_rise)
        cancelled = np.abs(natural) * (0 if self.discrete else _CANCELLED)
        size = sizes.max(axis=1).sum(axis=1) + np.nansum(cancelled, axis=(1, 2, 3))
        return NaturalFit(natural, origin, settled.all(axis=(1, 2)), size >= 0, size), centre

    def natural(self, x: Array, origin: Array, differences: Array, noise: Array) -> Array:
        """The coefficients of the statistics. One whose effect is within the `noise` is 0."""
        design, wanted = self.statistics(x, origin), differences - self.log_base(x, origin)
        if design.shape[-1] == 2:  # Cramer's rule is far quicker than a solver for each unit
            (a, b), (c, d) = np.moveaxis(design, (1, -1), (0, 1))
            first, second = wanted[:, 0], wanted[:, 1]
            found = pair(first * d - second * b, a * second - c * first) / (a * d - b * c)[..., None]
        else:
            found = (inverses(np.moveaxis(design, 1, -2)) @ np.moveaxis(wanted, 1, -1)[..., None])[..., 0]
        return np.where(np.abs(found) * np.abs(design).max(axis=1) < noise[..., None], 0, found)[:, None]

    def kernel(self, natural: Array, x: Array, origin: Array) -> Array:
        """The log density of each unit at x, less that at the origin."""
        return np.sum(natural * self.statistics(x, origin), axis=-1) + self.log_base(x, origin)

    def log_ratio(self, x: Array, origin: Array) -> Any:
        """For each unit, the log of the factor between the steps that the statistics take from the two."""
        return 0.0

    @abstractmethod
    def parameters(self, natural: Array, origin: Array) -> Parameters:
        """As the catalogue names them."""

    def is_proper(self, *values: Any, **parameters: Any) -> np.ndarray:
        return np.all([value > 0 for value in parameters.values()], axis=0)

    @abstractmethod
    def centre(self, *values: Any, **parameters: Any) -> Array:
        """A better origin than the one passed. The parameters may be far off, or improper."""

    @abstractmethod
    def marginal(self, *values: Any, **parameters: Any) -> Scalar:
        """Entry by entry."""

    def logpdf(self, *values: Any, **parameters: Any) -> Array:
        return self.marginal(**parameters).logpdf(*values)

    def distribution(self, *values: Any, **parameters: Any) -> Distribution:
        return self.marginal(**parameters)

    @abstractmethod
    def mode(self, *values: Any, **parameters: Any) -> Array:
        """NaN where there is no single finite one."""

    def subject(self, name: str) -> str:
        """What has the distribution of the `title`."""
        return name

    def precision(self, x: Array) -> Array:
        """For a family that may scale a Gaussian, what the precision is in proportion to."""
        return x

    def from_precision(self, precision: Array) -> Array:
        return self.precision(precision)

    def factor_text(self, name: str) -> str:
        return f"·{name}"

    def written(self, *values: Any, **parameters: Any) -> Parameters:
        """The parameters as a Solution shows them."""
        return parameters


def one_by_one(build: Callable[..., Scalar], *parameters: Array) -> Scalar:
    """For a distribution whose parameters must be single numbers."""
    parts = np.frompyfunc(build, len(parameters), 1)(*parameters)
    return Entrywise(parts) if np.ndim(parts) else parts
