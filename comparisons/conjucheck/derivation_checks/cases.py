"""Seeded priors and data sets around one example, on which to try a formula."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import block_diag

_SIZES = (0, 1, 2, 3, 7)
_REACHES = (1, 1, 30)


@dataclass(frozen=True)
class Case:
    n: int | None
    data: tuple[Any, ...]
    inputs: Mapping[str, Any]
    is_resized: bool = False
    """Whether a dimension other than the number of rows differs from the example's."""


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
    yield from _other_lengths(columns, inputs, rng)


def _other_lengths(
    columns: Sequence[np.ndarray], inputs: Mapping[str, Any], rng: np.random.Generator
) -> Iterator[Case]:
    """The example with one dimension less, and one more: 1/D is the same as ½ when D is 2.

    Axes of the same length change together, and so does any whole number that equals it, as it may be D.
    """
    total = len(columns[0]) if columns else None
    shapes = {name: np.shape(value) for name, value in inputs.items() if _is_numeric(value)}
    lengths = {length for column in columns for length in column.shape[1:]}
    lengths |= {length for shape in shapes.values() for length in shape if length != total}
    for old in sorted(lengths - {0}):
        counts = [
            name for name in shapes if isinstance(inputs[name], int | np.integer) and inputs[name] == old
        ]
        for new in filter(None, (old - 1, old + 1)):
            data = tuple(_resized(column, old, new, rng, first_axis=1) for column in columns)
            resized = {
                name: _resized_input(inputs[name], old, new, rng) for name in shapes if old in shapes[name]
            }
            yield Case(total, data, {**inputs, **resized, **dict.fromkeys(counts, new)}, is_resized=True)


def _resized(
    array: np.ndarray, old: int, new: int, rng: np.random.Generator, first_axis: int = 0
) -> np.ndarray:
    """A further column is the last one shuffled, so that it is of the same kind and not collinear."""
    for axis in range(first_axis, array.ndim):
        if array.shape[axis] == old:
            further = rng.permutation(np.take(array, [-1], axis))
            array = np.take(np.concatenate([array, further], axis), range(new), axis)
    return array


def _resized_input(value: Any, old: int, new: int, rng: np.random.Generator) -> Any:
    """A positive definite matrix stays so, and chances still sum to 1."""
    array = np.asarray(value)
    resized = _resized(array, old, new, rng)
    if _is_positive_definite(array):
        resized = block_diag(array, array[-1, -1])[:new, :new]
    elif old > 1 and np.all(array > 0) and np.allclose(array.sum(axis=-1), 1):
        resized = resized / resized.sum(axis=-1, keepdims=True)
    return resized if isinstance(value, np.ndarray) else resized.tolist()


def _is_numeric(value: Any) -> bool:
    if not isinstance(value, int | float | np.number | np.ndarray | list | tuple):
        return False
    return np.asarray(value).dtype.kind in "iuf" and bool(np.size(value))


def _is_positive_definite(array: np.ndarray) -> bool:
    return array.ndim == 2 and np.array_equal(array, array.T) and bool(np.all(np.linalg.eigvalsh(array) > 0))


def _varied(value: Any, reach: float, rng: np.random.Generator) -> Any:
    """A value of the same type that is likely to be allowed too. What is not a number stays as it is."""
    if not _is_numeric(value):
        return value
    varied = np.asarray(_varied_array(np.asarray(value), reach, rng))
    return varied[()] if isinstance(value, np.ndarray | np.number) else varied.tolist()


def _varied_array(array: np.ndarray, reach: float, rng: np.random.Generator) -> np.ndarray:
    """A whole number stays whole, as it may be a count, and a positive one stays positive."""
    steps = rng.uniform(0.2, 1, array.shape)
    if _is_positive_definite(array):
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
