"""A Monte Carlo estimate of the log evidence, against the exact value."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from conjucheck.judge.figures import against, digits_apart, rounded_up
from conjucheck.results.result import Result, Verdict, conclude
from conjucheck_analytic.solution.panels import SAMPLED, Panel, Series, interval_series
from conjucheck_arguments import Array, as_floats, one_each, require

TOLERANCE = 4.0
"""About what a standard error of 1 leaves open. Beyond that, a log estimate's error is no guide to it."""

_UNDERSTATED = 0.01
"""Runs that scatter more than their stated errors explain with this chance are judged by their scatter."""


@dataclass(frozen=True)
class Estimate:
    """The mean of independent runs."""

    mean: float
    runs: int
    sd: float
    """Of one run."""
    freedom: float
    note: str = ""

    @property
    def error(self) -> float:
        return self.sd / self.runs**0.5

    def margins(self, alpha: float) -> tuple[float, float]:
        """How far below and above the exact value a right estimate may lie.

        The log of an unbiased estimate is too low by half its variance, which no average of logs removes.
        Nested sampling's is not, so that only widens the lower side.
        """
        critical = -float(special.stdtrit(self.freedom, alpha / 2))
        bias = self.sd * self.sd / 2
        # The bias is estimated too.
        error = self.sd * float(np.hypot(self.runs**-0.5, self.sd / (2 * self.freedom) ** 0.5))
        return bias + critical * error, critical * self.error


def as_estimate(log_evidence: Any, error: Any) -> Estimate | None:
    """None for one number with no error, which claims to be exact."""
    values = as_floats("log_evidence", log_evidence)
    if values.ndim > 1 or not values.size:
        raise ValueError(f"log_evidence must be a number or a list of them, but it has shape {values.shape}")
    runs, stated = values.size, _stated(error, values)
    if runs == 1:
        return Estimate(values.item(), 1, stated, np.inf) if stated else None
    mean, scatter = float(values.mean()), float(values.std(ddof=1)) if np.ptp(values) else 0.0
    if not scatter and stated:
        return Estimate(mean, 1, stated, np.inf, " The runs are all the same, and count as one.")
    if scatter < stated * np.sqrt(special.chdtri(runs - 1, _UNDERSTATED) / (runs - 1)):
        return Estimate(mean, runs, max(scatter, stated), np.inf)
    note = f" The runs scatter by {scatter:.2g}, more than their stated error of {stated:.2g}."
    return Estimate(mean, runs, scatter, runs - 1, note * bool(stated))


def _stated(error: Any, values: Array) -> float:
    if error is None:
        return 0.0
    errors = as_floats("error", error)
    require("error", errors, errors >= 0, "zero or positive")
    return float(np.hypot.reduce(one_each("error", errors, values.size, "estimates")) / values.size**0.5)


def judge_evidence(
    estimate: Estimate, exact: float, resolution: float, alpha: float, tolerance: float
) -> Result:
    """`resolution` is the error of the exact value."""
    below, above = (margin + resolution for margin in estimate.margins(alpha))
    off, digits = estimate.mean - exact, digits_apart(exact, estimate.mean)
    what = "the estimate" if estimate.runs == 1 else f"the mean of {estimate.runs:,} estimates"
    figures = f"{estimate.mean:.{digits}g} ± {estimate.error:.2g}, exact {exact:.{digits}g}"
    if not -below <= off <= above and not estimate.sd:
        verdict = Verdict.INCONCLUSIVE
        reason = (
            f"the {estimate.runs:,} estimates of the log evidence are all the same, so they show no error "
            f"({figures}). Give each run its own seed, or give one number if it is meant to be exact."
        )
    elif not -below <= off <= above:
        verdict, (size, noise) = Verdict.FAIL, against(off, above if off > 0 else below)
        reason = (
            f"{what} of the log evidence is {size} too {'high' if off > 0 else 'low'} ({figures}; {noise})."
        )
    elif below > tolerance:
        verdict = Verdict.INCONCLUSIVE
        reason = (
            f"{what} of the log evidence is too uncertain to judge ({figures}): an error of {below:.3g} "
            f"would not show, and the tolerance is {tolerance:g}. Give more runs, or longer ones."
        )
    else:
        verdict = Verdict.PASS
        reason = (
            f"{what} of the log evidence agrees with the exact value ({figures}). "
            f"It would have failed if it were {rounded_up(below, 2):g} away."
        )
    details = {
        "log_evidence": exact,
        "estimate": estimate.mean,
        "error": estimate.error,
        "runs": estimate.runs,
        "resolution": below,
        "alpha": alpha,
        "tolerance": tolerance,
    }
    panels = partial(_panels, estimate, exact, below, above)
    return conclude(verdict, reason + estimate.note, name="verify", details=details, panels=panels)


def _panels(estimate: Estimate, exact: float, below: float, above: float) -> list[Panel]:
    series = (
        interval_series(exact - below, exact + above, 0, "where a right estimate lies"),
        Series("points", [exact], [0]),
        Series("points", [estimate.mean], [1], colour=SAMPLED),
    )
    return [Panel("The log evidence", "value", "", series, rows=("exact", "estimate"))]
