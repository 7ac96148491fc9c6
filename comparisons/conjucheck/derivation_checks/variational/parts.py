"""The independent parts of a distribution, over which an expectation is taken."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy.special import softmax

from conjucheck.derivation_checks.variational.rules import (
    Covariance,
    Expect,
    Quadrature,
    evenly,
    quadratic_points,
    scale_rule,
    shares_rule,
)
from conjucheck.derivation_checks.variational.summands import Summand
from conjucheck.factor_graph.density import Point, point_of, repeat
from conjucheck_analytic.conjugate_families.statistics import itself, with_complement
from conjucheck_analytic.distributions.base import Size
from conjucheck_analytic.distributions.bayes_net import Conditional, Points
from conjucheck_analytic.distributions.gaussian import Stacking
from conjucheck_arguments import Array

PROBES = 6
"""The points at which a rule is tested."""
_LARGEST_BLOCK = 2000
_WIDEST = 6.0
"""In log ratio."""


@dataclass(frozen=True)
class RuleTrial:
    """A rule, and a test of it: the `null` rule sums to 0 on a term that the rule integrates exactly.

    The null is the mean over points from far in the tails, less the rule for those points' own statistics.
    """

    rule: Quadrature
    null: Quadrature | None
    """None if the rule is exact on any term."""
    is_numerical: bool = False
    """Whether it is a quadrature, whose test holds only near the states at which it was made."""


class Part:
    """Any factor. With no exact rule, its expectations come from its draws."""

    discrete = False
    plugged_in = ""
    """The slip that it is to put the mean in the variable's place."""
    mean: Points | None = None
    entropy: float | None = None
    """If it is known with no further integral."""
    quantiles: Callable[[Array], Array] | None = None
    """If the entries are independent and have them: the values with these normal scores."""

    def __init__(self, name: str, factor: Conditional) -> None:
        self.name, self.factor, self.shape = name, factor, factor.shape
        self.names, self.dimension = [name], len(factor.entries)

    def probes(self, n: int, rng: np.random.Generator) -> Points:
        """Ordinary points of the support."""
        return {self.name: self.factor.sample(n, rng, {})}

    def trials(self, term: Summand, rng: np.random.Generator) -> Iterator[RuleTrial]:
        """The cheapest first."""
        return iter(())

    def slips(self) -> Iterator[tuple[str, "Part"]]:
        """The usual slips in averaging over it: their words, and what was averaged over instead."""
        if self.mean is not None:
            yield self.plugged_in, PointPart(point_of(self.mean, 0))

    def at_scores(self, z: Array, rng: np.random.Generator) -> Points:
        """Draws, from standard normal ones of shape (n, dimension)."""
        if self.quantiles:
            return {self.name: self.quantiles(z.reshape(-1, *self.shape))}
        is_linked = self.dimension > 1 and not self.factor.discrete
        return {self.name: self.factor.from_normal(z, rng, {})} if is_linked else self.probes(len(z), rng)


class PointPart(Part):
    """A point mass. Its entropy is left out of a bound, as it is in EM."""

    dimension, entropy = 0, 0.0

    def __init__(self, point: Point) -> None:
        self._point, self.names = point, list(point)
        self.name = self.names[0]

    def probes(self, n: int, rng: np.random.Generator) -> Points:
        return repeat(self._point, n)

    def trials(self, term: Summand, rng: np.random.Generator) -> Iterator[RuleTrial]:
        yield RuleTrial(evenly(self.probes(1, rng)), None)


