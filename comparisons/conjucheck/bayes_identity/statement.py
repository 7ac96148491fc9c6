"""A model's density in the terms of a claim, so that each key is a variable like any other.

A Deterministic takes the place of its variable, with the Jacobian. An entry becomes a variable beside its
array. The array keeps that entry's current value, which a function may read and the density ignores.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from conjucheck.bayes_identity.keys import Key, Names
from conjucheck.factor_graph.density import Density, Point, Vectorised, at_entry, count_of, point_of, repeat
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_arguments import Array


class Statement:
    def __init__(self, names: Names, claimed: Mapping[str, Key], integrate_out: Iterable[Key] = ()) -> None:
        self.names, self.claimed, variables = names, claimed, names.whole.variables
        self.sources: dict[str, str] = {}
        """For each array that a key names, the model's variable."""
        covered = {name: np.zeros(variable.shape, dtype=bool) for name, variable in variables.items()}
        for text, key in claimed.items():
            source = self.sources[key.name] = names.source(key.name)
            if np.any(covered[source][key.index]) or list(self.sources.values()).count(source) > 1:
                raise ValueError(f"the claim names {source} in two ways; one of them is {text}")
            if names.is_tied(key):
                raise ValueError(f"the other entries of {key.name} determine {text}; name them together")
            covered[source][key.index] = True
        self.integrated = self._masks(integrate_out, covered)
        """For each variable with entries to integrate out, which those are."""
        self.others = [
            name for name, mask in covered.items() if not np.all(mask | self.integrated.get(name, False))
        ]
        """The model's variables that are conditioned on, wholly or in part."""
        arrays = {source: name for name, source in self.sources.items()}
        conditions = [arrays.get(name, name) for name in self.others]
        self.keys = {name: Key(name) for name in conditions} | dict(claimed)
        """The variables of `over`, with those conditioned on first."""
        self.sources |= {name: name for name in self.others if name not in arrays}
        self.conditions = conditions
        """`others`, in the claim's terms."""

    def _masks(self, keys: Iterable[Key], covered: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        masks: dict[str, np.ndarray] = {}
        for key in keys:
            source = self.names.source(key.name)
            if np.all(covered[source][key.index]):
                raise ValueError(
                    f"{key.name} is in both the claim and integrate_out; "
                    f"for the marginal of one entry, name that in the claim, as in {key.name}[0]"
                )
            mask = masks.setdefault(source, np.zeros_like(covered[source]))
            mask[key.index] = True
            mask &= ~covered[source]
            for name in {key.name, *self.sources} & self.names.deterministics:
                inverse = self.names.inverse(name)
                if inverse.source == source and not (inverse.entrywise or mask.all()):
                    raise ValueError(
                        f"part of {name} cannot be integrated out: it mixes the entries of {source}"
                    )
        return masks

    def stated(self, points: Points) -> dict[str, Array]:
        """Points of the model's variables, in the claim's terms."""
        if not count_of(points):
            return {text: np.zeros((0, *self._shape(key))) for text, key in self.keys.items()}
        arrays = {name: self.names.values(name, points) for name in self.sources}
        return {text: arrays[key.name][at_entry(key.index)] for text, key in self.keys.items()}

    def in_model(self, points: Points) -> tuple[dict[str, Array], Array]:
        """The way back, with the log Jacobian. Entries that the points lack are at the model's start."""
        arrays: dict[str, Array] = {}
        for text, key in ((text, key) for text, key in self.keys.items() if text in points):
            values = points[text]
            if key.index:
                if key.name not in arrays:
                    arrays[key.name] = self.names.values(key.name, self.names.start)
                n = max(len(arrays[key.name]), len(values))
                values = np.array(np.broadcast_to(arrays[key.name], (n, *arrays[key.name].shape[1:])), float)
                values[at_entry(key.index)] = points[text]
            arrays[key.name] = values
        log_jacobian = np.zeros(1)
        for name in self.names.deterministics.intersection(arrays):
            arrays[self.sources[name]], own = self.names.inverse(name).backward(arrays.pop(name))
            log_jacobian = log_jacobian + own
        return arrays, log_jacobian

    def _shape(self, key: Key) -> tuple[int, ...]:
        return self.names.whole.variables[self.sources[key.name]].shape[len(key.index) :]

    def over(self, density: Density) -> Density:
        """`density` is the model's, with `integrated` taken out."""
        whole = self.names.whole
        if all(key == Key(text) and text in whole.variables for text, key in self.claimed.items()):
            return density

        def at_each(points: Points) -> tuple[Array, Array]:
            own, log_jacobian = self.in_model(points)
            return _with_jacobian(*density(own), log_jacobian)

        def at(point: Point, moved: int | None) -> tuple[float, float]:
            own, (log_jacobian,) = self.in_model(repeat(point, 1))
            value, size = _with_jacobian(*density.at(point_of(own, 0), moved), log_jacobian)
            return float(value), float(size)

        return replace(
            density,
            variables={
                text: whole.variables[self.sources[key.name]].reshaped(self._shape(key))
                for text, key in self.keys.items()
            },
            at=Vectorised(at, at_each),
            prior=lambda n, rng: self.stated(whole.prior(n, rng)),
            scatter=lambda n, rng: self.stated(whole.scatter(n, rng)),
            initial=lambda rng: self.stated(whole.initial(rng)),
            joint=None,
            switches=lambda points: density.switches(self.in_model(points)[0]),
        )


def statement_of(whole: Density, texts: Iterable[str]) -> Statement:
    names = Names(whole)
    return Statement(names, {text: names.key(text) for text in texts})


def _with_jacobian(values: Any, sizes: Any, log_jacobian: Any) -> tuple[Array, Array]:
    is_inside = np.isfinite(log_jacobian)
    sizes = np.where(is_inside, sizes + abs(log_jacobian), 0)
    return np.where(is_inside, values + log_jacobian, -np.inf), sizes
