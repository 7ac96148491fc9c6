"""Each family's prior, likelihood and update in mpmath.

The evidence is read from Bayes' rule, and so proves the update: a wrong one would give another value at
another point. The predictive is a ratio of evidences. Matrices are NumPy arrays of mpmath numbers.
"""

from collections.abc import Callable
from dataclasses import dataclass

import mpmath
import numpy as np

mp = mpmath.mp.clone()
mp.dps = 90
log, lgamma = mp.log, mp.loggamma


def precise(value):
    return np.frompyfunc(mp.mpf, 1, 1)(np.asarray(value, dtype=float))


def inverse(matrix):
    return np.array(mp.inverse(mp.matrix(matrix.tolist())).tolist())


def log_det(matrix):
    return log(mp.det(mp.matrix(matrix.tolist())))


def dirichlet(p, alpha):
    # Rounded probabilities do not quite sum to 1.
    return lgamma(sum(alpha)) + sum(
        (a - 1) * log(x / sum(p)) - lgamma(a) for x, a in zip(p, alpha, strict=True)
    )


def beta(mu, a, b):
    return dirichlet([mu, 1 - mu], [a, b])


def multinomial(counts, p):
    terms = (k * log(x / sum(p)) - lgamma(k + 1) for k, x in zip(counts, p, strict=True))
    return lgamma(sum(counts) + 1) + sum(terms)


def negative_binomial(k, r, mu):
    return lgamma(k + r) - lgamma(r) - lgamma(k + 1) + r * log(mu) + k * log(1 - mu)


def gamma(x, a, b):
    return a * log(b) - lgamma(a) + (a - 1) * log(x) - b * x


def normal(x, m, precision):
    return (log(precision / (2 * mp.pi)) - precision * (x - m) ** 2) / 2


def gaussian(x, m, precision):
    return (log_det(precision / (2 * mp.pi)) - (x - m) @ precision @ (x - m)) / 2


def wishart(matrix, W, nu):
    d = len(W)
    constant = d * (d - 1) * log(mp.pi) / 4 + sum(lgamma((nu - i) / 2) for i in range(d))
    return (
        (nu - d - 1) * log_det(matrix) - np.trace(inverse(W) @ matrix) - nu * log_det(2 * W)
    ) / 2 - constant


def pareto(x, minimum, a):
    return log(a) + a * log(minimum) - (a + 1) * log(x) if x >= minimum else -mp.inf


def von_mises(x, m, kappa):
    return kappa * mp.cos(x - m) - log(2 * mp.pi * mp.besseli(0, kappa))


@dataclass(frozen=True)
class Oracle:
    """`density(*variables, **prior)`, `likelihood(row, *variables, **known)`, `update(rows, **all)`."""

    density: Callable
    likelihood: Callable
    update: Callable

    def log_evidence(self, rows, point, prior, known):
        joint = self.density(*point, **prior) + sum(self.likelihood(row, *point, **known) for row in rows)
        return joint - self.density(*point, **self.update(rows, **prior, **known))


def _ab(density, likelihood, gains):
    def update(rows, a, b, **known):
        each = [gains(row, **known) for row in rows]
        return {"a": a + sum(first for first, _ in each), "b": b + sum(second for _, second in each)}

    return Oracle(density, likelihood, update)


def _normal_gamma(rows, m, kappa, a, b):
    m_n = (kappa * m + sum(rows)) / (kappa + len(rows))
    squares = sum(x * x for x in rows) + kappa * m**2 - (kappa + len(rows)) * m_n**2
    return {"m": m_n, "kappa": kappa + len(rows), "a": a + mp.mpf(len(rows)) / 2, "b": b + squares / 2}


def _normal_gamma_density(lam, mu, m, kappa, a, b):
    return gamma(lam, a, b) + normal(mu, m, kappa * lam)


def _normal_mean(rows, m, precision, sigma):
    total = precision + len(rows) / sigma**2
    return {"m": (precision * m + sum(rows) / sigma**2) / total, "precision": total}


def _vector_mean(rows, m, precision, cov):
    total = precision + len(rows) * inverse(cov)
    return {"m": inverse(total) @ (precision @ m + inverse(cov) @ sum(rows, 0 * m)), "precision": total}


def _normal_wishart(rows, m, kappa, W, nu):
    kappa_n = kappa + len(rows)
    m_n = (m * kappa + sum(rows)) / kappa_n
    squares = sum(np.outer(x, x) for x in rows) + np.outer(m, m) * kappa - np.outer(m_n, m_n) * kappa_n
    return {"m": m_n, "kappa": kappa_n, "W": inverse(inverse(W) + squares), "nu": nu + len(rows)}


def _regression(rows, m, precision, sigma=1):
    total = precision + sum(np.outer(x, x) / sigma**2 for x, _ in rows)
    return {
        "m": inverse(total) @ (precision @ m + sum(x * y / sigma**2 for x, y in rows)),
        "precision": total,
    }


