"""Draws in memory as plain arrays, from dicts and from ArviZ data of either generation."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from conjucheck.files.entries import Saved
from conjucheck_arguments import Array

LOG_WEIGHT = ".log_weight"
"""The variable that holds the draws' weights, as R's posterior names it."""

_UNNAMED = re.compile(r".*_dim_(\d+)")
"""What ArviZ and PyMC call a dimension that was given no name."""


def as_arrays(draws: Any, labels: Mapping[str, list[str]] | None = None) -> dict[str, Array]:
    """Each variable as an array (chain, draw, ...). Dimensions are found by name, and entries by `labels`.

    A vector is one chain. Values that are not finite are kept, as they are the judge's to report.
    """
    variables: Any = draws.variables if isinstance(draws, Saved) else _group(draws, "posterior")
    if variables is None:
        if hasattr(draws, "groups") and not getattr(draws, "data_vars", None):
            raise ValueError("draws has no posterior group, so it holds no draws to judge")
        variables = draws
    if hasattr(variables, "dims") and not hasattr(variables, "data_vars") and variables.name is not None:
        variables = {variables.name: variables}
    if hasattr(variables, "data_vars"):
        variables = variables.data_vars
    if not isinstance(variables, Mapping):
        raise ValueError(
            "draws must be {variable: array (chain, draw, ...)} or ArviZ data, "
            f"but it is of type {type(draws).__name__}"
        )
    if not variables:
        raise ValueError("draws holds no variables")
    return {
        str(name): _array(str(name), values, (labels or {}).get(name, []))
        for name, values in variables.items()
    }


def as_log_weights(log_weights: Any, shape: tuple[int, ...]) -> Array:
    """One for each of the draws, whose `shape` is (chain, draw)."""
    wanted = f"log_weights must be real numbers with the draws' shape (chain, draw), which is {shape}"
    try:
        found = _array("log_weights", log_weights, [])
    except ValueError:
        raise ValueError(f"{wanted}. Pad runs of unequal length with -inf") from None
    if found.shape != shape:
        raise ValueError(f"{wanted}, but it has shape {np.shape(log_weights)}")
    return found


def divergences(draws: Any) -> int | None:
    """The number of divergent transitions, where the sampler recorded it."""
    if isinstance(draws, Saved):
        return draws.divergences
    statistics = _group(draws, "sample_stats")
    if statistics is None or "diverging" not in statistics:
        return None
    return int(np.count_nonzero(statistics["diverging"]))


def _group(draws: Any, name: str) -> Any:
    """InferenceData and DataTree both have `groups`, and give each group as an attribute."""
    return getattr(draws, name, None) if hasattr(draws, "groups") else None


def _array(name: str, values: Any, labels: list[str]) -> Array:
    if hasattr(values, "dims"):
        values = _chain_and_draw_first(name, values)
        return in_order(name, _array(name, np.asarray(values), []), _labels_by_axis(values), labels)
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"they are of type {array.dtype}")
        array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"the draws of {name} must be real numbers in a regular array ({error})") from None
    if array.ndim == 0:
        raise ValueError(f"the draws of {name} must be an array (chain, draw, ...), not a single number")
    return array[None] if array.ndim == 1 else array


def _chain_and_draw_first(name: str, values: Any) -> Any:
    if "draw" not in values.dims and "draw" in values.coords and values["draw"].ndim:
        values = _unstacked(values)
    elif "draw" not in values.dims and "sample" in values.dims:
        values = values.rename(sample="draw")
    if "draw" not in values.dims:
        raise ValueError(
            f"the draws of {name} have no dimension named draw, only {', '.join(map(str, values.dims))}"
        )
    if "chain" not in values.dims:
        values = values.expand_dims("chain")
    # Autocorrelation shows only in the order of sampling.
    if "draw" in values.indexes and not values.indexes["draw"].is_monotonic_increasing:
        values = values.sortby("draw") if values.indexes["draw"].is_unique else values
    entries = [dimension for dimension in values.dims if dimension not in ("chain", "draw")]
    if all(_UNNAMED.fullmatch(str(dimension)) for dimension in entries):
        entries.sort()
    return values.transpose("chain", "draw", *entries)


def _unstacked(values: Any) -> Any:
    """Stacked draws in their order of sampling: as chains if those are equally long, or else end to end."""
    (stacked,) = values["draw"].dims
    chain, draw = (
        np.broadcast_to(values.coords.get(key, 0), values["draw"].shape) for key in ("chain", "draw")
    )
    lengths = np.unique(chain, return_counts=True)[1]
    values = values.isel({stacked: np.lexsort((draw, chain))}).transpose(stacked, ...)
    chains = values.data.reshape(1 if np.ptp(lengths) else len(lengths), -1, *values.shape[1:])
    coords = {entry: values[entry].data for entry in values.dims[1:] if entry in values.coords}
    return type(values)(chains, coords, ("chain", "draw", *values.dims[1:]))


def _labels_by_axis(values: Any) -> list[list[str] | None]:
    """An unnamed dimension is counted from 0, and those numbers are no labels."""

    def labels(dimension: Any) -> list[str] | None:
        counted = np.array_equal(values[dimension], np.arange(values.sizes[dimension]))
        unlabelled = dimension not in values.coords or (counted and _UNNAMED.fullmatch(str(dimension)))
        return None if unlabelled else [str(label) for label in values[dimension].data]

    return [labels(dimension) for dimension in values.dims[2:]]


def in_order(name: str, values: Array, theirs: Sequence[list[str] | None], ours: list[str]) -> Array:
    """Draws with each axis of entries in the order of `ours`. An axis that shares no label stays as it is."""
    # Whole numbers from 0 may be places, and share a label by chance.
    places = [str(place) for place in range(len(ours))]
    for axis, labels in enumerate(theirs, start=2):
        if labels and sorted(labels) == sorted(ours):
            values = values.take([labels.index(label) for label in ours], axis=axis)
        elif labels and len(labels) == len(ours) and set(labels) & set(ours) and labels != places:
            raise ValueError(
                f"the draws of {name} have the labels {', '.join(sorted(set(labels) - set(ours)))} "
                f"where the exact answer has {', '.join(sorted(set(ours) - set(labels)))}"
            )
    return values
