"""Columns of a table as the arrays that a closed form takes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from conjucheck.readers.cells import name_key, quoted
from conjucheck.readers.tables import Table, translated
from conjucheck_arguments.matrices import MAX_COLUMNS

_BINARY = dict.fromkeys(["yes", "y", "true", "t", "1"], 1.0) | dict.fromkeys(
    ["no", "n", "false", "f", "0"], 0.0
)


def is_binary(column: pd.Series) -> bool:
    """True of a column that is mostly yes and no, so that one bad cell does not hide it."""
    if column.dtype == np.float64:
        return bool(column.notna().any() and column.dropna().isin([0, 1]).all())
    return bool(2 * _as_binary(column).count() > column.count())


def _as_binary(labels: pd.Series) -> pd.Series:
    return translated(labels, lambda label: _BINARY.get(label.lower()))


def binary(table: Table, name: str) -> pd.Series:
    column = table.frame[name]
    values = column if column.dtype == np.float64 else _as_binary(column)
    table.require(column, values.isin([0, 1]), "0 or 1, yes or no, or true or false")
    return values


def quantity(table: Table, name: str) -> pd.Series:
    """Numbers, or yes and no as 1 and 0."""
    column = table.frame[name]
    words = column.dtype != np.float64 and name not in table.numeric and is_binary(column)
    return binary(table, name) if words else table.numbers(name)


def is_yes_and_no(column: pd.Series) -> bool:
    """Whether every label of a column of text is a word for one of the two."""
    return bool(_as_binary(column).count() == column.count())


def matrix(
    table: Table, names: list[str], indicators: Mapping[str, Mapping[str, pd.Series]] | None = None
) -> pd.DataFrame:
    """A column that has `indicators` is replaced by them."""
    each = [(indicators or {}).get(name) or {name: quantity(table, name)} for name in names]
    columns = {name: values for found in each for name, values in found.items()}
    if len(columns) > MAX_COLUMNS:
        raise ValueError(f"{table.path} gives {len(columns):,} columns, and the limit is {MAX_COLUMNS:,}")
    if len(columns) < sum(map(len, each)):
        raise ValueError(
            f"{table.path} has a column with the name that a category gets, such as a=b; rename it"
        )
    return pd.DataFrame(columns, table.frame.index, copy=False)


def categories(table: Table, name: str, stated: Mapping[str, Any]) -> pd.Series:
    """Labels. Numbers are labels too, unless the prior has an entry for each of 0, 1, 2 and so on."""
    column = table.frame[name]
    sizes = [len(value) for value in stated.values() if np.ndim(value) == 1]
    if sizes and column.dtype == np.float64 and column.isin(range(sizes[0])).all():
        return column
    return _labels(table, name)


def near_twins(frame: pd.DataFrame) -> list[str]:
    """Notes on labels that are probably one category spelt in two ways."""
    notes = []
    for _, column in frame.select_dtypes("category").items():
        if not is_binary(column):
            first: dict[str, str] = {}
            for label in column.cat.categories:
                if (twin := first.setdefault(name_key(label), label)) != label:
                    notes.append(f"{quoted(twin)} and {quoted(label)} are counted as two categories")
    return notes


def _labels(table: Table, name: str) -> pd.Series:
    column = table.frame[name]
    distinct = column.nunique()
    if distinct > MAX_COLUMNS:
        raise ValueError(
            f"{table.path}: column {name!r} has {distinct:,} categories, and the limit is {MAX_COLUMNS:,}"
        )
    if column.dtype == np.float64:
        return column.astype("category").cat.rename_categories(lambda number: str(number).removesuffix(".0"))
    return column.cat.remove_unused_categories()


def counts(table: Table, names: list[str], labelled: bool) -> pd.Series | pd.DataFrame:
    """A count for each label, in the file's order, or a row of counts for each survey."""
    if labelled and len(names) == 1:
        return _labels(table, names[0]).value_counts(sort=False)
    found = matrix(table, names[labelled:])
    for name, column in found.items():
        table.require(table.frame[name], (column >= 0) & (column % 1 == 0), "a count")
    if labelled:
        return found[names[1]].groupby(_labels(table, names[0]).astype(str), sort=False).sum()
    return found if len(names) > 1 else found[names[0]].reset_index(drop=True)
