"""Checks of tables of observations, design matrices and matrix-valued priors."""

from typing import Any

import numpy as np

from conjucheck_arguments.carried import root_of
from conjucheck_arguments.labels import by_row, column_labels
from conjucheck_arguments.values import (
    EPS,
    ArgumentError,
    Array,
    PastLimit,
    as_floats,
    number,
    observations,
    one_each,
)

MAX_COLUMNS = 2_000


def rows(name: str, value: Any, width: int | None = None) -> Array:
    """A matrix with a row for each observation. An empty list has no rows and `width` columns."""
    values = as_floats(name, value)
    if values.shape == (0,) and width is not None:
        return values.reshape(0, width)
    if values.ndim != 2 or values.shape[1] == 0:
        raise ArgumentError(
            name, "must be a matrix with a row for each observation", f"has shape {values.shape}"
        )
    if values.shape[1] > MAX_COLUMNS:
        raise PastLimit(f"{name} has {values.shape[1]:,} columns, and the limit is {MAX_COLUMNS:,}")
    if width is not None and values.shape[1] != width:
        raise ArgumentError(name, f"must have {width} columns", f"has {values.shape[1]}")
    return values


def design(X: Any, y: Any) -> tuple[Array, Array]:
    """A design matrix and its responses. A vector `X` is one column."""
    matrix = as_floats("X", X)
    matrix = rows("X", matrix[:, None] if matrix.ndim == 1 else matrix)
    responses = observations("y", *by_row(X, y=y))
    if len(responses) != len(matrix):
        raise ArgumentError(
            "y", f"must have one value for each of the {len(matrix)} rows of X, not {len(responses)}"
        )
    return matrix, responses


def _unit_diagonal(matrix: Array) -> Array:
    """Tolerances must not depend on the units of the columns."""
    matrix = np.asarray(matrix)
    scale = np.sqrt(np.abs(np.diag(matrix)))
    scale = np.where(scale > 0, scale, 1.0)
    return matrix / scale / scale[:, None]


def _symmetric(name: str, value: Any, size: int | None) -> Array:
    matrix = as_floats(name, value)
    if matrix.ndim != 2 or matrix.shape != (size or len(matrix),) * 2 or not matrix.size:
        wanted = f"a {size}×{size}" if size else "a square"
        raise ArgumentError(name, f"must be {wanted} matrix", f"has shape {matrix.shape}")
    scaled = _unit_diagonal(matrix)
    if not np.allclose(scaled, scaled.T, rtol=0, atol=1e-8):
        raise ArgumentError(name, "must be symmetric and positive definite", "is not symmetric")
    return (matrix + matrix.T) / 2 if root_of(value) is None else value


def positive_definite(name: str, value: Any, size: int | None = None) -> Array:
    matrix = _symmetric(name, value, size)
    try:
        if root_of(matrix) is None:
            np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        smallest = np.linalg.eigvalsh(matrix)[0]
        raise ArgumentError(
            name, f"must be positive definite, but its smallest eigenvalue is {smallest:.3g}"
        ) from None
    return matrix


def gaussian_prior(m: Any, precision: Any, size: int) -> tuple[Array, Array]:
    """A mean vector and a precision matrix, which is singular where the prior is flat."""
    mean = one_each("m", m, size, "columns")
    if as_floats("precision", precision).ndim < 2:
        precision = np.diag(one_each("precision", precision, size, "columns"))
    matrix = _symmetric("precision", precision, size)
    if np.linalg.eigvalsh(_unit_diagonal(matrix))[0] < -100 * size * EPS:
        raise ArgumentError(
            "precision",
            "must be positive definite, or zero where the prior is flat, "
            f"but its smallest eigenvalue is {np.linalg.eigvalsh(matrix)[0]:.3g}",
        )
    return mean, matrix


def wishart_prior(W: Any, nu: Any) -> tuple[Array, np.float64]:
    scale = positive_definite("W", W)
    degrees = number("nu", nu)
    if degrees <= len(scale) - 1:
        raise ArgumentError(
            "nu", f"must exceed {len(scale) - 1}, the dimension less one", f"is {degrees:.15g}"
        )
    return scale, degrees


def flat_directions(precision: Array) -> Array:
    """Columns that span the directions in which a Gaussian prior says nothing."""
    if root_of(precision) is not None:
        return np.empty((len(precision), 0))
    eigenvalues, vectors = np.linalg.eigh(_unit_diagonal(precision))
    scale = np.sqrt(np.diag(precision))
    return vectors[:, eigenvalues <= 4 * len(precision) * EPS] / np.where(scale > 0, scale, 1.0)[:, None]


def identified(X: Array, precision: Array, labels: list[str] | None = None) -> None:
    """Refuse columns that neither the data nor the prior can tell apart."""
    flat = flat_directions(precision)
    if not flat.size:
        return
    triangle = np.linalg.qr(X, mode="r")
    lengths = np.linalg.norm(triangle, axis=0)
    lengths = np.where(lengths > 0, lengths, 1.0)
    basis = np.linalg.qr(flat * lengths[:, None]).Q
    _, singular, directions = np.linalg.svd((triangle / lengths) @ basis)
    lost = basis @ directions[np.sum(singular > 1e-13) :].T
    if not lost.size:
        return
    names = labels or [str(column) for column in range(X.shape[1])]
    involved = ", ".join(names[i] for i in np.flatnonzero(np.linalg.norm(lost, axis=1) > 1e-6))
    cause = f"X has only {len(X)} rows for columns" if len(X) < flat.shape[1] else "X has collinear columns"
    raise ValueError(
        f"the posterior is improper: {cause} {involved}, and precision is 0 there. "
        "Drop a column or give a positive precision"
    )


def new_rows(X: Any, width: int, labels: list[str] | None) -> Array:
    """A matrix whose columns are those of the fit. Named columns are matched by name, in any order.

    A vector is one row, unless the fit has a single column.
    """
    if hasattr(X, "to_frame") and width > 1 and X.index.inferred_type == "string":
        X = X.to_frame().T
    names = column_labels(X) if hasattr(X, "columns") else None
    if labels and names is not None and names != labels:
        for label in labels:
            if names.count(label) != 1 or labels.count(label) != 1:
                raise ValueError(
                    f"X must have one column named {label!r}, as in the fit, but it has {', '.join(names)}"
                )
        X = X.iloc[:, [names.index(label) for label in labels]]
    values = as_floats("X", X)
    if values.ndim < 2:
        values = values.reshape((-1, 1) if width == 1 else (1, -1))
    return rows("X", values, width)
