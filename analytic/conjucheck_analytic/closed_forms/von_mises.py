"""A von Mises prior on a direction. Prior and data add as vectors in the plane."""

import numpy as np
from numpy.typing import ArrayLike

import conjucheck_arguments as check
from conjucheck_analytic.distributions.bayes_net import BayesNet
from conjucheck_analytic.distributions.circular import VonMises, VonMisesSum, Wrapped, wrap
from conjucheck_analytic.numerics.evidence import total
from conjucheck_analytic.numerics.text import written
from conjucheck_analytic.solution.observed import Observed
from conjucheck_analytic.solution.solution import Solution

__all__ = ["von_mises_mean"]


def von_mises_mean(x: ArrayLike, *, concentration: float, m: float, kappa: float) -> Solution:
    """Angles, in radians, of known concentration about an unknown direction.

    mu     ~ VonMises(m, kappa)
    x[n]   ~ VonMises(mu, concentration)
    mu | x ~ VonMises(m_N, kappa_N)

    kappa_N * exp(i m_N) = kappa * exp(i m) + concentration * sum(exp(i x))

    `kappa=0` is the uniform prior. The predictive's density is proportional to I₀(|kappa_N * exp(i m_N) +
    concentration * exp(i x)|).

    `sample`, `mode` and `logpdf` work between −π and π. The marginal and the predictive use the turn centred
    on m_N, so an interval stays in one piece and may reach past ±π.
    """
    x = check.observations("x", x)
    concentration = check.positive("concentration", concentration)
    m, kappa = check.number("m", m), check.non_negative("kappa", kappa)

    resultant = kappa * np.exp(1j * m) + concentration * (total(np.cos, x) + 1j * total(np.sin, x))
    m_n, kappa_n = (np.angle(resultant), np.abs(resultant)) if len(x) else (m, kappa)

    prior, posterior = VonMises(float(wrap(m)), kappa), VonMises(float(wrap(m_n)), kappa_n)
    log_likelihood = total(VonMises(posterior.m, concentration).logpdf, x)
    # Directions that cancel leave a resultant of rounding error, which points nowhere.
    has_mode = kappa_n > 1e-15 * (kappa + len(x) * concentration)
    return Solution(
        parameters={"m": m_n, "kappa": kappa_n},
        net=BayesNet.of(mu=Wrapped(posterior)),
        marginals={"mu": posterior},
        predictive=lambda: VonMisesSum(posterior.m, kappa_n, concentration),
        mode={"mu": posterior.m} if has_mode else None,
        log_evidence=log_likelihood + (prior.logpdf(posterior.m) - posterior.logpdf(posterior.m)),
        formula=f"mu ~ {written('VonMises', m=m_n, kappa=kappa_n)}",
        observed=Observed(x, lambda mu: VonMises(0.0, concentration).logpdf(x - mu[:, None])),
    )
