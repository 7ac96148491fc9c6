"""Each row's built-in data, in `EXAMPLES` at the end, and the further checks that are shown beside it.

least_squares  maximum likelihood, MAP and the full posterior, on the body masses of Gentoo penguins
lasso          how ridge, LASSO and horseshoe priors shrink one noisy observation
beta33         where Beta(3,3) is an L² penalty, and where it does better
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
from scipy import stats
from scipy.integrate import simpson

import conjucheck_analytic as analytic
import conjucheck_models as models
from conjucheck import catalogue
from conjucheck.catalogue import datasets
from conjucheck.map_estimation.objective import Objective
from conjucheck.map_estimation.search import modes_along
from conjucheck.penalties.agreement import TOLERANCE, mode_of, verdict_if
from conjucheck.penalties.rows import FEW_TRIALS, lp
from conjucheck.results.result import Result, Verdict, conclude
from conjucheck_analytic.solution.panels import CONTRAST, EXACT, SAMPLED, Panel, Series
from conjucheck_arguments import Array

_PENGUIN_PRIOR = {"m": 4.0, "kappa": 0.1, "a": 0.5, "b": 0.01}
"""In kilograms, and worth one bird or less."""
_REFERENCE_PRIOR = {"m": 0.0, "kappa": 0.0, "a": -0.5, "b": 0.0}
_SIZES = np.array([5, 8, 14, 28, 60])
"""The numbers of birds that are seen. Those beyond the last are held out."""
_SPLITS = 250
_SIGNIFICANT = stats.t.isf(1e-3, _SPLITS - 1)
_SIMPSON_ERROR = 1e-3
"""Allowed in Tweedie's formula, whose integral is taken over 25 points."""


@dataclass(frozen=True)
class _RowExample:
    source: str
    inputs: Callable[[], dict[str, Any]]
    further_checks: tuple[Callable[[], Result], ...] = ()


def _diabetes(*further_checks: Callable[[], Result], **prior: Any) -> _RowExample:
    def inputs() -> dict[str, Any]:
        X, y = datasets.diabetes()
        return {"X": X, "y": y, "sigma": 54.0, **prior}

    return _RowExample(datasets.DIABETES_SOURCE, inputs, further_checks)


def _first_problem(family: str, **prior: Any) -> _RowExample:
    problem = catalogue.family(family).problems[0]
    return _RowExample(problem.source, lambda: problem.inputs | prior)


def _lp_at(p: float) -> Result:
    """At p = 1 and p = 2 there is a closed form. The plots would repeat those of lasso and ridge."""
    return replace(lp(**EXAMPLES["lp"].inputs() | {"p": p}), name=f"p = {p:g}", _panels=tuple)


def _masses() -> Array:
    return datasets.gentoo("body_mass_g").to_numpy(float)[:, 0] / 1000


def _log_scores(seen: Array, unseen: Array) -> list[float]:
    """The mean log density of unseen birds under the two plug-ins and the posterior predictive."""
    exact = analytic.normal_gamma(seen, **_PENGUIN_PRIOR)
    centres, sds = [[seen.mean()], [mode_of(exact, "mu")]], [[seen.std()], [mode_of(exact, "lam") ** -0.5]]
    return [*stats.norm.logpdf(unseen, centres, sds).mean(axis=1), exact.predictive().logpdf(unseen).mean()]


def held_out(seed: int = 0) -> Result:
    """The predictive must beat both plug-ins on a few birds, and they must catch up on many."""
    rng, masses = np.random.default_rng(seed), _masses()
    orders = [rng.permutation(masses) for _ in range(_SPLITS)]
    scores = np.array([[_log_scores(order[:n], order[_SIZES[-1] :]) for order in orders] for n in _SIZES])
    gains = scores[..., 2:] - scores[..., :2]
    gain, error = gains.mean(axis=1), stats.sem(gains, axis=1)
    # A plug-in now and then loses hugely. Capping those gains steadies the test and can only weaken it.
    t = stats.ttest_1samp(np.minimum(gains[0], 1.0), 0).statistic
    if t.min() > _SIGNIFICANT and np.all(np.abs(gain[-1]) < gain[0] / 10):
        verdict = Verdict.PASS
    else:
        verdict = Verdict.FAIL if np.any(gain[0] < -_SIGNIFICANT * error[0]) else Verdict.INCONCLUSIVE
    means = dict(zip(("ML plug-in", "MAP plug-in", "predictive"), scores.mean(axis=1).T, strict=True))
    series = tuple(
        Series("line", _SIZES, values, name, colour)
        for (name, values), colour in zip(means.items(), (CONTRAST, SAMPLED, EXACT), strict=True)
    )
    return conclude(
        verdict,
        f"fitted to {_SIZES[0]} penguins, the posterior predictive scores more for each unseen bird: "
        f"by {gain[0, 0]:.2f} ± {error[0, 0]:.2f} than maximum likelihood, "
        f"and by {gain[0, 1]:.2f} ± {error[0, 1]:.2f} than MAP; "
        f"fitted to {_SIZES[-1]}, they differ by {np.abs(gain[-1]).max():.3f} at most",
        name="held-out score",
        details={"seed": seed, "splits": _SPLITS, "prior": _PENGUIN_PRIOR, "sizes": _SIZES, "scores": means},
        panels=lambda: [Panel("Predicting unseen penguins", "birds seen", "mean log score", series)],
    )


