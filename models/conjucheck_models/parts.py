"""Pieces that the twins share: their data, priors that may be improper, and a non-centring transform."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import logodds
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable

from conjucheck_arguments import Array, flat_directions, root_of


def data(**named: Any) -> tuple[Any, ...]:
    """Each value as float64 `pm.Data`, so that other values can reuse the compiled model."""
    return tuple(pm.Data(name, np.asarray(value, dtype=np.float64)) for name, value in named.items())


def beta(name: str, a: float, b: float) -> TensorVariable:
    """Beta(a, b), or the density that it tends to where a or b is 0."""
    is_proper = min(a, b) > 0
    a_, b_ = data(a=a, b=b)
    if is_proper:
        return pm.Beta(name, alpha=a_, beta=b_)
    mu = pm.Uniform(name, 0, 1, default_transform=logodds)
    pm.Potential(f"{name}_prior", (a_ - 1) * pt.log(mu) + (b_ - 1) * pt.log1p(-mu))
    return mu


def dirichlet(name: str, alpha: Array) -> TensorVariable:
    """Dirichlet(alpha), or the density that it tends to where an entry is 0."""
    (alpha_,) = data(alpha=alpha)
    if alpha.min() > 0:
        return pm.Dirichlet(name, a=alpha_, shape=len(alpha))
    pi = pm.Dirichlet(name, a=np.ones(len(alpha)))
    pm.Potential(f"{name}_prior", pt.sum((alpha_ - 1) * pt.log(pi)))
    return pi


def gamma(name: str, a: float, b: float) -> TensorVariable:
    """Gamma with shape a and rate b, or its unnormalised density where that has no integral."""
    is_proper = min(a, b) > 0
    a_, b_ = data(a=a, b=b)
    if is_proper:
        return pm.Gamma(name, alpha=a_, beta=b_)
    value = pm.HalfFlat(name)
    pm.Potential(f"{name}_prior", (a_ - 1) * pt.log(value) - b_ * value)
    return value


def gaussian(
    name: str, m: Any, precision: Any, times: Any = None, *, called: str = "precision"
) -> TensorVariable:
    """Normal with mean m and precision `times * precision`, flat wherever `precision` is 0.

    `precision` is a number for a scalar variable, and a matrix for a vector. Its `pm.Data` is named `called`.
    """
    shape = np.shape(m)
    is_proper = not flat_directions(np.atleast_2d(precision)).size
    root = root_of(precision)
    # A matrix this ill-conditioned has lost digits that its root still has, so the density uses the root.
    needs_root = root is not None and np.linalg.cond(root / np.linalg.norm(root, axis=0)) > 1e3
    is_diagonal = np.ndim(precision) == 0 or not np.any(precision - np.diag(np.diag(precision)))
    m_, precision_ = data(**{"m": m, called: precision})
    if is_diagonal and shape:
        precision_ = pt.diagonal(precision_)
    scale = 1.0 if times is None else times
    if is_proper and is_diagonal:
        return pm.Normal(name, mu=m_, sigma=(scale * precision_) ** -0.5, shape=shape)
    if is_proper and not needs_root:
        covariance_root = pt.linalg.cholesky(pt.linalg.inv(precision_))
        return pm.MvNormal(name, mu=m_, chol=covariance_root * scale**-0.5, shape=shape)
    value = pm.Flat(name, shape=shape)
    offset = value - m_
    if needs_root:
        squares = pt.sum((data(precision_root=root)[0] @ offset) ** 2)
    else:
        squares = pt.sum(precision_ * offset**2) if is_diagonal else offset @ precision_ @ offset
    constant = np.linalg.slogdet(root / np.sqrt(2 * np.pi))[1] if needs_root else 0.0
    pm.Potential(f"{name}_prior", constant + (np.size(m) * pt.log(scale) - scale * squares) / 2)
    return value


def normal_given(name: str, m: float, kappa: float, *, times: Any, values: TensorVariable) -> TensorVariable:
    """Normal with precision `kappa * times`, as the mean of `values`: one for each of the model's x."""
    n = len(pm.modelcontext(None)["x"].get_value(borrow=True))
    if n > 1 or kappa == 0:
        return gaussian(name, m, kappa, times=times, called="kappa")
    # With so little data the posterior is a funnel, which NUTS only explores when non-centred.
    m, kappa = data(m=m, kappa=kappa)
    posterior_mean = (kappa * m + values[0]) / (kappa + 1) if n else m
    return pm.Normal(name, mu=m, tau=kappa * times, default_transform=Standardised(posterior_mean))


class Standardised(Transform):
    """Non-centres a Normal: the sampler sees (value − centre) / sd. The centre is the mean unless given."""

    name = "standardised"
    ndim_supp = 0

    def __init__(self, centre: Any = None) -> None:
        self.centre = centre

    def frame(self, mean: TensorVariable, sd: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
        """The origin and the unit of what the sampler sees."""
        return mean if self.centre is None else self.centre, sd

    def forward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        origin, unit = self.frame(*inputs[-2:])
        return (value - origin) / unit

    def backward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        origin, unit = self.frame(*inputs[-2:])
        return origin + unit * value

    def log_jac_det(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        return pt.log(self.frame(*inputs[-2:])[1]) + pt.zeros_like(value)