def _regression_normal_gamma(rows, m, precision, a, b):
    new = _regression(rows, m, precision)
    squares = sum(y * y for _, y in rows) + m @ precision @ m - new["m"] @ new["precision"] @ new["m"]
    return {**new, "a": a + mp.mpf(len(rows)) / 2, "b": b + squares / 2}


def _von_mises(rows, m, kappa, concentration):
    resultant = kappa * mp.expj(m) + concentration * sum(mp.expj(x) for x in rows)
    return {"m": mp.arg(resultant) if rows else m, "kappa": abs(resultant)}


ORACLES = {
    "beta_bernoulli": _ab(beta, lambda x, mu: log(mu if x else 1 - mu), lambda x: (x, 1 - x)),
    "beta_binomial": _ab(
        beta,
        lambda row, mu: multinomial([row[0], row[1] - row[0]], [mu, 1 - mu]),
        lambda row: (row[0], row[1] - row[0]),
    ),
    "beta_geometric": _ab(beta, lambda x, mu: log(mu) + x * log(1 - mu), lambda x: (1, x)),
    "beta_negative_binomial": _ab(beta, lambda x, mu, r: negative_binomial(x, r, mu), lambda x, r: (r, x)),
    "dirichlet_categorical": Oracle(
        dirichlet,
        lambda x, pi: log(pi[int(x)] / sum(pi)),
        lambda rows, alpha: {"alpha": alpha + np.array([rows.count(k) for k in range(len(alpha))], object)},
    ),
    "dirichlet_multinomial": Oracle(dirichlet, multinomial, lambda rows, alpha: {"alpha": alpha + sum(rows)}),
    "gamma_poisson": _ab(
        gamma,
        lambda x, rate, exposure: x * log(rate * exposure) - rate * exposure - lgamma(x + 1),
        lambda x, exposure: (x, exposure),
    ),
    "normal_precision": _ab(
        gamma, lambda x, lam, mu: normal(x, mu, lam), lambda x, mu: (0.5, (x - mu) ** 2 / 2)
    ),
    "gamma_exponential": _ab(gamma, lambda x, rate: log(rate) - rate * x, lambda x: (1, x)),
    "gamma_gamma": _ab(gamma, lambda x, rate, shape: gamma(x, shape, rate), lambda x, shape: (shape, x)),
    "gamma_weibull": _ab(
        gamma,
        lambda x, rate, shape: log(rate * shape * x ** (shape - 1)) - rate * x**shape,
        lambda x, shape: (1, x**shape),
    ),
    "gamma_pareto": _ab(
        gamma, lambda x, index, minimum: pareto(x, minimum, index), lambda x, minimum: (1, log(x / minimum))
    ),
    "normal_mean": Oracle(normal, lambda x, mu, sigma: normal(x, mu, sigma**-2), _normal_mean),
    "multivariate_normal_mean": Oracle(
        gaussian, lambda x, mu, cov: gaussian(x, mu, inverse(cov)), _vector_mean
    ),
    "normal_gamma": Oracle(_normal_gamma_density, lambda x, lam, mu: normal(x, mu, lam), _normal_gamma),
    "lognormal_gamma": Oracle(
        _normal_gamma_density,
        lambda x, lam, mu: normal(log(x), mu, lam) - log(x),
        lambda rows, **prior: _normal_gamma([log(x) for x in rows], **prior),
    ),
    "normal_wishart": Oracle(
        lambda Lambda, mu, m, kappa, W, nu: wishart(Lambda, W, nu) + gaussian(mu, m, Lambda * kappa),
        lambda x, Lambda, mu: gaussian(x, mu, Lambda),
        _normal_wishart,
    ),
    "wishart_precision": Oracle(
        wishart,
        lambda x, Lambda, mu: gaussian(x, mu, Lambda),
        lambda rows, W, nu, mu: {
            "W": inverse(inverse(W) + sum(np.outer(x - mu, x - mu) for x in rows)),
            "nu": nu + len(rows),
        },
    ),
    "linear_regression": Oracle(
        gaussian, lambda row, w, sigma: normal(row[1], row[0] @ w, sigma**-2), _regression
    ),
    "regression_normal_gamma": Oracle(
        lambda lam, w, m, precision, a, b: gamma(lam, a, b) + gaussian(w, m, precision * lam),
        lambda row, lam, w: normal(row[1], row[0] @ w, lam),
        _regression_normal_gamma,
    ),
    "pareto_uniform": Oracle(
        pareto,
        lambda x, upper: -log(upper) if x <= upper else -mp.inf,
        lambda rows, minimum, a: {"minimum": max([minimum, *rows]), "a": a + len(rows)},
    ),
    "von_mises_mean": Oracle(
        von_mises, lambda x, mu, concentration: von_mises(x, mu, concentration), _von_mises
    ),
}
