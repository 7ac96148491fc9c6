"""From a table to the arrays that a closed form takes.

Rows with a missing value are left out, and so is the pooled row of a table of studies. A series is put in the
order of time. Then the columns of each argument become numbers, labels or counts, as the family needs.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from conjucheck.catalogue.families import Family
from conjucheck.catalogue.weak_priors import Inputs
from conjucheck.fitting.coding import (
    Coding,
    code_predictors,
    code_response,
    is_binary,
    quantity,
    zeros_and_ones,
)
from conjucheck.fitting.columns import (
    LABELLED,
    REGRESSIONS,
    Request,
    Roles,
    assign,
    has_labels,
    holds_variances,
    label_column,
    passed_over,
    per_row,
    usual,
)
from conjucheck.readers.cells import as_label, listed, name_key, quoted
from conjucheck.readers.tables import Table, distinct, read_table
from conjucheck_arguments import ArgumentError
from conjucheck_arguments.labels import row_labels
from conjucheck_arguments.matrices import MAX_COLUMNS

_INTERCEPT = "intercept"


@dataclass(frozen=True)
class Dataset:
    """The rows and columns of a table that a family uses."""

    family: Family
    request: Request
    table: Table
    roles: Roles
    codings: Mapping[str, Coding]
    """Of the columns that hold categories."""
    row_names: Sequence[str] | range | None = None
    """Of groups, or of the steps of a series."""

    def arguments(self) -> dict[str, Any]:
        """The data arguments of the closed form, each a Series or a DataFrame."""
        found = {name: self._argument(name) for name in self.roles}
        if self.row_names is None:
            return found
        return {name: column.set_axis(self.row_names) for name, column in found.items()}

    def doubts(self) -> list[str]:
        """Notes on columns that may not mean what they were taken for."""
        notes = _near_twins(self.table.frame.drop(columns=list(self.codings)))
        for name in filter(self._is_squared, self.roles):
            notes.append(f"took {self.roles[name][0]!r} for variances, so {name} is its square root")
        if self.family.columns == "groups":
            for column in usual("ratio", self.roles.get("y", ())):
                notes.append(
                    f"{column!r} looks like a ratio: give its logarithm, and the standard error of that"
                )
        return notes

    def of_new_rows(self, path: Path, new: Inputs) -> "Dataset":
        """The same columns in a file of rows to predict for. `new` holds the predictive's typical inputs."""
        # A count of trials or an exposure may be left out, for the typical one.
        optional = per_row(self.family) | {name for name, value in new.items() if np.ndim(value) == 0}
        columns = {name: [name] for name in new}
        columns |= {name: fitted for name, fitted in self.roles.items() if name in (*new, *optional)}
        if not columns:
            raise ValueError(
                f"--predict needs columns of inputs, and this fit of {self.family.name} has none: "
                "its predictive is the same for every new row. Leave --predict out"
            )
        needed = [column for name in columns if name not in optional for column in columns[name]]
        table = read_table(path, needed, self.request.decimal)
        roles = {}
        for name, wanted in columns.items():
            if found := name in optional and table.called(*wanted, name):
                roles[name] = found
            elif name not in optional or not needed:
                roles[name] = [table.name(column) for column in wanted]
        used = [column for found in roles.values() for column in found]
        if len(set(used)) < len(used):
            raise ValueError(f"{path} must have a column for each of {listed(needed)}, under just that name")
        table = table.complete(used)
        codings = {table.name(name): coding for name, coding in self.codings.items() if name in needed}
        return Dataset(self.family, self.request, table, roles, codings)

    @contextmanager
    def pointing_at_cells(self) -> Iterator[None]:
        """A closed form names a bad value by its index, and the user needs its row and column."""
        try:
            yield
        except ArgumentError as error:
            if not error.index or len(self.roles.get(error.argument, ())) != 1:
                raise
            cell = self.table.cell(self.table.frame.index[error.index[0]], self.roles[error.argument][0])
            raise ValueError(f"{cell}: {error.argument} {error.rule}, but this one {error.found}") from None

    def _argument(self, name: str) -> pd.Series | pd.DataFrame:
        table, columns = self.table, self.roles[name]
        match self.family.columns if name == self.family.data_arguments[0] else "numbers":
            case "table" | "design" | "inputs":
                return self._matrix(columns)
            case "counts":
                return self._counts(columns)
            case "categories":
                return self._categories(columns[0])
            case _ if columns[0] in self.codings:
                (indicator,) = self._numbers(columns[0]).values()
                return indicator
            case "binary":
                return zeros_and_ones(table, columns[0])
            case _ if self._is_squared(name):
                variances = table.numbers(columns[0])
                table.require(variances, variances > 0, "a positive variance")
                return np.sqrt(variances)
        return quantity(table, columns[0])

    def _is_squared(self, name: str) -> bool:
        """A meta-analysis often lists variances, such as metafor's vi, in place of standard errors."""
        return name == "sigma" and holds_variances(self.roles[name][0])

    def _numbers(self, column: str) -> dict[str, pd.Series]:
        """A column as numbers or, if it holds categories, its columns of 0 and 1."""
        if column in self.codings:
            return self.codings[column].indicators(self.table, column)
        return {column: quantity(self.table, column)}

    def _matrix(self, columns: list[str]) -> pd.DataFrame:
        path, each = self.table.path, list(map(self._numbers, columns))
        joined = {name: values for found in each for name, values in found.items()}
        if len(joined) > MAX_COLUMNS:
            raise ValueError(f"{path} gives {len(joined):,} columns, and the limit is {MAX_COLUMNS:,}")
        if len(joined) < sum(map(len, each)):
            raise ValueError(
                f"{path} has a column with the name that a category gets, such as a=b; rename it"
            )
        return pd.DataFrame(joined, self.table.frame.index, copy=False)

    def _categories(self, column: str) -> pd.Series:
        """Labels. Numbers are labels too, unless the prior has an entry for each of 0, 1, 2 and so on."""
        cells = self.table.frame[column]
        sizes = [len(value) for value in self.request.stated.values() if np.ndim(value) == 1]
        if sizes and cells.dtype == np.float64 and cells.isin(range(sizes[0])).all():
            return cells
        return _labels(self.table, column)

    def _counts(self, columns: list[str]) -> pd.Series | pd.DataFrame:
        """A count for each label, in the file's order, or a row of counts for each survey."""
        table, labelled = self.table, has_labels(self.table, columns, self.request)
        if labelled and len(columns) == 1:
            return _labels(table, columns[0]).value_counts(sort=False)
        found = self._matrix(columns[labelled:])
        for name, counts in found.items():
            table.require(table.frame[name], (counts >= 0) & (counts % 1 == 0), "a count")
        if labelled:
            return found[columns[1]].groupby(_labels(table, columns[0]).astype(str), sort=False).sum()
        return found if len(columns) > 1 else found[columns[0]].reset_index(drop=True)


