"""From a text file or a workbook to its columns, before any cell is judged.

A `TextFile` and a `Sheet` offer the same: a `layout`, the `texts` that show the decimal mark, `parse` for
the cells below the header, and a count of `empty_rows`. Every file is opened here, within the stated limits.
"""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from conjucheck.readers.cells import MISSING, is_number, name_key, quoted
from conjucheck.readers.layout import SAMPLE_ROWS, SEPARATORS, SPACES, Layout, find_header, find_layout

MAX_BYTES = 2 * 10**9
_MAX_WORKBOOK_BYTES = 300 * 10**6
_MAX_LINE_CHARACTERS = 10**7
_MAX_FILE_COLUMNS = 20_000

_SAMPLE_CHARACTERS = 200_000
"""Of a wide file, fewer rows are enough to show the layout."""
_BLOCK_BYTES = 2**18
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")
# Before 3.1, pandas reads 17 digits of a number, leading zeros included, unless it is asked for all.
_PANDAS = tuple(map(int, pd.__version__.split(".")[:2]))
_ALL_DIGITS = {"float_precision": "round_trip"} if _PANDAS < (3, 1) else {}


def open_source(path: Path, wanted: Sequence[str] = ()) -> "TextFile | Sheet":
    require_readable(path)
    suffix = path.suffix.lower()
    if suffix in _OTHER_SPREADSHEETS:
        raise ValueError(f"{path}: {suffix} files are not read; save it as xlsx or as 'CSV UTF-8'")
    if suffix in WORKBOOK_SUFFIXES:
        return _open_sheet(path, wanted)
    return TextFile(path, find_layout(_first_lines(path), wanted))


@dataclass(frozen=True)
class TextFile:
    """A text file whose layout is known. Its text can be gone through more than once."""

    path: Path
    layout: Layout
    text: str | None = None
    """What is read in place of the file, where that has comments among its rows."""
    notes: Sequence[str] = ()

    def texts(self) -> list[str]:
        """The cells of the first rows."""
        return [cell for row in self.layout.body for cell in row]

    def parse(self, decimal: str) -> pd.DataFrame:
        """Every row below the header. Columns are numbered from 0, and rows as a spreadsheet would."""
        frame = self._read(decimal)
        # Between spaces an empty cell leaves no trace, and the cells after it would move to other columns.
        has_gaps = self.layout.separator == SPACES and frame.iloc[:-1, -1].isna().any()
        if has_gaps and (fault := self._broken_row()):
            raise ValueError(fault)
        # pandas reads true and false as booleans, and a column with one odd cell as a mixture.
        mixed = [
            place
            for place, dtype in frame.dtypes.items()
            if dtype.kind not in "iuf" and pd.api.types.infer_dtype(frame[place]) != "string"
        ]
        if mixed and len(frame):
            frame[mixed] = self._read(decimal, dtype=dict.fromkeys(mixed, str))[mixed]
        return frame.set_axis(frame.index + self.layout.header + 2)

    def _read(self, decimal: str, **options: Any) -> pd.DataFrame:
        header = self.layout.header
        with self._open() as stream, warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            self._skip_header(stream)
            # pandas uses every core, but only on a file that it opens itself.
            is_plain = self.text is None and header == 0 and "\n" not in "".join(self.layout.rows[0])
            by_name = is_plain and stream.newlines in ("\n", "\r\n")
            try:
                return pd.read_csv(
                    self.path.absolute() if by_name else stream,
                    skiprows=int(by_name),
                    compression=None,
                    sep=r"\s+" if self.layout.separator == SPACES else self.layout.separator,
                    decimal=decimal,
                    header=None,
                    names=range(self.layout.width),
                    na_values=MISSING,
                    keep_default_na=False,
                    skip_blank_lines=False,
                    # Skipping spaces makes pandas half as slow again.
                    skipinitialspace=not by_name or _has_a_space_below_the_header(self.path),
                    **_ALL_DIGITS,
                    **options,
                )
            except pd.errors.ParserError as error:
                raise ValueError(self._broken_row() or f"{self.path} is not a table ({error})") from None

    def empty_rows(self) -> int:
        with self._open() as stream:
            self._skip_header(stream)
            # A lone "" is how a missing value is written in a file of one column.
            blank = self.layout.separator + " \t\n\u00a0" + '"' * (len(self.layout.names) > 1)
            return sum(not line.strip(blank) for line in stream)

    def _open(self) -> AbstractContextManager[TextIO]:
        return _open_text(self.path) if self.text is None else io.StringIO(self.text, newline=None)

    def _skip_header(self, stream: TextIO) -> None:
        list(islice(self._rows(_checked_lines(stream, self.path)), self.layout.header + 1))

    def _broken_row(self) -> str | None:
        """What is wrong with the first row that does not fit the table, if there is one."""
        layout, is_spaced = self.layout, self.layout.separator == SPACES
        number, row = layout.header + 1, [""]
        with self._open() as stream:
            self._skip_header(stream)
            try:
                # The empty line that is added is the last row, unless an open quote swallows it.
                for row in self._rows(chain(map(str.strip, stream) if is_spaced else stream, ["\n"])):
                    number += 1
                    if len(row) > layout.width:
                        return too_wide(self.path, layout, number)
                    if is_spaced and 0 < len(row) < len(layout.names):
                        return f"{self.path}: row {number} has too few cells; write NA for a missing value"
            except csv.Error:
                # The quote has swallowed more than a cell may hold.
                number, row = number + 1, [""]
        return f"{self.path}: row {number} opens a quote that is never closed" if row else None

    def _rows(self, lines: Iterable[str]) -> Iterator[list[str]]:
        return csv.reader(lines, delimiter=self.layout.separator, skipinitialspace=True)


