"""Exact draws as ArviZ's data."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from conjucheck_analytic.distributions.base import Labels, along
from conjucheck_analytic.distributions.bayes_net import FunctionOfParents, Points
from conjucheck_analytic.solution.observed import Observed
from conjucheck_arguments import Array

Dims = Mapping[str, Sequence[Any]]
"""The name of each axis, with its coordinates, which may be empty."""

CHAINS = 4
_MOST_TERMS = 10**8
_BLOCK_VALUES = 2**18


def inference_data(
    points: Points,
    observed: Mapping[str, Observed],
    labels: Mapping[str, Labels],
    dims: Mapping[str, Dims],
) -> Any:
    """InferenceData with ArviZ 0.x, and a DataTree from 1.0."""
    import arviz as az

    for name in {"chain", "draw"} & {*points, *observed}:
        raise ValueError(
            f"ArviZ keeps the name {name} for a dimension, so no variable can have it; rename it"
        )
    for each in observed.values():
        each.require_unchanged()
    groups = {
        "posterior": {name: _in_chains(values) for name, values in points.items()},
        "observed_data": {name: each.values for name, each in observed.items()},
    }
    terms = len(next(iter(points.values()))) * sum(each.values.size for each in observed.values())
    if terms > _MOST_TERMS:
        warnings.warn(
            f"the log likelihood is left out: the draws times the data make {terms:,} terms, "
            f"and the limit is {_MOST_TERMS:,}. Ask for fewer draws",
            stacklevel=3,
        )
    elif terms:
        groups["log_likelihood"] = {
            name: _in_chains(_pointwise(each, points)) for name, each in observed.items()
        }
    groups = {name: group for name, group in groups.items() if group}
    dims = {
        name: {f"{name}_dim_{axis}": along(labels[name], axis) for axis in range(points[name].ndim - 1)}
        for name in labels.keys() & points.keys()
    } | dict(dims)
    axes = {
        "dims": {name: list(own) for name, own in dims.items()},
        "coords": {
            dim: _index(values) for own in dims.values() for dim, values in own.items() if len(values)
        },
    }
    return az.from_dict(**groups, **axes) if az.__version__.startswith("0.") else az.from_dict(groups, **axes)


def _index(coordinates: Sequence[Any]) -> Any:
    """PyMC holds a MultiIndex as tuples. Each is one label, which NumPy would take for a row."""
    if any(isinstance(each, tuple) for each in coordinates):
        return np.fromiter(coordinates, dtype=object)
    return list(coordinates)


def _in_chains(values: Array) -> Array:
    return values.reshape(CHAINS, -1, *values.shape[1:])


def _pointwise(observed: Observed, points: Points) -> Array:
    log_likelihood = FunctionOfParents(observed.log_likelihood, points)
    step = 1 + _BLOCK_VALUES // (1 + observed.values.size)
    blocks = (
        {name: values[start : start + step] for name, values in points.items()}
        for start in range(0, len(next(iter(points.values()))), step)
    )
    with np.errstate(all="ignore"):
        return np.concatenate([log_likelihood(block) for block in blocks])
