"""The rows of the table. Each computes one estimate in three ways, along a path of prior strengths.

    PyMC's mode      `find_map` on the twin
    the closed form  the mode of the exact posterior, where there is one
    a solver         the minimum of the penalised loss

A row's docstring is the model that the report shows.
"""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike
from scipy.optimize import nnls
from sklearn.gaussian_process.kernels import RBF, DotProduct, Matern
from sklearn.linear_model import lars_path

import conjucheck_analytic as analytic
import conjucheck_arguments as check
import conjucheck_models as models
from conjucheck.map_estimation.search import modes_along
from conjucheck.penalties import solvers
from conjucheck.penalties.agreement import PYMC, Paths, judge, mode_of, verdict_if, with_parts
from conjucheck.penalties.conversion import Conversion, to_sklearn
from conjucheck.results.result import Result, conclude
from conjucheck_analytic.solution.panels import CONTRAST, EXACT, SAMPLED, Panel, Series
from conjucheck_analytic.solution.solution import Solution
from conjucheck_arguments import Array
from conjucheck_arguments.families import (
    Kernel,
    kernel_function,
    logistic_arguments,
    needed_jitter,
    process_arguments,
)
from conjucheck_models.lp import lp_regression

_CLOSED_FORM, _BY_QUADRATURE = "the closed form", "the exact posterior's mode"

_FACTORS = np.logspace(-3, 3, 13)
"""A path of prior strengths, as multiples of the one given, which is in the middle."""
_GIVEN = len(_FACTORS) // 2
_FADING = np.linspace(0, 1, 9) ** 2
"""A path for a flat prior, which is where a proper one ends as it fades."""
_NOISE_FACTORS = np.logspace(-1, 1, 9)
"""A shorter path for a Gaussian process, where each value needs a Hessian as wide as the data is long."""
_ADDED_COUNTS = 2 ** np.linspace(-3, 5, 9)
"""A path of k in Beta(1 + k, 1 + k)."""
_MOST_COUNTS = 21
"""The numbers of successes at which Beta(3,3) is checked."""
_MOST_COLUMNS_IN_ORDER = 20
"""Up to here, the LASSO's path visits every set of zeros, and so shows the order in which weights enter."""
FEW_TRIALS = 10

_KERNELS = {
    "rbf": RBF(),
    "matern12": Matern(nu=0.5),
    "matern32": Matern(nu=1.5),
    "matern52": Matern(nu=2.5),
    "matern": Matern(nu=2.5),
    "linear": DotProduct(sigma_0=0),
}


@dataclass(frozen=True)
class _Design:
    """The data of a regression, and the scales that follow from it."""

    X: Array
    y: Array
    labels: list[str]

    @classmethod
    def of(cls, X: ArrayLike, y: ArrayLike | None) -> "_Design":
        """With no `y`, the first argument is the data of a constant model, whose one weight is the mean."""
        labels: list[str] | None
        if y is None:
            responses = check.observations("x", X)
            rows, labels = np.ones((len(responses), 1)), ["mu"]
        else:
            (rows, responses), labels = check.design(X, y), check.column_labels(X)
        if not len(responses):
            raise ValueError(f"{'x' if y is None else 'y'} is empty, so there is no loss to minimise")
        return cls(rows, responses, labels or [f"w[{i}]" for i in range(rows.shape[1])])

    @property
    def column_sizes(self) -> Array:
        sizes = np.sqrt(np.mean(self.X**2, axis=0))
        return np.where(sizes > 0, sizes, 1.0)

    def paths(
        self,
        axis: str,
        strengths: Array,
        given: int,
        modes: dict[str, Array],
        minima: solvers.Minima,
        **options: Any,
    ) -> Paths:
        """With these columns' labels and condition number.

        By default, a column's unit is the weight with which it alone would match the spread of y.
        """
        options.setdefault("units", (np.std(self.y) or np.abs(self.y).max() or 1.0) / self.column_sizes)
        with np.errstate(over="ignore"):
            condition = float(np.linalg.cond(self.X / self.column_sizes) ** 2)
        return Paths(self.labels, axis, strengths, given, modes, minima, condition=condition, **options)

    def shared_precision(self, precision: ArrayLike, otherwise: str) -> tuple[float, np.ndarray]:
        """The one precision that scikit-learn gives all weights, and a mask of the free intercept."""
        matrix = check.gaussian_prior(0.0, precision, self.X.shape[1])[1]
        diagonal = np.diag(matrix)
        intercept = (diagonal == 0) & np.all(self.X == 1, axis=0)
        if not diagonal.any() or not np.array_equal(matrix, diagonal.max() * np.diag(~intercept)):
            raise ValueError(
                "precision must be one positive number for all weights, but for 0 on a column of ones. "
                f"For {otherwise}"
            )
        return float(diagonal.max()), intercept


