"""A layered posterior, from its outer density and its inner closed forms to a Solution."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from conjucheck_analytic.distributions.base import Size
from conjucheck_analytic.distributions.bayes_net import BayesNet, Conditional, Points
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.layered.inner import InnerPart, ScalarGiven
from conjucheck_analytic.layered.mixed import Mixed
from conjucheck_analytic.layered.mixture import Mixture
from conjucheck_analytic.layered.outer import OfPoints, Outer
from conjucheck_analytic.layered.outer_factors import ContinuousFactor, FiniteFactor
from conjucheck_analytic.layered.variables import Continuous, Finite
from conjucheck_analytic.quadrature.integrand import Progress
from conjucheck_analytic.quadrature.mode import highest_point
from conjucheck_analytic.solution.solution import Solution
from conjucheck_arguments import Array

_FLOATS_AT_ONCE = 2**21
_COST_OF_A_FLOAT = 20
_TIE = 1e-9


class Layered:
    """p(outer, inner | data) = p(outer | data) · p(inner | outer, data).

    `log_joint(given)` is log p(outer, data) at n points, in the variables' own units: −inf where the
    density is 0, and NaN where it cannot be computed. `cost` is the arithmetic of one point.
    `hints` holds values of the continuous variables, stacked, near which there may be a mode.
    """

    def __init__(
        self,
        outer: Mapping[str, Continuous | Finite],
        log_joint: OfPoints,
        inner: Sequence[InnerPart] = (),
        *,
        hints: Mapping[str, ArrayLike] | None = None,
        cost: float = 1e4,
    ) -> None:
        self._outer, self._inner = Outer(outer, log_joint, hints, cost), inner
        self.log_mass, self.error = self._outer.log_mass, self._outer.error
        cubature = self._outer.cubature
        factors: dict[str, Conditional] = {
            name: ContinuousFactor(self._outer, cubature, name)
            if cubature and name in self._outer.continuous
            else FiniteFactor(self._outer, name)
            for name in self._outer.names
        }
        self._outer_chain = BayesNet(dict(factors))
        self.marginals = {name: self._outer.marginal(name) for name in factors}
        for part in inner:
            for name, factor in part.conditionals.items():
                factors[name] = _InRuns(factor, name, tuple(factors), part.width)
                self.marginals[name] = self._mixture(
                    part.marginals[name], factor.shape, factor.discrete, name, part.width
                )
        self.net = BayesNet(factors)

    @property
    def method(self) -> str:
        """Which variables were integrated, and how."""
        outer = self._outer
        inner = [name for name in self.net.conditionals if name not in outer.names]
        ways = (
            (outer.continuous, "by adaptive quadrature"),
            (outer.finite, f"by enumerating {outer.states:,} states"),
            (inner, f"in closed form given {', '.join(outer.names)}"),
        )
        return "; ".join(f"{', '.join(names)} {way}" for names, way in ways if names)

    def mixture(
        self, conditional: ScalarGiven, shape: Size = (), discrete: bool = False, name: str = "new data"
    ) -> Scalar:
        """A distribution given the outer variables, averaged over them."""
        return self._mixture(
            conditional, shape, discrete, name, prod(shape) + sum(part.width for part in self._inner)
        )

    def _mixture(
        self, conditional: ScalarGiven, shape: Size, discrete: bool, name: str, width: int
    ) -> Scalar:
        cost = max(self._outer.cost, _COST_OF_A_FLOAT * width)
        return Mixture(Mixed(self._outer, self._outer_chain, conditional, shape, discrete, name, cost))

    @np.errstate(all="ignore")
    def expect(self, f: OfPoints) -> tuple[Any, Any]:
        """The posterior mean of a function of the outer variables, and a bound on its error."""
        pilot = np.asarray(f(self._outer.draws(64, np.random.default_rng(0))), dtype=float)
        scale = np.quantile(np.abs(np.nan_to_num(pilot)), 0.75, axis=0)
        scale = np.where(scale > 0, scale, 1.0)

        def columns(given: Points) -> Array:
            return (f(given) / scale).reshape(-1, scale.size)

        mean = self._outer.mean(columns, 1e3 * scale.size, "averaging", may_jump=True)
        return (scale * mean.value.reshape(scale.shape))[()], (scale * mean.error.reshape(scale.shape))[()]

    def _inner_modes(self, given: Points) -> Points | None:
        point = dict(given)
        for part in self._inner:
            modes = part.mode(point)
            if modes is None:
                return None
            point |= modes
        return point

    def _highest(self, given: Points) -> Array:
        """The joint log density with the inner variables at their mode."""
        point, logs = self._inner_modes(given) or {}, self._outer.log_joint(given)
        heights = sum(
            factor.logpdf(point[name], point)
            for part in self._inner
            for name, factor in part.conditionals.items()
        )
        return np.where(logs > -np.inf, logs + heights, logs)

    @np.errstate(all="ignore")
    def mode(self) -> dict[str, Array] | None:
        """The joint mode; None if the density is unbounded, two points tie, or an inner mode is not known."""
        outer, x = self._outer, np.zeros(0)
        if self._inner_modes(outer.draws(1, np.random.default_rng(0))) is None:
            return None
        if outer.cubature:
            found = highest_point(outer.cubature, lambda x: outer.table(x, self._highest).max(axis=1))
            if found is None:
                return None
            x = found
        (heights,) = outer.table(x[None], self._highest) if outer.finite else np.zeros((1, 1))
        if np.sum(heights >= heights.max() - _TIE) != 1 or heights.max() == np.inf:
            return None
        point = self._inner_modes(outer.points(x[None], heights.argmax(keepdims=True))) or {}
        mode = {name: point[name][0] for name in self.net.conditionals}
        return mode if all(np.isfinite(value).all() for value in mode.values()) else None

    def solution(
        self,
        *,
        formula: str,
        predictive: Callable[..., Any] | None = None,
        parameters: Mapping[str, Any] | None = None,
        proper: bool = True,
        mode: Mapping[str, Any] | bool | None = True,
        marginals: Mapping[str, Any] | None = None,
        **more: Any,
    ) -> Solution:
        """`proper` is said of the prior. `marginals` adds to the variables' own; `more` goes to Solution."""
        return Solution(
            parameters=parameters or {},
            net=self.net,
            marginals=self.marginals | dict(marginals or {}),
            predictive=predictive,
            mode=self.mode() if mode is True else mode or None,
            log_evidence=self.log_mass if proper else None,
            formula=f"{formula}\n{self.method}".strip(),
            error=self.error,
            outer=self._outer.names,
            outer_mean=self.expect,
            **more,
        )


