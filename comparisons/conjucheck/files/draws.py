"""Draws in memory as plain arrays, from dicts and from ArviZ data of either generation."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from conjucheck.files.entries import Saved
from conjucheck_arguments import Array


def as_arrays(draws: Any) -> dict[str, Array]:
    """Each variable as an array (chain, draw, ...). Named dimensions are found by name.

    A vector is one chain. Values that are not finite are kept, as they are the judge's to report.
    """
    variables = draws.variables if isinstance(draws, Saved) else _group(draws, "posterior")
    if variables is None:
        if hasattr(draws, "groups") and not getattr(draws, "data_vars", None):
            raise ValueError("draws has no posterior group, so it holds no draws to judge")
        variables = draws
    if hasattr(variables, "data_vars"):
        variables = variables.data_vars
    if not isinstance(variables, Mapping):
        raise ValueError(
            "draws must be {variable: array (chain, draw, ...)} or ArviZ data, "
            f"but it is of type {type(draws).__name__}"
        )
    if not variables:
        raise ValueError("draws holds no variables")
    return {str(name): _array(str(name), values) for name, values in variables.items()}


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


def _array(name: str, values: Any) -> Array:
    if hasattr(values, "dims"):
        values = _chain_and_draw_first(name, values)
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
    if "sample" in values.dims and {"chain", "draw"} <= set(values.coords):
        values = values.unstack("sample")
    if "draw" not in values.dims:
        raise ValueError(
            f"the draws of {name} have no dimension named draw, only {', '.join(map(str, values.dims))}"
        )
    if "chain" not in values.dims:
        values = values.expand_dims("chain")
    return values.transpose("chain", "draw", ...)
