"""Which columns of a table are which arguments of a family.

What the user names comes first. A column that is called as an argument is that argument. Any other is taken
only if it leaves no doubt: by a usual name, such as `se` for sigma, or as the only column that suits.
Otherwise the user is asked.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from conjucheck.catalogue.families import PER_ROW, REQUIRED, Family
from conjucheck.fitting.coding import categories_of, is_binary
from conjucheck.readers.cells import listed
from conjucheck.readers.tables import Table

Roles = dict[str, list[str]]
"""The columns that each argument is made from."""

REGRESSIONS = ("design", "inputs")
LABELLED = ("groups", "series")
"""The kinds of table whose rows have names."""

_VARIANCE = "vi|v|(.* )?(var|variance)( .*)?"
_USUAL_NAMES = {
    "y": "yi|te|(.* )?(effects?|estimates?)( .*)?|est|es|smd|md|value|"
    "(log|ln) ?(or|rr|hr|odds ratio|risk ratio)",
    "sigma": f"sei|sete|(.* )?(se|s e|(std?|standard) ?err(or)?s?)( .*)?|{_VARIANCE}",
    "successes": "(.* )?(success(es)?|events?|cases|deaths|hits|responders|positives?)|xi|r|k|y|x",
    "trials": "(.* )?(trials|total|size|attempts|patients|at bats)|ni|n",
    "x": "(.* )?(counts?|events?|cases|deaths|failures|observed)|xi|y",
    "exposure": "(.* )?(exposure|time|years|months|days|hours|population|expected)|ti|t",
    "groups": "(study|trial|school|hospital|site|centre|center|group|unit)( (name|label|id|no|number))?|"
    "studlab|slab|name|label|authors?|id|index|year",
    "series": "date|year|time|period|quarter|month|week|day|t",
    # What a table of studies also holds, and must not be taken for an estimate or its error.
    "beside": "(.* )?(n|ni|sample size|patients|events|total|weights?|ci|lower|upper|low|high|lb|ub|p|pval|"
    "p value)( .*)?",
    "ratio": "or|rr|hr|(odds|risk|hazard|rate) ratio|relative risk",
    "pooled": "(overall|pooled|summary|(sub ?)?total)( (effect|estimate|95 ci))?|"
    "(re|fe) model|(random|fixed|common) effects?( model)?",
}
_COUNT = ("count", "counts", "frequency")
_STANDARD_ERROR = (
    ". sigma is each estimate's standard error: (upper − lower) / 3.92 for a 95% interval, "
    "or sd / √n for a mean"
)


@dataclass(frozen=True)
class Request:
    """What the user said of the columns, and the values that they stated."""

    x: Sequence[str] = ()
    y: str | None = None
    stated: Mapping[str, Any] = field(default_factory=dict)
    intercept: bool = True
    decimal: str | None = None
    label: str | None = None

    def by_name(self, family: Family) -> dict[str, str]:
        """The columns that are given as arguments, as in `--prior exposure=years`."""
        names = per_row(family)
        return {
            name: value for name, value in self.stated.items() if name in names and isinstance(value, str)
        }

    def columns(self, family: Family) -> list[str]:
        return [*filter(None, [self.y, self.label]), *self.x, *self.by_name(family).values()]


def per_row(family: Family) -> set[str]:
    """The arguments that may be a column, or one number for all rows."""
    return {*PER_ROW, *(() if family.columns in REGRESSIONS else family.data_arguments[1:])}


def assign(family: Family, table: Table, request: Request) -> Roles:
    """The columns of each argument that comes from the table. A regression's matrix may get none."""
    named = Counter(table.name(column) for column in request.columns(family))
    for column, count in named.items():
        if count > 1:
            raise ValueError(f"the column {column!r} is given twice")
    roles: Roles = {name: [table.name(column)] for name, column in request.by_name(family).items()}
    x = [table.name(column) for column in request.x]
    y = [table.name(request.y)] if request.y else []
    arguments = [name for name in family.data_arguments if name not in request.stated]
    # A column called trials or exposure is that argument, unless it was given another part.
    for name in arguments:
        if name in PER_ROW and (found := table.called(name)) and found[0] not in named:
            roles[name] = found
    free = [column for column in table.frame if [column] not in roles.values() and column not in named]
    arguments = [name for name in arguments if name not in roles]
    if family.columns in REGRESSIONS:
        matrix, response = arguments[:2]
        y = y or table.called(response)
        if not y or y[0] in x:
            raise _asking(table, "the response with --y COLUMN")
        inputs = set(table.numeric).difference(y)
        x = x or [column for column in free if column in inputs]
        return {matrix: x, response: y, **roles}
    if family.columns == "table":
        return {arguments[0]: y + x or table.numeric}
    if family.columns == "counts":
        return {arguments[0]: _count_columns(table, x, y)}
    return {**_one_each(family, table, arguments, y + x, free), **roles}


