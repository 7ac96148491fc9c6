"""Beta(3,3): where it is an L² penalty, and where it does better."""

from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

import conjucheck_analytic as analytic
import conjucheck_arguments as check
import conjucheck_models as models
from conjucheck.map_estimation.objective import Objective
from conjucheck.map_estimation.search import modes_along
from conjucheck.penalties import solvers
from conjucheck.penalties.agreement import (
    CLOSED_FORM,
    PYMC,
    TOLERANCE,
    Paths,
    judge,
    mode_of,
    verdict_if,
    with_parts,
)
from conjucheck.results.result import Result, conclude
from conjucheck_analytic.solution.panels import CONTRAST, EXACT, SAMPLED, Panel, Series
from conjucheck_arguments import Array

_EXTRA = 2 ** np.linspace(-3, 5, 9)
_MOST_COUNTS = 21
_FEW_TRIALS = 10


def beta33(successes: ArrayLike, trials: ArrayLike) -> Result:
    """mu        ~ Beta(3, 3)
    successes ~ Binomial(trials, mu)

    The mode is (s + 2)/(N + 4): 2 more successes in 4 more trials. It minimises the cross-entropy
    − 2·log(¼ − ψ²), with ψ = mu − ½. The mean is another thing, (s + 3)/(N + 6).
    """
    s, n = totals(successes, trials)
    paths = by_prior(s, n, _EXTRA, given=int(np.argmax(_EXTRA == 2)))
    mode = paths.computations[PYMC][paths.given, 0]
    result = judge(paths, f"{s:.0f} of {n:.0f} gives {s + 2:.0f}/{n + 4:.0f} = {mode:.6g}")
    return with_parts(result, _every_count(n or _FEW_TRIALS))


def totals(successes: Any, trials: Any) -> tuple[float, float]:
    hits, tries = check.binomial_counts(successes, trials)
    return hits.sum(), tries.sum()


def estimates(successes: Any, trials: float, extra: Any) -> dict[str, Array]:
    """Four computations of the mode under Beta(1 + k, 1 + k), for each of `successes` and k in `extra`."""
    pairs = list(np.broadcast(successes, extra))
    priors = [{"successes": [s], "a": 1 + k, "b": 1 + k} for s, k in pairs]
    found: dict[str, Any] = {
        PYMC: modes_along(models.beta_binomial(0, trials, a=1, b=1), "mu", priors),
        CLOSED_FORM: [mode_of(analytic.beta_binomial(trials=trials, **prior), "mu") for prior in priors],
        "the added counts": [(s + k) / (trials + 2 * k) for s, k in pairs],
        "SciPy's minimum": [solvers.proportion(s, trials - s, k) for s, k in pairs],
    }
    return {name: np.reshape(values, (-1, 1)) for name, values in found.items()}


def by_prior(successes: float, trials: float, extra: Array, given: int) -> Paths:
    return Paths("k in Beta(1+k, 1+k)", extra, given, ["mu"], estimates(successes, trials, extra))


def _every_count(n: float) -> list[Result]:
    counts = np.unique(np.linspace(0, n, _MOST_COUNTS).round())
    # The last two rows are the ends with no prior, which share the graph of the others.
    both = estimates([*counts, 0, n], n, [2] * len(counts) + [0, 0])
    found = {name: values[:-2] for name, values in both.items()}
    flat = counts / n
    flat[[0, -1]] = both[PYMC][-2:, 0]
    paths = Paths(f"s in {n:.0f} trials", counts, 0, ["(s+2)/(N+4)"], found, log_axis=False)
    # Its plot would be one straight line.
    every_count = replace(judge(paths), name="every count", _panels=tuple)
    return [every_count, _standard_errors(counts, n, flat, found[PYMC][:, 0])]


def _standard_errors(counts: Array, n: float, flat: Array, mode: Array) -> Result:
    without, with_prior = (np.sqrt(mu * (1 - mu) / n) for mu in (flat, mode))
    series = (
        Series("dashed", counts, without, "no prior", CONTRAST),
        Series("line", counts, with_prior, "Beta(3,3)", SAMPLED),
    )
    return conclude(
        verdict_if(not without[[0, -1]].any() and with_prior.min() > 0),
        f"at s = 0 and s = N the standard error √(μ(1−μ)/N) is {without[[0, -1]].max():.3g} "
        f"without the prior, and {with_prior[[0, -1]].min():.3g} with it",
        name="standard error",
        details={"successes": counts, "without_prior": without, "with_prior": with_prior},
        panels=lambda: [Panel("Standard error", f"s in {n:.0f} trials", "√(μ(1−μ)/N)", series)],
    )


def near_a_half() -> Result:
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


def towards_the_ends() -> Result:
    counts = np.arange(_FEW_TRIALS + 1.0)
    with pm.Model() as quadratic:
        mu = pm.Uniform("mu", 0, 1)
        pm.Potential("l2", -8 * (mu - 0.5) ** 2)
        pm.Binomial("observed", _FEW_TRIALS, mu, observed=pm.Data("successes", np.zeros(1)).astype("int64"))
    gaussian = modes_along(quadratic, "mu", [{"successes": [s]} for s in counts])[:, 0]
    beta = np.array([mode_of(analytic.beta_binomial(s, _FEW_TRIALS, a=3, b=3), "mu") for s in counts])
    middle = np.abs(gaussian - beta)[np.abs(counts - _FEW_TRIALS / 2) <= 1].max()
    series = (
        Series("dashed", counts, counts / _FEW_TRIALS, "no prior", EXACT),
        Series("line", counts, gaussian, "L², 8ψ²", CONTRAST),
        Series("line", counts, beta, "Beta(3,3)", SAMPLED),
    )
    return conclude(
        verdict_if(middle < 1e-3 and list(gaussian[[0, -1]]) == [0, 1] and 0 < beta[0] < beta[-1] < 1),
        f"from 4 to 6 successes in {_FEW_TRIALS} the L² penalty is within {middle:.0e} of the Beta. "
        f"With none it gives {gaussian[0]:.3g}, and the Beta {beta[0]:.3g}; "
        f"with all, {gaussian[-1]:.3g} and {beta[-1]:.3g}",
        name="towards the ends",
        details={"l2": gaussian, "beta": beta},
        panels=lambda: [Panel("Only the Beta stays inside", f"s in {_FEW_TRIALS} trials", "mode", series)],
    )
