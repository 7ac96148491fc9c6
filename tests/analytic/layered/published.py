"""Layered models with published data, written against the mechanism alone."""

import numpy as np
import pandas as pd
from scipy.special import gammaln

from conjucheck_analytic.distributions.continuous import Beta, Gamma, Normal
from conjucheck_analytic.distributions.gaussian import JointGaussian, Stacking
from conjucheck_analytic.layered.outer import Continuous, Finite
from conjucheck_analytic.layered.posterior import Inner, Layered
from conjucheck_analytic.numerics.linear_algebra import upright
from conjucheck_analytic.numerics.special import log_rising

EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def half_cauchy(x, scale):
    return np.log(2 / (np.pi * scale)) - np.log1p((x / scale) ** 2)


def gaussian(A, b):
    """The mean and the root of exp(−|A·u − b|²/2), and the log of its integral over (2π)^(D/2)."""
    R = np.linalg.qr(np.concatenate([A, b[..., None]], axis=2), mode="r")
    root = R[:, :-1, :-1]
    log_mass = -(R[:, -1, -1] ** 2) / 2 - np.log(np.abs(np.diagonal(root, axis1=1, axis2=2))).sum(axis=1)
    return root, R[:, :-1, -1], log_mass


def mean_and_root(root, rotated):
    usable = np.where(np.isfinite(root) & (root != 0), root, np.eye(root.shape[1]))
    return np.linalg.solve(usable, rotated[..., None])[..., 0], root


def gaussian_parts(shapes, mean_and_root):
    layout = Stacking(shapes)

    def joint(given):
        mean, root = mean_and_root(given)
        return JointGaussian(layout, mean, upright(root))

    def part(name):
        return Inner(
            lambda given: joint(given).conditional(name, given),
            shapes[name],
            marginal=lambda given: Normal(
                *(layout.split(x)[name] for x in (joint(given).mean, joint(given).sd))
            ),
            mode=lambda given: layout.split(joint(given).mean)[name],
        )

    return {name: part(name) for name in reversed(shapes)}


def eight_schools():
    """Not centred: theta = mu + tau·z."""

    def solve(given):
        A = np.zeros((len(given["tau"]), 17, 9))
        A[:, :9] = np.diag(np.r_[np.ones(8), 1 / 5])
        A[:, 9:, :8], A[:, 9:, 8] = given["tau"][:, None, None] * np.diag(1 / ERRORS), 1 / ERRORS
        return gaussian(A, np.broadcast_to(np.r_[np.zeros(9), EFFECTS / ERRORS], A.shape[:2]))

    def log_joint(given):
        return (
            solve(given)[2] - np.log(5 * ERRORS.prod()) - 4 * np.log(2 * np.pi) + half_cauchy(given["tau"], 5)
        )

    inner = gaussian_parts({"z": (8,), "mu": ()}, lambda given: mean_and_root(*solve(given)[:2]))
    return Layered({"tau": Continuous(0)}, log_joint, inner)


def rat_tumours(outside):
    y, n = pd.read_csv(outside / "rat_tumours.csv").to_numpy(float).T[-2:]

    def shapes(given):
        mu, kappa = given["mu"][:, None], given["kappa"][:, None]
        return mu * kappa, (1 - mu) * kappa

    def log_joint(given):
        a, b = shapes(given)
        ways = gammaln(n + 1) - gammaln(y + 1) - gammaln(n - y + 1)
        terms = ways + log_rising(a, y) + log_rising(b, n - y) - log_rising(a + b, n)
        return terms.sum(axis=1) + np.log(0.5) - 1.5 * np.log(given["kappa"])

    theta = Inner(lambda given: Beta(shapes(given)[0] + y, shapes(given)[1] + n - y), y.shape)
    return Layered({"mu": Continuous(0, 1), "kappa": Continuous(1)}, log_joint, {"theta": theta}, cost=2e4)


def coal_mining(outside):
    x = pd.read_csv(outside / "coal_mining.csv").to_numpy(float)[:, -1]

    def early(given):
        return Gamma(1 + np.cumsum(x)[given["change"].astype(int) - 1], 1 + given["change"])

    def late(given):
        return Gamma(2 + x.sum() - early(given).a, 1 + len(x) - given["change"])

    def log_joint(given):
        masses = [gammaln(rate.a) - rate.a * np.log(rate.b) for rate in (early(given), late(given))]
        return sum(masses) - gammaln(x + 1).sum() - np.log(len(x) - 1)

    return Layered(
        {"change": Finite(range(1, len(x)))},
        log_joint,
        {"early": Inner(early), "late": Inner(late)},
    )


def two_modes():
    x = np.array([-2.1, -1.7, -2.4, -1.2, -2.0, 1.8, 2.3, 1.5, 2.6, 1.9, 2.2, 2.4])

    def log_joint(given):
        terms = Normal(given["mu"][:, None], 1.0).logpdf(x[:, None]) + np.log([0.4, 0.6])
        return np.logaddexp.reduce(terms, axis=2).sum(axis=1) + Normal(0.0, 3.0).logpdf(given["mu"]).sum(
            axis=1
        )

    return Layered({"mu": Continuous(shape=(2,))}, log_joint)
