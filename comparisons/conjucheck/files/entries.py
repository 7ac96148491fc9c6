"""Columns such as z.1.2, z[0,1] or pi[Bush], put back together as arrays."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from conjucheck.files.tables import Table
from conjucheck_arguments import Array

DIVERGENT = ("divergent__", "diverging", "divergent")


@dataclass(frozen=True)
class Saved:
    """What one file of draws holds."""

    variables: dict[str, Any]
    """Each as an array (chain, draw, ...), or as xarray's, whose dimensions have names."""
    labels: dict[str, list[str]] = field(default_factory=dict)
    """The names of a variable's entries, where its columns have any."""
    divergences: int | None = None
    notes: tuple[str, ...] = ()
    from_sampler: bool = True
    """False for a table that could as well hold data."""
    unreadable: dict[str, str] = field(default_factory=dict)
    """Why each of the other variables makes no array. That matters only if it is asked for."""


def from_columns(table: Table, names: list[str], rows: np.ndarray) -> Saved:
    """`rows` holds the positions of the table's rows as (chain, draw)."""
    # Values that are not finite are the sampler's fault, so they go on to the judge.
    saved = assemble(table.path, names, lambda name: table.numbers(name, finite=False).to_numpy()[rows])
    flags = [
        table.frame[name].iloc[rows.ravel()].astype(str).str.lower() for name in table.called(*DIVERGENT)
    ]
    return replace(saved, divergences=int(flags[0].isin(["1.0", "true"]).sum()) if flags else None)


def assemble(path: Path, columns: Iterable[str], values_of: Callable[[str], Array]) -> Saved:
    """Variables from columns, whose values are (chain, draw). An entry is placed by its index alone."""
    entries: dict[str, list[tuple[tuple[str, ...], str]]] = defaultdict(list)
    for column in columns:
        name, index = split_name(column)
        entries[name].append((index, column))
    saved = Saved({})
    for name, found in entries.items():
        try:
            places, labels = _places(f"{path}: {name}", [index for index, _ in found])
            values = np.stack([values_of(found[place][1]) for place in places.flat], axis=-1)
        except ValueError as error:
            saved.unreadable[name] = str(error)
            continue
        saved.variables[name] = values.reshape(values.shape[:2] + places.shape)
        if labels:
            saved.labels[name] = labels
    return saved


def split_name(column: str) -> tuple[str, tuple[str, ...]]:
    """A column's variable, and its index in it."""
    if found := re.fullmatch(r"(.+?)\s*\[(.+)\]", column):
        return found[1], tuple(part.strip() for part in re.split(r",|\]\[", found[2]))
    # Stan writes z.1.2, and R's data frames turn z[1,2] into z.1.2. with a last dot.
    if found := re.fullmatch(r"(.+?)((?:\.\.?[0-9]+)+)\.?", column):
        return found[1], tuple(re.findall("[0-9]+", found[2]))
    return column, ()


def _places(variable: str, indices: list[tuple[str, ...]]) -> tuple[np.ndarray, list[str]]:
    """Which of the indices each entry of the array has, and the labels among them."""
    if len(set(map(len, indices))) > 1:
        raise ValueError(f"{variable} has columns that differ in their number of indices")
    parts = list(dict.fromkeys(part for index in indices for part in index))
    labels = [] if all(map(str.isdecimal, parts)) else parts
    # Stan, R and Julia count from 1, and Python from 0.
    first = 0 if labels else min([1, *map(int, parts)])
    position = {part: place if labels else int(part) - first for place, part in enumerate(parts)}
    places = [tuple(position[part] for part in index) for index in indices]
    shape = tuple(max(axis) + 1 for axis in zip(*places, strict=True))
    if len(set(places)) < len(places):
        raise ValueError(f"{variable} has two columns for one entry")
    if math.prod(shape) != len(places):
        raise ValueError(
            f"{variable} has {len(places):,} columns, too few for its indices, which reach {shape}"
        )
    return np.reshape(sorted(range(len(places)), key=places.__getitem__), shape), labels
