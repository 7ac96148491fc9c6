"""From a text file to its columns, before any cell is judged."""

import csv
import io
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from conjucheck.readers import workbooks
from conjucheck.readers.cells import MISSING, quoted
from conjucheck.readers.layout import SAMPLE_ROWS, SEPARATORS, SPACES, Layout, find_layout
from conjucheck.readers.opening import lines_of, open_text, require_readable

MAX_FILE_COLUMNS = 20_000
_SAMPLE_CHARACTERS = 200_000
_BLOCK_BYTES = 2**18
_OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")
# Before 3.1, pandas reads 17 digits of a number, leading zeros included, unless it is asked for all.
_PANDAS = tuple(map(int, pd.__version__.split(".")[:2]))
_ALL_DIGITS = {"float_precision": "round_trip"} if _PANDAS < (3, 1) else {}


@dataclass(frozen=True)
class Source:
    """A file whose layout is known. Its text can be gone through more than once."""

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
        with _open(self.path, self.text) as stream, warnings.catch_warnings():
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
                    names=range(max(map(len, self.layout.rows[header:]))),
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
        with _open(self.path, self.text) as stream:
            self._skip_header(stream)
            # A lone "" is how a missing value is written in a file of one column.
            blank = self.layout.separator + " \t\n\u00a0" + '"' * (len(self.layout.names) > 1)
            return sum(not line.strip(blank) for line in stream)

    def _skip_header(self, stream: TextIO) -> None:
        list(islice(self._rows(lines_of(stream, self.path)), self.layout.header + 1))

    def _broken_row(self) -> str | None:
        """What is wrong with the first row that does not fit the table, if there is one."""
        layout, is_spaced = self.layout, self.layout.separator == SPACES
        width = max(map(len, layout.rows[layout.header :]))
        number, row = layout.header + 1, [""]
        with _open(self.path, self.text) as stream:
            self._skip_header(stream)
            try:
                # The empty line that is added is the last row, unless an open quote swallows it.
                for row in self._rows(chain(map(str.strip, stream) if is_spaced else stream, ["\n"])):
                    number += 1
                    if len(row) > width:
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


def open_source(path: Path, wanted: Sequence[str]) -> Source | workbooks.Sheet:
    require_readable(path)
    suffix = path.suffix.lower()
    if suffix in _OTHER_SPREADSHEETS:
        raise ValueError(f"{path}: {suffix} files are not read; save it as xlsx or as 'CSV UTF-8'")
    if suffix in workbooks.SUFFIXES:
        return workbooks.open_sheet(path, wanted)
    with open_text(path) as stream:
        return Source(path, find_layout(_first_lines(stream, path), wanted))


def _open(path: Path, text: str | None) -> AbstractContextManager[TextIO]:
    return open_text(path) if text is None else io.StringIO(text, newline=None)


def _has_a_space_below_the_header(path: Path) -> bool:
    with path.open("rb") as file:
        file.readline()
        return any(b" " in block for block in iter(partial(file.read, _BLOCK_BYTES), b""))


def _first_lines(stream: TextIO, path: Path) -> list[str]:
    lines: list[str] = []
    characters = 0
    for line in islice(lines_of(stream, path), SAMPLE_ROWS):
        columns = max(map(line.count, SEPARATORS)) + 1
        if columns > MAX_FILE_COLUMNS:
            raise ValueError(f"{path} has {columns:,} columns, and the limit is {MAX_FILE_COLUMNS:,}")
        lines.append(line)
        characters += len(line)
        if characters > _SAMPLE_CHARACTERS and len(lines) >= 10:
            break
    if not "".join(lines).strip("".join(SEPARATORS) + ' \n"'):
        raise ValueError(f"{path} is empty")
    return lines
