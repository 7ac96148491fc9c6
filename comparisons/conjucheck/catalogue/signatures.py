"""What a closed form's signature says of its family: which arguments are data, and which must be given."""

from inspect import Parameter, signature
from typing import Any

import numpy as np

from conjucheck.catalogue.records import Family

PER_ROW = ("exposure", "trials")
"""Arguments that may be one number for all rows, or one for each."""
REQUIRED = Parameter.empty


def defaults(family: Family) -> dict[str, Any]:
    """Every argument in order, with its default or `REQUIRED`."""
    return {name: found.default for name, found in signature(family.closed_form).parameters.items()}


def data_arguments(family: Family) -> list[str]:
    """The arguments that hold a value for each row."""
    parameters = signature(family.closed_form).parameters
    return [name for name, found in parameters.items() if found.kind != found.KEYWORD_ONLY or name in PER_ROW]


def is_numeric(value: Any) -> bool:
    """False of a word, and of an argument that only Python can state, such as a function."""
    return np.asarray(value).dtype.kind in "biuf"
