"""Whether a file of draws stops in the middle of its last row, as that of a run that was killed does."""

from collections.abc import Sequence

from conjucheck.readers.cells import Notation
from conjucheck.readers.layout import SPACES

ROWS_COMPARED = 200


def is_cut_off(lines: Sequence[str], separator: str, notation: Notation) -> bool:
    """`lines` are the last rows. A whole row may lack its line ending too, but is then like the others."""
    if len(lines) < 2 or lines[-1].endswith("\n"):
        return False
    if separator == SPACES:
        lines = [SPACES.join(line.split()) for line in lines]
    *above, last = (line.rpartition(separator)[2].strip().lstrip("-") for line in lines if line.strip())
    if lines[-1].count(separator) < lines[-2].count(separator) or len(last) < min(map(len, above), default=0):
        return True
    sizes = [size for size in map(notation.number, above) if size is not None]
    size = notation.number(last)
    # A cut in or just before an exponent leaves no number, or one that is far too large.
    return bool(sizes) and (
        last.lower().endswith(("e", "e-", "e+")) if size is None else size > 10 * max(sizes) > 0
    )


def cut_off_note(path: object) -> str:
    return f"left out the last row of {path}, which is cut off"