def student_to_gaussian() -> Result:
    """Under the reference prior, the cdf is Φ(z) − φ(z)(z³ + 5z)/4N + O(1/N²) in the ML fit's z."""
    masses, z = _masses(), np.linspace(-5, 5, 201)
    sizes = np.array([3, 6, 12, 30, len(masses)])
    distances, series = [], []
    for colour, n in enumerate(sizes, start=1):
        seen = masses[:n]
        predictive = analytic.normal_gamma(seen, **_REFERENCE_PRIOR).predictive()
        x = seen.mean() + seen.std() * z
        distances.append(np.abs(predictive.cdf(x) - stats.norm.cdf(z)).max())
        series.append(Series("line", z, np.exp(predictive.logpdf(x)) * seen.std(), f"N = {n}", colour))
    series.append(Series("dashed", z, stats.norm.pdf(z), "Gaussian", EXACT))
    expected = np.max(stats.norm.pdf(z) * (z**3 + 5 * z) / 4) / sizes[-1]
    return conclude(
        verdict_if(np.all(np.diff(distances) < 0) and abs(distances[-1] / expected - 1) < 2 / sizes[-1]),
        f"the Student-t predictive's cdf is within {distances[0]:.2f} of the plug-in Gaussian's "
        f"at N = {sizes[0]}, and within {distances[-1]:.5f} at N = {sizes[-1]}, "
        f"where its expansion in 1/N gives {expected:.5f}",
        name="Student-t to Gaussian",
        details={"sizes": sizes, "distances": distances},
        panels=lambda: [
            Panel("The predictive turns Gaussian", "sds from the mean", "density", tuple(series))
        ],
    )


def _shrinkage() -> Result:
    """Posterior means at unit noise and unit prior scale. The horseshoe has no mode to compare."""
    x = np.linspace(0, 6, 25)
    solutions = {
        "ridge": [analytic.normal_mean([each], sigma=1, m=0, precision=1) for each in x],
        "LASSO": [analytic.laplace_mean([each], sigma=1, scale=1) for each in x],
        "horseshoe": [analytic.horseshoe_mean([each], sigma=1, tau=1) for each in x],
    }
    means = {name: np.array([s.marginal("mu").mean() for s in found]) for name, found in solutions.items()}
    evidences = {name: np.array([s.log_evidence for s in found]) for name, found in solutions.items()}
    # Tweedie's formula: under any prior, the mean is x plus the slope of the log evidence.
    tweedie = max(
        abs(simpson(means[name] - x, x=x) - (evidence[-1] - evidence[0]))
        for name, evidence in evidences.items()
    )
    twin = models.laplace_mean([0.0], sigma=1, scale=1)
    mode = modes_along(twin, "mu", [{"x": [each]} for each in x])[:, 0]
    is_soft_threshold = np.abs(mode - np.maximum(x - 1, 0)).max() < TOLERANCE
    ridge, lasso, horseshoe = means.values()
    is_in_order = horseshoe[1] < lasso[1] < ridge[1] and ridge[-1] < lasso[-1] < horseshoe[-1] < x[-1]
    series = (
        Series("dashed", x, x, "no prior", 8),
        Series("line", x, ridge, "ridge", EXACT),
        Series("line", x, lasso, "LASSO, mean", SAMPLED),
        Series("dashed", x, mode, "LASSO, mode", SAMPLED),
        Series("line", x, horseshoe, "horseshoe", CONTRAST),
    )
    return conclude(
        verdict_if(tweedie < _SIMPSON_ERROR and is_soft_threshold and is_in_order),
        f"ridge, LASSO and horseshoe shrink {x[1]:g} "
        f"to {ridge[1]:.3f}, {lasso[1]:.3f} and {horseshoe[1]:.3f}, "
        f"and {x[-1]:g} to {ridge[-1]:.2f}, {lasso[-1]:.2f} and {horseshoe[-1]:.2f}; "
        f"the three means meet Tweedie's formula to {tweedie:.0e}",
        name="shrinkage",
        details={"observed": x, "means": means, "lasso_mode": mode},
        panels=lambda: [Panel("Three priors, one observation", "observation, in sds", "estimate", series)],
    )


