"""The prior of a fit: what the user stated, and the family's weak default for the rest."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from conjucheck.catalogue.families import REQUIRED, Family, is_numeric
from conjucheck.catalogue.weak_priors import Inputs
from conjucheck.fitting.columns import REGRESSIONS, per_row
from conjucheck.fitting.intercept import with_free_intercept
from conjucheck.readers.cells import name_key
from conjucheck_arguments import ArgumentError, aligned, as_floats, choice

_ROWS_FOR_UNITS = 200_000


@dataclass(frozen=True)
class Prior:
    values: dict[str, Any]
    """The prior's arguments and the known constants, as the closed form gets them."""
    defaulted: list[str]
    notes: list[str]


def checked(family: Family, stated: Mapping[str, Any]) -> dict[str, Any]:
    """Numbers as arrays. A word must be a choice of the family's, or the name of a column."""
    observed = set(family.data_arguments).difference(per_row(family))
    known = {name: default for name, default in family.defaults.items() if name not in observed}
    values = {}
    for name, value in stated.items():
        choice(f"argument of {family.name}", name, known)
        is_word = isinstance(value, str) and (name in per_row(family) or isinstance(known[name], str))
        values[name] = value if is_word or isinstance(value, Mapping) else as_floats(name, value)[()]
    return values


def in_column_order(stated: Mapping[str, Any], columns: list[str], *, intercept: bool) -> dict[str, Any]:
    """Values with labels as plain arrays. With `intercept`, they may leave the first column out."""
    spelling = {name_key(column): column for column in columns} | {column: column for column in columns}

    def respelt(value: Any) -> Any:
        if not isinstance(value, Mapping):
            return value
        found = {
            spelling.get(str(key), spelling.get(name_key(str(key)), str(key))): respelt(entry)
            for key, entry in value.items()
        }
        if len(found) < len(value):
            raise ValueError(f"--prior names a column twice among {', '.join(map(str, value))}")
        return found

    def ordered(name: str, value: Mapping[str, Any]) -> Any:
        wanted = columns[1:] if intercept and columns[0] not in value else columns
        return as_floats(name, aligned(name, value, wanted))

    return {
        name: ordered(name, respelt(value)) if isinstance(value, Mapping) else value
        for name, value in stated.items()
    }


def choose(family: Family, data: Inputs, stated: Mapping[str, Any], *, intercept: bool) -> Prior:
    """With `intercept`, the first column of the design was added to the user's."""
    stated = {name: value for name, value in stated.items() if name not in data}
    first = data[family.data_arguments[0]]
    if family.columns in ("table", *REGRESSIONS):
        stated = in_column_order(stated, list(first), intercept=intercept)
    # A weak prior needs only the data's units, which evenly spaced rows give as well as all.
    thinned = {name: rows.iloc[:: -(-len(rows) // _ROWS_FOR_UNITS)] for name, rows in data.items()}
    weak = _weak(family, thinned | stated)
    values = {
        name: stated.get(name, weak.get(name, default))
        for name, default in family.defaults.items()
        if name not in data
    }
    if missing := [name for name, value in values.items() if value is REQUIRED]:
        raise _unknown_constants(family, missing)
    notes = _cover_intercept(values, stated, first.shape[1]) if intercept else []
    return Prior(values, [name for name in values if name in weak and name not in stated], notes)


def _weak(family: Family, inputs: Inputs) -> Inputs:
    try:
        with np.errstate(all="ignore"):
            return family.weak_prior(inputs)
    except KeyError as error:
        raise _unknown_constants(family, [error.args[0]]) from None
    except ArgumentError:
        raise
    except (ValueError, TypeError):
        shapes = ", ".join(f"{name} {np.shape(value)}" for name, value in inputs.items())
        raise ValueError(f"--prior does not fit the data; the shapes are {shapes}") from None


def _unknown_constants(family: Family, names: list[str]) -> ValueError:
    if not all(is_numeric(family.problems[0].inputs[name]) for name in names):
        return ValueError(f"{family.name} is stated in Python: call conjucheck.analytic.{family.name}")
    example = " ".join(f"{name}=VALUE" for name in names)
    return ValueError(
        f"{family.name} takes {' and '.join(names)} as known, and has no default: add --prior {example}"
    )


def _cover_intercept(values: dict[str, Any], stated: Inputs, size: int) -> list[str]:
    """A prior that speaks of the user's columns alone is not a prior on the intercept too."""
    if "precision" not in values:
        return ["the intercept has the same prior as the other weights; centre y, or give --no-intercept"]
    values |= {
        name: with_free_intercept(stated[name], size - 1) for name in stated.keys() & {"m", "precision"}
    }
    if not np.any(stated.get("precision")) or np.shape(stated["precision"]) == np.shape(values["precision"]):
        return []
    return [f"the intercept is not penalised; to give it a prior, state {size} precisions, its own first"]