def too_wide(path: Path, layout: Layout, row: int, content: str = "") -> str:
    return (
        f"{path}: row {row} has more cells than the header's {len(layout.names)}"
        f"{f' (one is {quoted(content)})' if content else ''}. "
        "Name every column, and put quotes around a cell that holds the separator"
    )


def _first_lines(path: Path) -> list[str]:
    lines: list[str] = []
    characters = 0
    for line in islice(read_lines(path), SAMPLE_ROWS):
        columns = max(map(line.count, SEPARATORS)) + 1
        if columns > _MAX_FILE_COLUMNS:
            raise ValueError(f"{path} has {columns:,} columns, and the limit is {_MAX_FILE_COLUMNS:,}")
        lines.append(line)
        characters += len(line)
        if characters > _SAMPLE_CHARACTERS and len(lines) >= 10:
            break
    if not "".join(lines).strip("".join(SEPARATORS) + ' \n"'):
        raise ValueError(f"{path} is empty")
    return lines


def _has_a_space_below_the_header(path: Path) -> bool:
    with path.open("rb") as file:
        file.readline()
        return any(b" " in block for block in iter(partial(file.read, _BLOCK_BYTES), b""))


@dataclass(frozen=True)
class Sheet:
    """A sheet of an xlsx workbook, whose cells know whether they are numbers."""

    path: Path
    layout: Layout
    notes: list[str]
    cells: pd.DataFrame
    """Those below the header. Columns are numbered from 0, and rows as the spreadsheet does."""

    def texts(self) -> list[str]:
        """The first cells that were typed as text. Only these can have a decimal comma."""
        return [cell for cell in self.cells.iloc[:SAMPLE_ROWS].to_numpy().flat if isinstance(cell, str)]

    def parse(self, decimal: str) -> pd.DataFrame:
        """A column is numbers if all its cells are, and else text."""

        def text(cell: object) -> str:
            if type(cell) is not float:
                return str(cell)
            # With a last zero, 1.234 cannot be taken for a thousand.
            return re.sub(r"\.[0-9]{3}$", r"\g<0>0", str(cell)).replace(".", decimal)

        def column(cells: pd.Series) -> pd.Series:
            is_numeric = set(map(type, cells.dropna())) <= {int, float}
            return cells.astype(float) if is_numeric else cells.map(text, na_action="ignore")

        return pd.DataFrame({place: column(cells) for place, cells in self.cells.items()})

    def empty_rows(self) -> int:
        return int(self.cells.isna().all(axis=1).sum())


