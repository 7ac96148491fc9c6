"""One file of saved draws, whatever its format."""

import os
import warnings
import zipfile
import zlib
from collections import deque
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from conjucheck.readers.cells import name_key
from conjucheck.readers.columns import from_columns
from conjucheck.readers.cut_off import ROWS_COMPARED, cut_off_note, is_cut_off
from conjucheck.readers.draws import DIVERGENT, Saved, as_arrays, divergences, weights_in_statistics
from conjucheck.readers.opening import MAX_BYTES, open_text, require_readable, require_unpacked_within
from conjucheck.readers.parsing import Source, open_source
from conjucheck.readers.stan import is_stan, read_stan, require_draws
from conjucheck.readers.tables import Table, listed, table_of

_FORMATS = "ArviZ netCDF (.nc), CmdStan CSV, CODA, plain CSV or .npz"
_OTHER_SUFFIXES = (".json", ".npy", ".pkl", ".pickle", ".rds", ".html", ".py", ".stan")
# The names that ArviZ, R's posterior, CmdStanPy and Turing give to these columns.
_CHAIN = ("chain", ".chain", "chain__")
_DRAW = ("draw", ".iteration", "iteration", "iter__", "iter", ".draw", "draw__")


def read_saved(path: Path, variables: Collection[str] = ()) -> Saved:
    """`variables` are the names that are wanted, which are never taken for a chain's or a draw's number."""
    require_readable(path)
    suffix = path.suffix.lower()
    if suffix in _OTHER_SUFFIXES:
        raise ValueError(f"{path} is not a file of draws; give {_FORMATS}")
    if suffix not in (".npz", ".nc", ".nc4", ".netcdf", ".h5", ".hdf5"):
        return read_stan(path) if suffix != ".xlsx" and is_stan(path) else _read_plain(path, variables)
    require_unpacked_within(path, MAX_BYTES)
    try:
        return _read_npz(path) if suffix == ".npz" else _read_netcdf(path)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _read_netcdf(path: Path) -> Saved:
    # Both generations of ArviZ write the same groups, and xarray reads them without either.
    import xarray

    try:
        with warnings.catch_warnings():
            # HDF5 files that are not netCDF draw a warning, and are refused below.
            warnings.simplefilter("ignore", UserWarning)
            tree = xarray.open_datatree(path, engine="h5netcdf")
    except OSError as error:
        raise ValueError(f"it is not a netCDF-4 file that can be read ({error})") from None
    with tree:
        if "posterior" not in tree.children and "draw" not in tree.dims:
            groups = ", ".join(tree.children) or "none"
            raise ValueError(f"it has no posterior group, so it holds no draws (its groups: {groups})")
        posterior = tree.children.get("posterior", tree).to_dataset()
        if posterior.nbytes > MAX_BYTES:
            raise ValueError(f"it unpacks to more than the limit of {MAX_BYTES / 1e9:g} GB")
        found = {**weights_in_statistics(tree), **posterior}
        numbers = {str(name): values.load() for name, values in found.items() if values.dtype.kind in "biuf"}
        return Saved(numbers, divergences=divergences(tree))


def _read_npz(path: Path) -> Saved:
    try:
        with open(path, "rb") as stream, np.lib.npyio.NpzFile(stream, allow_pickle=False) as archive:
            arrays = {name: np.asarray(values) for name, values in archive.items()}
    except (zipfile.BadZipFile, zlib.error, EOFError, MemoryError) as error:
        raise ValueError(f"it is not an .npz archive that can be read ({error})") from None
    except ValueError as error:
        raise ValueError(f"save plain numbers, as pickled objects are never loaded ({error})") from None
    flags = next((arrays.pop(name) for name in DIVERGENT if name in arrays), None)
    # A seed or a sampler's name may be stored beside the draws.
    numbers = {name: values for name, values in arrays.items() if values.ndim and values.dtype.kind in "biuf"}
    return Saved(as_arrays(numbers), divergences=None if flags is None else int(np.count_nonzero(flags)))


def _read_plain(path: Path, variables: Collection[str]) -> Saved:
    table = _whole_rows(path)
    require_draws(table)
    ours = set(map(name_key, variables))
    chain, draw = (
        next(iter(table.called(*(each for each in names if each not in ours))), None)
        for names in (_CHAIN, _DRAW)
    )
    counters = {*_CHAIN, *_DRAW, *DIVERGENT} - ours
    names = [name for name in table.frame if name_key(name) not in counters]
    if set(names).isdisjoint(table.numeric):
        raise ValueError(
            f"{path} has no column of numbers that could be draws. Its header must have one name for each "
            f"cell of a row, and was read as {listed(list(table.frame))}"
        )
    rows, lengths = _rows_by_chain(table, chain, draw)
    saved = from_columns(table, names, rows)
    return replace(saved, notes=table.notes, lengths=lengths, from_sampler=bool(chain or draw))


def _whole_rows(path: Path) -> Table:
    source = open_source(path, ())
    table = table_of(source)
    with open(path, "rb") as raw:
        raw.seek(-1, os.SEEK_END)
        is_ended = raw.read() in b"\r\n"
    if isinstance(source, Source) and not is_ended:
        with open_text(path) as stream:
            lines = deque(stream, min(ROWS_COMPARED, len(table.frame)))
        if is_cut_off(lines, source.layout.separator, table.notation):
            return replace(table, frame=table.frame.iloc[:-1], notes=(*table.notes, cut_off_note(path)))
    return table


def _rows_by_chain(table: Table, chain: str | None, draw: str | None) -> tuple[np.ndarray, list[int]]:
    """The positions of the rows, chain after chain, in whatever order the file has them; and the lengths."""
    frame = table.frame
    for name in filter(None, (chain, draw)):
        table.require(frame[name], frame[name].notna(), f"a {'chain' if name == chain else 'draw'} number")
    owners = frame[chain].factorize(sort=True)[0] if chain else np.zeros(len(frame), dtype=np.intp)
    steps = table.numbers(draw).to_numpy() if draw else np.arange(len(frame))
    order = np.lexsort((steps, owners))
    repeated = (np.diff(owners[order]) == 0) & (np.diff(steps[order]) == 0)
    if draw and repeated.any():
        raise ValueError(
            f"{table.cell(frame.index[order[1:][repeated][0]], draw)} repeats an earlier number. "
            "Give each draw one row, and say which chain it is from in a column named chain"
        )
    return order, np.bincount(owners).tolist()
