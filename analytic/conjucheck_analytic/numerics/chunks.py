"""Long computations in pieces, so that their memory does not grow with the number of points."""

from collections.abc import Iterator

CHUNK = 2**19
"""The floats in one array: enough to hide the cost of Python, and few enough for the processor's cache."""
_FEW = 8
"""Wide points still go so many at a time, as a long loop in Python costs as much for one."""


def in_chunks(count: int, width: float, at_least: int = 1) -> Iterator[slice]:
    """Slices that cover `count` points, each of which takes `width` floats."""
    step = max(int(CHUNK // max(width, 1)), min(int(_FEW * CHUNK // max(width, 1)), _FEW), at_least)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def chunks(count: int, cost: float) -> list[slice]:
    """The same for points that take `cost` operations: about 40 for each float, and at least 16 floats."""
    return list(in_chunks(count, max(cost / 40, 16)))