def wide_scores(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Six sets of normal scores. Each entry goes far to both sides, so that no corner there is missed."""
    z = rng.standard_normal((PROBES, *shape))
    z[3] *= 3
    z[4:] = np.multiply.outer([1, -1], np.sign(z[4])) * (8 + rng.random(z[4:].shape))
    return z


def _matched(rule: Callable[[Expect], Quadrature], expect: Expect, probes: Points) -> Iterator[RuleTrial]:
    (values,) = probes.values()
    own = rule(expect)
    if all(np.isfinite(each).all() for each in (own.weights, *own.points.values())):
        yield RuleTrial(own, evenly(probes) - rule(lambda statistic: statistic(values).mean(axis=0)))


class PositivePart(Part):
    """Positive numbers or matrices, whose terms are linear in x and log det x, or in x⁻¹ and log det x."""

    def __init__(
        self, name: str, factor: Conditional, expect: Expect, spread: Array, *, matrices: bool, inverse: bool
    ) -> None:
        """`spread` is about the standard deviation of log x."""
        super().__init__(name, factor)
        self._expect, self._spread, self._matrices = expect, np.minimum(spread, 1), matrices
        self._rule = lambda expect: scale_rule(name, expect, matrices=matrices, inverse=inverse)
        self._centre = np.mean(self._rule(expect).points[name], axis=0)
        self.mean = {name: expect(itself)[None]}
        self.plugged_in = f"log E[{name}] was used for E[log {name}]"
        self.plugged_in += f", or 1/E[{name}] for E[1/{name}]" * inverse

    def probes(self, n: int, rng: np.random.Generator) -> Points:
        return self._moved(rng.standard_normal((n, *self.shape)))

    def _moved(self, z: Array) -> Points:
        steps = np.clip(self._spread * z, -_WIDEST, _WIDEST)
        if not self._matrices:
            return {self.name: self._centre * np.exp(steps)}
        diagonal = np.eye(self.shape[-1]) * np.exp(steps / 2)
        lower = (
            np.linalg.cholesky(self._centre) @ diagonal @ (np.eye(self.shape[-1]) + np.tril(steps, -1) / 8)
        )
        return {self.name: lower @ lower.mT}

    def trials(self, term: Summand, rng: np.random.Generator) -> Iterator[RuleTrial]:
        return _matched(self._rule, self._expect, self._moved(wide_scores(self.shape, rng)))


class SharesPart(Part):
    """Rows that sum to 1, or `single` numbers between 0 and 1, whose terms are linear in their logs."""

    def __init__(
        self, name: str, factor: Conditional, expect: Expect, spread: Array, *, single: bool
    ) -> None:
        super().__init__(name, factor)
        self._expect, self._spread, self._single = expect, np.minimum(spread, 1), single
        mean = expect(itself)
        self._logs = np.log(with_complement(mean) if single else mean)
        self.mean, self.plugged_in = {name: mean[None]}, f"log E[{name}] was used for E[log {name}]"

    def probes(self, n: int, rng: np.random.Generator) -> Points:
        return self._moved(rng.standard_normal((n, *self._logs.shape)))

    def _moved(self, z: Array) -> Points:
        shares = softmax(self._logs + np.clip(self._spread * z, -_WIDEST / 2, _WIDEST / 2), axis=-1)
        return {self.name: shares[..., 0] if self._single else shares}

    def trials(self, term: Summand, rng: np.random.Generator) -> Iterator[RuleTrial]:
        probes = self._moved(wide_scores(self._logs.shape, rng))
        return _matched(
            lambda expect: shares_rule(self.name, expect, single=self._single), self._expect, probes
        )


class GaussianPart(Part):
    """One or more variables as one vector, whose rows are independent and have these `covariances`."""

    def __init__(self, shapes: Mapping[str, Size], mean: Array, covariances: np.ndarray) -> None:
        self._layout, self._mean, self._covariances = Stacking(shapes), mean.ravel(), covariances
        self.names, self.dimension = list(shapes), mean.size
        self.name, self.shape = self.names[0], shapes[self.names[0]] if len(shapes) == 1 else (mean.size,)
        self.mean = self._layout.split(self._mean[None])
        self.plugged_in = " or ".join(f"E[{name}]² was used for E[{name}²]" for name in shapes)
        self._sds = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2)).ravel()
        if covariances.shape[1] == 1 and len(shapes) == 1:
            self.quantiles = lambda z: (self._mean + self._sds * z.reshape(len(z), -1)).reshape(z.shape)

    @cached_property
    def _roots(self) -> Array:
        return np.linalg.cholesky(self._covariances)

    @property
    def entropy(self) -> float:  # type: ignore[override]
        logs = np.log(np.diagonal(self._roots, axis1=1, axis2=2))
        return float(np.sum(logs + np.log(2 * np.pi * np.e) / 2))

    def probes(self, n: int, rng: np.random.Generator) -> Points:
        return self.at_scores(rng.standard_normal((n, self.dimension)), rng)

    def at_scores(self, z: Array, rng: np.random.Generator) -> Points:
        steps = self._roots @ z.T.reshape(*self._roots.shape[:2], -1)
        return self._layout.split(self._mean + steps.reshape(self.dimension, -1).T)

    def _covariance(self, blocks: np.ndarray) -> Array:
        rows, columns = np.divmod(blocks, self._covariances.shape[1])
        within = self._covariances[rows[:, :, None], columns[:, :, None], columns[:, None]]
        return np.where(rows[:, :, None] == rows[:, None], within, 0)

    def trials(self, term: Summand, rng: np.random.Generator) -> Iterator[RuleTrial]:
        probes = self._mean + self._sds * wide_scores(self._mean.shape, rng)
        return quadratic_trials(self._layout, self.shape, self._mean, self._covariance, probes)


def quadratic_trials(
    layout: Stacking, shape: tuple[int, ...], mean: Array, covariance: Covariance, probes: Array
) -> Iterator[RuleTrial]:
    """For a term that multiplies no two entries, then only those of one row or column, then any."""
    centred = probes - probes.mean(axis=0)

    def among_probes(blocks: np.ndarray) -> Array:
        return np.einsum("nbi,nbj->bij", centred[:, blocks], centred[:, blocks]) / len(probes)

    numbers, axes = np.arange(mean.size).reshape(shape), [i for i, length in enumerate(shape) if length > 1]
    choices = (inner for count in range(len(axes) + 1) for inner in combinations(axes, count))
    for size, inner in sorted((int(np.prod([shape[i] for i in inner])), inner) for inner in choices):
        if size <= _LARGEST_BLOCK:
            blocks = np.moveaxis(numbers, inner, range(-len(inner), 0)).reshape(-1, size)
            own = quadratic_points(mean, covariance, blocks)
            theirs = quadratic_points(probes.mean(axis=0), among_probes, blocks)
            yield RuleTrial(
                evenly(layout.split(own)), evenly(layout.split(probes)) - evenly(layout.split(theirs))
            )
