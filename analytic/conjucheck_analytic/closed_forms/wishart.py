"""A Wishart prior, with mean nu·W, on the precision matrix of Gaussian vectors. Inverse scales add."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import qr_insert, solve_triangular, svdvals

import conjucheck_arguments as check
from conjucheck_analytic.distributions.bayes_net import BayesNet, Conditional
from conjucheck_analytic.distributions.continuous import Normal
from conjucheck_analytic.distributions.gaussian import MultivariateNormal, MultivariateT
from conjucheck_analytic.distributions.wishart import Wishart
from conjucheck_analytic.numerics.exact import Exact, centred, exact, mean_and_deviations
from conjucheck_analytic.numerics.linear_algebra import (
    cholesky,
    inverse_triangle,
    log_determinant,
    qr_chunks,
    triangle_of,
    upright,
)
from conjucheck_analytic.numerics.special import log_rising
from conjucheck_analytic.numerics.text import numbers, written
from conjucheck_analytic.solution.observed import Observed
from conjucheck_analytic.solution.solution import Solution
from conjucheck_arguments import Array

__all__ = ["normal_wishart", "wishart_precision"]


def normal_wishart(x: ArrayLike, *, m: ArrayLike, kappa: float, W: ArrayLike, nu: float) -> Solution:
    """Gaussian vectors of unknown mean and precision matrix.

    Lambda         ~ Wishart(W, nu)
    mu | Lambda    ~ Normal(m, precision=kappa * Lambda)
    x[n]           ~ Normal(mu, precision=Lambda)
    Lambda, mu | x ~ NormalWishart(m_N, kappa + N, W_N, nu + N)

    m_N   = (kappa * m + N * mean(x)) / (kappa + N)
    W_N⁻¹ = W⁻¹ + scatter(x) + kappa * N / (kappa + N) * (mean(x) − m)(mean(x) − m)ᵀ

    With d = nu + N − D + 1, the predictive is the multivariate t(d, m_N, (1 + 1 / (kappa + N)) * W_N⁻¹ / d).
    The marginals of `Lambda` are as in `wishart_precision`.
    """
    labels, m, W = check.by_column(x, m=m, W=W)
    W, nu = check.wishart_prior(W, nu)
    x = check.rows("x", x, len(W))
    m, kappa = check.one_each("m", m, len(W), "columns"), check.non_negative("kappa", kappa)
    check.proper(kappa > 0 or len(x), "kappa is 0 and x is empty. Give a positive kappa")

    (n, size), (mean, deviations) = x.shape, mean_and_deviations(x)
    m_n = (kappa * exact(m) + n * mean) / (exact(kappa) + n)
    kappa_n, nu_n = kappa + n, nu + n
    surprise = np.sqrt(kappa * n / kappa_n) * (mean - m).rounded
    precision, W_n, evidence = _update(W, nu, deviations, surprise, labels)

    mu = Conditional(
        lambda Lambda: centred(MultivariateNormal, m_n, np.sqrt(kappa_n) * cholesky(Lambda).mT), (size,)
    )
    return Solution(
        parameters={"m": m_n.parameter(labels), "kappa": kappa_n, "W": W_n, "nu": nu_n},
        net=BayesNet.of(Lambda=precision, mu=mu),
        marginals={
            "Lambda": precision.marginal(),
            "mu": _student(precision, m_n, 1 / kappa_n).marginal(),
        },
        predictive=lambda: _student(precision, m_n, 1 + 1 / kappa_n),
        mode={"Lambda": (nu_n - size) * np.asarray(W_n), "mu": m_n.rounded} if nu_n > size else None,
        log_evidence=evidence - size / 2 * np.log1p(n / kappa) if kappa > 0 else None,
        formula=f"Lambda ~ {written('Wishart', W=W_n, nu=nu_n)}\n"
        f"mu | Lambda ~ {written('Normal', m=m_n.rounded, precision=f'{numbers(kappa_n)}·Lambda')}",
        observed=Observed(x, lambda Lambda, mu: _log_likelihood(x - mu[:, None], Lambda)),
        labels={"Lambda": labels, "mu": labels},
    )


def wishart_precision(x: ArrayLike, *, mu: ArrayLike, W: ArrayLike, nu: float) -> Solution:
    """Gaussian vectors of known mean and unknown precision matrix.

    Lambda     ~ Wishart(W, nu)
    x[n]       ~ Normal(mu, precision=Lambda)
    Lambda | x ~ Wishart(W_N, nu + N)

    W_N⁻¹ = W⁻¹ + sum over n of (x[n] − mu)(x[n] − mu)ᵀ

    With d = nu + N − D + 1, the predictive is the multivariate t(d, mu, W_N⁻¹ / d). The marginals of `Lambda`
    are Gamma on the diagonal, and variance-gamma off it.
    """
    labels, mu, W = check.by_column(x, mu=mu, W=W)
    W, nu = check.wishart_prior(W, nu)
    x = check.rows("x", x, len(W))
    known = check.one_each("mu", mu, len(W), "columns").copy()

    (n, size), (mean, deviations) = x.shape, mean_and_deviations(x)
    nu_n = nu + n
    precision, W_n, evidence = _update(W, nu, deviations, np.sqrt(n) * (mean - known).rounded, labels)

    return Solution(
        parameters={"W": W_n, "nu": nu_n},
        net=BayesNet.of(Lambda=precision),
        marginals={"Lambda": precision.marginal()},
        predictive=lambda: _student(precision, exact(known), 1.0),
        mode={"Lambda": (nu_n - size - 1) * np.asarray(W_n)} if nu_n > size + 1 else None,
        log_evidence=evidence,
        formula=f"Lambda ~ {written('Wishart', W=W_n, nu=nu_n)}",
        observed=Observed(x, lambda Lambda: _log_likelihood(x - known, Lambda)),
        labels={"Lambda": labels},
    )


def _update(
    W: Array, nu: float, deviations: Array, surprise: Array, labels: list[str] | None
) -> tuple[Wishart, Array, float]:
    """Add the deviations' scatter and surprise·surpriseᵀ to W⁻¹: the posterior, its W and the log evidence.

    Everything is done on triangular roots. The columns are reversed, as QR gives upper ones.
    """
    n, size = deviations.shape
    carried = check.root_of(W)
    lower = cholesky(np.asarray(W)) if carried is None else triangle_of([carried], size).T
    prior = Wishart(inverse_triangle(lower), nu)
    if not n:
        return prior, check.carried(W, labels, root=lower.T), 0.0
    scatter = triangle_of((deviations[block, ::-1] for block in qr_chunks(n, size)), size)
    both = triangle_of([prior.root[::-1, ::-1], scatter], size)
    # The surprise may dwarf all else, and Givens rotations add such a row without blurring the others.
    root = upright(qr_insert(np.eye(size), both, surprise[::-1], size, check_finite=False)[1][:size])
    posterior = Wishart(root[::-1, ::-1], nu + n)

    # log |W| − log |W_N|, which a large nu magnifies, so it is not taken as a difference.
    growth = np.log1p(svdvals(scatter[:, ::-1] @ lower, check_finite=False) ** 2).sum()
    growth += np.log1p(np.sum(solve_triangular(both, surprise[::-1], trans="T", check_finite=False) ** 2))
    gammas = log_rising((nu - np.arange(size)) / 2, n / 2).sum()
    return (
        posterior,
        check.carried(posterior.W, labels, root=inverse_triangle(posterior.root).T),
        gammas - n * size / 2 * np.log(np.pi) - nu / 2 * growth - n * log_determinant(root),
    )


def _log_likelihood(deviations: Array, Lambda: Array) -> Array:
    lower = cholesky(Lambda)
    return Normal(0.0, 1.0).logpdf(deviations @ lower).sum(axis=-1) + log_determinant(lower)[:, None]


def _student(precision: Wishart, mean: Exact, share: float) -> MultivariateT:
    """Normal(loc, covariance=share · Lambda⁻¹) with Lambda integrated out: shape share · W⁻¹ / df."""
    df = precision.nu - (len(precision.root) - 1)
    root = np.sqrt(df / share) * inverse_triangle(precision.root).T
    return MultivariateT(centred(MultivariateNormal, mean, root), df)
