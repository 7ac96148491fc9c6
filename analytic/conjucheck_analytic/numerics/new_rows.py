"""The rows at which a regression is asked to predict."""

from typing import Any

import conjucheck_arguments as check
from conjucheck_arguments import Array


def new_rows(X: Any, width: int, labels: list[str] | None) -> Array:
    """A matrix whose columns are those of the fit. Named columns are matched by name, in any order.

    A vector is one row, unless the fit has a single column.
    """
    if hasattr(X, "to_frame") and width > 1 and X.index.inferred_type == "string":
        X = X.to_frame().T
    names = check.column_labels(X) if hasattr(X, "columns") else None
    if labels and names is not None and names != labels:
        for label in labels:
            if names.count(label) != 1 or labels.count(label) != 1:
                raise ValueError(
                    f"X must have one column named {label!r}, as in the fit, but it has {', '.join(names)}"
                )
        X = X.iloc[:, [names.index(label) for label in labels]]
    values = check.as_floats("X", X)
    if values.ndim < 2:
        values = values.reshape((-1, 1) if width == 1 else (1, -1))
    return check.rows("X", values, width)