def _path(name: str, values: Iterable[Any]) -> list[dict[str, Any]]:
    """Settings in which one argument of the twin and of the closed form takes each of these values."""
    return [{name: value} for value in values]


def _exact_modes(closed_form: Callable[..., Solution], variable: str, path: Iterable[Mapping]) -> Array:
    """What `modes_along` gives for the twin."""
    return np.array([np.ravel(mode_of(closed_form(**setting), variable)) for setting in path])


def _alphas(penalties: Sequence[Conversion]) -> Array:
    return np.array([penalty.parameters["alpha"] for penalty in penalties])


# Gaussian noise, with a flat or a Normal prior


def least_squares(
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    sigma: float = 1.0,
    m: ArrayLike = 0.0,
    precision: float = 0.0,
) -> Result:
    """w    ~ flat
    y[n] ~ Normal(X[n] @ w, sigma)

    The mode minimises ‖y − Xw‖², whatever sigma is. For a constant model it is the mean.
    The path leads there from a Normal prior that fades away.
    """
    data, sigma, centre, flat = _normal_arguments(X, y, sigma, m, precision)
    if flat.any():
        raise ValueError("precision must be 0 for least_squares. For a Normal prior, use ridge or tikhonov")
    worth = len(data.y) * _FADING / 2
    precisions = np.array([np.diag(rows * data.column_sizes**2) / sigma**2 for rows in worth])
    modes = _normal_modes(data, sigma, centre, precisions)
    minima = solvers.tikhonov(data.X, data.y, sigma**2 * precisions, centre)
    return judge(data.paths("the prior's worth in rows", worth, 0, modes, minima, log_axis=False))


def ridge(
    X: ArrayLike, y: ArrayLike | None = None, *, sigma: float, m: ArrayLike = 0.0, precision: ArrayLike
) -> Result:
    """w[d] ~ Normal(0, precision)
    y[n] ~ Normal(X[n] @ w, sigma)

    The mode minimises ‖y − Xw‖² + alpha·‖w‖², which is Ridge(alpha = sigma²·precision).
    """
    data, sigma, centre, matrix = _normal_arguments(X, y, sigma, m, precision)
    shared, intercept = data.shared_precision(matrix, "any other Normal prior, use tikhonov")
    modes = _normal_modes(data, sigma, centre, np.multiply.outer(_FACTORS, matrix))
    penalties = [to_sklearn("ridge", sigma=sigma, precision=each) for each in _FACTORS * shared]
    minima = solvers.ridge(data.X, data.y, alphas := _alphas(penalties), centre, intercept)
    return judge(data.paths("alpha", alphas, _GIVEN, modes, minima), conversion=str(penalties[_GIVEN]))


def tikhonov(
    X: ArrayLike, y: ArrayLike | None = None, *, sigma: float, m: ArrayLike = 0.0, precision: ArrayLike
) -> Result:
    """w    ~ Normal(m, precision P)
    y[n] ~ Normal(X[n] @ w, sigma)

    The mode minimises ‖y − Xw‖² + sigma²·(w − m)ᵀP(w − m), which is least squares with a row more
    for each weight.
    """
    data, sigma, centre, matrix = _normal_arguments(X, y, sigma, m, precision)
    precisions = np.multiply.outer(_FACTORS, matrix)
    modes = _normal_modes(data, sigma, centre, precisions)
    minima = solvers.tikhonov(data.X, data.y, sigma**2 * precisions, centre)
    return judge(data.paths("the factor on P", _FACTORS, _GIVEN, modes, minima))


def _normal_arguments(
    X: ArrayLike, y: ArrayLike | None, sigma: float, m: ArrayLike, precision: ArrayLike
) -> tuple[_Design, float, Array, Array]:
    data, (_, m, precision) = _Design.of(X, y), check.by_column(X, m=m, precision=precision)
    return data, check.positive("sigma", sigma), *check.gaussian_prior(m, precision, data.X.shape[1])


