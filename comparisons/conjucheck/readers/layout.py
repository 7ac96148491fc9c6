"""Where the table lies in a text file: its separator and its header, judged from the first lines.

The lines are split by each separator in turn, and the header is looked for in each reading. The reading
under which most rows are as wide as their header wins. Spaces are tried last, as labels hold them too.
"""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median_high

from conjucheck.readers.cells import MISSING, is_number, name_key, unescaped

Row = list[str]

SAMPLE_ROWS = 300
"""The rows from which the layout and the decimal mark are judged."""

# On a tie the comma comes last, as it may also be a decimal mark.
SEPARATORS = ("\t", ";", "|", ",")
SPACES = " "
"""Any run of spaces. Names and labels hold spaces too, so they separate only where nothing else does."""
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
    has_row_names: bool = False
    """Whether the header lacks a cell for the first column, as that of R's write.table does."""

    @cached_property
    def names(self) -> Row:
        # Cobaya and numpy.savetxt write the header as a comment.
        first, *others = self.rows[self.header] or [""]
        names = [first.removeprefix("# ")]
        spare = 1 + len(others) - min(map(len, self.body), default=0)
        for name in others:
            # Not every program puts quotes around a name such as z[1,2] or C(x, Sum).
            if spare > 0 and self.separator in (",", SPACES) and _is_unclosed(names[-1]):
                names[-1] += self.separator + name
                spare -= 1
            else:
                names.append(name)
        return [""] * self.has_row_names + list(map(unescaped, names))

    @cached_property
    def body(self) -> list[Row]:
        return [row for row in self.rows[self.header + 1 :] if any(row)]

    @property
    def width(self) -> int:
        """The cells of the widest row, from the header down."""
        return max(map(len, self.rows[self.header :]))

    @property
    def headless(self) -> bool:
        """Whether data stands where the names should be."""
        return all(is_number(cell) for cell in self.names if cell)

    def holds_numbers(self, place: int) -> bool:
        cells = (row[place] for row in self.body if place < len(row))
        return all(is_number(cell) or cell in MISSING for cell in cells)


def find_layout(lines: Sequence[str], wanted: Sequence[str]) -> Layout:
    """`wanted` holds the names of columns that the user asked for, which show where the header is."""
    single = _layout(lines, _ONE_COLUMN, wanted)
    layouts = [_layout(lines, separator, wanted) for separator in SEPARATORS]
    split = [layout for layout in layouts if len(layout.names) > 1 and not _splits_numbers(layout)]
    if single.holds_numbers(0):
        # A lone column's commas are decimal marks, and its name may hold a separator, as 1|Subject does.
        split = [each for each in split if each.separator in single.names[0] and _regularity(each) > 0]
    best = max(split, key=_regularity, default=None)
    if best and _regularity(best) > 0:
        return best
    spaced = _layout(lines, SPACES, wanted)
    return spaced if _is_spaced(spaced, single, wanted) else best or single


def _layout(lines: Sequence[str], separator: str, wanted: Sequence[str]) -> Layout:
    if separator == SPACES:
        lines = [line.strip().replace("\t", SPACES) for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = [[cell.strip() for cell in row] for row in reader]
    for row in rows if separator == SPACES else ():
        if row[:1] == ["#"]:
            row[:2] = [" ".join(row[:2])]
        elif row and row[0].startswith("#"):
            row[0] = f"# {row[0][1:]}"
    above = _above_row_names(rows, any(line.startswith('"') for line in lines[-1:]))
    return Layout(separator, rows, find_header(rows, wanted) if above is None else above, above is not None)


def _regularity(layout: Layout) -> int:
    """The rows that fit the header, less those that do not. Empty cells may trail."""
    width = len(layout.names)
    return sum(1 if width <= len(row) and not any(row[width:]) else -1 for row in layout.body)


def _is_spaced(spaced: Layout, single: Layout, wanted: Sequence[str]) -> bool:
    """Whether spaces separate columns, and not the words of a label or the thousands of a number."""
    if len(spaced.names) < 2 or _regularity(spaced) <= 0 or _has_all(single.names, wanted):
        return False
    if _has_all(spaced.names, wanted):
        return True
    numeric = sum(map(spaced.holds_numbers, range(len(spaced.names))))
    return not single.holds_numbers(0) and (numeric > 1 or spaced.has_row_names or '"' in single.names[0])


def _splits_numbers(layout: Layout) -> bool:
    """One column of decimal commas looks like two columns with no header."""
    return layout.separator == "," and layout.headless and any(map(any, layout.rows[: layout.header]))


def find_header(rows: list[Row], wanted: Sequence[str]) -> int:
    """The first row that has the wanted names, or else the first wide row that is no title."""
    filled = [place for place, row in enumerate(rows) if any(row)]
    if not filled:
        return 0
    for place in filled:
        if _has_all(rows[place], wanted):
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


def _above_row_names(rows: list[Row], are_quoted: bool) -> int | None:
    """The place of a header that is one cell shorter than every row, each of which has a name of its own."""
    filled = [place for place, row in enumerate(rows) if any(row) and not row[0].startswith(_REMARKS)]
    if len(filled) < 3:
        return None
    header, *body = (rows[place] for place in filled)
    names = [row[0] for row in body]
    is_short = all(header) and {*map(len, body)} == {len(header) + 1} and any(row[-1] for row in body)
    # Below a title comes a header, which holds no numbers.
    is_header = not all(map(is_number, header)) and any(map(is_number, body[0]))
    are_counted = names == [str(row) for row in range(1, len(names) + 1)]
    are_words = len(header) > 1 and not any(map(is_number, names))
    are_names = len(set(names)) == len(names) and (are_quoted or are_counted or are_words)
    return filled[0] if is_short and is_header and are_names else None


def _is_unclosed(name: str) -> bool:
    return name.count("[") > name.count("]") or name.count("(") > name.count(")")


def _has_all(row: Row, wanted: Sequence[str]) -> bool:
    return bool(wanted) and set(map(name_key, wanted)) <= {name_key(cell.removeprefix("# ")) for cell in row}
