"""Numbers for a message, with enough digits that the reader can check what it says."""

import math
from collections.abc import Callable

import numpy as np


def percent(share: float, more_digits: int = 0) -> str:
    return f"{share:,.{more_digits + (share < 0.095) + (share < 0.0095)}%}"


def _plain(size: float, more_digits: int = 0) -> str:
    return f"{size:,.{more_digits}f}" if 10 <= size <= 1e6 else f"{size:.{2 + more_digits}g}"


def against(size: float, margin: float, text: Callable[[float, int], str] = _plain) -> tuple[str, str]:
    """A size, and the words for its margin, with enough digits to show which is larger."""

    def shown(value: float, more_digits: int) -> float:
        return float(text(value, more_digits).strip("%").replace(",", ""))

    more = next((more for more in range(9) if shown(abs(size), more) > shown(margin, more)), 9)
    return text(abs(size), more), f"Monte Carlo error explains at most {text(margin, more)}"


def rounded_up(value: float, digits: int) -> float:
    places = digits - 1 - math.floor(math.log10(value))
    return round(math.ceil(value * 10.0**places) / 10.0**places, places)


def digits_apart(value: float, other: float) -> int:
    """Enough significant digits to show the difference."""
    with np.errstate(all="ignore"):
        return int(np.clip(np.nan_to_num(np.log10(np.abs(value) / np.abs(other - value))) + 3, 3, 15))
