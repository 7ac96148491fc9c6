"""Columns such as z.1.2, z[0,1] or pi[Bush], put back together as arrays."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from conjucheck_arguments.labels import Axes, are_labels, in_order, split_index

# Stan writes z.1.2, and R's data frames turn z[1,2] into z.1.2. with a last dot.
_INDEX = re.compile(r"\s*\[(?P<brackets>.+)\]|(?P<dots>(?:\.\.?[0-9]+)+)(?P<by_r>\.)?")


@dataclass(frozen=True)
class Entry:
    column: str
    index: str = ""
    """As it would stand in brackets."""
    is_position: bool = False


def variable_key(name: str) -> str:
    """Names match whatever their letter case and spaces."""
    return "".join(name.split()).casefold()


def by_variable(columns: Iterable[str], known: Collection[str]) -> dict[str, list[Entry]]:
    """The columns of each variable. A `known` name is kept whole, though it may end as an index does."""
    keys = set(map(variable_key, known))
    variables = defaultdict(list)
    for column in columns:
        starts = (mark.start() for mark in re.finditer(r"(?<=\S)(?:\s*\[|\.)", column))
        splits = [(column[:start], index) for start in starts if (index := _INDEX.fullmatch(column, start))]
        if not splits or variable_key(column) in keys:
            variables[column].append(Entry(column))
            continue
        name, index = next((split for split in splits[::-1] if variable_key(split[0]) in keys), splits[0])
        text = index["brackets"] or ",".join(re.findall("[0-9]+", index["dots"]))
        variables[name].append(Entry(column, text, bool(index["dots"] and not index["by_r"])))
    return dict(variables)


def arranged(
    name: str, entries: Sequence[Entry], ours: Axes, *, by_position: bool
) -> tuple[np.ndarray, list[str]]:
    """An array of the variable's shape with the column of each entry, and notes on how they were placed.

    On each axis, brackets that hold exactly `ours` are those labels, unless the file counts `by_position`.
    """
    # Without labels to go by, every comma ends an index.
    indices = [
        split_index(each.index, ours if any(ours) else [[]] * len(each.index)) if each.index else []
        for each in entries
    ]
    if len(set(map(len, indices))) > 1:
        raise ValueError(f"{name} has columns that differ in their number of indices")
    if len(set(map(tuple, indices))) < len(indices):
        raise ValueError(f"{name} has two columns for one entry")
    by_position = by_position or all(each.is_position for each in entries)
    axes = [list(dict.fromkeys(parts)) for parts in zip(*indices, strict=True)]
    wanted = ours if len(ours) == len(axes) else [[]] * len(axes)
    theirs: list[list[str]] = []
    notes = []
    for axis, labels in zip(axes, wanted, strict=True):
        counted = _counted(axis)
        # The columns of a matrix may have its axes in the other order, unless they could be positions.
        is_labelled = any(are_labels(axis, each) for each in ([labels] if counted else wanted))
        if counted and (by_position or not is_labelled):
            axis[:] = counted
            theirs.append([])
            continue
        if counted and counted != labels:
            notes.append(
                f"took the numbers in columns such as {entries[0].column} for the model's labels; "
                f"if they are positions, write them as {name}.1"
            )
        elif not is_labelled and all(map(str.isdecimal, axis)):
            raise ValueError(
                f"the columns of {name} are too few for its indices, which reach {max(map(int, axis))}"
                + ", and those are not the model's labels" * bool(labels)
            )
        elif labels and not is_labelled:
            notes.append(f"took the columns of {name} in their order, as their labels are not the model's")
        theirs.append(axis)
    shape = tuple(map(len, axes))
    if math.prod(shape) != len(entries):
        raise ValueError(f"{name} has {len(entries):,} columns, too few for its indices, which reach {shape}")
    places = [{part: place for place, part in enumerate(axis)} for axis in axes]
    columns = np.empty(shape, dtype=object)
    for entry, index in zip(entries, indices, strict=True):
        columns[tuple(at[part] for at, part in zip(places, index, strict=True))] = entry.column
    return in_order(f"the draws of {name}", columns, theirs, wanted), notes


def _counted(axis: Sequence[str]) -> list[str]:
    """The indices in rising order if they count from 1, as in Stan, R and Julia, or from 0; else none."""
    if not all(map(str.isdecimal, axis)):
        return []
    rising = sorted(axis, key=int)
    first = min(int(rising[0]), 1)
    return rising if list(map(int, rising)) == list(range(first, first + len(axis))) else []
