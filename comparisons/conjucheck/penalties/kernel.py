"""Gaussian processes as kernel ridge regression. The report shows the row's docstring as its model."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.gaussian_process.kernels import RBF, DotProduct, Matern
from sklearn.kernel_ridge import KernelRidge

import conjucheck_analytic as analytic
import conjucheck_arguments as check
import conjucheck_models as models
from conjucheck.map_estimation.search import modes_along
from conjucheck.penalties.agreement import CLOSED_FORM, PYMC, Paths, judge
from conjucheck.penalties.conversion import to_sklearn
from conjucheck.results.result import Result
from conjucheck_analytic.solution.panels import EXACT, SAMPLED, Panel, Series
from conjucheck_arguments.kernels import Kernel, kernel_function, needed_jitter, process_arguments

_KERNELS = {
    "rbf": RBF(),
    "matern12": Matern(nu=0.5),
    "matern32": Matern(nu=1.5),
    "matern52": Matern(nu=2.5),
    "matern": Matern(nu=2.5),
    "linear": DotProduct(sigma_0=0),
}
# Each value needs a Hessian as wide as the data is long, so this path is shorter than the others.
_NOISE_FACTORS = np.logspace(-1, 1, 9)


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
    exact = (analytic.gaussian_process(rows, responses, sigma=each, **process) for each in sigmas)
    K = kernel_function(kernel, _KERNELS)(rows / lengths, rows / lengths)
    # The jitter is part of the model, without which f would have no density and so no mode.
    K += needed_jitter(K) * np.eye(len(K))
    penalties = [to_sklearn("kernel_ridge", sigma=each, amplitude=amplitude) for each in sigmas]
    estimators = [KernelRidge(**each.parameters, kernel="precomputed") for each in penalties]
    fitted = np.array([estimator.fit(K, responses).predict(K) for estimator in estimators])
    modes = modes_along(twin, "f", [{"sigma": each} for each in sigmas])
    paths = Paths(
        "alpha",
        np.array([each.parameters["alpha"] for each in penalties]),
        given,
        [f"f[{i}]" for i in range(len(K))],
        {
            PYMC: modes,
            CLOSED_FORM: np.array([solution.marginal("f").mean() for solution in exact]),
            "scikit-learn's KernelRidge": fitted,
        },
        units=np.abs(responses).max() or 1.0,
        condition=np.trace(K) * (amplitude / sigmas[0]) ** 2,
        details={"conversion": str(penalties[given])},
    )
    if rows.shape[1] > 1:
        return judge(paths)
    order = np.argsort(rows[:, 0])
    series = (
        Series("points", rows[order, 0], responses[order], "data", 8),
        Series("line", rows[order, 0], fitted[given, order], "KernelRidge", EXACT),
        Series("points", rows[order, 0], modes[given, order], PYMC, SAMPLED),
    )
    across = (check.column_labels(X) or ["X"])[0]
    return judge(paths, extra_panels=[Panel("The fit at the given sigma", across, "f", series)])
