"""The model's log density in the variables that a function takes: each its own, or its unconstrained one."""

import inspect
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace

from conjucheck.bayes_identity.enumeration import enumerated
from conjucheck.bayes_identity.points import affordable
from conjucheck.bayes_identity.states import likely_points
from conjucheck.bayes_identity.strata import REACH, beside_switches, stratified_scores
from conjucheck.derivation_checks.term_slips import term_titles
from conjucheck.factor_graph.batching import Batched
from conjucheck.factor_graph.density import (
    Density,
    Vectorised,
    count_of,
    join,
    no_switches,
    pinned,
    point_of,
    table_of,
    take,
)
from conjucheck.factor_graph.evaluation import Evaluation
from conjucheck.factor_graph.model import gradient_of
from conjucheck.factor_graph.parametrisation import Parametrisation, summed
from conjucheck.factor_graph.rewrites import widened
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_arguments import Array

_NEARBY, _ELSEWHERE = 48, 48
_STRATIFIED, _FARTHEST = 512, 1000
"""So many points reach so many sds given the other entries, in steps of 3% of the distance beyond 1 sd."""
_UNITS = np.logspace(-10, 8, 55)
"""The standard deviations that are tried for a variable, in its unconstrained space."""


def argument_names(logp: Callable[..., Any], joint: Any) -> list[dict[str, str]]:
    """For each variable, the name under which the function takes it: `sigma`, or PyMC's `sigma_log__`.

    A function of `**variables` does not say, so it has a second choice: all of them unconstrained.
    """
    own = {name: name for name in joint.variables}
    unconstrained = {name: f"{name}_{transform.name}__" for name, transform in joint.transforms.items()}
    taken: Container[str] = inspect.signature(logp).parameters if callable(logp) else {}
    names = own | {name: other for name, other in unconstrained.items() if other in taken}
    wanted = "; ".join(f"{name} or {unconstrained[name]}" if name in unconstrained else name for name in own)
    require_arguments("logp", logp, names.values(), wanted)
    other = names | {name: other for name, other in unconstrained.items() if name not in taken}
    return [names] if other == names else [names, other]


def require_arguments(title: str, function: Callable[..., Any], names: Iterable[str], wanted: str) -> None:
    if not callable(function):
        raise ValueError(f"{title} must be a function, but it is of type {type(function).__name__}")
    signature = inspect.signature(function)
    try:
        signature.bind(**dict.fromkeys(names))
    except TypeError as error:
        raise ValueError(
            f"{title} must take the unobserved variables by name ({wanted}), but it takes "
            f"({', '.join(signature.parameters)}): {error}"
        ) from None