class _InRuns(Conditional):
    """An inner factor, taken a run of points at a time so that its memory stays bounded."""

    def __init__(self, factor: Conditional, name: str, parents: tuple[str, ...], width: int) -> None:
        self._factor, self._name, self.parents, self._step = (
            factor,
            name,
            parents,
            max(_FLOATS_AT_ONCE // max(width, 1), 1),
        )
        self.shape, self.discrete, self.entries, self.symmetric = (
            factor.shape,
            factor.discrete,
            factor.entries,
            factor.symmetric,
        )

    def _runs(self, n: int, given: Points, task: str) -> Iterator[tuple[slice, Points]]:
        progress = Progress(f"{task} {self._name}")
        for start in range(0, n, self._step):
            run = slice(start, min(start + self._step, n))
            yield run, {name: given[name][run] for name in self.parents}
            progress.advance(run.stop - start)

    def logpdf(self, values: Array, given: Points) -> Array:
        result = np.empty(len(values))
        for run, part in self._runs(len(values), given, "evaluating"):
            result[run] = self._factor.logpdf(values[run], part)
        return result

    def sample(self, n: int, rng: np.random.Generator, given: Points) -> Array:
        result = np.empty((n, *self.shape))
        for run, part in self._runs(n, given, "drawing"):
            result[run] = self._factor.sample(run.stop - run.start, rng, part)
        return result

    def from_normal(self, z: Array, rng: np.random.Generator, given: Points) -> Array:
        result = np.empty((len(z), *self.shape))
        for run, part in self._runs(len(z), given, "drawing"):
            result[run] = self._factor.from_normal(z[run], rng, part)
        return result

    def to_normal(self, values: Array, rng: np.random.Generator, given: Points) -> Array:
        result = np.empty((len(values), len(self.entries)))
        for run, part in self._runs(len(values), given, "scoring"):
            result[run] = self._factor.to_normal(values[run], rng, part)
        return result
