"""What the text of one cell means: a missing value, a number, or a label."""

import re
from collections.abc import Iterable

MISSING = frozenset(
    {"", "NA", "na", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "<NA>", "NULL", "null", "Null"}
)


def _number_pattern(decimal: str, group: str) -> re.Pattern[str]:
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:[{group}'’ \u00a0\u2009\u202f][0-9]{{3}})+"
    return re.compile(rf"[-+−]?(?:(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+−]?[0-9]+)?")


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_NOT_PART_OF_A_FLOAT = re.compile(r"[^-+0-9eE.,]")
OTHER_MARK = {".": ",", ",": "."}


def number(cell: str, decimal: str) -> float | None:
    """The cell's value under this decimal mark, with any grouping of thousands; None if it has none."""
    if not _NUMBER[decimal].fullmatch(cell):
        return None
    bare = _NOT_PART_OF_A_FLOAT.sub("", cell.replace("−", "-"))
    return float(bare.replace(OTHER_MARK[decimal], "").replace(decimal, "."))


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in _NUMBER.values())


def is_ambiguous(cell: str) -> bool:
    """True of 1,234 and 1.234, whose value depends on the decimal mark."""
    return re.fullmatch(r"[-+−]?[1-9][0-9]{0,2}[.,][0-9]{3}", cell) is not None


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that most cells need in order to be numbers; None if no cell tells."""
    votes = sum(bool(_NUMBER["."].fullmatch(cell)) - bool(_NUMBER[","].fullmatch(cell)) for cell in cells)
    return None if votes == 0 else "." if votes > 0 else ","


def name_key(name: str) -> str:
    """Names match whatever their letter case and spacing."""
    return " ".join(name.split()).casefold()


def quoted(cell: object) -> str:
    text = str(cell)
    return repr(text if len(text) <= 60 else text[:57] + "...")