def _one_each(family: Family, table: Table, arguments: list[str], given: list[str], free: list[str]) -> Roles:
    """One column for each argument: those `given`, in order, and then the `free` ones that leave no doubt."""
    if len(given) > len(arguments):
        raise ValueError(
            f"{family.name} takes a column for {' and one for '.join(arguments)}, "
            f"but {len(given)} are given: {listed(given)}"
        )
    roles = {name: [column] for name, column in zip(arguments, given, strict=False)}
    needed = [name for name in arguments if family.defaults[name] is REQUIRED]
    for name in needed:
        if name not in roles and (found := table.called(name)) and found[0] in free:
            roles[name] = found
    lacking = [name for name in needed if name not in roles]
    free = [column for column in free if [column] not in roles.values()]
    candidates = _suiting(family.columns, table, free) or free
    if family.columns in LABELLED:
        roles |= _by_usual_names(lacking, candidates)
        lacking = [name for name in lacking if name not in roles]
        others = _identifiers(family.columns, table, candidates)
        beside = usual("beside", candidates) if "sigma" in needed else []
        # Next to a sample size or an interval, what is left is as likely an sd or a count as an error.
        others += candidates if beside and "sigma" in lacking else beside
        candidates = [
            column for column in candidates if [column] not in roles.values() and column not in others
        ]
    if lacking and len(candidates) != len(lacking):
        constants = "".join(f", or --prior {name}=NUMBER" for name in lacking if name in per_row(family))
        what = "the data" if len(needed) == 1 else " and ".join(needed)
        hint = _STANDARD_ERROR if "sigma" in lacking else ""
        raise _asking(table, f"{what} with --x {' '.join(['COLUMN'] * len(needed))}{constants}{hint}")
    roles |= {name: [column] for name, column in zip(lacking, candidates, strict=False)}
    return {name: roles[name] for name in arguments if name in roles}


def _suiting(kind: str, table: Table, columns: list[str]) -> list[str]:
    if kind == "binary":
        yes_and_no = [column for column in columns if is_binary(table.frame[column])]
        return yes_and_no or [column for column in columns if len(categories_of(table, column)) == 2]
    numeric = set(table.numeric)
    return [column for column in columns if (column in numeric) != (kind == "categories")]


def _by_usual_names(arguments: list[str], columns: list[str]) -> Roles:
    """Only a name that leaves no doubt counts. The last argument chooses first, as effect_se is no effect."""
    roles: Roles = {}
    for name in reversed(arguments):
        found = usual(name, columns)
        best = [column for column in found if not holds_variances(column)] or found
        if len(best) == 1:
            roles[name] = best
            columns = [column for column in columns if column not in found]
    return roles


