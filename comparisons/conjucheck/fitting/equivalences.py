"""The equivalences of priors and penalties on a user's table, for `map --data`.

A prior that the user leaves out is put on the scale of the data. The intercept is never penalised: it gets a
flat prior or, where the penalty has no such form, the data are centred.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from conjucheck import catalogue
from conjucheck.fitting.coding import is_binary
from conjucheck.fitting.columns import Request
from conjucheck.fitting.dataset import columns_of_ones, read_dataset, with_intercept
from conjucheck.fitting.fit import in_column_order, with_flat_intercept
from conjucheck.penalties.table import equivalence
from conjucheck.readers.cells import listed
from conjucheck.results.result import Result
from conjucheck_analytic.numerics.text import numbers
from conjucheck_arguments import Array

_FOR_NUMBERS = ("least_squares", "ridge", "tikhonov", "lasso", "lp", "kernel_ridge")
_FOR_SUCCESSES = ("cross_entropy", "logistic_ridge", "beta33")
_NEED_COLUMNS = ("kernel_ridge", "logistic_ridge")
_MOST_KERNEL_ROWS = 100


@dataclass(frozen=True)
class RegressionData:
    """With no columns in `X`, the model is a constant one. `trials` is None unless y counts successes."""

    X: pd.DataFrame
    y: Array
    trials: Any
    intercept: bool
    notes: tuple[str, ...]

    def suited(self, names: list[str]) -> list[str]:
        """The named equivalences, which must suit the data; or else all that do."""
        for name in names:
            if name in _FOR_SUCCESSES and self.trials is None:
                raise ValueError(
                    f"{name} needs --y to be a column of 0 and 1 or of yes and no. "
                    "If it counts successes, add --prior trials=COLUMN"
                )
            if name in _NEED_COLUMNS and self.X.empty:
                raise ValueError(f"{name} needs inputs: name them with --x COLUMN...")
        suited = _FOR_NUMBERS if self.trials is None else _FOR_SUCCESSES
        return names or [name for name in suited if not (name in _NEED_COLUMNS and self.X.empty)]

    def check(self, name: str, **stated: Any) -> Result:
        """`stated` holds those of the user's values that this equivalence takes."""
        has_intercept = self.intercept and name not in ("lasso", "lp", "kernel_ridge")
        columns = list(with_intercept(self.X[:0]) if has_intercept else self.X)
        stated = in_column_order(stated, columns, intercept=has_intercept)
        X, y, prior, notes = self.X, self.y, {**self._defaults(name), **stated}, []
        is_centred = self.intercept and not X.empty and name in ("lasso", "lp")
        if is_centred:
            X, y = X - X.mean(), y - y.mean()
        elif name == "kernel_ridge":
            rows = np.unique(np.linspace(0, len(y) - 1, _MOST_KERNEL_ROWS).round().astype(int))
            notes += ["y is centred"] * self.intercept
            notes += [f"it takes {len(rows)} evenly spaced rows of the {len(y):,}"] * (len(rows) < len(y))
            X, y = X.iloc[rows], y[rows] - y.mean() * self.intercept
        elif self.intercept and not X.empty:
            X, prior = with_intercept(X), with_flat_intercept(prior, X.shape[1])
        data = (y,) if X.empty or name == "beta33" else (X, y)
        result = equivalence(
            name, *data, **prior, **{"trials": self.trials} if name in _FOR_SUCCESSES else {}
        )
        if is_centred:
            intercept = self.y.mean() - self.X.mean().to_numpy() @ result.details["mode"]
            how = "X and y are centred, as by an intercept with a flat prior"
            notes.append(f"{how}; that intercept is {intercept:.6g}")
        return _with_settings(result, prior, stated, notes)

    def _defaults(self, name: str) -> dict[str, Any]:
        """Under these priors, a typical column can account for the whole spread of y."""
        sizes = self._sizes(self.X.to_numpy()) if len(self.X.columns) else np.ones(1)
        height = 1.0 if name in _FOR_SUCCESSES else float(self._sizes(self.y))
        sd = height / np.median(sizes)
        defaults: dict[str, dict[str, Any]] = {
            "ridge": {"precision": sd**-2},
            "tikhonov": {"precision": (sizes / height) ** 2},
            "lasso": {"scale": sd},
            "lp": {"scale": sd, "p": 1.5},
            "logistic_ridge": {"precision": sd**-2},
            "kernel_ridge": {"lengthscale": sizes * np.sqrt(len(sizes)), "amplitude": height},
        }
        noise = {} if name in _FOR_SUCCESSES else {"sigma": self._residual_sd() or height}
        return {**noise, **defaults.get(name, {})}

    def _sizes(self, columns: Array) -> Array:
        """Root mean squares, about the mean if there is an intercept; 1 for a column of no size."""
        is_centred = self.intercept and len(self.X.columns)
        sizes = np.sqrt(np.mean((columns - columns.mean(axis=0) * bool(is_centred)) ** 2, axis=0))
        return np.where(sizes > 0, sizes, 1.0)

    def _residual_sd(self) -> float:
        """Of least squares, or 0 where that fits exactly."""
        X, y = self.X.to_numpy(), self.y
        centres = self.intercept or not X.shape[1]
        if centres:
            X, y = X - X.mean(axis=0), y - y.mean()
        X = X / self._sizes(X)
        residual = np.linalg.norm(y - X @ np.linalg.lstsq(X, y)[0])
        spare = len(y) - X.shape[1] - centres
        return float(residual / np.sqrt(spare)) if spare > 0 and residual > 1e-10 * np.linalg.norm(y) else 0.0


def read_regression(path: Path, request: Request) -> RegressionData:
    """`request` may state `trials`, as a number or the name of a column."""
    dataset = read_dataset(catalogue.family("linear_regression"), path, request)
    data, roles = dataset.arguments(), dataset.roles
    X, y = data["X"], data["y"]
    inputs = f"X is {listed(roles['X'])}" if roles["X"] else "there is no X"
    notes = [*dataset.table.notes, f"{len(X):,} rows; y is {y.name!r}, and {inputs}"]
    if request.intercept and (ones := columns_of_ones(X)):
        notes.append(f"took {listed(ones)} as the intercept")
        X = X.drop(columns=ones)
    trials = data.get("trials", request.stated.get("trials", 1 if is_binary(y) else None))
    return RegressionData(X, y.to_numpy(), trials, request.intercept, tuple(notes))


def _with_settings(
    result: Result, prior: Mapping[str, Any], stated: Mapping[str, Any], notes: list[str]
) -> Result:
    settings = [f"{key}={numbers(value)}{' (default)' * (key not in stated)}" for key, value in prior.items()]
    notes = [", ".join(settings)] * bool(settings) + notes
    table = {"title": "Settings", "columns": [""], "rows": [[note] for note in notes]}
    tables = [table] * bool(notes) + result.details["tables"]
    return replace(result, details={**result.details, "prior": prior, "notes": notes, "tables": tables})
