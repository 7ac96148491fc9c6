"""Seeded priors and data sets around one example, on which to try a formula."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

_SIZES = (0, 1, 2, 3, 7)
_REACHES = (1, 1, 30)


@dataclass(frozen=True)
class Case:
    n: int | None
    data: tuple[Any, ...]
    inputs: Mapping[str, Any]


def cases(data: Sequence[Any], inputs: Mapping[str, Any], rng: np.random.Generator) -> Iterator[Case]:
    """The smallest data first. At each size come the example's inputs, two sets near them, and a far one."""
    columns = [np.asarray(column) for column in data]
    if any(column.ndim == 0 for column in columns) or len({len(column) for column in columns}) > 1:
        raise ValueError(
            "data must be arrays with one row for each observation; give other inputs by keyword"
        )
    if columns and not len(columns[0]):
        raise ValueError("data must hold at least one observation, from which to make other data sets")
    total = len(columns[0]) if columns else None
    for n in sorted({*_SIZES, total}) if total else [None] * len(_SIZES):  # type: ignore[type-var]
        for reach in (0, *_REACHES):
            rows = (
                np.arange(n)
                if n == total and total
                else rng.choice(total or 1, n or 0, replace=(n or 0) > (total or 1))
            )
            changed = {name: _varied(value, reach, rng) if reach else value for name, value in inputs.items()}
            yield Case(n, tuple(column[rows] for column in columns), changed)


def _varied(value: Any, reach: float, rng: np.random.Generator) -> Any:
    """A value of the same type that is likely to be allowed too. What is not a number stays as it is.

    A whole number stays whole, as it may be a count, and a positive one stays positive.
    """
    array = (
        np.asarray(value) if isinstance(value, int | float | np.number | np.ndarray | list | tuple) else None
    )
    if array is None or array.dtype.kind not in "iuf" or not array.size:
        return value
    if array.ndim == 2 and np.array_equal(array, array.T) and np.all(np.linalg.eigvalsh(array) > 0):
        mixing = np.linalg.cholesky(array) @ (
            np.eye(len(array)) + np.tril(rng.uniform(0.2, 0.9, array.shape))
        )
        product = mixing @ mixing.T
        varied = (product + product.T) / 2
    elif array.dtype.kind != "f":
        varied = array + reach * rng.integers(1, 5, array.shape)
    elif np.all(array > 0):
        varied = _three_digits(
            array
            * reach
            * np.exp(rng.choice([-1, 1] if reach == 1 else [1]) * rng.uniform(0.2, 1, array.shape))
        )
    else:
        varied = _three_digits(
            array + reach * rng.uniform(0.5, 2, array.shape) * np.maximum(np.abs(array), 1)
        )
    return (
        varied.item()
        if isinstance(value, int | float)
        else varied.tolist()
        if isinstance(value, list | tuple)
        else varied
    )


def _three_digits(values: np.ndarray) -> np.ndarray:
    """So that a failing case can be worked by hand."""
    return np.vectorize(lambda value: float(f"{value:.3g}"))(values)