def read_dataset(family: Family, path: Path, request: Request) -> Dataset:
    as_read = read_table(path, request.columns(family), request.decimal)
    roles = assign(family, as_read, request)
    table = as_read.complete([column for columns in roles.values() for column in columns])
    label = label_column(family, as_read, roles, request)
    if family.columns == "series":
        table = _in_time_order(as_read, table, label)
    elif label:
        table = _without_pooled(table, as_read.frame[label])
    codings = _codings(family, table, roles, request)
    table = table.keeping(
        table.frame, *passed_over(family, as_read, request), *(each.note for each in codings)
    )
    row_names: Sequence[str] | range | None = None
    if family.columns in LABELLED:
        row_names = (
            _row_names(as_read.frame[label].loc[table.frame.index]) if label else range(len(table.frame))
        )
    return Dataset(family, request, table, roles, {each.column: each for each in codings}, row_names)


def _codings(family: Family, table: Table, roles: Roles, request: Request) -> list[Coding]:
    first, *others = (roles.get(name, []) for name in family.data_arguments)
    predictors, responses = [], first if family.columns == "binary" else []
    if family.columns in REGRESSIONS:
        responses = others[0]
        has_intercept = request.intercept or bool(columns_of_ones(table.frame[first]))
        predictors = code_predictors(table, first, intercept=has_intercept)
    return [*predictors, *filter(None, (code_response(table, name) for name in responses))]


