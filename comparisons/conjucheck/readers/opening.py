"""Opening a user's file, within the stated limits."""

import csv
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

MAX_BYTES = 2 * 10**9
MAX_LINE = 10**7
"""Characters in one line."""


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


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    try:
        with open(path, encoding="utf-8-sig") as stream:
            yield stream
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8'") from None
    except csv.Error as error:
        raise ValueError(f"{path} is not a table ({error}); look for a quote that is never closed") from None


def lines_of(stream: TextIO, path: Path) -> Iterator[str]:
    """Line by line, leaving the stream where the caller stops."""
    while line := stream.readline(MAX_LINE + 1):
        if len(line) > MAX_LINE:
            raise ValueError(f"{path} has a line of more than {MAX_LINE:,} characters, which is the limit")
        if "\0" in line:
            raise ValueError(f"{path} holds NUL bytes, so it is not UTF-8 text; save it as 'CSV UTF-8'")
        yield line