def _normal_modes(data: _Design, sigma: float, m: Array, precisions: Array) -> dict[str, Array]:
    check.identified(data.X, precisions[0], data.labels)
    twin = models.linear_regression(data.X, data.y, sigma=sigma, m=m, precision=precisions[0])
    exact = partial(analytic.linear_regression, data.X, data.y, sigma=sigma, m=m)
    path = _path("precision", precisions)
    return {PYMC: modes_along(twin, "w", path), _CLOSED_FORM: _exact_modes(exact, "w", path)}


def kernel_ridge(
    X: ArrayLike,
    y: ArrayLike,
    *,
    sigma: float,
    lengthscale: ArrayLike = 1.0,
    amplitude: float = 1.0,
    kernel: str | Kernel = "rbf",
) -> Result:
    """f    ~ Normal(0, K)
    y[n] ~ Normal(f[n], sigma)

    The mode, which is also the mean, minimises ‖y − f‖² + sigma²·fᵀK⁻¹f.
    That is KernelRidge(alpha = sigma²) on K, or alpha = (sigma/amplitude)² on K at amplitude 1.
    """
    rows, responses, sigma, lengths, amplitude = process_arguments(X, y, sigma, lengthscale, amplitude)
    process: dict[str, Any] = {"lengthscale": lengths, "amplitude": amplitude, "kernel": kernel}
    sigmas, given = sigma * _NOISE_FACTORS, len(_NOISE_FACTORS) // 2
    twin = models.gaussian_process(rows, responses, sigma=sigma, **process)
    exact, path = partial(analytic.gaussian_process, rows, responses, **process), _path("sigma", sigmas)
    modes = {PYMC: modes_along(twin, "f", path), _CLOSED_FORM: _exact_modes(exact, "f", path)}

    K = kernel_function(kernel, _KERNELS)(rows / lengths, rows / lengths)
    # The jitter is part of the model, without which f would have no density and so no mode.
    K += needed_jitter(K) * np.eye(len(K))
    penalties = [to_sklearn("kernel_ridge", sigma=each, amplitude=amplitude) for each in sigmas]
    minima = solvers.kernel_ridge(K, responses, alphas := _alphas(penalties))

    labels = [f"f[{i}]" for i in range(len(K))]
    units, condition = np.abs(responses).max() or 1.0, np.trace(K) * (amplitude / sigmas[0]) ** 2
    paths = Paths(labels, "alpha", alphas, given, modes, minima, units, condition)
    panels = []
    if rows.shape[1] == 1:
        order = np.argsort(rows[:, 0])
        series = (
            Series("points", rows[order, 0], responses[order], "data", 8),
            Series("line", rows[order, 0], minima.estimates[given, order], minima.method, EXACT),
            Series("points", rows[order, 0], modes[PYMC][given, order], PYMC, SAMPLED),
        )
        panels.append(Panel("The fit at the given sigma", (check.column_labels(X) or ["X"])[0], "f", series))
    return judge(paths, extra_panels=panels, conversion=str(penalties[given]))


# Gaussian noise, with a Laplace or another Lᵖ prior


def lasso(X: ArrayLike, y: ArrayLike | None = None, *, sigma: float, scale: float) -> Result:
    """w[d] ~ Laplace(0, scale)
    y[n] ~ Normal(X[n] @ w, sigma)

    The mode minimises ‖y − Xw‖²/(2N) + alpha·‖w‖₁, which is Lasso(alpha = sigma²/(N·scale)).
    Given its signs s, the weights that are not 0 are (XᵀX)⁻¹(Xᵀy − s·sigma²/scale).
    """
    data, sigma, scale = _Design.of(X, y), check.positive("sigma", sigma), check.positive("scale", scale)
    twin = models.laplace_regression(data.X, data.y, sigma=sigma, scale=scale)
    paths, conversion = _lasso_paths(twin, data, sigma, scale)
    if 1 < len(data.labels) <= _MOST_COLUMNS_IN_ORDER and (order := _order_of_entry(paths)):
        remark = f"the zeros are the same, and the order of entry is {', '.join(order)}"
        return judge(paths, remark, conversion=conversion, order=order)
    return judge(paths, "the zeros are the same", conversion=conversion)


