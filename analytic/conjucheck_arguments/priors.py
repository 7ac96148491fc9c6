"""Checks of conjugate priors, and of categorical data with its Dirichlet prior.

A prior may be improper, as long as the data makes the posterior proper.
"""

from typing import Any

import numpy as np

from conjucheck_arguments.labels import Labels, labelled
from conjucheck_arguments.matrices import MAX_COLUMNS, flat_directions, gaussian_prior
from conjucheck_arguments.values import (
    ArgumentError,
    Array,
    PastLimit,
    as_floats,
    counts,
    non_negative,
    number,
    one_each,
    require,
    require_counts,
)


def proper(holds: Any, cause: str) -> None:
    if not holds:
        raise ValueError(f"the posterior is improper: {cause}")


def beta_prior(a: Any, b: Any, *, successes: Any, failures: Any) -> tuple[np.float64, np.float64]:
    """`successes` and `failures` say whether the data has any."""
    a, b = non_negative("a", a), non_negative("b", b)
    proper(a > 0 or successes, "a is 0 and the data has no successes. Give a positive a")
    proper(b > 0 or failures, "b is 0 and the data has no failures. Give a positive b")
    return a, b


def gamma_prior(a: Any, b: Any, *, informs_a: Any, informs_b: Any) -> tuple[np.float64, np.float64]:
    """`informs_a` and `informs_b` say whether the data adds to the shape and to the rate."""
    a, b = non_negative("a", a), non_negative("b", b)
    proper(a > 0 or informs_a, "a is 0 and the data adds nothing to it. Give a positive a")
    proper(b > 0 or informs_b, "b is 0 and the data adds nothing to it. Give a positive b")
    return a, b


def mean_prior(x: Array, m: Any, precision: Any) -> tuple[Any, Any]:
    """Numbers for a vector x, and a vector and a matrix for a table."""
    if x.ndim == 1:
        m, precision = number("m", m), non_negative("precision", precision)
    else:
        m, precision = gaussian_prior(m, precision, x.shape[1])
    is_flat = flat_directions(np.atleast_2d(precision)).size
    proper(len(x) or not is_flat, "precision is 0 and x is empty. Give a positive precision")
    return m, precision


def normal_gamma_prior(
    x: Array, m: Any, kappa: Any, a: Any, b: Any
) -> tuple[np.float64, np.float64, np.float64, np.float64]:
    m, kappa = number("m", m), non_negative("kappa", kappa)
    proper(kappa > 0 or len(x), "kappa is 0 and x is empty. Give a positive kappa")
    a, b = _noise_prior(a, b, len(x))
    proper(
        b > 0 or (len(x) and (np.ptp(x) > 0 or (kappa > 0 and x[0] != m))),
        "b is 0 and x has no spread. Give a positive b",
    )
    return m, kappa, a, b


def regression_noise_prior(
    X: Array, y: Array, m: Array, precision: Array, a: Any, b: Any
) -> tuple[np.float64, np.float64]:
    a, b = _noise_prior(a, b, len(y))
    if b == 0:
        free = X @ flat_directions(precision)
        free = np.linalg.qr(free).Q if free.size else free
        residual = y - X @ m
        residual = residual - free @ (free.T @ residual)
        proper(
            np.linalg.norm(residual) > 1e-14 * np.linalg.norm(y),
            "b is 0 and X fits y exactly. Give a positive b",
        )
    return a, b


def _noise_prior(a: Any, b: Any, n: int) -> tuple[np.float64, np.float64]:
    """Reference priors have a negative shape, so only the sum with the data's share is bounded."""
    a, b = number("a", a), non_negative("b", b)
    proper(a > -n / 2, f"a is {a:.15g}, too small for {n} observations. Give a positive a")
    return a, b