class Space:
    def __init__(self, whole: Density, names: dict[str, str]) -> None:
        self.whole, self.names = whole, names
        joint, model = whole.joint, whole.joint.model
        moved = [name for name, argument in names.items() if argument != name]
        transforms = {model[name]: joint.transforms[name] if name in moved else None for name in names}
        self._layout = layout = Parametrisation(model, transforms)
        self._inputs = dict(zip(names.values(), layout.values, strict=True))
        own = dict(zip(joint.values.values(), layout.in_values(model.free_RVs), strict=True))

        def in_arguments(graphs: list[Any]) -> list[Any]:
            return graph_replace(graphs, own, strict=False) if graphs else []

        jacobians = in_arguments(
            joint.in_values([_jacobian(model[k], t) for k, t in joint.transforms.items()])
        )
        jacobians_of = dict(zip(joint.transforms, jacobians, strict=True))
        written = in_arguments(joint.written_terms) + [jacobians_of[name] for name in moved]
        titles = [term_titles(model)[key] for key in joint.terms] + [f"the Jacobian of {k}" for k in moved]
        self.terms = dict(zip(titles, widened(written), strict=True))
        self.unwanted = {name: graph for name, graph in jacobians_of.items() if name not in moved}
        """The Jacobians of the variables that are taken as they are."""

        trips = {name: trip for name, trip in joint.round_trips().items() if name not in moved}
        evaluation = Evaluation(
            self._inputs, written, dict(zip(trips, in_arguments([*trips.values()]), strict=True))
        )
        shapes = zip(names.items(), layout.shapes, strict=True)
        variables = {argument: whole.variables[name].reshaped(shape) for (name, argument), shape in shapes}
        at = Vectorised(evaluation.at, evaluation.at_each)
        self.density = replace(whole, variables=variables, at=at, switches=no_switches)

    def sums(self, graphs: list[Any], points: Points) -> list[Array]:
        function = Batched(list(self._inputs.values()), [pt.sum(graph) for graph in graphs])
        return function(*(points[name] for name in self._inputs))

    def gradient(self, graphs: list[Any], names: list[str]) -> Callable[[Points], dict[str, Array]]:
        """Of the sum of these graphs."""
        gradients = gradient_of(summed(graphs), [self._inputs[name] for name in names])
        function = Batched(list(self._inputs.values()), gradients)
        return lambda points: dict(zip(names, function(*(points[k] for k in self._inputs)), strict=True))

    def points(self, rng: np.random.Generator) -> tuple[Points, Points]:
        """Possible points: some close together where the density is high, and some from all over.

        Among the first the density changes little, so that a small slip stands out.
        """
        whole = self.whole
        likely, spread = likely_points(whole, rng)
        if not count_of(likely):
            return likely, likely
        # Lines between possible points stay on a simplex, and among symmetric matrices.
        others = take(spread, rng.integers(count_of(spread), size=4 * _NEARBY))
        tried = take(likely, np.zeros(4 * _NEARBY, dtype=int))
        for name, variable in whole.variables.items():
            shares = 10 ** rng.uniform(-5, 0, (4 * _NEARBY, *[1] * len(variable.shape)))
            if variable.discrete:
                tried[name] = np.where(rng.random(tried[name].shape) < shares**0.5, others[name], tried[name])
            else:
                tried[name] = tried[name] + shares * (others[name] - tried[name])
        changes = np.abs(whole(tried)[0] - whole(take(likely, slice(1)))[0])
        nearby = take(tried, np.argsort(np.abs(np.log(changes / 3)))[:_NEARBY])
        elsewhere = [likely, take(spread, slice(_ELSEWHERE)), *self._without_gaps(likely, spread, rng)]
        return self._usable(nearby), self._usable(join(elsewhere))

    def _without_gaps(self, likely: Points, spread: Points, rng: np.random.Generator) -> Iterator[Points]:
        """Every entry at every depth of both tails, or at each value; and both sides of each switch."""
        whole, space = self.whole, self.whole.joint.space
        start = space.unconstrain(take(likely, slice(1)))
        units, n = self._conditional_sds(start, rng), max(affordable(whole, _STRATIFIED), _NEARBY)
        yield space.constrain(start + units * stratified_scores(n, units.shape, _FARTHEST, rng))
        # With equal sizes no entry would lead the rest, and a share of a simplex would never near 1.
        unequal = rng.permuted(stratified_scores(n // 4, units.shape, REACH**2 / 2, rng), axis=0)
        yield space.constrain(start + units * unequal)
        # Twice as wide, as an entry's own sd exceeds that given the others.
        around = start + 2 * units * rng.standard_normal((_NEARBY, space.dim))
        yield beside_switches(whole, space.constrain(around))
        if discrete := {name: variable for name, variable in whole.variables.items() if variable.discrete}:
            yield enumerated(point_of(likely, 0), spread, discrete, n // 2, rng)

    def _conditional_sds(self, start: Array, rng: np.random.Generator) -> Array:
        """One for each continuous variable, in the model's unconstrained space, and 0 for a discrete one.

        Moving each of D Gaussian entries by one sd lowers the log density by D/2, on average over both ways.
        """
        whole, space = self.whole, self.whole.joint.space
        (height,), units = whole(space.constrain(start))[0], np.zeros(space.dim)
        for name, block in space.blocks.items():
            if not whole.variables[name].discrete:
                signs = np.zeros(space.dim)
                signs[block] = rng.choice([-1, 1], len(signs[block]))
                sides = [whole(space.constrain(start + np.outer(way * _UNITS, signs)))[0] for way in (1, -1)]
                # At an edge, one side has to do.
                falls = height - np.where(np.isfinite(sides).all(axis=0), np.mean(sides, 0), np.fmax(*sides))
                units[block] = next(iter(_UNITS[falls > np.abs(signs).sum() / 2]), 1.0)
                if name in whole.joint.transforms:  # a density that rises to an edge gives a log no scale
                    units[block] = np.minimum(units[block], 1)
        return units

    def _usable(self, own: Points) -> Points:
        own = take(own, ~pinned(own, self.whole.variables) & np.isfinite(self.whole(own)[0]))
        if not count_of(own):
            return own
        points = dict(zip(self._inputs, self._layout.split(self._layout.unconstrain(own)), strict=True))
        points = take(points, ~pinned(points, self.density.variables))
        return take(points, np.isfinite(self.density(points)[0] + table_of(points).sum(axis=1)))


def _jacobian(rv: Any, transform: Any) -> Any:
    return transform.log_jac_det(transform.forward(rv, *rv.owner.inputs), *rv.owner.inputs)