def lp(X: ArrayLike, y: ArrayLike | None = None, *, sigma: float, scale: float, p: float) -> Result:
    """p(w[d]) ∝ exp(−|w[d] / scale|^p)
    y[n]    ~ Normal(X[n] @ w, sigma)

    The mode minimises ‖y − Xw‖²/2 + lambda·Σ|w[d]|^p, with lambda = sigma²/scale^p.
    It is the LASSO at p = 1 and ridge at p = 2. Below p = 1 the loss is not convex.
    """
    data, sigma, scale = _Design.of(X, y), check.positive("sigma", sigma), check.positive("scale", scale)
    p = check.positive("p", p)
    if p < 1:
        raise ValueError(
            f"p must be at least 1, but it is {p:.15g}. Below 1 the penalty is not convex: it has several "
            "local minima, and two solvers need not find the same one"
        )
    twin = lp_regression(data.X, data.y, sigma=sigma, scale=scale, p=p)
    if p == 1:
        paths, conversion = _lasso_paths(twin, data, sigma, scale)
        return judge(paths, "at p = 1 it is the LASSO, with the same zeros", conversion=conversion)
    scales = scale * _FACTORS ** (-1 / p)
    modes = {PYMC: modes_along(twin, "w", _path("scale", scales))}
    if p == 2:
        exact = partial(analytic.linear_regression, data.X, data.y, sigma=sigma)
        modes[_CLOSED_FORM] = _exact_modes(exact, "w", _path("precision", 2 / scales**2))
    elif y is None:
        exact = partial(analytic.lp_mean, data.y, sigma=sigma, p=p)
        modes[_BY_QUADRATURE] = _exact_modes(exact, "mu", _path("scale", scales))
    weights = sigma**2 / scales**p
    minima = solvers.lp(data.X, data.y, weights, p)
    return judge(data.paths("lambda", weights, _GIVEN, modes, minima), f"p is {p:.6g}")


def _lasso_paths(twin: pm.Model, data: _Design, sigma: float, scale: float) -> tuple[Paths, str]:
    """The paths, and the conversion of the given prior in words."""
    scales = np.unique(np.append(sigma**2 / _thresholds(data), scale))[::-1]
    given = int(np.argmax(scales == scale))
    # From the sparse end, where the search has the fewest weights to move.
    found = modes_along(twin, "w", _path("scale", scales[::-1]))[::-1]
    solved = map(partial(_given_signs, data), np.sign(found), sigma**2 / scales)
    exact, zeros = map(np.array, zip(*solved, strict=True))
    modes = {PYMC: found, _CLOSED_FORM: exact}
    penalties = [to_sklearn("lasso", sigma=sigma, scale=each, n=len(data.y)) for each in scales]
    minima = solvers.lasso(data.X, data.y, alphas := _alphas(penalties))
    return data.paths("alpha", alphas, given, modes, minima, zeros=zeros), str(penalties[given])


def _thresholds(data: _Design) -> Array:
    """Values of sigma²/scale below the one that zeroes all weights, and between any two changes of zeros."""
    top = np.abs(data.X.T @ data.y).max()
    if not top:
        return _FACTORS
    shares = np.geomspace(1.2, 1e-3 if len(data.y) > len(data.labels) else 1e-2, 18)
    if len(data.labels) <= _MOST_COLUMNS_IN_ORDER:
        # LARS compares with fixed tolerances, so it is given data on which its path starts at 1e6.
        X = data.X / data.column_sizes.max()
        with warnings.catch_warnings(action="ignore"):
            knots = lars_path(X, data.y * 1e6 * len(X) / np.abs(X.T @ data.y).max(), method="lasso")[0] / 1e6
        knots = np.append(knots[knots > 1e-9], knots[knots > 1e-9][-1] / 2)
        shares = np.append(shares, np.sqrt(knots[1:] * knots[:-1]))
    return top * shares


