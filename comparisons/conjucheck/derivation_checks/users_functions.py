"""Calls a user's function at one point, and checks the names and shapes of what it returns."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from conjucheck.factor_graph.density import Point, Variable
from conjucheck.user_code import as_arguments, call
from conjucheck_arguments import Array


@np.errstate(all="ignore")
def called(title: str, function: Callable[..., Any], point: Point, variables: Mapping[str, Variable]) -> Any:
    discrete = [name for name in point if variables[name].discrete]
    return call(title, function, **as_arguments(point, discrete))


def as_shaped(subject: str, value: Any, shape: tuple[int, ...]) -> Array:
    try:
        array = np.asarray(value)
    except ValueError:  # rows of unequal length
        array = np.asarray(None)
    if array.dtype.kind not in "iuf":
        raise ValueError(f"{subject} must be made of real numbers, but it is of type {type(value).__name__}")
    if array.shape != shape:
        raise ValueError(f"{subject} has shape {array.shape}, but it must have shape {shape}")
    return array.astype(float)


def as_point(title: str, returned: Any, variables: Mapping[str, Variable]) -> dict[str, Array]:
    wanted = f"{title} must return a dict with {', '.join(variables)}"
    if not isinstance(returned, Mapping):
        raise ValueError(f"{wanted}, but it returns a {type(returned).__name__}")
    missing = ", ".join(name for name in variables if name not in returned)
    extra = ", ".join(str(name) for name in returned if name not in variables)
    if missing or extra:
        faults = [f"leaves out {missing}"] * bool(missing) + [f"also returns {extra}"] * bool(extra)
        raise ValueError(f"{wanted}, but it {' and '.join(faults)}")
    return {
        name: as_shaped(f"the {name} that {title} returns", returned[name], variable.shape)
        for name, variable in variables.items()
    }
