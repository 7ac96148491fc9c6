"""A sheet of an xlsx workbook as CSV text, so that one reader serves both."""

import csv
import io
import warnings
import zipfile
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from conjucheck.files.cells import is_number, name_key
from conjucheck.files.opening import require_unpacked_within

SUFFIXES = (".xlsx", ".xlsm")
MAX_UNPACKED_BYTES = 300 * 10**6
_ROWS_SEARCHED = 100


def sheet_as_csv(path: Path, wanted: Sequence[str]) -> tuple[str, list[str]]:
    """The first sheet with the wanted columns and numbers (a cover has none), and a note of the choice."""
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
            text = io.StringIO()
            rows = list(chosen.iter_rows(values_only=True))
            width = max(map(len, rows))
            csv.writer(text, lineterminator="\n").writerows(
                [*row, *[None] * (width - len(row))] if row.count(None) < len(row) else [] for row in rows
            )
    except (zipfile.BadZipFile, KeyError, SyntaxError, EOFError) as error:
        raise ValueError(f"{path} is not an xlsx workbook that can be read ({error})") from None
    return text.getvalue(), [f"read the sheet {chosen.title!r}, of {len(filled)}"] * (len(filled) > 1)


def _first_cells(sheet: Any) -> set[str]:
    # Some programs write a wrong size into the file, which would cut the table short.
    sheet.reset_dimensions()
    rows = islice(sheet.iter_rows(values_only=True), _ROWS_SEARCHED)
    return {name_key(str(cell)) for row in rows for cell in row if cell is not None}
