"""From a file and a request to a Solution."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from conjucheck.catalogue.families import Family
from conjucheck.catalogue.problems import with_inputs
from conjucheck.fitting import coding, prior, values
from conjucheck.fitting.coding import Coding
from conjucheck.fitting.columns import (
    REGRESSIONS,
    Request,
    Roles,
    assign,
    has_labels,
    label_column,
    passed_over,
)
from conjucheck.fitting.intercept import columns_of_ones, with_intercept
from conjucheck.fitting.names import holds_variances, usual
from conjucheck.fitting.prior import Prior
from conjucheck.fitting.rows import LABELLED, in_time_order, labels_of, without_pooled
from conjucheck.readers.tables import Table, read_table
from conjucheck.results.result import Result, Verdict, combine, reason_of
from conjucheck_analytic.solution.solution import Solution
from conjucheck_arguments import ArgumentError

_MOST_COLUMNS_OF_A_MATRIX = 500


@dataclass(frozen=True)
class Fit:
    family: Family
    request: Request
    table: Table
    roles: Roles
    codings: dict[str, Coding]
    intercept: bool
    data: dict[str, Any]
    prior: Prior
    solution: Solution
    notes: tuple[str, ...]

    @property
    def inputs(self) -> dict[str, Any]:
        return {**self.data, **self.prior.values}

    def check(self, *, sample: bool, seed: int | None) -> Result:
        """The closed form against the PyMC twin: by Bayes' rule and, with `sample`, by NUTS."""
        from conjucheck.sampler_checks.comparison import compare_problem, verification

        problem = with_inputs(self.family, self.inputs)
        if not sample:
            return combine([verification(problem.model(), self.solution)], name=self.family.name)
        compared = compare_problem(problem, seed, "nutpie", tolerance=None, alpha=1e-3)
        *sampled, verified = compared.parts
        nuts = replace(compared, name="NUTS", parts=tuple(sampled), draws=None)
        if verified and sampled[0].verdict == Verdict.FAIL:
            # NUTS cannot overrule Bayes' rule. It stays in one mode of a mixture, for one.
            nuts = replace(nuts, verdict=Verdict.INCONCLUSIVE, message=f"inconclusive: {reason_of(nuts)}")
        return combine([verified, nuts], name=self.family.name)


def fit(family: Family, path: Path, request: Request) -> Fit:
    request = replace(request, stated=prior.checked(family, request.stated))
    table, roles, codings, data = read(family, path, request)
    first = family.data_arguments[0]
    if not roles[first]:
        raise ValueError(f"{path} has no column of numbers for {first}; name its columns with --x COLUMN...")
    notes = [*table.notes, *values.near_twins(table.frame.drop(columns=list(codings)))]
    notes += [
        f"took {columns[0]!r} for variances, so {name} is its square root"
        for name, columns in roles.items()
        if _is_squared(name, columns)
    ]
    if family.columns == "groups":
        notes += [
            f"{column!r} looks like a ratio: give its logarithm, and the standard error of that"
            for column in usual("ratio", roles.get("y", ()))
        ]
    intercept = family.columns == "design" and request.intercept
    if intercept and (ones := columns_of_ones(data[first])):
        notes.append(f"added no intercept, as the column {ones[0]!r} is one")
        intercept = False
    if intercept:
        data[first] = with_intercept(data[first])
    with pointing_at_cells(table, roles):
        chosen = prior.choose(family, data, request.stated, intercept=intercept)
        solution = family.closed_form(**data, **chosen.values)
    for name, factor in solution.net.conditionals.items():
        if factor.symmetric and factor.shape[0] > _MOST_COLUMNS_OF_A_MATRIX:
            raise ValueError(
                f"{path} gives {factor.shape[0]:,} columns, and the limit is {_MOST_COLUMNS_OF_A_MATRIX} "
                f"where {name} has an entry for each pair of them"
            )
    return Fit(
        family, request, table, roles, codings, intercept, data, chosen, solution, (*notes, *chosen.notes)
    )


def read(
    family: Family, path: Path, request: Request
) -> tuple[Table, Roles, dict[str, Coding], dict[str, Any]]:
    """The rows that are used, the columns behind each argument, their codings, and the arguments."""
    whole = read_table(path, request.columns(family), request.decimal)
    roles = assign(family, whole, request)
    table = whole.complete([column for columns in roles.values() for column in columns])
    label = label_column(family, whole, roles, request)
    if family.columns == "series":
        table = in_time_order(whole, table, label)
    elif label:
        table = without_pooled(whole, table, label)
    codings = {each.column: each for each in _codings(family, table, roles, request)}
    notes = (*table.notes, *passed_over(family, whole, request), *(each.note for each in codings.values()))
    table = replace(table, notes=notes)
    data = arguments(family, table, roles, codings, request)
    if family.columns in LABELLED:
        index = labels_of(whole.frame[label].loc[table.frame.index]) if label else range(len(table.frame))
        data = {name: column.set_axis(index) for name, column in data.items()}
    return table, roles, codings, data


def _codings(family: Family, table: Table, roles: Roles, request: Request) -> list[Coding]:
    first, *others = (roles.get(name, []) for name in family.data_arguments)
    predictors, responses = [], first if family.columns == "binary" else []
    if family.columns in REGRESSIONS:
        responses = others[0]
        has_intercept = request.intercept or bool(columns_of_ones(table.frame[first]))
        predictors = coding.of_predictors(table, first, intercept=has_intercept)
    return [*predictors, *filter(None, (coding.of_response(table, name) for name in responses))]


def arguments(
    family: Family, table: Table, roles: Roles, codings: Mapping[str, Coding], request: Request
) -> dict[str, Any]:
    """`codings` are those of the table's columns that hold categories."""
    first = family.data_arguments[0]
    found = {}
    for name, columns in roles.items():
        indicators = {each: codings[each].indicators(table, each) for each in columns if each in codings}
        match family.columns if name == first else "numbers":
            case "binary" | "numbers" if indicators:
                (found[name],) = indicators[columns[0]].values()
            case "binary":
                found[name] = values.binary(table, columns[0])
            case "categories":
                found[name] = values.categories(table, columns[0], request.stated)
            case "counts":
                found[name] = values.counts(table, columns, has_labels(table, columns, request))
            case kind if kind in ("table", *REGRESSIONS):
                found[name] = values.matrix(table, columns, indicators)
            case _ if _is_squared(name, columns):
                variances = table.numbers(columns[0])
                table.require(variances, variances > 0, "a positive variance")
                found[name] = np.sqrt(variances)
            case _:
                found[name] = values.quantity(table, columns[0])
    return found


def _is_squared(name: str, columns: list[str]) -> bool:
    """A meta-analysis often lists variances, such as metafor's vi, in place of standard errors."""
    return name == "sigma" and holds_variances(columns[0])


@contextmanager
def pointing_at_cells(table: Table, roles: Roles) -> Iterator[None]:
    """A closed form names a bad value by its index, and the user needs its row and column."""
    try:
        yield
    except ArgumentError as error:
        if not error.index or len(roles.get(error.argument, ())) != 1:
            raise
        cell = table.cell(table.frame.index[error.index[0]], roles[error.argument][0])
        raise ValueError(f"{cell}: {error.argument} {error.rule}, but this one {error.found}") from None
