"""Rows that are more than a sample: groups that have names, and the steps of a series."""

from dataclasses import replace

import numpy as np
import pandas as pd

from conjucheck.fitting.names import usual
from conjucheck.readers.tables import Table, distinct
from conjucheck_arguments.labels import row_labels

LABELLED = ("groups", "series")


def identifiers(kind: str, table: Table, columns: list[str]) -> list[str]:
    """Those of the columns that name or number the rows, the best label first."""
    named, numeric = usual(kind, columns), set(table.numeric)
    others = [
        column
        for column in columns
        if column not in named and _tells_apart(table.frame[column], column in numeric)
    ]
    return sorted([*named, *others], key=lambda column: kind == "groups" and column in numeric)


def best_label(kind: str, table: Table, columns: list[str]) -> str | None:
    found = identifiers(kind, table, columns)
    if kind == "series":
        # A month that stands beside a year is no time by itself, unless the rows run in its order.
        found = [name for name in found if _is_time(table.frame[name].dropna(), is_alone=len(found) == 1)]
    return next(iter(found), None)


def _is_time(column: pd.Series, *, is_alone: bool) -> bool:
    runs = column.is_monotonic_increasing or column.is_monotonic_decreasing
    return column.is_unique and (is_alone or runs or column.dtype != np.float64)


def _tells_apart(column: pd.Series, is_numeric: bool) -> bool:
    if not is_numeric:
        return bool(column.is_unique)
    return column.dtype == np.float64 and len(column) > 2 and bool((np.diff(column) == 1).all())


def labels_of(column: pd.Series) -> list[str]:
    """A different text for each row, which cannot be taken for a position."""
    texts = [f"row {row}" if pd.isna(cell) else str(cell).removesuffix(".0") for row, cell in column.items()]
    texts = distinct(texts)
    return texts if row_labels(pd.Series(0, texts)) else [f"{column.name} {text}" for text in texts]


def without_pooled(whole: Table, used: Table, label: str) -> Table:
    """A table of studies often holds their pooled result too, which would count each of them twice."""
    labels = whole.frame[label].loc[used.frame.index].astype(str)
    pooled = labels[labels.isin(usual("pooled", labels.dropna().unique()))]
    notes = [
        f"left out row {row}, as {text!r} sums up the others; rename it if it is a group"
        for row, text in pooled.items()
    ]
    return replace(used, frame=used.frame.drop(pooled.index), notes=(*used.notes, *notes))


def in_time_order(whole: Table, used: Table, time: str | None) -> Table:
    """The rows that are used, earliest first. A series may not lose a step to a missing value."""
    rows, notes = whole.frame.index, []
    times = None if time is None else _times(whole.frame[time])
    if times is not None:
        whole.require(whole.frame[time], times.notna() & ~times.duplicated(), "a time of its own")
        rows, steps = times.sort_values().index, np.diff(np.sort(times))
        if not rows.is_monotonic_increasing:
            notes.append(f"put the rows in the order of {time!r}")
        if len(steps) and steps.max() > 1.5 * steps.min():
            notes.append(f"the steps of {time!r} are not equal, but each row counts as one step")
    elif time is not None:
        notes.append(f"took the first row for the earliest, as {time!r} holds neither numbers nor ISO dates")
    kept = np.flatnonzero(rows.isin(used.frame.index))
    for gap in kept[:-1][np.diff(kept) > 1][:1]:
        raise ValueError(
            f"{whole.cell(rows[gap + 1], used.frame.columns[0])} is missing, and a series may have no gaps. "
            "Fill it in, or delete the row to treat its neighbours as one step apart"
        )
    return replace(used, frame=used.frame.loc[rows[kept]], notes=(*used.notes, *notes))


def _times(column: pd.Series) -> pd.Series | None:
    """Numbers or ISO dates. Any other text leaves the rows in the file's order."""
    if column.dtype == np.float64:
        return column
    dates = pd.to_datetime(column.astype(object), format="ISO8601", errors="coerce", utc=True)
    return (dates - dates.min()).dt.total_seconds() if dates.notna().all() else None
