"""Where the table lies in a text file: its separator and its header, judged from the first lines."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median_high

from conjucheck.files.cells import MISSING, is_number, name_key

Row = list[str]

# On a tie the comma comes last, as it may also be a decimal mark.
SEPARATORS = ("\t", ";", "|", ",")
# A control character that no table holds: the separator of a file with one column.
_ONE_COLUMN = "\x1f"
_REMARKS = ("#", "sep=")


@dataclass(frozen=True)
class Layout:
    separator: str
    rows: list[Row]
    """The first rows of the file, each cell stripped of spaces."""
    header: int
    """The place of the header among `rows`."""

    @cached_property
    def names(self) -> Row:
        # numpy.savetxt writes the header as a comment.
        first, *others = self.rows[self.header] or [""]
        names = [first.removeprefix("# ")]
        for name in others:
            # Not every program puts quotes around a name such as z[1,2].
            if (
                self.separator == ","
                and re.search(r"\w\[[^]]+$", names[-1])
                and re.fullmatch(r"[\w.-]+]?", name)
            ):
                names[-1] += f",{name}"
            else:
                names.append(name)
        return names

    @property
    def body(self) -> list[Row]:
        return [row for row in self.rows[self.header + 1 :] if any(row)]

    @property
    def headless(self) -> bool:
        """Whether data stands where the names should be."""
        return all(is_number(cell) for cell in self.names if cell)


def find_layout(
    lines: Sequence[str], wanted: Sequence[str], separators: Sequence[str] = SEPARATORS
) -> Layout:
    """The reading of `lines` under which most rows are as wide as their header."""
    layouts = [_layout(lines, separator, wanted) for separator in separators]
    if len(layouts) == 1:
        return layouts[0]
    single = _layout(lines, _ONE_COLUMN, wanted)
    numbers_alone = all(is_number(row[0]) or row[0] in MISSING for row in single.body)
    if numbers_alone and not any(separator in single.names[0] for separator in separators):
        return single
    split = [layout for layout in layouts if len(layout.names) > 1 and not _splits_numbers(layout)]
    return max(split, key=_regularity, default=single)


def _splits_numbers(layout: Layout) -> bool:
    """One column of decimal commas looks like two columns with no header."""
    return layout.separator == "," and layout.headless and any(map(any, layout.rows[: layout.header]))


def _layout(lines: Sequence[str], separator: str, wanted: Sequence[str]) -> Layout:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = [[cell.strip() for cell in row] for row in reader]
    return Layout(separator, rows, _header(rows, wanted))


def _regularity(layout: Layout) -> int:
    width = len(layout.names)
    return sum(1 if _extent(row) <= width <= len(row) else -1 for row in layout.body)


def _extent(row: Row) -> int:
    return max((place + 1 for place, cell in enumerate(row) if cell), default=0)


def _header(rows: list[Row], wanted: Sequence[str]) -> int:
    filled = [place for place, row in enumerate(rows) if any(row)]
    if not filled:
        return 0
    keys = set(map(name_key, wanted))
    for place in filled if keys else ():
        if keys <= {name_key(cell.removeprefix("# ")) for cell in rows[place]}:
            return place
    # A title fills one cell or a few. A header fills most, though an index may have no name.
    typical = median_high(sum(map(bool, rows[place])) for place in filled[len(filled) // 2 :])
    wide = [place for place in filled if 2 * _names_held(rows[place], typical) > typical]
    while len(wide) > 2 and _is_title(rows, wide[0], wide[1]):
        wide.pop(0)
    return wide[0]


def _names_held(row: Row, typical: int) -> int:
    over_an_index = not row[0] and len(row) == typical
    return sum(map(bool, row)) + over_an_index


def _is_title(rows: list[Row], first: int, second: int) -> bool:
    """Whether a row as wide as the table is a title all the same, as the next makes a better header."""
    remark = rows[first][0].startswith(_REMARKS)
    if remark and rows[second][0].startswith(_REMARKS):
        return True
    below = [row for row in rows[second + 1 :] if any(row)]
    names = rows[second]
    if any(is_number(cell) for cell in names):
        return False
    columns = [[row[place] for row in below if place < len(row)] for place in range(len(names))]
    if any(name in column for name, column in zip(names, columns, strict=True) if name):
        return False
    over_numbers = [name for name, column in zip(names, columns, strict=True) if any(map(is_number, column))]
    set_apart = second > first + 1
    prose = " " in "".join(rows[first])
    # A row of merged cells, each over a group of columns, is saved with gaps.
    grouping = all(names) and not all(rows[first][1 : len(names)])
    if over_numbers:
        return not MISSING.issuperset(over_numbers) and (remark or set_apart or prose or grouping)
    return remark or (set_apart and prose)
