"""Words as numbers: yes and no as 1 and 0, and categories by treatment coding, as in R's `lm` and `glm`.

The categories are sorted, and the first is the baseline. A predictor gets a column of 0 and 1 for each of the
others. A response of two categories is 1 for the second.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from conjucheck.readers.cells import as_label, listed, name_key, quoted
from conjucheck.readers.tables import Table, translated
from conjucheck_arguments.matrices import MAX_COLUMNS

_YES, _NO = ("yes", "y", "true", "t", "1"), ("no", "n", "false", "f", "0")
_BINARY = dict.fromkeys(_YES, 1.0) | dict.fromkeys(_NO, 0.0)
# Such as 181 mm, $1,200, 5% and 2024-01-31, whose order and distances categories would lose.
_QUANTITY = re.compile(r"[$€£]?\s*[-+−]?[0-9][0-9.,]*\s*(?P<unit>[^0-9]*)|(?:[0-9]+[-/.]){2}[0-9]+.*")


@dataclass(frozen=True)
class Coding:
    """How one column of the file became numbers."""

    column: str
    baseline: str | None
    """The category that is all zeros. Without an intercept, one predictor has none."""
    indicated: Mapping[str, str]
    """Each of the other categories, under the name of the column that is 1 for it."""

    @property
    def note(self) -> str:
        column, baseline, others = quoted(self.column), quoted(self.baseline), listed(self.indicated.values())
        if self.column in self.indicated:
            return f"coded {column} as 1 for {others} and 0 for {baseline}"
        against = f", against the baseline {baseline}" * (self.baseline is not None)
        each = "each of " * (len(self.indicated) > 1)
        return f"coded {column} as a column of 0 and 1 for {each}{others}{against}"

    def indicators(self, table: Table, name: str) -> dict[str, pd.Series]:
        """The columns of 0 and 1 for the column `name`, of the fitted table or of one to predict for."""
        known = [*self.indicated.values(), *filter(None, [self.baseline])]
        places = {name_key(label): float(place) for place, label in enumerate(known)}
        column = table.frame[name]
        codes = translated(column, lambda cell: places.get(name_key(str(cell)), places.get(as_label(cell))))
        table.require(
            column, codes.notna(), f"one of the categories that were fitted: {listed(sorted(known))}"
        )
        return {
            new: (codes == place).astype(np.float64).rename(new) for place, new in enumerate(self.indicated)
        }


def code_predictors(table: Table, names: list[str], *, intercept: bool) -> list[Coding]:
    """Without an intercept, the first predictor's categories take its place, and all get a column."""
    codings: list[Coding] = []
    for name in names:
        if categories := categories_of(table, name):
            _require_few(table, name, categories)
            baseline = categories.pop(0) if intercept or codings else None
            codings.append(Coding(name, baseline, {f"{name}={label}": label for label in categories}))
    return codings


def _require_few(table: Table, name: str, categories: list[str]) -> None:
    where = f"{table.path}: column {quoted(name)}"
    if len(categories) == 1:
        raise ValueError(f"{where} is {quoted(categories[0])} in every row, so it predicts nothing")
    if len(categories) == len(table.frame) > 2:
        raise ValueError(f"{where} has other text in every row, so it holds neither numbers nor categories")
    if len(categories) > MAX_COLUMNS:
        raise ValueError(f"{where} has {len(categories):,} categories, and the limit is {MAX_COLUMNS:,}")


def code_response(table: Table, name: str) -> Coding | None:
    """None for numbers, and for yes and no."""
    categories = categories_of(table, name)
    if len(categories) == 2:
        return Coding(name, categories[0], {name: categories[1]})
    # Among yes and no, another word is a slip, which is named when the column is read.
    if categories and not is_binary(table.frame[name]):
        raise ValueError(
            f"{table.path}: column {quoted(name)} must hold numbers or two categories, but it has "
            f"{len(categories):,} {'categories' if len(categories) > 1 else 'category'}: {listed(categories)}"
        )
    return None


def categories_of(table: Table, name: str) -> list[str]:
    """A column's categories, sorted, whatever their letter case; none if it stands for numbers."""
    column = table.frame[name]
    if column.dtype == np.float64 or name in table.numeric or _as_binary(column).count() == column.count():
        return []
    spelling = {name_key(label): label for label in column.unique()[::-1].dropna()}
    quantities = [found for label in spelling if (found := _QUANTITY.fullmatch(label))]
    if 2 * len(quantities) > len(spelling) and len({each["unit"] for each in quantities}) == 1:
        return []
    return [spelling[key] for key in sorted(spelling)]


def quantity(table: Table, name: str) -> pd.Series:
    """Numbers, or yes and no as 1 and 0."""
    column = table.frame[name]
    words = column.dtype != np.float64 and name not in table.numeric and is_binary(column)
    return zeros_and_ones(table, name) if words else table.numbers(name)


def zeros_and_ones(table: Table, name: str) -> pd.Series:
    column = table.frame[name]
    values = column if column.dtype == np.float64 else _as_binary(column)
    table.require(column, values.isin([0, 1]), "0 or 1, yes or no, or true or false")
    return values


def is_binary(column: pd.Series) -> bool:
    """True of a column that is mostly yes and no, so that one bad cell does not hide it."""
    if column.dtype == np.float64:
        return bool(column.notna().any() and column.dropna().isin([0, 1]).all())
    return bool(2 * _as_binary(column).count() > column.count())


def _as_binary(labels: pd.Series) -> pd.Series:
    return translated(labels, lambda label: _BINARY.get(label.lower()))
