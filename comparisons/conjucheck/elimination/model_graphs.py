"""A model as derive sees it: the terms of its log density, with the `given` variables held."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace

import conjucheck_arguments as check
from conjucheck.elimination.supports import support_of
from conjucheck.elimination.terms import Terms, as_batch, names_in, rows_of
from conjucheck.factor_graph.coords import labels_of
from conjucheck.factor_graph.density import Density, count_of, join, pinned, repeat, table_of, take
from conjucheck.factor_graph.model import is_flat
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_arguments import Array
from conjucheck_arguments.labels import label_text, order_of

_REFERENCES = 6
_MOST_NUMBERS = 200
_TRIES = (16, 256)


class ModelGraphs:
    def __init__(self, whole: Density, given: Mapping[str, Any] | None, rng: np.random.Generator) -> None:
        self.joint = whole.joint
        self.held = _checked(given, whole)
        self.density = whole.given(self.held) if self.held else whole
        self.values = {name: self.joint.values[name] for name in self.density.variables}
        self.terms = dict(
            zip(self.joint.terms, self._with_held(list(self.joint.terms.values())), strict=True)
        )
        self._names = {key: set(names_in([term], self.values)) for key, term in self.terms.items()}
        self.references = as_batch(self._possible_points(rng))
        """A few points of ordinary size at which the density is finite."""
        self.numbers = _numbers(whole.constants, whole.responses)
        """Those that the model holds. A narrow mode far from the rest lies near one of them."""
        self.reference = rows_of(self.references, slice(1))
        everything = as_batch(repeat(self.held, 1)) | self.references
        self.supports = {name: support_of(name, self.joint, everything) for name in self.values}

    def in_values(self, graphs: Sequence[Any]) -> list[Any]:
        """Graphs of the model's variables, as graphs of `values`."""
        return self._with_held(self.joint.in_values(graphs))

    def _with_held(self, graphs: Sequence[Any]) -> list[Any]:
        values = self.joint.values
        constants = {values[name]: pt.constant(x, dtype=values[name].dtype) for name, x in self.held.items()}
        return graph_replace(graphs, constants, strict=False) if constants and graphs else list(graphs)

    def keys_with(self, names: Iterable[str]) -> list[str]:
        """Of the terms that hold any of these variables."""
        names = set(names)
        return [key for key, used in self._names.items() if used & names]

    def graphs_with(self, names: Iterable[str]) -> list[Any]:
        return [self.terms[key] for key in self.keys_with(names)]

    def function(self, keys: Iterable[str]) -> Terms:
        return Terms([self.terms[key] for key in keys], self.values)

    def log_evidence(self, log_mass: float) -> float | None:
        """log p(data | given). None under a flat prior, or if a held variable has a free parent."""
        model = self.joint.model
        if any(is_flat(model[name]) for name in self.values) or any(self._names[name] for name in self.held):
            return None
        return log_mass - float(self.function(self.held)({}).sum())

    def _possible_points(self, rng: np.random.Generator) -> Points:
        density = self.density
        found = density.initial(rng)
        found = take(found, np.isfinite(density(found)[0]))
        for count in _TRIES:
            points = join([_scattered(density, count, rng), density.prior(count // 2, rng)])
            points = take(points, ~pinned(points, density.variables))
            if count_of(points):
                found = join([take(points, np.isfinite(density(points)[0])), found])
            if count_of(found) >= _REFERENCES:
                break
        if count_of(found):
            return {name: values[:_REFERENCES].astype(float) for name, values in found.items()}
        at = f" with {', '.join(self.held)} as given" if self.held else ""
        raise ValueError(
            f"the model has no finite density{at} at the points tried; check its data, or give an initval"
        )


@np.errstate(all="ignore")
def _numbers(constants: Sequence[Array], responses: Array) -> Array:
    """Those of small arrays come first, as they are the parameters of priors."""
    arrays = [np.unique(each[np.isfinite(each)]).astype(float) for each in (*constants, responses)]
    spreads = np.array([np.std(responses), np.mean(np.abs(responses))] if responses.size else [1.0])
    arrays.append(np.concatenate([spreads, spreads**2, 1 / spreads, spreads**-2, np.log(spreads)]))
    spaced = [each[:: 1 + len(each) // _MOST_NUMBERS] for each in sorted(arrays, key=len)]
    numbers = np.array(list(dict.fromkeys(np.concatenate([*spaced, -np.concatenate(spaced)]).tolist())))
    return numbers[np.isfinite(numbers)][: 4 * _MOST_NUMBERS]


def _scattered(density: Density, count: int, rng: np.random.Generator) -> Points:
    """Those with the most ordinary numbers first."""
    points = dict(density.scatter(count, rng))
    for name, variable in density.variables.items():
        low, high = variable.bounds
        if variable.discrete and high - low < 2**62:
            whole: Any = rng.integers(int(low), int(high), points[name].shape, endpoint=True)
            points[name] = whole
    return take(points, np.argsort(np.abs(np.log(np.abs(table_of(points)) + 1e-3)).max(axis=1)))


def _checked(given: Mapping[str, Any] | None, density: Density) -> dict[str, Array]:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise ValueError(f"given must be a dict of values, but it is of type {type(given).__name__}")
    held = {}
    for name, written in given.items():
        if name not in density.variables:
            raise ValueError(
                f"given names {name}, but the unobserved variables are {', '.join(density.variables)}"
            )
        variable, value = (
            density.variables[name],
            check.as_floats(name, _in_order(name, written, density.joint.model)),
        )
        check.require(name, value, np.isfinite(value), "finite")
        if variable.discrete:
            check.require(name, value, value == np.round(value), "a whole number")
        if value.shape not in ((), variable.shape):
            raise ValueError(f"given {name} must have shape {variable.shape}, but it has shape {value.shape}")
        held[name] = np.array(np.broadcast_to(value, variable.shape))
    if len(held) == len(density.variables):
        raise ValueError("given holds every variable of the model, so nothing is left to derive")
    return held


def _in_order(name: str, value: Any, model: Any) -> Any:
    """A Series is read by its labels, where the variable has some."""
    labels = labels_of(model, name)
    if (
        isinstance(labels, list)
        and isinstance(value, pd.Series)
        and not isinstance(value.index, pd.RangeIndex)
    ):
        return value.iloc[order_of(f"given {name}", list(map(label_text, value.index)), labels, "the model")]
    return value
