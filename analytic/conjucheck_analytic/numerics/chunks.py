"""Long computations in pieces, so that their memory does not grow with the number of points."""

from collections.abc import Iterator

CHUNK = 2**19
"""The floats in one array: enough to hide the cost of Python, and few enough for the processor's cache."""


def in_chunks(count: int, width: float) -> Iterator[slice]:
    """Slices that cover `count` points, each of which takes `width` floats."""
    step = max(int(CHUNK // max(width, 1)), 1)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))
