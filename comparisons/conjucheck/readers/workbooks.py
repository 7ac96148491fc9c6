"""A sheet of an xlsx workbook, whose cells know whether they are numbers."""

import re
import warnings
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import pandas as pd

from conjucheck.readers.cells import is_number, name_key
from conjucheck.readers.layout import SAMPLE_ROWS, Layout, find_header
from conjucheck.readers.opening import require_unpacked_within

SUFFIXES = (".xlsx", ".xlsm")
MAX_UNPACKED_BYTES = 300 * 10**6


@dataclass(frozen=True)
class Sheet:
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


def open_sheet(path: Path, wanted: Sequence[str]) -> Sheet:
    """The first sheet with the wanted columns and numbers, of which a cover has none."""
    import openpyxl

    try:
        require_unpacked_within(path, MAX_UNPACKED_BYTES)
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