def _given_signs(data: _Design, signs: Array, threshold: float) -> tuple[Array, np.ndarray]:
    """The LASSO if these are its signs, and where it must be 0. Wrong signs give weights that differ."""
    X, active = data.X / data.column_sizes, signs != 0
    limits = threshold / data.column_sizes
    basis, triangle = np.linalg.qr(X[:, active])
    weights = np.zeros(len(signs))
    shrinkage = np.linalg.solve(triangle.T, (limits * signs)[active])
    weights[active] = np.linalg.solve(triangle, basis.T @ data.y - shrinkage)
    # A weight stays 0 only while its column's product with the residuals is below the threshold.
    products = X.T @ (data.y - X @ weights)
    weights[~active] = (np.sign(products) * np.maximum(np.abs(products) - limits, 0) / len(X))[~active]
    return weights / data.column_sizes, ~active & (np.abs(products) < limits * (1 - 1e-9))


def _order_of_entry(paths: Paths) -> list[str]:
    """Each change of the zeros of PyMC's mode as the prior weakens."""
    is_in = paths.modes[PYMC][::-1] != 0
    changes = np.argwhere(np.diff(is_in, axis=0, prepend=False))
    return [paths.labels[column] + ("" if is_in[row, column] else " leaves") for row, column in changes]


# Counts of successes


def cross_entropy(
    X: ArrayLike, y: ArrayLike | None = None, *, trials: ArrayLike = 1, precision: float = 0.0
) -> Result:
    """w    ~ flat
    y[n] ~ Binomial(trials[n], sigmoid(X[n] @ w))

    The mode minimises the binary cross-entropy. For a constant model it is the share of successes.
    The path leads there from a proper prior that fades away.
    """
    if check.as_floats("precision", precision).any():
        raise ValueError("precision must be 0 for cross_entropy. For a Normal prior, use logistic_ridge")
    if y is None or np.ndim(X) == 0:
        counts = trials if y is None else y
        successes, total = _totals(check.binary("x", X) if np.array_equal(counts, 1) else X, counts)
        if not total:
            raise ValueError("x is empty, so there is no loss to minimise")
        return judge(replace(_beta_paths(successes, total, 2 * _FADING, given=0), log_axis=False))
    data, counts = _binomial_design(X, y, trials, 0.0)
    worth, sizes = counts.sum() * _FADING / 10, data.column_sizes
    # A trial carries a precision of at most ¼ on the log odds.
    modes = _logistic_modes(data, counts, [np.diag(each * sizes**2) for each in worth / 4])
    penalties = [to_sklearn("logistic_ridge", precision=each).parameters for each in worth / 4]
    rescaled = solvers.logistic(data.X / sizes, data.y, counts, penalties, np.zeros(len(sizes), dtype=bool))
    minima = replace(rescaled, estimates=rescaled.estimates / sizes)
    axis = "the prior's worth in trials"
    return judge(data.paths(axis, worth, 0, modes, minima, units=1 / sizes, log_axis=False))


def logistic_ridge(X: ArrayLike, y: ArrayLike, *, trials: ArrayLike = 1, precision: ArrayLike) -> Result:
    """w[d] ~ Normal(0, precision)
    y[n] ~ Binomial(trials[n], sigmoid(X[n] @ w))

    The mode minimises C·Σ cross-entropy + ‖w‖²/2, which is LogisticRegression(C = 1/precision).
    From scikit-learn 1.10 on, that is written LogisticRegression(alpha = precision).
    """
    _, precision = check.by_column(X, precision=precision)
    data, counts = _binomial_design(X, y, trials, precision)
    shared, intercept = data.shared_precision(precision, "a flat prior, use cross_entropy")
    precisions = shared * _FACTORS[::-1]
    modes = _logistic_modes(data, counts, [each * np.diag(~intercept) for each in precisions])
    penalties = [to_sklearn("logistic_ridge", precision=each) for each in precisions]
    minima = solvers.logistic(data.X, data.y, counts, [each.parameters for each in penalties], intercept)
    paths = data.paths("C", 1 / precisions, _GIVEN, modes, minima, units=1 / data.column_sizes)
    return judge(paths, conversion=str(penalties[_GIVEN]))


def _binomial_design(
    X: ArrayLike, y: ArrayLike, trials: ArrayLike, precision: ArrayLike
) -> tuple[_Design, Array]:
    _, successes, counts, _ = logistic_arguments(X, y, trials, precision, nnls)
    if len(counts) and not counts.any():
        raise ValueError("trials are all 0, so there is no loss to minimise")
    return _Design.of(X, successes), counts


