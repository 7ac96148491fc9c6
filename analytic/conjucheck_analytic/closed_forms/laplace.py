"""Laplace priors, whose mode is the LASSO."""

import numpy as np
from numpy.typing import ArrayLike

import conjucheck_arguments as check
from conjucheck_analytic.distributions.bayes_net import BayesNet
from conjucheck_analytic.distributions.continuous import Normal
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.distributions.tabulated import Entrywise
from conjucheck_analytic.distributions.two_piece import TwoPiece
from conjucheck_analytic.numerics.linear_algebra import regression_triangle
from conjucheck_analytic.numerics.text import written
from conjucheck_analytic.quadrature.lasso import Orthogonal, Pair
from conjucheck_analytic.solution.observed import Observed
from conjucheck_analytic.solution.solution import Solution
from conjucheck_arguments import Array

__all__ = ["laplace_mean", "laplace_regression"]

_ORTHOGONAL = 1e-12


def laplace_mean(x: ArrayLike, *, sigma: float, scale: float) -> Solution:
    """A mean that may well be near zero. Its mode is the soft threshold of the data's mean.

    mu     ~ Laplace(0, scale)
    x[n]   ~ Normal(mu, sigma)
    mu | x ~ Normal(mean(x) ∓ sigma² / (N * scale), sigma / √N), cut to each side of 0
    """
    x = check.observations("x", x)
    sigma, scale = check.positive("sigma", sigma), check.positive("scale", scale)
    posterior = Orthogonal(TwoPiece(len(x) / sigma**2, x.sum() / sigma**2, 1 / scale))
    return Solution(
        parameters={},
        net=BayesNet.of(mu=posterior.distribution),
        marginals={"mu": posterior.marginal()},
        predictive=lambda: posterior.predictive(np.ones(1), sigma),
        mode={"mu": posterior.mode},
        log_evidence=_log_evidence(posterior, x - posterior.centre, sigma, scale),
        formula=f"mu ~ {_two_pieces(posterior.distribution)}",
        observed=Observed(x, lambda mu: Normal(mu[:, None], sigma).logpdf(x)),
    )


def laplace_regression(X: ArrayLike, y: ArrayLike, *, sigma: float, scale: float) -> Solution:
    """The Bayesian LASSO, for orthogonal columns (a closed form) or any two (by quadrature).

    w[d] ~ Laplace(0, scale)
    y[n] ~ Normal(X[n] @ w, sigma)

    Every column has this prior, an intercept too. Columns count as orthogonal when their cosine is below
    1e-12; three or more that are not are refused. The mode is scikit-learn's `Lasso(alpha=sigma² / (N *
    scale), fit_intercept=False)`, or None where a repeated column makes it a segment.

    The `cdf`, quantiles and moments of `predictive(X=rows)` take a quadrature for each row, so they suit tens
    of rows. With orthogonal columns, a row is refused if the weights' uncertainty there is hundreds of times
    `sigma`.
    """
    labels = check.column_labels(X)
    X, y = check.design(X, y)
    sigma, scale = check.positive("sigma", sigma), check.positive("scale", scale)
    size = X.shape[1]
    triangle = regression_triangle(X, y) / sigma
    A, r = triangle[:size, :size], triangle[:size, size]
    gram = A.T @ A
    lengths = np.sqrt(np.diag(gram))
    cosines = np.abs(np.triu(gram, 1)) / np.maximum(np.outer(lengths, lengths), np.finfo(float).tiny)

    posterior: Orthogonal | Pair
    if cosines.max() < _ORTHOGONAL:
        posterior = Orthogonal(TwoPiece(lengths**2, r @ A, 1 / scale))
        formula = f"w[d] ~ {_two_pieces(posterior.distribution)}"
    elif size == 2:
        posterior = Pair(A, r, 1 / scale)
        formula = "w[0] ~ by quadrature\nw[1] | w[0] ~ two truncated normals"
    else:
        pair = [labels[i] if labels else i for i in np.unravel_index(cosines.argmax(), cosines.shape)]
        raise check.PastLimit(
            f"X has {size} columns, and {pair[0]} and {pair[1]} are not orthogonal "
            f"(cosine {cosines.max():.3g}). The exact posterior needs orthogonal columns, or at most two. "
            "The PyMC twin and find_map work for any X"
        )

    def predictive(X: ArrayLike) -> Scalar:
        return Entrywise.of([posterior.predictive(row, sigma) for row in check.new_rows(X, size, labels)])

    return Solution(
        parameters={},
        net=BayesNet.of(w=posterior.distribution),
        marginals={"w": posterior.marginal()},
        predictive=predictive,
        mode=None if posterior.mode is None else {"w": posterior.mode},
        log_evidence=_log_evidence(posterior, y - X @ posterior.centre, sigma, scale),
        formula=formula,
        observed=Observed(y, lambda w: Normal(w @ X.T, sigma).logpdf(y), X),
        labels={"w": labels},
        error=posterior.error,
    )


def _log_evidence(posterior: Orthogonal | Pair, residuals: Array, sigma: float, scale: float) -> float:
    """Prior times likelihood over posterior, at a point where none of them is small."""
    log_prior = np.sum(-np.abs(posterior.centre) / scale - np.log(2 * scale))
    log_likelihood = np.sum(Normal(0.0, sigma).logpdf(residuals))
    return log_prior + log_likelihood - posterior.distribution.logpdf(posterior.centre[None]).sum()


def _two_pieces(w: TwoPiece) -> str:
    if not np.all(w.precision > 0):
        return "the prior where there is no data, and two truncated normals elsewhere"
    above, below = (
        written("Normal", mean=(w.pull - sign * w.rate) / w.precision, sd=w.precision**-0.5)
        for sign in (1, -1)
    )
    return f"{above} above 0, joined to {below} below"
