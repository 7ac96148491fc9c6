"""CODA files, from JAGS and BUGS. A chain is one column of values, and an index says whose they are."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import reduce
from itertools import islice
from pathlib import Path

import numpy as np

from conjucheck.readers.cells import MISSING, Notation, quoted
from conjucheck.readers.columns import collected
from conjucheck.readers.cut_off import ROWS_COMPARED, cut_off_note, is_cut_off
from conjucheck.readers.draws import Saved
from conjucheck.readers.entries import by_variable, variable_key
from conjucheck.readers.layout import SPACES
from conjucheck.readers.opening import lines_of, open_text, require_readable
from conjucheck_arguments import Array

# R writes 100000 as 1e+05.
_WHOLE = r"([0-9]+(?:\.0+)?|[0-9](?:\.[0-9]+)?[eE]\+[0-9]{2})"
_INDEX_ROW = re.compile(rf"((?![0-9])[\w.]+(?:\[[^]]*])?)\s+{_WHOLE}\s+{_WHOLE}")
_CHAIN_ROW = re.compile(rf"{_WHOLE}\s+\S+")


def paired(paths: Sequence[Path]) -> list[tuple[Path, Path | None]]:
    """Each file of draws, with its index if it is a CODA chain. The half left out is looked for beside it."""
    indices = [path for path in paths if _opens_with(path, _INDEX_ROW)]
    others = [path for path in paths if path not in indices]
    chains = [path for path in others if _opens_with(path, _CHAIN_ROW)]
    if indices and not chains:
        beside = (chain for index in indices for chain in _beside(index, _CHAIN_ROW, "index", "chain files"))
        chains = others = others or list(beside)
    return [(path, _index_of(path, indices) if path in chains else None) for path in others]


def _index_of(chain: Path, indices: list[Path]) -> Path:
    """Of several index files, that in the chain's folder, with the name of its run, and with its number."""
    candidates = indices or _beside(chain, _INDEX_ROW, "chain, or a table with no header", "index file")
    for trait in (lambda file: file.resolve().parent, _run, lambda file: re.findall("[0-9]+", file.stem)):
        candidates = [index for index in candidates if trait(index) == trait(chain)] or candidates
    if len({index.read_bytes() for index in candidates}) > 1:
        raise ValueError(f"the index of {chain} may be {' or '.join(map(str, candidates))}; give only one")
    return candidates[0]


def _opens_with(path: Path, row: re.Pattern[str]) -> bool:
    require_readable(path)
    # Any file may come here, and its own reader has the better words for one that is not text.
    with open(path, encoding="utf-8-sig", errors="replace") as stream:
        lines = list(islice(filter(None, map(_bare, stream.read(1000).splitlines())), 2))
    return bool(lines) and all(map(row.fullmatch, lines))


def _bare(line: str) -> str:
    return line.replace('"', "").strip()


def _run(file: Path) -> str:
    """CODAindex.txt goes with CODAchain1.txt, codaIndex.txt with coda1.txt, and jags.ind with jags.out."""
    return re.sub(r"[-_. ]?(?:index|chain)?[-_. ]?[0-9]*$", "", file.stem.lower())


def _beside(path: Path, row: re.Pattern[str], kind: str, lacking: str) -> list[Path]:
    named_alike = [file for file in path.parent.iterdir() if _run(file) == _run(path) and file.is_file()]
    found = sorted(file for file in named_alike if file.stat().st_size and _opens_with(file, row))
    if not found:
        raise ValueError(f"{path} is a CODA {kind}; give its {lacking} too")
    return found


def read_coda(path: Path, index: Path, wanted: Collection[str]) -> Saved:
    """One chain, at the iterations that all `wanted` variables have: a monitor may have been set late."""
    blocks = _blocks(index)
    iterations, values, notes = _rows(path)
    end = max(block.stop for block in blocks.values())
    if end > len(values) and not notes:
        raise ValueError(
            f"{path} has {len(values):,} rows, and {index} speaks of {end:,}; "
            "the run was cut short, or the index is another run's"
        )
    for name, block in blocks.items():
        if not np.all(np.diff(iterations[block]) > 0):
            raise ValueError(f"{path}: the iterations of {name} do not rise, so {index} is not its index")
    keys, variables = set(map(variable_key, wanted)), by_variable(blocks, wanted)
    needed = [entry.column for name in variables if variable_key(name) in keys for entry in variables[name]]
    needed = needed or list(blocks)
    shared = reduce(np.intersect1d, (iterations[blocks[name]] for name in needed))
    if not len(shared):
        raise ValueError(
            f"{path} has no iteration with all of {', '.join(needed[:20])}, if {index} is its index"
        )
    if not notes and any(len(values[blocks[name]]) > len(shared) for name in needed):
        notes.append(f"took the {len(shared):,} iterations at which all variables were saved")

    def values_of(name: str) -> Array:
        kept = np.isin(iterations[blocks[name]], shared)
        if kept.sum() < len(shared):
            raise ValueError(f"{path}: {name} was saved at other iterations than {needed[0]}")
        return values[blocks[name]][kept][None]

    return replace(collected(blocks, values_of), by_position=True, notes=tuple(notes))


def _blocks(index: Path) -> dict[str, slice]:
    """The rows of a chain that each entry has."""
    blocks = {}
    with open_text(index) as stream:
        for number, line in enumerate(map(_bare, lines_of(stream, index)), start=1):
            found = _INDEX_ROW.fullmatch(line)
            if found and 0 < float(found[2]) <= float(found[3]) and found[1] not in blocks:
                blocks[found[1]] = slice(int(float(found[2])) - 1, int(float(found[3])))
            elif line:
                raise ValueError(
                    f"{index}: row {number} must hold a new name, its first row and its last row"
                )
    return blocks


def _rows(path: Path) -> tuple[Array, Array, list[str]]:
    """The iteration and the value in each row of a chain, and a note if the last row is cut off."""
    with open_text(path) as stream:
        lines = list(lines_of(stream, path))
    is_cut = is_cut_off(lines[-ROWS_COMPARED:], SPACES, Notation(".", "stated"))
    numbers: list[float] = []
    for number, line in enumerate(lines[: len(lines) - is_cut], start=1):
        if cells := _bare(line).split():
            try:
                iteration, value = cells
                numbers += float(iteration), np.nan if value in MISSING else float(value)
            except ValueError:
                wanted = f"{path}: row {number} must hold an iteration and a value"
                raise ValueError(f"{wanted}, but it is {quoted(line.strip())}") from None
    iterations, values = np.reshape(numbers, (-1, 2)).T
    return iterations, values, [cut_off_note(path)] * is_cut
