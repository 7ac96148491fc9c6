"""The column of ones that a regression gets, and its place in a prior."""

import math
from typing import Any

import numpy as np
import pandas as pd

INTERCEPT = "intercept"


def columns_of_ones(design: pd.DataFrame) -> list[str]:
    return list(design.columns[(design == 1).all()]) if len(design) > 1 else []


def with_intercept(design: pd.DataFrame) -> pd.DataFrame:
    """In one block of memory, which the closed form then reads without a copy."""
    columns = [np.broadcast_to(1.0, len(design)), *(column.to_numpy() for _, column in design.items())]
    name = f"({INTERCEPT})" if INTERCEPT in design else INTERCEPT
    # NumPy's own memory comes in huge pages, which a virtual machine can take three times as long to supply.
    shape = len(columns), len(design)
    block = np.ndarray(shape, buffer=bytearray(8 * math.prod(shape)))
    return pd.DataFrame(np.stack(columns, out=block).T, design.index, [name, *design], copy=False)


def with_free_intercept(value: Any, columns: int) -> Any:
    """An m or a precision for the user's columns alone gains a leading 0. Any other is left as it is."""
    if np.shape(value) not in ((), (columns,), (columns, columns)):
        return value
    return np.pad(value if np.ndim(value) else np.full(columns, value), (1, 0))
