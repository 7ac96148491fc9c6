"""Changes of variable that help NUTS and leave the model, as written, alone."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform


class Standardised(Transform):
    """Non-centres a Normal: the sampler sees (value − centre) / sd. The centre is the mean unless given."""

    name = "standardised"
    ndim_supp = 0

    def __init__(self, centre: Any = None) -> None:
        self.centre = centre

    def frame(self, mean: Any, sd: Any) -> tuple[Any, Any]:
        """The origin and the unit of what the sampler sees."""
        return mean if self.centre is None else self.centre, sd

    def forward(self, value: Any, *inputs: Any) -> Any:
        origin, unit = self.frame(*inputs[-2:])
        return (value - origin) / unit

    def backward(self, value: Any, *inputs: Any) -> Any:
        origin, unit = self.frame(*inputs[-2:])
        return origin + unit * value

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.log(self.frame(*inputs[-2:])[1]) + pt.zeros_like(value)


class Above(Transform):
    """The log of the relative distance above a positive bound."""

    name = "above"
    ndim_supp = 0

    def __init__(self, bound: Any) -> None:
        self.bound = bound

    def forward(self, value: Any, *inputs: Any) -> Any:
        # PyMC starts from the prior's median, which may lie under the bound: start above it instead.
        return pt.log(pt.where(value > self.bound, value / self.bound - 1, 1.0))

    def backward(self, value: Any, *inputs: Any) -> Any:
        return self.bound * (1 + pt.exp(value))

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.log(self.bound) + value


class Whitened(Transform):
    """A vector as `lower @ z`, for a lower-triangular matrix `lower`."""

    name = "whitened"
    ndim_supp = 1

    def __init__(self, lower: Any) -> None:
        self.lower = pt.as_tensor(lower)

    def forward(self, value: Any, *inputs: Any) -> Any:
        return pt.linalg.solve_triangular(self.lower, value, lower=True, b_ndim=1)

    def backward(self, value: Any, *inputs: Any) -> Any:
        return pt.sum(self.lower * value[..., None, :], axis=-1)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.sum(pt.log(pt.diagonal(self.lower)))


class LogCholesky(Transform):
    """A positive definite matrix as the entries of its Cholesky factor, the diagonal in logs."""

    name = "log_cholesky"
    ndim_supp = 2

    def __init__(self, size: int) -> None:
        self.rows, self.columns = np.tril_indices(size)
        self.on_diagonal = self.rows == self.columns
        self.size = size

    def forward(self, value: Any, *inputs: Any) -> Any:
        entries = pt.linalg.cholesky(value)[..., self.rows, self.columns]
        return pt.where(self.on_diagonal, pt.log(pt.abs(entries)), entries)

    def backward(self, value: Any, *inputs: Any) -> Any:
        entries = pt.where(self.on_diagonal, pt.exp(value * self.on_diagonal), value)
        lower = pt.zeros((self.size, self.size))[self.rows, self.columns].set(entries)
        return lower @ lower.T

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        powers = self.on_diagonal * (self.size + 1.0 - self.rows)
        return self.size * np.log(2) + pt.sum(powers * value, axis=-1)