def _logistic_modes(data: _Design, trials: Array, precisions: Sequence[Array]) -> dict[str, Array]:
    twin = models.logistic_regression(data.X, data.y, trials=trials, precision=precisions[0])
    path = _path("precision", precisions)
    modes = {PYMC: modes_along(twin, "w", path)}
    if len(data.labels) <= 2:
        exact = partial(analytic.logistic_regression, data.X, data.y, trials=trials)
        modes[_BY_QUADRATURE] = _exact_modes(exact, "w", path)
    return modes


def beta33(successes: ArrayLike, trials: ArrayLike) -> Result:
    """mu        ~ Beta(3, 3)
    successes ~ Binomial(trials, mu)

    The mode is (s + 2)/(N + 4): 2 more successes in 4 more trials. It minimises the cross-entropy
    − 2·log(¼ − ψ²), with ψ = mu − ½. The mean is another thing, (s + 3)/(N + 6).
    """
    s, n = _totals(successes, trials)
    paths = _beta_paths(s, n, _ADDED_COUNTS, given=int(np.argmax(_ADDED_COUNTS == 2)))
    mode = paths.modes[PYMC][paths.given, 0]
    result = judge(paths, f"{s:.0f} of {n:.0f} gives {s + 2:.0f}/{n + 4:.0f} = {mode:.6g}")
    return with_parts(result, _every_count(n or FEW_TRIALS))


def _totals(successes: ArrayLike, trials: ArrayLike) -> tuple[float, float]:
    hits, tries = check.binomial_counts(successes, trials)
    return hits.sum(), tries.sum()


def _beta_paths(successes: float, trials: float, added: Array, given: int) -> Paths:
    minima = solvers.proportion(successes, trials - successes, added)
    return Paths(["mu"], "k in Beta(1+k, 1+k)", added, given, _beta_modes(successes, trials, added), minima)


def _beta_modes(successes: Any, trials: float, added: Any) -> dict[str, Array]:
    """Under Beta(1 + k, 1 + k), for each of `successes` and k in `added`, which broadcast."""
    pairs = list(np.broadcast(successes, added))
    path = [{"successes": [s], "a": 1 + k, "b": 1 + k} for s, k in pairs]
    return {
        PYMC: modes_along(models.beta_binomial(0, trials, a=1, b=1), "mu", path),
        _CLOSED_FORM: _exact_modes(partial(analytic.beta_binomial, trials=trials), "mu", path),
        "the added counts": np.array([[(s + k) / (trials + 2 * k)] for s, k in pairs]),
    }


def _every_count(n: float) -> list[Result]:
    """Beta(3,3) along the numbers of successes in n trials, and the standard errors that it gives."""
    counts = np.unique(np.linspace(0, n, _MOST_COUNTS).round())
    # The last two rows are the ends with no prior, which share the graph of the others.
    both = _beta_modes([*counts, 0, n], n, [2] * len(counts) + [0, 0])
    modes = {name: values[:-2] for name, values in both.items()}
    flat = counts / n
    flat[[0, -1]] = both[PYMC][-2:, 0]
    minima = solvers.proportion(counts, n - counts, 2)
    paths = Paths(["(s+2)/(N+4)"], f"s in {n:.0f} trials", counts, 0, modes, minima, log_axis=False)
    # Its plot would be one straight line.
    every_count = replace(judge(paths), name="every count", _panels=tuple)
    return [every_count, _standard_errors(counts, n, flat, modes[PYMC][:, 0])]


def _standard_errors(counts: Array, n: float, flat: Array, mode: Array) -> Result:
    without, with_prior = (np.sqrt(mu * (1 - mu) / n) for mu in (flat, mode))
    series = (
        Series("dashed", counts, without, "no prior", CONTRAST),
        Series("line", counts, with_prior, "Beta(3,3)", SAMPLED),
    )
    return conclude(
        verdict_if(not without[[0, -1]].any() and with_prior.min() > 0),
        f"at s = 0 and s = N the standard error √(μ(1−μ)/N) is {without[[0, -1]].max():.3g} "
        f"without the prior, and {with_prior[[0, -1]].min():.3g} with it",
        name="standard error",
        details={"successes": counts, "without_prior": without, "with_prior": with_prior},
        panels=lambda: [Panel("Standard error", f"s in {n:.0f} trials", "√(μ(1−μ)/N)", series)],
    )
