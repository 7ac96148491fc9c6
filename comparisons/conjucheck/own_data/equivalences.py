"""A user's table as the arguments of the rows that suit it, with priors on the scale of the data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from conjucheck.files.tables import listed, read_table
from conjucheck.own_data import values
from conjucheck.own_data.fit import with_intercept
from conjucheck_arguments import Array

FOR_NUMBERS = ("least_squares", "ridge", "tikhonov", "lasso", "lp", "kernel_ridge")
FOR_SUCCESSES = ("cross_entropy", "logistic_ridge", "beta33")
NEED_COLUMNS = ("kernel_ridge", "logistic_ridge")
_MOST_KERNEL_ROWS = 100


@dataclass(frozen=True)
class Call:
    """The arguments of one row. `notes` says what was done to the data, given the mode."""

    data: tuple[Any, ...]
    prior: dict[str, Any]
    notes: Callable[[Array], list[str]] = lambda mode: []


@dataclass(frozen=True)
class OwnData:
    """With no columns in `X`, the model is a constant one. `trials` is None unless y counts successes."""

    X: pd.DataFrame
    y: Array
    trials: Any
    intercept: bool
    notes: tuple[str, ...]

    @property
    def names(self) -> list[str]:
        """The rows that suit this data."""
        suited = FOR_NUMBERS if self.trials is None else FOR_SUCCESSES
        return [name for name in suited if len(self.X.columns) or name not in NEED_COLUMNS]

    def call(self, name: str, stated: Mapping[str, Any]) -> Call:
        """`stated` holds those of the user's values that this row takes."""
        if name == "beta33":
            return Call((self.y, self.trials), {})
        prior = {**self._defaults(name), **stated}
        if name in FOR_SUCCESSES:
            prior["trials"] = self.trials
        if not len(self.X.columns):
            return Call((self.y,), prior)
        if name == "kernel_ridge":
            return self._kernel_call(prior)
        if not self.intercept:
            return Call((self.X, self.y), prior)
        if name in ("lasso", "lp"):
            return Call((self.X - self.X.mean(), self.y - self.y.mean()), prior, self._centring_note)
        for argument in {"m", "precision"}.intersection(prior):
            prior[argument] = _with_free_intercept(prior[argument], len(self.X.columns))
        return Call((with_intercept(self.X), self.y), prior)

    def _centring_note(self, mode: Array) -> list[str]:
        intercept = self.y.mean() - self.X.mean().to_numpy() @ mode
        return [
            f"X and y are centred, as by an intercept with a flat prior; that intercept is {intercept:.6g}"
        ]

    def _defaults(self, name: str) -> dict[str, Any]:
        """Under these priors, a typical column can account for the whole spread of y."""
        sizes = self._sizes(self.X.to_numpy()) if len(self.X.columns) else np.ones(1)
        height = 1.0 if name in FOR_SUCCESSES else float(self._sizes(self.y))
        sd = height / np.median(sizes)
        defaults: dict[str, dict[str, Any]] = {
            "ridge": {"precision": sd**-2},
            "tikhonov": {"precision": (sizes / height) ** 2},
            "lasso": {"scale": sd},
            "lp": {"scale": sd, "p": 1.5},
            "logistic_ridge": {"precision": sd**-2},
            "kernel_ridge": {"lengthscale": sizes * np.sqrt(len(sizes)), "amplitude": height},
        }
        noise = {} if name in FOR_SUCCESSES else {"sigma": self._residual_sd() or height}
        return {**noise, **defaults.get(name, {})}

    def _sizes(self, columns: Array) -> Array:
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

    def _kernel_call(self, prior: dict[str, Any]) -> Call:
        rows = np.unique(np.linspace(0, len(self.y) - 1, _MOST_KERNEL_ROWS).round().astype(int))
        notes = ["y is centred"] * self.intercept
        if len(rows) < len(self.y):
            notes.append(f"it takes {len(rows)} evenly spaced rows of the {len(self.y):,}")
        return Call(
            (self.X.iloc[rows], self.y[rows] - self.y.mean() * self.intercept), prior, lambda mode: notes
        )


def _with_free_intercept(value: Any, columns: int) -> Any:
    """A value for the columns alone gains a leading 0. Any other is left for the row to take or refuse."""
    if np.shape(value) == (columns, columns):
        return np.pad(value, (1, 0))
    return np.append(0, np.broadcast_to(value, columns)) if np.shape(value) in ((), (columns,)) else value


def read(
    path: Path, y: str, x: Sequence[str], *, trials: Any, intercept: bool, decimal: str | None = None
) -> OwnData:
    """`x` defaults to the other numeric columns. `trials` is None, a number or the name of a column."""
    counted_by = [trials] if isinstance(trials, str) else []
    table = read_table(path, [y, *x, *counted_by], decimal)
    y, *counted_by = map(table.name, [y, *counted_by])
    columns = [table.name(name) for name in x] or [
        name for name in table.numeric if name not in (y, *counted_by)
    ]
    if len({y, *counted_by, *columns}) <= len(counted_by) + len(columns):
        raise ValueError(f"a column is given twice among {listed([y, *columns, *counted_by])}")
    table = table.complete([y, *columns, *counted_by])
    X = values.matrix(table, columns).reindex(table.frame.index)
    notes = [
        f"{len(X):,} rows; y is {y!r}, and " + (f"X is {listed(columns)}" if columns else "there is no X")
    ]
    if ones := [name for name in columns if intercept and (X[name] == 1).all()]:
        notes.append(f"took {listed(ones)} as the intercept")
        X = X.drop(columns=ones)
    if counted_by:
        trials = table.numbers(counted_by[0]).to_numpy()
    elif trials is None and values.is_binary(table.frame[y]):
        trials = 1
    return OwnData(X, values.quantity(table, y).to_numpy(), trials, intercept, (*table.notes, *notes))
