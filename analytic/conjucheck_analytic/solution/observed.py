"""The data behind a posterior, and exact draws with that data in ArviZ's format."""

import warnings
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from conjucheck_analytic.distributions.base import Labels, along
from conjucheck_analytic.distributions.bayes_net import FunctionOfParents, Points
from conjucheck_analytic.numerics.chunks import in_chunks
from conjucheck_arguments import Array


class Observed:
    """An observed variable, with the log likelihood of each of its observations.

    `log_likelihood` names the variables that it needs. It gets arrays whose first axis is the draw, and
    returns one. `reads` lists the other data that it uses, such as predictors. No data is copied.
    """

    def __init__(self, values: ArrayLike, log_likelihood: Callable[..., Array], *reads: Array) -> None:
        self.values, self.log_likelihood = np.asarray(values), log_likelihood
        self._arrays = [np.atleast_1d(array) for array in (self.values, *reads)]
        self._checksums = self._sampled_checksums()

    def _sampled_checksums(self) -> list[tuple[int, int]]:
        return [fingerprint(array[:: 1 + array.size // 2**16]) for array in self._arrays]

    def require_unchanged(self) -> None:
        if self._sampled_checksums() != self._checksums:
            raise ValueError("the data was changed in place after this solution was found. Solve it again")


def fingerprint(values: ArrayLike) -> tuple[int, int]:
    floats = np.ascontiguousarray(values, dtype=np.float64)
    return floats.size, zlib.crc32(floats.ravel().data)


Dims = Mapping[str, Sequence[Any]]
"""The name of each axis, with its coordinates, which may be empty."""

CHAINS = 4
MOST_TERMS = 10**8
"""Of the pointwise log likelihood, or of a Deterministic's draws, which then take 800 MB."""


def inference_data(
    points: Points,
    observed: Mapping[str, Observed],
    labels: Mapping[str, Labels],
    dims: Mapping[str, Dims],
    deterministics: Points,
    log_prior: Points,
) -> Any:
    """InferenceData with ArviZ 0.x, and a DataTree from 1.0."""
    import arviz as az

    for name in {"chain", "draw"} & {*points, *deterministics, *observed}:
        raise ValueError(
            f"ArviZ keeps the name {name} for a dimension, so no variable can have it; rename it"
        )
    for each in observed.values():
        each.require_unchanged()
    groups = {
        "posterior": {name: _in_chains(values) for name, values in {**points, **deterministics}.items()},
        "observed_data": {name: each.values for name, each in observed.items()},
    }
    terms = len(next(iter(points.values()))) * sum(each.values.size for each in observed.values())
    if terms > MOST_TERMS:
        warnings.warn(
            f"the log likelihood is left out: the draws times the data make {terms:,} terms, "
            f"and the limit is {MOST_TERMS:,}. Ask for fewer draws",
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
    coords = {dim: _index(values) for own in dims.values() for dim, values in own.items() if len(values)}
    is_old = az.__version__.startswith("0.")

    def converted(groups: Mapping[str, Points], dims: Mapping[str, list[str]]) -> Any:
        axes = {"dims": dims, "coords": coords}
        return az.from_dict(**groups, **axes) if is_old else az.from_dict(groups, **axes)

    data = converted(groups, {name: list(own) for name, own in dims.items()})
    if log_prior:
        # A vector's density lacks its last axes. ArviZ allows for that in the log likelihood alone.
        group = converted(
            {"posterior": {name: _in_chains(values) for name, values in log_prior.items()}},
            {name: list(dims.get(name, ()))[: values.ndim - 1] for name, values in log_prior.items()},
        ).posterior
        if is_old:
            data.add_groups(log_prior=group)
        else:
            data["log_prior"] = group.to_dataset()
    return data


def _index(coordinates: Sequence[Any]) -> Any:
    """PyMC holds a MultiIndex as tuples. Each is one label, which NumPy would take for a row."""
    if any(isinstance(each, tuple) for each in coordinates):
        return np.fromiter(coordinates, dtype=object)
    return list(coordinates)


def _in_chains(values: Array) -> Array:
    return values.reshape(CHAINS, -1, *values.shape[1:])


@np.errstate(all="ignore")
def _pointwise(observed: Observed, points: Points) -> Array:
    log_likelihood = FunctionOfParents(observed.log_likelihood, points)
    parts = in_chunks(len(next(iter(points.values()))), observed.values.size)
    return np.concatenate([log_likelihood({name: x[rows] for name, x in points.items()}) for rows in parts])
