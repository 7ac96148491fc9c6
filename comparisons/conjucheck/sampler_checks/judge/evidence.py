"""A Monte Carlo estimate of the log evidence, against the exact value.

Importance sampling and SMC estimate the evidence Z without bias, and so log Z too low. Runs are therefore
averaged in Z. That average is skewed: it is most often too low, for want of a rare large estimate.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from conjucheck.results.finding import Finding
from conjucheck.results.result import Result, Verdict, conclude
from conjucheck.sampler_checks.judge.wording import against, digits_apart, records, rounded_up
from conjucheck_analytic.solution.panels import SAMPLED, Panel, Series, interval_series
from conjucheck_arguments import Array, as_floats, one_each, require

TOLERANCE = 4.0
"""About what a standard error of 1 leaves open. Beyond that, a log estimate's error is no guide to it."""

_UNDERSTATED = 0.01
"""Runs that scatter more than their stated errors explain with this chance are judged by their scatter."""
_HEAVIEST_TAIL = 0.99
"""At a Pareto k of 1 the mean is infinite, which that of an estimate of the evidence is not."""


@dataclass(frozen=True)
class EvidenceEstimate:
    """Independent estimates of Z, by their logs."""

    logs: Array
    stated: float = 0.0
    """The standard error of each log, if one was given and their scatter bears it out."""
    note: str = ""

    @cached_property
    def value(self) -> float:
        """The log of their mean."""
        return float(special.logsumexp(self.logs, b=1 / self.runs))

    @property
    def runs(self) -> int:
        return len(self.logs)

    @cached_property
    def error(self) -> float:
        """The standard error of `value`, which is the relative error of the mean."""
        return max(_scatter(np.exp(self.logs - self.value)), self.stated) / self.runs**0.5

    @cached_property
    def sd(self) -> float:
        """Of one log."""
        return max(_scatter(self.logs), self.stated)

    def critical(self, alpha: float) -> float:
        return -float(special.stdtrit(np.inf if self.stated else self.runs - 1, alpha / 2))

    def margins(self, alpha: float) -> tuple[float, float]:
        """How far below and above the exact value a right `value` may lie."""
        critical, observed_gap = self.critical(alpha), self.value - float(self.logs.mean())
        error_of_logs, gap = self.sd / self.runs**0.5, self.jensen_gap(alpha)
        # Z itself shows little of the large estimates that were not drawn, so the logs must say too low too.
        error_of_gap = 0 if self.stated else gap * (2 / (self.runs - 1)) ** 0.5
        below = gap - observed_gap + critical * float(np.hypot(error_of_logs, error_of_gap))
        # Student's limit in Z, or failing that Markov's inequality, which holds however heavy the tail is.
        above = -float(np.log(max(1 - critical * self.error, alpha / 2))) if self.runs > 1 else np.inf
        # The mean of the logs is never too high either, and for few runs that says more.
        return max(below, critical * self.error), min(above, observed_gap + critical * error_of_logs)

    def jensen_gap(self, alpha: float) -> float:
        """The most by which log E[Z] may exceed E[log Z], if the logs are a shifted gamma variable.

        Those of one Gaussian's density over another's are. The gamma's scale is k = sd × skew / 2, which is
        also the Pareto k of Z, and the gap is sd² (−log(1 − k) − k) / k². With no skew it is sd² / 2.
        """
        if not (scatter := _scatter(self.logs)):
            return self.sd * self.sd / 2
        skew = float(np.mean(((self.logs - self.logs.mean()) / scatter) ** 3))
        # A sample that lacks its large values understates both, so each is taken at its upper limit.
        # That of the sd counts only what a gamma's kurtosis adds to the error of a normal sample's.
        reach, right = -special.ndtri(alpha / 2) / self.runs**0.5, max(skew, 0)
        sd, skew = self.sd * np.exp(reach * right * (3 / 8) ** 0.5), skew + reach * (6 + 9 * right**2) ** 0.5
        return float(sd * sd * special.hyp2f1(1, 2, 3, min(sd * skew / 2, _HEAVIEST_TAIL)) / 2)

    def logs_agree(self, exact: float, alpha: float) -> bool:
        """Whether the mean of the logs is right, as that of nested sampling's is."""
        off = abs(self.logs.mean() - exact)
        return self.runs > 1 and off <= self.critical(alpha) * self.sd / self.runs**0.5


def _scatter(values: Array) -> float:
    return float(values.std(ddof=1)) if np.ptp(values) else 0.0


