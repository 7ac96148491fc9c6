"""Where to probe a model: points at which it has a density, its own numbers, and given values."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

import conjucheck_arguments as check
from conjucheck.factor_graph.density import (
    OUT_OF_RANGE,
    Density,
    count_of,
    join,
    pinned,
    repeat,
    table_of,
    take,
)
from conjucheck.factor_graph.model import labels_of
from conjucheck.factor_graph.terms import (
    Terms,
    as_batch,
)
from conjucheck_analytic.distributions.bayes_net import Points, entry_name
from conjucheck_arguments import Array
from conjucheck_arguments.labels import label_text, order_of

_REFERENCES = 6
_TRIES = (16, 256)
"""The points drawn in each round of the search for references."""
_MOST_NUMBERS = 200
"""Taken from any one array."""


def _impossible_entry(joint: Any, point: Points) -> str:
    """Names the first entry of a term that has no finite value at this point."""
    terms = Terms(list(joint.terms.values()), joint.values).each(as_batch(point))
    data = dict(zip((rv.name for rv in joint.model.observed_RVs), joint.data, strict=True))
    for name, term in zip(joint.terms, (each[0, 0] for each in terms), strict=True):
        if not np.isfinite(term).all():
            index = np.unravel_index(np.isfinite(term).argmin(), term.shape)
            entry = entry_name(name, index, labels_of(joint.model, name)) if np.isfinite(term).any() else name
            seen = (
                f" = {data[name][index]:g}"
                if name in data and data[name].shape == term.shape and entry != name
                else ""
            )
            cause = "is NaN, as from a NaN in a predictor" if np.isnan(term[index]) else "is 0"
            return f": the density of {entry}{seen} {cause}"
    return ""


def possible_points(
    density: Density, joint: Any, held: Mapping[str, Array], rng: np.random.Generator
) -> Points:
    initial = density.initial(rng)
    found = take(initial, np.isfinite(density(initial)[0]))
    for count in _TRIES:
        points = join([_scattered(density, count, rng), density.prior(count // 2, rng)])
        points = take(points, ~pinned(points, density.variables))
        if count_of(points):
            found = join([take(points, np.isfinite(density(points)[0])), found])
        if count_of(found) >= _REFERENCES:
            break
    if count_of(found):
        return {name: values[:_REFERENCES].astype(float) for name, values in found.items()}
    at = f" with {', '.join(held)} as given" if held else ""
    with suppress(*OUT_OF_RANGE):
        at += " at the points tried" + _impossible_entry(joint, {**initial, **repeat(held, 1)})
    raise ValueError(f"the model has no finite density{at}; check its data, or give an initval")


@np.errstate(all="ignore")
def numbers_in(constants: Sequence[Array], responses: Array) -> Array:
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
            labels: Any = rng.integers(int(low), int(high), points[name].shape, endpoint=True)
            points[name] = labels
    return take(points, np.argsort(np.abs(np.log(np.abs(table_of(points)) + 1e-3)).max(axis=1)))


def held_values(given: Mapping[str, Any] | None, density: Density) -> dict[str, Array]:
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