def categories(x: Any, alpha: Any, prior: str = "alpha") -> tuple[Array, Array, Labels]:
    """The category number of each observation, `alpha` as a vector, and any labels.

    Categories are numbers from 0, or labels. `prior` is what messages call alpha.
    """
    labels, alpha = split_labels(alpha)
    declared = getattr(getattr(x, "dtype", None), "categories", None)
    cells = np.atleast_1d(np.asarray(x))
    if cells.size and (labels or declared is not None or cells.dtype.kind in "OU"):
        objects = np.asarray(x, dtype=object).ravel()
        if cells.ndim != 1:
            raise ArgumentError("x", "must be one-dimensional", f"has shape {cells.shape}")
        numbers: dict[Any, int] = {}
        order = np.fromiter((numbers.setdefault(cell, len(numbers)) for cell in objects), np.intp)
        if any(
            cell is None or str(cell) in ("nan", "<NA>", "NaT")
            for cell in numbers
            if not isinstance(cell, str)
        ):
            raise ArgumentError("x", "has missing values (NaN or None); leave them out")
        seen = [str(cell) for cell in numbers]
        labels = labels or (sorted(set(seen)) if declared is None else [str(label) for label in declared])
        _size(len(labels), prior)
        codes = _positions("x", seen, labels, prior)[order].astype(np.float64)
    else:
        codes = counts("x", x)
    stated = len(labels) if labels else np.size(alpha) if np.ndim(alpha) else codes.max(initial=0) + 1
    size = _size(stated, prior)
    require("x", codes, codes < size, f"category numbers from 0 to {size - 1}, as {prior} has {size} entries")
    return codes, _concentration(alpha, np.bincount(codes.astype(np.intp), minlength=size) > 0), labels


def category_counts(table: Any, alpha: Any) -> tuple[Array, Array, Labels]:
    """Counts as a matrix with a row for each survey, `alpha` as a vector, and any labels."""
    labels, alpha = split_labels(alpha)
    columns, table = split_labels(table)
    values = as_floats("counts", table)
    require_counts("counts", values)
    if values.ndim not in (1, 2):
        raise ArgumentError(
            "counts", "must be a vector, or a matrix of such rows", f"has shape {values.shape}"
        )
    values = values.reshape(0, np.size(alpha)) if values.shape == (0,) else np.atleast_2d(values)
    if labels and columns:
        spread = np.zeros((len(values), len(labels)))
        spread[:, _positions("counts", columns, labels)] = values
        values = spread
    _size(values.shape[1])
    return values, _concentration(alpha, values.any(axis=0)), labels or columns


def split_labels(value: Any) -> tuple[Labels, Any]:
    """The labels along the last axis, and the numbers. Category numbers as labels only give the order."""
    axes, numbers = labelled(value)
    labels = axes[-1] if axes else []
    if len(set(labels)) < len(labels):
        raise ValueError(f"the category {max(labels, key=labels.count)!r} is named twice")
    if set(labels) != {str(i) for i in range(len(labels))}:
        return labels, numbers
    return None, np.asarray(numbers)[..., np.argsort(np.array(labels, dtype=int))] if labels else numbers


def _positions(name: str, seen: list[str], labels: list[str], prior: str = "alpha") -> np.ndarray:
    position = {label: i for i, label in enumerate(labels)}
    for label in seen:
        if label not in position:
            raise ArgumentError(name, f"has the category {label!r}, which {prior} does not name")
    return np.array([position[label] for label in seen], dtype=np.intp)


def _size(size: float, prior: str = "alpha") -> int:
    if size < 2:
        raise ArgumentError(prior, "must have an entry for each category, and there must be at least 2")
    if size > MAX_COLUMNS:
        raise PastLimit(f"the data and {prior} give {size:,.0f} categories, and the limit is {MAX_COLUMNS:,}")
    return int(size)


def _concentration(alpha: Any, observed: Any) -> Array:
    values = one_each("alpha", alpha, len(observed), "categories")
    require("alpha", values, values >= 0, "zero or positive")
    empty = (values == 0) & ~observed
    proper(not empty.any(), f"alpha is 0 for category {np.argmax(empty)}, which has no count")
    return values
