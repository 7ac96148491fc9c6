"""Columns such as z.1.2, z[0,1] or pi[Bush], put back together as arrays."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from conjucheck.files.tables import Table
from conjucheck_arguments import Array

DIVERGENT = ("divergent__", "diverging", "divergent")


@dataclass(frozen=True)
class Saved:
    """What one file of draws holds."""

    variables: dict[str, Array]
    """Each as (chain, draw, ...)."""
    labels: dict[str, list[str]] = field(default_factory=dict)
    """The names of a variable's entries, where the file has any."""
    divergences: int | None = None
    notes: tuple[str, ...] = ()
    from_sampler: bool = True
    """False for a table that could as well hold data."""


def from_columns(table: Table, names: list[str], rows: np.ndarray) -> Saved:
    """`rows` holds the positions of rows as (chain, draw). An entry is placed by its index alone."""
    entries: dict[str, dict[tuple[str, ...], Array]] = defaultdict(dict)
    for column in names:
        name, index = _split(column)
        # Values that are not finite are the sampler's fault, so they go on to the judge.
        entries[name][index] = table.numbers(column, finite=False).to_numpy()[rows]
    variables, labels = {}, {}
    for name, found in entries.items():
        if len(set(map(len, found))) > 1:
            raise ValueError(f"{table.path}: the columns of {name} differ in their number of indices")
        if all(part.isdecimal() for index in found for part in index):
            places = np.array([[int(part) for part in index] for index in found], dtype=object)
            # Stan, R and Julia count from 1, and Python from 0.
            places = places - (places.min(initial=1) > 0)
        else:
            labels[name] = list(dict.fromkeys(part for index in found for part in index))
            places = np.array([[labels[name].index(part) for part in index] for index in found], dtype=object)
        variables[name] = _place(f"{table.path}: {name}", places, list(found.values()))
    flags = [
        table.frame[name].iloc[rows.ravel()].astype(str).str.lower() for name in table.called(*DIVERGENT)
    ]
    return Saved(variables, labels, int(flags[0].isin(["1.0", "true"]).sum()) if flags else None)


def _split(column: str) -> tuple[str, tuple[str, ...]]:
    if found := re.fullmatch(r"(.+?)\s*\[(.+)\]", column):
        return found[1], tuple(part.strip() for part in re.split(r",|\]\[", found[2]))
    if found := re.fullmatch(r"(.+?)((?:\.[0-9]+)+)", column):
        return found[1], tuple(found[2][1:].split("."))
    return column, ()


def _place(name: str, places: np.ndarray, columns: list[Array]) -> Array:
    shape = tuple(int(size) + 1 for size in places.max(axis=0))
    if math.prod(shape) != len(columns):
        raise ValueError(f"{name} has {len(columns):,} columns, too few for its indices, which reach {shape}")
    values = np.full((*columns[0].shape, *shape), np.nan)
    for place, column in zip(places, columns, strict=True):
        values[(..., *place)] = column
    return values