def _count_columns(table: Table, x: list[str], y: list[str]) -> list[str]:
    """Labels and then their counts, or a column of counts for each category, or one column alone."""
    numeric = table.numeric
    labels = list(table.frame.columns.difference(numeric, sort=False))
    how = "the labels and their counts with --x COLUMN --y COLUMN, or a column for each category with --x"
    if not x and not y:
        y = table.called(*_COUNT)
        if not y and len(numeric) > 1 and len(table.frame) > 1:
            raise _asking(table, how)
        x = [] if y else numeric or labels
    chosen = x + y
    if len(chosen) == 1 and chosen[0] in numeric:
        others = labels or [column for column in numeric if column not in chosen]
        return [*others, *chosen] if len(others) == 1 else chosen
    if (y and len(x) > 1) or sum(column in labels for column in chosen) > 1:
        raise _asking(table, how)
    return sorted(chosen, key=lambda column: column in numeric)


def has_labels(table: Table, columns: list[str], request: Request) -> bool:
    """Whether the first column of a table of counts names the categories, though it may be numbers."""
    counted = request.y or table.called(*_COUNT) == columns[1:] or len(request.x) == 1
    return columns[0] not in table.numeric or (len(columns) == 2 and bool(counted))


def _asking(table: Table, what: str) -> ValueError:
    empty = list(table.frame.columns[table.frame.isna().all()])
    unfilled = f"; every cell of {listed(empty)} is empty" if empty else ""
    return ValueError(f"name {what}. The columns of {table.path} are {listed(table.frame)}{unfilled}")


def passed_over(family: Family, table: Table, request: Request) -> list[str]:
    """Notes on the text that is left out where every column of numbers is taken, such as "181 mm"."""
    if request.x or family.columns not in ("table", *REGRESSIONS):
        return []
    used = {*table.numeric, *map(table.name, request.columns(family)), *table.called("y")}
    texts = [column for column in table.frame if column not in used]
    how = " unless --x names them" * (family.columns in REGRESSIONS)
    return [f"left out {listed(texts)}, as only columns of numbers are taken{how}"] * bool(texts)


def label_column(family: Family, table: Table, roles: Roles, request: Request) -> str | None:
    """The column that names the groups, or holds the times of a series."""
    if family.columns not in LABELLED:
        if request.label:
            raise ValueError(f"--label names groups or times, and the rows of {family.name} are neither")
        return None
    if request.label:
        return table.name(request.label)
    free = [column for column in table.frame if [column] not in roles.values()]
    found = _identifiers(family.columns, table, free)
    if family.columns == "series":
        # A month that stands beside a year is no time by itself, unless the rows run in its order.
        found = [name for name in found if _is_time(table.frame[name].dropna(), is_alone=len(found) == 1)]
    return next(iter(found), None)


def _identifiers(kind: str, table: Table, columns: list[str]) -> list[str]:
    """Those of the columns that name or number the rows, the best label first."""
    named, numeric = usual(kind, columns), set(table.numeric)
    others = [
        column
        for column in columns
        if column not in named and _tells_apart(table.frame[column], column in numeric)
    ]
    return sorted([*named, *others], key=lambda column: kind == "groups" and column in numeric)


def _is_time(column: pd.Series, *, is_alone: bool) -> bool:
    runs = column.is_monotonic_increasing or column.is_monotonic_decreasing
    return column.is_unique and (is_alone or runs or column.dtype != np.float64)


def _tells_apart(column: pd.Series, is_numeric: bool) -> bool:
    if not is_numeric:
        return bool(column.is_unique)
    return column.dtype == np.float64 and len(column) > 2 and bool((np.diff(column) == 1).all())


def usual(meaning: str, columns: Iterable[str]) -> list[str]:
    """The columns with a usual name for this argument, or for the labels of this kind of table."""
    return [column for column in columns if re.fullmatch(_USUAL_NAMES.get(meaning, "(?!)"), _words(column))]


def holds_variances(column: str) -> bool:
    return bool(re.fullmatch(_VARIANCE, _words(column)))


def _words(column: str) -> str:
    """Std. Error, std_error and stdError are all "std error"."""
    return " ".join(re.findall("[a-z0-9]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", column).lower()))
