"""Which columns of a table are which arguments of a family."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from conjucheck.catalogue.records import Family
from conjucheck.catalogue.signatures import PER_ROW, REQUIRED, data_arguments, defaults
from conjucheck.files.tables import Table, listed
from conjucheck.own_data.values import is_binary

Roles = dict[str, list[str]]
"""The columns that each argument is made from."""

REGRESSIONS = ("design", "inputs")
_COUNT = ("count", "counts", "frequency")


@dataclass(frozen=True)
class Request:
    """What the user said of the columns, and the values that they stated."""

    x: Sequence[str] = ()
    y: str | None = None
    stated: Mapping[str, Any] = field(default_factory=dict)
    intercept: bool = True
    decimal: str | None = None

    @property
    def by_name(self) -> dict[str, str]:
        """`exposure=years` names a column."""
        return {
            name: value for name, value in self.stated.items() if name in PER_ROW and isinstance(value, str)
        }

    @property
    def columns(self) -> list[str]:
        return [*filter(None, [self.y]), *self.x, *self.by_name.values()]


def assign(family: Family, table: Table, request: Request) -> Roles:
    """A matrix may be left with no columns."""
    named = [table.name(column) for column in request.columns]
    for column in named:
        if named.count(column) > 1:
            raise ValueError(f"the column {column!r} is given twice")
    roles: Roles = {name: [table.name(column)] for name, column in request.by_name.items()}
    x = [table.name(column) for column in request.x]
    y = [table.name(request.y)] if request.y else []
    arguments = [name for name in data_arguments(family) if name not in request.stated]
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
            raise ask(table, "the response with --y COLUMN")
        x = x or [column for column in free if column in table.numeric and column not in y]
        return {matrix: x, response: y, **roles}
    if family.columns == "table":
        return {arguments[0]: y + x or table.numeric}
    if family.columns == "counts":
        return {arguments[0]: _count_columns(table, x, y)}
    return {**_one_each(family, table, arguments, y + x, free), **roles}


def _one_each(family: Family, table: Table, arguments: list[str], given: list[str], free: list[str]) -> Roles:
    if len(given) > len(arguments):
        raise ValueError(
            f"{family.name} takes a column for {' and one for '.join(arguments)}, "
            f"but {len(given)} are given: {listed(given)}"
        )
    roles = {name: [column] for name, column in zip(arguments, given, strict=False)}
    needed = [name for name in arguments if defaults(family)[name] is REQUIRED]
    for name in needed:
        if name not in roles and (found := table.called(name)) and found[0] in free:
            roles[name] = found
    lacking = [name for name in needed if name not in roles]
    free = [column for column in free if [column] not in roles.values()]
    candidates = [column for column in free if _suits(family.columns, table, column)] or free
    if lacking and len(candidates) != len(lacking):
        constants = "".join(f", or --prior {name}=NUMBER" for name in lacking if name in PER_ROW)
        what = "the data" if len(needed) == 1 else " and ".join(needed)
        raise ask(table, f"{what} with --x {' '.join(['COLUMN'] * len(needed))}{constants}")
    roles |= {name: [column] for name, column in zip(lacking, candidates, strict=False)}
    return {name: roles[name] for name in arguments if name in roles}


def _suits(kind: str, table: Table, column: str) -> bool:
    if kind == "binary":
        return is_binary(table.frame[column])
    return (column in table.numeric) != (kind == "categories")


def _count_columns(table: Table, x: list[str], y: list[str]) -> list[str]:
    """Labels and then their counts, or a column of counts for each category, or one column alone."""
    numeric = table.numeric
    labels = [column for column in table.frame if column not in numeric]
    how = "the labels and their counts with --x COLUMN --y COLUMN, or a column for each category with --x"
    if not x and not y:
        y = table.called(*_COUNT)
        if not y and len(numeric) > 1 and len(table.frame) > 1:
            raise ask(table, how)
        x = [] if y else numeric or labels
    chosen = x + y
    if len(chosen) == 1 and chosen[0] in numeric:
        others = labels or [column for column in numeric if column not in chosen]
        return [*others, *chosen] if len(others) == 1 else chosen
    if (y and len(x) > 1) or sum(column in labels for column in chosen) > 1:
        raise ask(table, how)
    return sorted(chosen, key=lambda column: column in numeric)


def has_labels(table: Table, columns: list[str], request: Request) -> bool:
    """Whether the first column of a table of counts names the categories, though it may be numbers."""
    counted = request.y or table.called(*_COUNT) == columns[1:] or len(request.x) == 1
    return columns[0] not in table.numeric or (len(columns) == 2 and bool(counted))


def ask(table: Table, what: str) -> ValueError:
    return ValueError(f"name {what}. The columns of {table.path} are {listed(list(table.frame))}")
