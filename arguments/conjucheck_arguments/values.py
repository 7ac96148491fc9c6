"""Checks of single numbers and of vectors of observations."""

from collections.abc import Collection
from difflib import get_close_matches
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


def as_floats(name: str, value: Any) -> Array:
    """Finite float64 numbers of any shape."""
    if value is None:
        raise ValueError(f"{name} must be given, but it is None")
    if np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries; leave the missing values out")
    try:
        if np.asarray(value).dtype.kind in "cmM":
            raise TypeError("complex numbers, dates and durations are not real numbers")
        values = np.asarray(value, dtype=np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must hold real numbers in a regular array ({error})") from None
    require(name, values, np.isfinite(values), "finite")
    return values


def require(name: str, values: Array, holds: Any, what: str) -> None:
    """Refuse `values` unless `holds` is true of all, and point at the first that breaks the rule."""
    if np.all(holds):
        return
    index = np.unravel_index(np.argmin(holds), np.shape(values))
    where = f"{name}[{', '.join(map(str, index))}]" if index else "it"
    found = float(np.asarray(values)[index])
    raise ValueError(f"{name} must be {what}, but {where} is {'NaN' if np.isnan(found) else f'{found:.15g}'}")


def number(name: str, value: Any) -> np.float64:
    values = as_floats(name, value)
    if values.ndim:
        raise ValueError(f"{name} must be a single number, but it has shape {values.shape}")
    return np.float64(values)


def positive(name: str, value: Any) -> np.float64:
    checked = number(name, value)
    require(name, np.asarray(checked), checked > 0, "positive")
    return checked


def non_negative(name: str, value: Any) -> np.float64:
    checked = number(name, value)
    require(name, np.asarray(checked), checked >= 0, "zero or positive")
    return checked


def whole_number(name: str, value: Any, minimum: int = 0) -> int:
    checked = number(name, value)
    holds = checked >= minimum and checked == np.floor(checked)
    require(name, np.asarray(checked), holds, f"a whole number, at least {minimum}")
    return int(value) if isinstance(value, int | np.integer) else int(checked)


def choice(name: str, value: Any, known: Collection[str]) -> str:
    """One of the `known` names; a near miss is suggested."""
    if isinstance(value, str) and value in known:
        return value
    close = get_close_matches(str(value).lower(), list(known), n=1)
    hint = f": did you mean {close[0]!r}?" if close else "."
    raise ValueError(f"unknown {name} {value!r}{hint} The choices are {', '.join(known)}")


def observations(name: str, value: Any) -> Array:
    """A vector, possibly empty. A single number is one observation."""
    values = np.atleast_1d(as_floats(name, value))
    if values.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional, but it has shape {values.shape}")
    return values


def positive_observations(name: str, value: Any) -> Array:
    values = observations(name, value)
    require(name, values, values > 0, "positive")
    return values


def at_least(name: str, value: Any, minimum: float) -> Array:
    values = observations(name, value)
    require(name, values, values >= minimum, f"at least {minimum:.15g}")
    return values


def counts(name: str, value: Any) -> Array:
    values = observations(name, value)
    require_counts(name, values)
    return values


def require_counts(name: str, values: Array) -> None:
    require(name, values, values >= 0, "counts, which are not negative")
    require(name, values, values == np.floor(values), "counts, which are whole numbers")


def binary(name: str, value: Any) -> Array:
    """Zeros and ones, given as numbers, booleans, or the words yes/no and true/false."""
    if getattr(getattr(value, "dtype", None), "kind", "O") in "OU":
        value = np.frompyfunc(_word_as_number, 1, 1)(np.asarray(value, dtype=object))
    values = observations(name, value)
    require(name, values, (values == 0) | (values == 1), "0 or 1")
    return values


def _word_as_number(cell: Any) -> Any:
    words = {"yes": 1, "true": 1, "no": 0, "false": 0}
    return words.get(cell.strip().lower(), cell) if isinstance(cell, str) else cell


def one_each(name: str, value: Any, size: int, of: str) -> Array:
    """A vector of `size` numbers; a single number is repeated."""
    values = as_floats(name, value)
    if values.shape not in ((), (size,)):
        raise ValueError(
            f"{name} must be a single number or one for each of the {size} {of}, "
            f"but it has shape {values.shape}"
        )
    return np.broadcast_to(values, (size,))


def binomial_counts(successes: Any, trials: Any, name: str = "successes") -> tuple[Array, Array]:
    """Two vectors of one length, with no more successes than trials."""
    hits = counts(name, successes)
    tries = as_floats("trials", trials)
    require_counts("trials", tries)
    tries = one_each("trials", tries, len(hits), f"entries of {name}")
    if np.any(hits > tries):
        first = np.argmax(hits > tries)
        raise ValueError(
            f"{name} cannot exceed trials, but entry {first} has {hits[first]:.0f} successes "
            f"in {tries[first]:.0f} trials"
        )
    return hits, tries