def _near_a_half() -> Result:
    """Reads the series of the log prior off the twin with no data."""
    prior = Objective(models.beta_binomial(0, 0, a=3, b=3))

    def penalty(psi: Array) -> Array:
        return prior(np.array([0.5]))[0] - np.array([prior(np.array([0.5 + each]))[0] for each in psi])

    near = np.linspace(-0.1, 0.1, 20)
    second, fourth = np.polynomial.Polynomial.fit(near**2, penalty(near) / near**2, 5).convert().coef[:2]
    sd = prior.curvature(np.array([0.5]), np.ones(1))[0] ** -0.5
    psi = np.linspace(-0.48, 0.48, 97)
    series = (
        Series("line", 0.5 + psi, penalty(psi), "Beta(3,3)", SAMPLED),
        Series("dashed", 0.5 + psi, 8 * psi**2, "8ψ²", CONTRAST),
        Series("dashed", 0.5 + psi, 8 * psi**2 + 16 * psi**4, "8ψ² + 16ψ⁴", EXACT),
    )
    return conclude(
        verdict_if(np.allclose([second, fourth], [8, 16], rtol=1e-5) and abs(sd - 0.25) < TOLERANCE),
        f"the log prior is a constant − {second:.6g}ψ² − {fourth:.6g}ψ⁴ − …, so near ½ it is an L² penalty: "
        f"a Gaussian of sd {sd:.6g}",
        name="near a half",
        details={"coefficients": [second, fourth], "sd": sd},
        panels=lambda: [Panel("The prior as a penalty", "mu", "−log prior, from its least", series)],
    )


def _towards_the_ends() -> Result:
    """The L² penalty that matches Beta(3,3) near ½ lets the mode reach 0 and 1, and the Beta does not."""
    counts = np.arange(FEW_TRIALS + 1.0)
    with pm.Model() as quadratic:
        mu = pm.Uniform("mu", 0, 1)
        pm.Potential("l2", -8 * (mu - 0.5) ** 2)
        pm.Binomial("observed", FEW_TRIALS, mu, observed=pm.Data("successes", np.zeros(1)).astype("int64"))
    gaussian = modes_along(quadratic, "mu", [{"successes": [s]} for s in counts])[:, 0]
    beta = np.array([mode_of(analytic.beta_binomial(s, FEW_TRIALS, a=3, b=3), "mu") for s in counts])
    middle = np.abs(gaussian - beta)[np.abs(counts - FEW_TRIALS / 2) <= 1].max()
    series = (
        Series("dashed", counts, counts / FEW_TRIALS, "no prior", EXACT),
        Series("line", counts, gaussian, "L², 8ψ²", CONTRAST),
        Series("line", counts, beta, "Beta(3,3)", SAMPLED),
    )
    return conclude(
        verdict_if(middle < 1e-3 and list(gaussian[[0, -1]]) == [0, 1] and 0 < beta[0] < beta[-1] < 1),
        f"from 4 to 6 successes in {FEW_TRIALS} the L² penalty is within {middle:.0e} of the Beta. "
        f"With none it gives {gaussian[0]:.3g}, and the Beta {beta[0]:.3g}; "
        f"with all, {gaussian[-1]:.3g} and {beta[-1]:.3g}",
        name="towards the ends",
        details={"l2": gaussian, "beta": beta},
        panels=lambda: [Panel("Only the Beta stays inside", f"s in {FEW_TRIALS} trials", "mode", series)],
    )


EXAMPLES = {
    "least_squares": _diabetes(held_out, student_to_gaussian),
    "ridge": _diabetes(precision=100.0**-2),
    # The prior expects the ten weights to have a correlation of ½.
    "tikhonov": _diabetes(precision=np.linalg.inv(100.0**2 * (np.eye(10) + 1) / 2)),
    "lasso": _diabetes(_shrinkage, scale=50.0),
    "lp": _diabetes(partial(_lp_at, 1), partial(_lp_at, 2), scale=100.0, p=1.5),
    "cross_entropy": _first_problem("logistic_regression", precision=0.0),
    "logistic_ridge": _first_problem("logistic_regression", precision=10.0**-2),
    "beta33": _RowExample(
        catalogue.problem("bernoulli").source,
        lambda: {"successes": 2, "trials": 10},
        (_near_a_half, _towards_the_ends),
    ),
    "kernel_ridge": _first_problem("gaussian_process"),
}
