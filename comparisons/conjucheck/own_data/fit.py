"""From a file and a request to a Solution."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from conjucheck.catalogue.records import Family
from conjucheck.catalogue.signatures import data_arguments
from conjucheck.files.tables import Table, read_table
from conjucheck.own_data import prior, values
from conjucheck.own_data.columns import REGRESSIONS, Request, Roles, assign, has_labels
from conjucheck.own_data.prior import Prior
from conjucheck_analytic.solution.solution import Solution

INTERCEPT = "intercept"


@dataclass(frozen=True)
class Fit:
    family: Family
    request: Request
    table: Table
    roles: Roles
    intercept: bool
    data: dict[str, Any]
    prior: Prior
    solution: Solution
    notes: tuple[str, ...]

    @property
    def inputs(self) -> dict[str, Any]:
        return {**self.data, **self.prior.values}


def fit(family: Family, path: Path, request: Request) -> Fit:
    request = replace(request, stated=prior.checked(family, request.stated))
    table = read_table(path, request.columns, request.decimal)
    roles = assign(family, table, request)
    table = table.complete([column for columns in roles.values() for column in columns])
    data = arguments(family, table, roles, request)
    notes = [*table.notes, *values.near_twins(table)]
    intercept = family.columns == "design" and request.intercept
    if intercept:
        first = data_arguments(family)[0]
        design = data[first]
        ones = [name for name, column in design.items() if len(column) > 1 and (column == 1).all()]
        notes += [f"added no intercept, as the column {name!r} is one" for name in ones[:1]]
        intercept = not ones
        if intercept:
            data[first] = with_intercept(design)
    with pointing_at_cells(table, roles):
        chosen = prior.choose(family, data, request.stated, intercept=intercept)
        solution = family.closed_form(**data, **chosen.values)
    return Fit(family, request, table, roles, intercept, data, chosen, solution, (*notes, *chosen.notes))


def arguments(family: Family, table: Table, roles: Roles, request: Request) -> dict[str, Any]:
    first = data_arguments(family)[0]
    found = {}
    for name, columns in roles.items():
        match family.columns if name == first else "numbers":
            case "binary":
                found[name] = values.binary(table, columns[0])
            case "categories":
                found[name] = values.categories(table, columns[0], request.stated)
            case "counts":
                found[name] = values.counts(table, columns, has_labels(table, columns, request))
            case kind if kind in ("table", *REGRESSIONS):
                found[name] = values.matrix(table, columns)
            case _:
                found[name] = values.quantity(table, columns[0])
    return found


def with_intercept(design: pd.DataFrame) -> pd.DataFrame:
    """In one block of memory, which the closed form then reads without a copy."""
    columns = np.stack(
        [np.broadcast_to(1.0, len(design)), *(column.to_numpy() for _, column in design.items())]
    )
    name = f"({INTERCEPT})" if INTERCEPT in design else INTERCEPT
    return pd.DataFrame(columns.T, design.index, [name, *design], copy=False)


@contextmanager
def pointing_at_cells(table: Table, roles: Roles) -> Iterator[None]:
    """A closed form names a bad value by its index, and the user needs its row and column."""
    try:
        yield
    except ValueError as error:
        found = re.match(r"(\w+) .* but (?:\1\[(\d+)(?:, \d+)?\]|entry (\d+)) ", str(error))
        if not found or len(roles.get(found[1], ())) != 1:
            raise
        row = table.frame.index[int(found[2] or found[3])]
        message = (
            f"{found.string[: found.end()].rpartition(' but ')[0]} but this one {found.string[found.end() :]}"
        )
        raise ValueError(f"{table.cell(row, roles[found[1]][0])}: {message}") from None