def _open_sheet(path: Path, wanted: Sequence[str]) -> Sheet:
    """The first sheet that has the wanted columns and holds numbers, which passes over a cover sheet."""
    import openpyxl

    try:
        require_unpacked_within(path, _MAX_WORKBOOK_BYTES)
        with warnings.catch_warnings(), open(path, "rb") as stream:
            # They are about styles and extensions, which hold no data.
            warnings.simplefilter("ignore", UserWarning)
            sheets = openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets
            filled = {sheet: cells for sheet in sheets if (cells := _first_cells(sheet))}
            if not filled:
                raise ValueError(f"{path} is empty")
            keys = set(map(name_key, wanted))
            chosen = max(
                filled, key=lambda sheet: (keys <= filled[sheet], any(map(is_number, filled[sheet])))
            )
            columns = zip_longest(*chosen.iter_rows(values_only=True))
            cells = pd.DataFrame(dict(enumerate(columns)), dtype=object)
    except (zipfile.BadZipFile, KeyError, SyntaxError, EOFError) as error:
        raise ValueError(f"{path} is not an xlsx workbook that can be read ({error})") from None
    rows = [
        ["" if pd.isna(cell) else str(cell).strip() for cell in row] for row in cells.to_numpy()[:SAMPLE_ROWS]
    ]
    layout = Layout("", rows, find_header(rows, wanted))
    notes = [f"read the sheet {chosen.title!r}, of {len(filled)}"] * (len(filled) > 1)
    return Sheet(path, layout, notes, cells.set_axis(cells.index + 1).iloc[layout.header + 1 :])


def _first_cells(sheet: Any) -> set[str]:
    # Some programs write a wrong size into the file, which would cut the table short.
    sheet.reset_dimensions()
    rows = islice(sheet.iter_rows(values_only=True), SAMPLE_ROWS)
    return {name_key(str(cell)) for row in rows for cell in row if cell is not None}


def require_readable(path: Path) -> None:
    size = path.stat().st_size
    if not path.is_file():
        raise ValueError(f"{path} is not a regular file; give the path of a saved file")
    if size == 0:
        raise ValueError(f"{path} is empty")
    if size > MAX_BYTES:
        raise ValueError(f"{path} has {size / 1e9:.1f} GB, and the limit is {MAX_BYTES / 1e9:g} GB")


def require_unpacked_within(path: Path, limit: int) -> None:
    """A zip archive is judged by what it unpacks to. Any other file is left to its reader."""
    size = 0
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    if size > limit:
        raise ValueError(f"{path} unpacks to {size / 1e6:,.0f} MB, and the limit is {limit / 1e6:,.0f} MB")


def read_lines(path: Path) -> Iterator[str]:
    with _open_text(path) as stream:
        yield from _checked_lines(stream, path)


@contextmanager
def _open_text(path: Path) -> Iterator[TextIO]:
    try:
        with open(path, encoding="utf-8-sig") as stream:
            yield stream
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8'") from None
    except csv.Error as error:
        raise ValueError(f"{path} is not a table ({error}); look for a quote that is never closed") from None


def _checked_lines(stream: TextIO, path: Path) -> Iterator[str]:
    """Line by line, leaving the stream where the caller stops."""
    while line := stream.readline(_MAX_LINE_CHARACTERS + 1):
        if len(line) > _MAX_LINE_CHARACTERS:
            raise ValueError(
                f"{path} has a line of more than {_MAX_LINE_CHARACTERS:,} characters, which is the limit"
            )
        if "\0" in line:
            raise ValueError(f"{path} holds NUL bytes, so it is not UTF-8 text; save it as 'CSV UTF-8'")
        yield line