def as_estimate(log_evidence: ArrayLike, error: ArrayLike | None) -> EvidenceEstimate | None:
    """None for one number with no error, which claims to be exact."""
    logs = as_floats("log_evidence", log_evidence)
    if logs.ndim > 1 or not logs.size:
        raise ValueError(f"log_evidence must be a number or a list of them, but it has shape {logs.shape}")
    logs, runs, stated = logs.ravel(), logs.size, _stated(error, logs)
    if runs == 1:
        return EvidenceEstimate(logs, stated) if stated else None
    if not (scatter := _scatter(logs)) and stated:
        return EvidenceEstimate(logs[:1], stated, " The runs are all the same, and count as one.")
    if scatter < stated * np.sqrt(special.chdtri(runs - 1, _UNDERSTATED) / (runs - 1)):
        return EvidenceEstimate(logs, stated)
    note = f" The runs scatter by {scatter:.2g}, more than their stated error of {stated:.2g}."
    return EvidenceEstimate(logs, note=note * bool(stated))


def _stated(error: ArrayLike | None, values: Array) -> float:
    if error is None:
        return 0.0
    errors = as_floats("error", error)
    require("error", errors, errors >= 0, "zero or positive")
    return float(np.hypot.reduce(one_each("error", errors, values.size, "estimates")) / values.size**0.5)


def judge_evidence(
    estimate: EvidenceEstimate, exact: float, resolution: float, alpha: float, tolerance: float
) -> Result:
    """`resolution` is the error of the exact value."""
    below, above = (margin + resolution for margin in estimate.margins(alpha))
    off, digits, runs = estimate.value - exact, digits_apart(exact, estimate.value), estimate.runs
    what = "the estimate of the log evidence" if runs == 1 else f"the log evidence from {runs:,} estimates"
    figures = f"{estimate.value:.{digits}g} ± {estimate.error:.2g}, exact {exact:.{digits}g}"
    side, is_outside = "high" if off > 0 else "low", not -below <= off <= above
    # Few runs widen the limits of a fail. They must not widen those of a pass.
    usual = resolution + estimate.error * (-float(special.ndtri(alpha / 2)) + (off < 0) * estimate.error / 2)
    could_be = abs(off) + max(below, above)
    verdict, findings, margin = Verdict.INCONCLUSIVE, [], above if off > 0 else below
    if is_outside and not estimate.error:
        reason = (
            f"the {runs:,} estimates of the log evidence are all the same, so they show no error "
            f"({figures}). Give each run its own seed, or give one number if it is meant to be exact."
        )
    elif is_outside and estimate.logs_agree(exact, alpha):
        reason = (
            f"{what} is {abs(off):.2g} too {side} ({figures}), though the mean of their logs is right. "
            "That is as it should be for nested sampling, and a fault in importance sampling or SMC. For "
            "nested sampling, give the mean of the logs with its error."
        )
    elif is_outside:
        verdict, (size, noise) = Verdict.FAIL, against(off, margin)
        text = f"{what} is {size} too {side} ({figures}; {noise})"
        findings.append(Finding("", "evidence", text, "log evidence", estimate.value, exact, margin=margin))
        reason = f"{text}."
    elif could_be > tolerance:
        reason = (
            f"{what} is too uncertain to judge ({figures}): it could be off by {could_be:.3g}, "
            f"and the tolerance is {tolerance:g}. Give more runs, or longer ones."
        )
    elif abs(off) > usual:
        reason = (
            f"{what} looks {abs(off):.3g} too {side} ({figures}), but estimates so few or so skewed may "
            f"rightly be {margin:.3g} off. Give more runs, or longer ones."
        )
    else:
        verdict = Verdict.PASS
        reason = (
            f"{what} agrees with the exact value ({figures}). "
            f"It would have failed if it were {rounded_up(max(below, above), 2):g} away."
        )
    details = {
        "log_evidence": exact,
        "estimate": estimate.value,
        "error": estimate.error,
        "runs": runs,
        "resolution": max(below, above),
        "alpha": alpha,
        "tolerance": tolerance,
        **records(findings),
    }
    panels = partial(_panels, estimate, exact, below, above)
    return conclude(verdict, reason + estimate.note, name="verify", details=details, panels=panels)


def _panels(estimate: EvidenceEstimate, exact: float, below: float, above: float) -> list[Panel]:
    series = (
        interval_series(exact - below, exact + above, 0, "where a right estimate lies"),
        Series("points", [exact], [0]),
        Series("points", [estimate.value], [1], colour=SAMPLED),
    )
    return [Panel("The log evidence", "value", "", series, rows=("exact", "estimate"))]
