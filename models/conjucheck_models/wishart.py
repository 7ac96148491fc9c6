"""The precision matrix of Gaussian vectors, under a Wishart prior with mean nu * W."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable

import conjucheck_arguments as check
from conjucheck_models import parts

__all__ = ["normal_wishart", "wishart_precision"]


def normal_wishart(x: ArrayLike, *, m: ArrayLike, kappa: float, W: ArrayLike, nu: float) -> pm.Model:
    """Vectors of unknown mean and covariance.

    Lambda      ~ Wishart(W, nu)
    mu | Lambda ~ Normal(m, precision kappa * Lambda)
    x[n]        ~ Normal(mu, precision Lambda)
    """
    _, m, W = check.by_column(x, m=m, W=W)
    W, nu = check.wishart_prior(W, nu)
    size = len(check.positive_definite("W", np.asarray(W)))
    x = check.rows("x", x, size)
    m, kappa = check.one_each("m", m, size, "columns"), check.non_negative("kappa", kappa)
    check.proper(kappa > 0 or len(x), "kappa is 0 and x is empty. Give a positive kappa")
    is_flat = kappa == 0
    with pm.Model() as model:
        x, m, kappa, W, nu = parts.data(x=x, m=m, kappa=kappa, W=W, nu=nu)
        Lambda = _wishart("Lambda", W, nu, size)
        if is_flat:
            mu = pm.Flat("mu", shape=size)
            pm.Potential("mu_prior", _log_determinant(Lambda) / 2)
        else:
            mu = pm.MvNormal("mu", mu=m, tau=kappa * Lambda, shape=size)
        pm.MvNormal("observed", mu=mu, tau=Lambda, observed=x)
    return model


def wishart_precision(x: ArrayLike, *, mu: ArrayLike, W: ArrayLike, nu: float) -> pm.Model:
    """Vectors around a known mean.

    Lambda ~ Wishart(W, nu)
    x[n]   ~ Normal(mu, precision Lambda)
    """
    _, mu, W = check.by_column(x, mu=mu, W=W)
    W, nu = check.wishart_prior(W, nu)
    size = len(check.positive_definite("W", np.asarray(W)))
    x, mu = check.rows("x", x, size), check.one_each("mu", mu, size, "columns")
    with pm.Model() as model:
        x, mu, W, nu = parts.data(x=x, mu=mu, W=W, nu=nu)
        Lambda = _wishart("Lambda", W, nu, size)
        pm.MvNormal("observed", mu=mu, tau=Lambda, observed=x)
    return model


def _wishart(name: str, W: Any, nu: Any, size: int) -> TensorVariable:
    """A Wishart prior that NUTS can sample on both PyMC generations, for any real nu.

    `pm.Wishart` truncates nu, and on PyMC 5 `pm.WishartBartlett` is another distribution unless the
    scale is diagonal.
    """

    def logp(value: TensorVariable, W: Any, nu: Any) -> Any:
        log_gamma = size * (size - 1) / 4 * np.log(np.pi) + pt.sum(pt.gammaln((nu - np.arange(size)) / 2))
        normaliser = nu / 2 * (size * np.log(2) + _log_determinant(W)) + log_gamma
        density = ((nu - size - 1) * _log_determinant(value) - pt.sum(pt.linalg.inv(W) * value)) / 2
        return pt.where(pt.isnan(density), -np.inf, density - normaliser)

    return pm.CustomDist(
        name,
        pt.specify_shape(W, (size, size)),
        nu,
        logp=logp,
        random=_draw,
        support_point=lambda rv, size, W, nu: nu * W,
        signature="(d,d),()->(d,d)",
        default_transform=LogCholesky(size),
    )


def _log_determinant(matrix: TensorVariable) -> TensorVariable:
    """NaN unless the matrix is positive definite."""
    return 2 * pt.sum(pt.log(pt.diagonal(pt.linalg.cholesky(matrix, on_error="nan"))))


def _draw(W: Any, nu: Any, rng: Any = None, size: Any = None) -> Any:
    from scipy import stats

    shape = np.shape(W)[-2:]
    draws = stats.wishart.rvs(np.asarray(nu).item(), np.reshape(W, shape), size or 1, rng)
    return np.reshape(draws, (*(size or ()), *shape))


class LogCholesky(Transform):
    """A positive definite matrix as the entries of its Cholesky factor, the diagonal in logs."""

    name = "log_cholesky"
    ndim_supp = 2

    def __init__(self, size: int) -> None:
        self.rows, self.columns = np.tril_indices(size)
        self.on_diagonal = self.rows == self.columns
        self.size = size

    def forward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        entries = pt.linalg.cholesky(value, on_error="nan")[..., self.rows, self.columns]
        return pt.where(self.on_diagonal, pt.log(pt.abs(entries)), entries)

    def backward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        entries = pt.where(self.on_diagonal, pt.exp(value * self.on_diagonal), value)
        lower = pt.zeros((self.size, self.size))[self.rows, self.columns].set(entries)
        return lower @ lower.T

    def log_jac_det(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        powers = self.on_diagonal * (self.size + 1.0 - self.rows)
        return self.size * np.log(2) + pt.sum(powers * value, axis=-1)
