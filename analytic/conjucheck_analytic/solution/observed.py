"""The data behind a posterior."""

import zlib
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from conjucheck_arguments import Array


class Observed:
    """An observed variable, with the log likelihood of each of its observations.

    `log_likelihood` names the variables that it needs. It gets arrays whose first axis is the draw, and
    returns one. `reads` lists the other data that it uses, such as predictors. No data is copied.
    """

    def __init__(self, values: ArrayLike, log_likelihood: Callable[..., Array], *reads: Array) -> None:
        self.values, self.log_likelihood = np.asarray(values), log_likelihood
        self._arrays = [np.atleast_1d(array) for array in (self.values, *reads)]
        self._marks = self._spot_checks()

    def _spot_checks(self) -> list[tuple[int, int]]:
        return [fingerprint(array[:: 1 + array.size // 2**16]) for array in self._arrays]

    def require_unchanged(self) -> None:
        if self._spot_checks() != self._marks:
            raise ValueError("the data was changed in place after this solution was found. Solve it again")


def fingerprint(values: ArrayLike) -> tuple[int, int]:
    floats = np.ascontiguousarray(values, dtype=np.float64)
    return floats.size, zlib.crc32(floats.ravel().data)
