"""A family's log density is linear in its k statistics, so k differences of it give the parameters.

A variable is a row of independent units: its entries, or the rows of a table of chances, or one whole matrix.
Values here have the axes (outer point, probe, unit, ...). Differences are taken from the anchor.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from conjucheck_analytic.conjugate_families.statistics import MeanStatistics
from conjucheck_analytic.distributions.base import Distribution
from conjucheck_analytic.distributions.entrywise import Entrywise
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.distributions.support import Support
from conjucheck_analytic.numerics.linear_algebra import inverses
from conjucheck_analytic.numerics.special import pair
from conjucheck_arguments import Array

Parameters = dict[str, Array]
STEP = np.log(2)
HAIR = 1e-9
"""A fitted shape of 1 may come out this much below it."""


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
    starts_at_anchor = False
    """Whether its support starts at a parameter. The anchor must then be the least possible value."""
    scipy_name: str | None = None
    """Its name in `scipy.stats`, if it has one. A claim can then be refitted in this family."""

    @abstractmethod
    def suits(self, support: Support) -> bool:
        """Whether a variable with this support may have the family."""

    def in_scipy(self, *values: Any, **parameters: Any) -> Parameters:
        """The parameters as `scipy_name` takes them."""
        return parameters

    def from_scipy(self, *values: Any, **parameters: Any) -> Parameters | None:
        """The inverse of `in_scipy`, for a family that has `mean_statistics`. None if it is shifted or stretched."""
        return None

    def mean_statistics(self, *values: Any, **parameters: Any) -> MeanStatistics | None:
        """Without them, an expectation under the family takes a quadrature."""
        return None

    @abstractmethod
    def start(self, like: Array) -> Array:
        """A first anchor, given a value that the model allows."""

    def steps(self, unit: tuple[int, ...]) -> Array:
        """The k moves from the anchor, along the first axis."""
        return np.array([STEP, -STEP])

    @abstractmethod
    def moved(self, anchor: Array, steps: Array) -> Array: ...

    def random_steps(self, unit: tuple[int, ...], size: tuple[int, int], rng: np.random.Generator) -> Array:
        steps = self.steps(unit)
        return np.tensordot(rng.standard_normal((*size, len(steps))), steps, axes=1)

    @abstractmethod
    def statistics(self, x: Array, anchor: Array) -> Array:
        """Along a last axis. They have no units, and are 0 at the anchor."""

    def log_base(self, x: Array, anchor: Array) -> Any:
        """The part of the log density that has no parameter, less its value at the anchor."""
        return 0.0

    def natural(self, x: Array, anchor: Array, differences: Array, noise: Array) -> Array:
        """The coefficients of the statistics. One whose effect is within the `noise` is 0."""
        design, wanted = self.statistics(x, anchor), differences - self.log_base(x, anchor)
        if design.shape[-1] == 2:  # Cramer's rule is far quicker than a solver for each unit
            (a, b), (c, d) = np.moveaxis(design, (1, -1), (0, 1))
            first, second = wanted[:, 0], wanted[:, 1]
            found = pair(first * d - second * b, a * second - c * first) / (a * d - b * c)[..., None]
        else:
            found = (inverses(np.moveaxis(design, 1, -2)) @ np.moveaxis(wanted, 1, -1)[..., None])[..., 0]
        return np.where(np.abs(found) * np.abs(design).max(axis=1) < noise[..., None], 0, found)[:, None]

    def kernel(self, natural: Array, x: Array, anchor: Array) -> Array:
        """The log density of each unit at x, less that at the anchor."""
        return np.sum(natural * self.statistics(x, anchor), axis=-1) + self.log_base(x, anchor)

    def log_ratio(self, x: Array, anchor: Array) -> Any:
        """For each unit, the log of the factor between the steps that the statistics take from the two."""
        return 0.0

    @abstractmethod
    def parameters(self, natural: Array, anchor: Array) -> Parameters:
        """As the catalogue names them."""

    def is_proper(self, *values: Any, **parameters: Any) -> np.ndarray:
        return np.all([value > 0 for value in parameters.values()], axis=0)

    @abstractmethod
    def centre(self, *values: Any, **parameters: Any) -> Array:
        """A better anchor than the one passed. The parameters may be far off, or improper."""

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
