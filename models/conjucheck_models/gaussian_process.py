"""Gaussian process regression, with the function's values at the rows of X as the unknowns."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable
from scipy.linalg import cholesky
from scipy.spatial.distance import cdist

from conjucheck_arguments import Array
from conjucheck_arguments.families import Kernel, harmless_jitter, kernel_function, process_arguments
from conjucheck_models import parts

__all__ = ["gaussian_process"]


def gaussian_process(
    X: ArrayLike,
    y: ArrayLike,
    *,
    sigma: float,
    lengthscale: ArrayLike = 1.0,
    amplitude: float = 1.0,
    kernel: str | Kernel = "rbf",
) -> pm.Model:
    """A smooth function seen through noise.

    K    = amplitude² * kernel(X / lengthscale, X / lengthscale)
    f    ~ Normal(0, K)
    y[n] ~ Normal(f[n], sigma)

    Where K is nearly singular, 1e-14 of its trace is added to its diagonal, so that f has a density.
    """
    rows, responses, noise, lengths, height = process_arguments(X, y, sigma, lengthscale, amplitude)
    K = height**2 * kernel_function(kernel, _KERNELS)(rows / lengths, rows / lengths)
    K += harmless_jitter(K, responses, noise) * np.eye(len(K))
    with pm.Model() as model:
        X, y, sigma, lower = parts.data(X=rows, y=responses, sigma=noise, K_root=cholesky(K, lower=True))
        f = pm.CustomDist(
            "f",
            lower,
            logp=_normal_logp,
            random=_normal_random,
            signature="(n,n)->(n)",
            default_transform=_Whitened(lower),
            shape=len(K),
        )
        pm.Normal("observed", mu=f, sigma=sigma, observed=y)
    return model


def _normal_logp(f: TensorVariable, lower: TensorVariable) -> TensorVariable:
    """`pm.MvNormal` squares the root and factors it again, which loses digits if K is nearly singular."""
    z = pt.linalg.solve_triangular(lower, f, lower=True, b_ndim=1)
    return pt.sum(pm.logp(pm.Normal.dist(), z), axis=-1) - pt.sum(
        pt.log(pt.diagonal(lower, 0, -2, -1)), axis=-1
    )


def _normal_random(lower: Array, rng: np.random.Generator, size: Any = None) -> Array:
    batch = lower.shape[:-2] if size is None else size
    return (lower @ rng.standard_normal((*batch, lower.shape[-1], 1)))[..., 0]


class _Whitened(Transform):
    """A vector as `lower @ z`, for a lower-triangular matrix `lower`."""

    name = "whitened"
    ndim_supp = 1

    def __init__(self, lower: TensorVariable) -> None:
        self.lower = pt.as_tensor(lower)

    def forward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        return pt.linalg.solve_triangular(self.lower, value, lower=True, b_ndim=1)

    def backward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        return pt.sum(self.lower * value[..., None, :], axis=-1)

    def log_jac_det(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        return pt.sum(pt.log(pt.diagonal(self.lower)))


def _matern32(A: Array, B: Array) -> Array:
    r = np.sqrt(3) * cdist(A, B)
    return (1 + r) * np.exp(-r)


def _matern52(A: Array, B: Array) -> Array:
    r = np.sqrt(5) * cdist(A, B)
    return (3 + r * (3 + r)) / 3 * np.exp(-r)


# pm.gp.cov adds 1e-12 under the root of each distance, which moves a Matérn 1/2 kernel by 1e-6.
_KERNELS: dict[str, Kernel] = {
    "rbf": lambda A, B: np.exp(-cdist(A, B, "sqeuclidean") / 2),
    "matern12": lambda A, B: np.exp(-cdist(A, B)),
    "matern32": _matern32,
    "matern52": _matern52,
    "matern": _matern52,
    "linear": lambda A, B: A @ B.T,
}
