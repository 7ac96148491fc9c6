"""Which of two models the data favours."""

from dataclasses import dataclass

import numpy as np

from conjucheck_analytic.solution.solution import Solution

# The scale of Kass and Raftery (1995): each word holds from its factor up.
_STRENGTHS = ((150, "very strong"), (20, "strong"), (3, "positive"), (1, "weak"))


@dataclass(frozen=True)
class BayesFactor:
    """p(data | a) / p(data | b). `factor` may overflow to inf or to 0, which `log_factor` never does."""

    factor: float
    log_factor: float
    message: str

    def __float__(self) -> float:
        return self.factor

    def __str__(self) -> str:
        return self.message


def bayes_factor(a: Solution, b: Solution) -> BayesFactor:
    """How much more probable the data is under `a` than under `b`.

    Both need proper priors and the same responses in the same order; their predictors may differ.
    """
    log_factor = _log_evidence("a", a) - _log_evidence("b", b)
    if a._fingerprint != b._fingerprint:
        sizes = f"{a.n:,} and {b.n:,} observations"
        cause = f"they have {sizes}" if a.n != b.n else "their responses differ in value or in order"
        raise ValueError(f"a and b must be solutions for the same data, but {cause}")
    with np.errstate(over="ignore"):
        return BayesFactor(float(np.exp(log_factor)), log_factor, _sentence(log_factor))


def _log_evidence(name: str, solution: Solution) -> float:
    if not isinstance(solution, Solution):
        raise ValueError(f"{name} must be a Solution, but it is a {type(solution).__name__}")
    if solution.log_evidence is None:
        raise ValueError(f"{name} has an improper prior, and so no evidence. Give it a proper prior")
    return solution.log_evidence


def _sentence(log_factor: float) -> str:
    size = abs(log_factor)
    if size < 0.005:
        return "The data is as probable under one model as under the other."
    winner, loser = ("first", "second") if log_factor > 0 else ("second", "first")
    times = f"{np.exp(size):.3g}" if size < 700 else f"10^{size / np.log(10):.0f}"
    strength = next(word for threshold, word in _STRENGTHS if size >= np.log(threshold))
    return (
        f"The data is {times} times as probable under the {winner} model as under the {loser}: "
        f"{strength} evidence for the {winner}."
    )