def _labels(table: Table, name: str) -> pd.Series:
    column = table.frame[name]
    count = column.nunique()
    if count > MAX_COLUMNS:
        raise ValueError(
            f"{table.path}: column {name!r} has {count:,} categories, and the limit is {MAX_COLUMNS:,}"
        )
    if column.dtype == np.float64:
        return column.astype("category").cat.rename_categories(as_label)
    return column.cat.remove_unused_categories()


def _near_twins(frame: pd.DataFrame) -> list[str]:
    """Notes on labels that are probably one category spelt in two ways."""
    notes = []
    for _, column in frame.select_dtypes("category").items():
        if not is_binary(column):
            first: dict[str, str] = {}
            for label in column.cat.categories:
                if (twin := first.setdefault(name_key(label), label)) != label:
                    notes.append(f"{quoted(twin)} and {quoted(label)} are counted as two categories")
    return notes


def _row_names(column: pd.Series) -> list[str]:
    """A different text for each row, which cannot be taken for a position."""
    texts = [f"row {row}" if pd.isna(cell) else as_label(cell) for row, cell in column.items()]
    texts = distinct(texts)
    return texts if row_labels(pd.Series(0, texts)) else [f"{column.name} {text}" for text in texts]


def _without_pooled(used: Table, labels: pd.Series) -> Table:
    """A table of studies often holds their pooled result too, which would count each of them twice."""
    labels = labels.loc[used.frame.index].astype(str)
    pooled = labels[labels.isin(usual("pooled", labels.dropna().unique()))]
    notes = [
        f"left out row {row}, as {text!r} sums up the others; rename it if it is a group"
        for row, text in pooled.items()
    ]
    return used.keeping(used.frame.drop(pooled.index), *notes)


def _in_time_order(as_read: Table, used: Table, time: str | None) -> Table:
    """The rows that are used, earliest first. A series may not lose a step to a missing value."""
    rows, notes = as_read.frame.index, []
    times = None if time is None else _times(as_read.frame[time])
    if times is not None:
        as_read.require(as_read.frame[time], times.notna() & ~times.duplicated(), "a time of its own")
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
            f"{as_read.cell(rows[gap + 1], used.frame.columns[0])} is missing, and a series may have no "
            "gaps. Fill it in, or delete the row to treat its neighbours as one step apart"
        )
    return used.keeping(used.frame.loc[rows[kept]], *notes)


def _times(column: pd.Series) -> pd.Series | None:
    """Numbers or ISO dates. Any other text leaves the rows in the file's order."""
    if column.dtype == np.float64:
        return column
    dates = pd.to_datetime(column.astype(object), format="ISO8601", errors="coerce", utc=True)
    return (dates - dates.min()).dt.total_seconds() if dates.notna().all() else None


def columns_of_ones(design: pd.DataFrame) -> list[str]:
    return list(design.columns[(design == 1).all()]) if len(design) > 1 else []


def with_intercept(design: pd.DataFrame) -> pd.DataFrame:
    """A first column of ones, in one block of memory with the others, so that none is copied again."""
    columns = [np.broadcast_to(1.0, len(design)), *(column.to_numpy() for _, column in design.items())]
    name = f"({_INTERCEPT})" if _INTERCEPT in design else _INTERCEPT
    # NumPy's own memory comes in huge pages, which a virtual machine can take three times as long to supply.
    shape = len(columns), len(design)
    block = np.ndarray(shape, buffer=bytearray(8 * math.prod(shape)))
    return pd.DataFrame(np.stack(columns, out=block).T, design.index, [name, *design], copy=False)
