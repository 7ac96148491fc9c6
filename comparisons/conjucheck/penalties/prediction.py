"""Maximum likelihood, MAP and the full posterior side by side, on the body masses of Gentoo penguins."""

import numpy as np
from scipy import stats

import conjucheck_analytic as analytic
from conjucheck.catalogue import datasets
from conjucheck.penalties.agreement import mode_of, verdict_if
from conjucheck.results.result import Result, Verdict, conclude
from conjucheck_analytic.solution.panels import CONTRAST, EXACT, SAMPLED, Panel, Series
from conjucheck_arguments import Array

_PRIOR = {"m": 4.0, "kappa": 0.1, "a": 0.5, "b": 0.01}
"""In kilograms, and worth one bird or less."""
_REFERENCE_PRIOR = {"m": 0.0, "kappa": 0.0, "a": -0.5, "b": 0.0}
_SIZES = np.array([5, 8, 14, 28, 60])
_SPLITS = 250
_SIGNIFICANT = stats.t.isf(1e-3, _SPLITS - 1)
_METHODS = ("ML plug-in", "MAP plug-in", "predictive")


def _masses() -> Array:
    return datasets.gentoo("body_mass_g").to_numpy(float)[:, 0] / 1000


def _scores(seen: Array, unseen: Array) -> list[float]:
    """The mean log density of unseen birds under the two plug-ins and the posterior predictive."""
    exact = analytic.normal_gamma(seen, **_PRIOR)
    centres, sds = [[seen.mean()], [mode_of(exact, "mu")]], [[seen.std()], [mode_of(exact, "lam") ** -0.5]]
    return [*stats.norm.logpdf(unseen, centres, sds).mean(axis=1), exact.predictive().logpdf(unseen).mean()]


def held_out(seed: int = 0) -> Result:
    """The predictive must beat both plug-ins on a few birds, and they must catch up on many."""
    rng, masses = np.random.default_rng(seed), _masses()
    orders = [rng.permutation(masses) for _ in range(_SPLITS)]
    scores = np.array([[_scores(order[:n], order[_SIZES[-1] :]) for order in orders] for n in _SIZES])
    gains = scores[..., 2:] - scores[..., :2]
    gain, error = gains.mean(axis=1), stats.sem(gains, axis=1)
    # A plug-in now and then loses hugely. Capping those gains steadies the test and can only weaken it.
    t = stats.ttest_1samp(np.minimum(gains[0], 1.0), 0).statistic
    if t.min() > _SIGNIFICANT and np.all(np.abs(gain[-1]) < gain[0] / 10):
        verdict = Verdict.PASS
    else:
        verdict = Verdict.FAIL if np.any(gain[0] < -_SIGNIFICANT * error[0]) else Verdict.INCONCLUSIVE
    means = dict(zip(_METHODS, scores.mean(axis=1).T, strict=True))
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
        details={"seed": seed, "splits": _SPLITS, "prior": _PRIOR, "sizes": _SIZES, "scores": means},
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
