"""Numbers and distributions as short text."""

from typing import Any

import numpy as np

_MOST_NUMBERS = 9


def written(name: str, **parameters: Any) -> str:
    """A distribution as text, such as `Beta(a=751, b=251)`."""
    return f"{name}({', '.join(f'{key}={numbers(value)}' for key, value in parameters.items())})"


def numbers(value: Any) -> str:
    """A number or a small array in full, and a large array by its size."""
    if isinstance(value, str):
        return value
    array = np.asarray(value)
    if array.size > _MOST_NUMBERS:
        return f"[{'×'.join(map(str, array.shape))} numbers]"
    if array.ndim:
        return f"[{', '.join(numbers(part) for part in array)}]"
    return f"{array:.0f}" if 1e6 <= abs(array) < 1e15 else f"{array:.6g}"


def within(value: float, error: float) -> str:
    """Such as `-116.826 ± 0.004`, with no digit past the first of the error."""
    places = max(-int(np.floor(np.log10(error))), 0)
    return f"{value:.{places}f} ± {np.ceil(error * 10**places) / 10**places:.{places}f}"
