"""Parameters of a posterior that keep their extra digits when they are passed on as the next prior.

They behave as ordinary floats and arrays, and also carry what rounding took from a mean, or the triangular
root of a matrix. So updating in batches agrees with one update, even for data far from zero.
"""

from typing import Any

import numpy as np


class CarriedFloat(float):
    rest: Any = 0.0


class CarriedArray(np.ndarray):
    """`labels` name each axis. The exact value was `original + rest`, or for a matrix rootᵀ·root.

    Copies and arithmetic keep all this, and slices do not.
    """

    labels: list[str] | None = None
    original: Any = None
    rest: Any = 0.0
    root: Any = None

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        plain = np.asarray(array)
        alike = plain.shape == self.shape and plain.dtype == self.dtype
        return _with(plain, vars(self)) if alike else plain[()]

    def copy(self, order: Any = "C") -> Any:
        return _with(np.array(self, order=order), vars(self))

    def __copy__(self) -> Any:
        return self.copy()

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy()

    def __reduce__(self) -> Any:
        return _with, (np.asarray(self), vars(self))

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def _with(values: np.ndarray, attributes: dict[str, Any]) -> CarriedArray:
    array = values.view(CarriedArray)
    vars(array).update(attributes)
    return array


def carried(values: Any, labels: list[str] | None = None, *, rest: Any = 0.0, root: Any = None) -> Any:
    if np.ndim(values):
        return _with(np.array(values), dict(labels=labels, original=np.array(values), rest=rest, root=root))
    number = CarriedFloat(values)
    number.rest = float(rest)
    return number


def rest_of(value: Any) -> Any:
    """What rounding took from the value, unless it has been changed since."""
    is_unchanged = isinstance(value, CarriedArray) and np.array_equal(value, value.original)
    return value.rest if is_unchanged or isinstance(value, CarriedFloat) else 0.0


def root_of(matrix: Any) -> Any:
    """The factor of a matrix that has at most been scaled since, or None."""
    if not isinstance(matrix, CarriedArray) or matrix.root is None or not matrix[0, 0] > 0:
        return None
    ratio = matrix[0, 0] / matrix.original[0, 0]
    is_scaled = np.allclose(matrix, ratio * matrix.original, rtol=1e-15, atol=0)
    return np.sqrt(ratio) * matrix.root if is_scaled else None
