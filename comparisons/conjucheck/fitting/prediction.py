"""The predictive of a fit as a table: for one new observation, or for the rows of a second file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from conjucheck.fitting.columns import per_row
from conjucheck.fitting.fit import Fit, arguments, pointing_at_cells
from conjucheck.fitting.intercept import with_intercept
from conjucheck.readers.cells import listed
from conjucheck.readers.tables import read_table
from conjucheck_analytic.numerics.text import numbers


@dataclass(frozen=True)
class PredictiveTable:
    about: str
    table: pd.DataFrame
    """The mean, the sd and any central interval; or each category's probability."""
    notes: tuple[str, ...] = ()


def typical(fit: Fit, level: float) -> PredictiveTable:
    """At the inputs at which the family's predictive is checked."""
    new = fit.family.new_inputs(fit.inputs)
    predictive = fit.solution.predictive(**new)
    if fit.family.columns == "categories":
        chances = predictive.pmf(np.arange(int(predictive.support()[1]) + 1))
        table = pd.DataFrame({"probability": chances})
    else:
        table = _summary(predictive, level)
    constants = "".join(f", {name} = {numbers(value)}" for name, value in new.items() if np.ndim(value) < 2)
    for name, rows in new.items():
        if np.ndim(rows) == 2:
            names = [f"{name} = {numbers(row[fit.intercept :])}" for row in np.asarray(rows)]
            table = table.set_axis(names)
            table = table[~table.index.duplicated()]
            return PredictiveTable(f"a new observation at these inputs{constants}", table)
    return PredictiveTable(f"a new observation{constants}", table.set_axis(_entries(fit, len(table))))


def for_file(fit: Fit, path: Path, level: float) -> PredictiveTable:
    new = fit.family.new_inputs(fit.inputs)
    # A count of trials or an exposure may be left out, for that of the typical predictive.
    optional = per_row(fit.family) | {name for name, value in new.items() if np.ndim(value) == 0}
    columns = {name: [name] for name in new} | {
        name: fit.roles[name] for name in fit.roles.keys() & {*new, *optional}
    }
    if not columns:
        raise ValueError(
            f"--predict needs columns of inputs, and this fit of {fit.family.name} has none: "
            "its predictive is the same for every new row. Leave --predict out"
        )
    needed = [column for name in columns if name not in optional for column in columns[name]]
    table = read_table(path, needed, fit.request.decimal)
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
    codings = {table.name(name): coding for name, coding in fit.codings.items() if name in needed}
    given = arguments(fit.family, table, roles, codings, fit.request)
    for name, value in given.items():
        if value.ndim == 2:
            rows = value.set_axis(fit.data[name].columns[fit.intercept :], axis=1)
            given[name] = with_intercept(rows) if fit.intercept else rows
    constant = {name: value for name, value in new.items() if np.ndim(value) == 0}
    with pointing_at_cells(table, roles):
        if needed:
            summary = _summary(fit.solution.predictive(**{**constant, **given}), level)
        else:
            ((name, column),) = given.items()
            each = {value: _summary(fit.solution.predictive(**{name: value}), level) for value in set(column)}
            summary = pd.concat([each[value] for value in column])
    names = [f"row {row}" for row in table.frame.index]
    notes = tuple(f"{path}: {note}" for note in table.notes)
    return PredictiveTable(f"a new observation for each row of {path}", summary.set_axis(names), notes)


def _summary(predictive: Any, level: float) -> pd.DataFrame:
    columns = {"mean": predictive.mean(), "sd": predictive.std()}
    if hasattr(predictive, "ppf"):
        columns["lower"], columns["upper"] = predictive.interval(level)
    return pd.DataFrame({name: np.ravel(column) for name, column in columns.items()})


def _entries(fit: Fit, count: int) -> list[str]:
    declared = [value.cat.categories.tolist() for value in fit.data.values() if hasattr(value, "cat")]
    fitting = [names for names in [*declared, *fit.solution.labels.values()] if len(names) == count]
    labels = fitting[0] if fitting else range(count)
    return ["new"] if count == 1 else [f"new[{label}]" for label in labels]
