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
    total = len(columns[0]) if columns else 0
    for n in sorted({*_SIZES, total}):
        for reach in (0, *_REACHES):
            rows = rng.choice(total, n, replace=n > total) if total not in (0, n) else np.arange(total)
            changed = {name: _varied(value, reach, rng) if reach else value for name, value in inputs.items()}
            yield Case(n if columns else None, tuple(column[rows] for column in columns), changed)


def _varied(value: Any, reach: float, rng: np.random.Generator) -> Any:
    """A value of the same type that is likely to be allowed too. What is not a number stays as it is."""
    if not isinstance(value, int | float | np.number | np.ndarray | list | tuple):
        return value
    array = np.asarray(value)
    if array.dtype.kind not in "iuf" or not array.size:
        return value
    varied = np.asarray(_varied_array(array, reach, rng))
    return varied[()] if isinstance(value, np.ndarray | np.number) else varied.tolist()


def _varied_array(array: np.ndarray, reach: float, rng: np.random.Generator) -> np.ndarray:
    """A whole number stays whole, as it may be a count, and a positive one stays positive."""
    steps = rng.uniform(0.2, 1, array.shape)
    if array.ndim == 2 and np.array_equal(array, array.T) and np.all(np.linalg.eigvalsh(array) > 0):
        mixing = np.linalg.cholesky(array) @ (np.eye(len(array)) + np.tril(steps))
        return mixing @ mixing.T
    if array.dtype.kind != "f":
        return array + reach * rng.integers(1, 5, array.shape)
    if np.all(array > 0):
        direction = rng.choice([-1, 1]) if reach == 1 else 1
        return _three_digits(array * reach * np.exp(direction * steps))
    return _three_digits(array + 2 * reach * steps * np.maximum(np.abs(array), 1))


def _three_digits(values: np.ndarray) -> np.ndarray:
    """So that a failing case can be worked by hand."""
    return np.vectorize(lambda value: float(f"{value:.3g}"))(values)
