"""Which of two models the data favours."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from conjucheck.catalogue import resolved
from conjucheck.catalogue.problems import Problem
from conjucheck_analytic.solution.solution import Solution

if TYPE_CHECKING:
    from conjucheck.model_comparison.priors import ModelPrior

# The scale of Kass and Raftery (1995): each word holds from its factor up.
_STRENGTHS = ((150, "very strong"), (20, "strong"), (3, "positive"), (1, "weak"))


@dataclass(frozen=True)
class BayesFactor:
    """p(data | a) / p(data | b). `factor` may overflow to inf or to 0, which `log_factor` never does.

    `error` bounds that of `log_factor`. The message shows it where importance sampling was needed.
    """

    factor: float
    log_factor: float
    message: str
    error: float = 0.0

    def __float__(self) -> float:
        return self.factor

    def __str__(self) -> str:
        return self.message


def bayes_factor(a: Any, b: Any) -> BayesFactor:
    """How much more probable the data is under `a` than under `b`.

    Each is a Solution, a Problem or a PyMC model. A model with no unknown is a point null. Both need the same
    responses in the same order; their predictors may differ.

    A model's prior that is cut, or lacks its constant, is scaled to sum to 1. An improper one is allowed only
    on variables that both share, with the same name, shape and prior, and the same role in the likelihood.
    """
    (first, first_prior), (second, second_prior) = _solved("a", a), _solved("b", b)
    if cause := _difference(first, second, first_prior, second_prior):
        raise ValueError(f"a and b must be solutions for the same data, but {cause}")
    log_factor = _log_evidence("a", first, first_prior, second_prior)
    log_factor -= _log_evidence("b", second, second_prior, first_prior)
    error = float(sum(each.error for each in (first, second, first_prior, second_prior) if each))
    with np.errstate(over="ignore"):
        return BayesFactor(float(np.exp(log_factor)), log_factor, _sentence(log_factor, error), error)


def _solved(label: str, given: Any) -> tuple[Solution, "ModelPrior | None"]:
    """A family's closed form has no ModelPrior, as its own sums to 1 or is known not to."""
    if isinstance(given := resolved(given), Problem):
        given = given.exact() if given._claim is None else given.model()
    if isinstance(given, Solution) and not given._origin:
        return given, None
    if not isinstance(given, Solution) and not hasattr(given, "free_RVs"):
        raise ValueError(
            f"{label} must be a Solution, a Problem or a pm.Model, but it is a {type(given).__name__}"
        )
    # Only models wait for PyMC's import.
    from conjucheck.model_comparison.priors import ModelPrior, solution_of

    try:
        solution = given if isinstance(given, Solution) else solution_of(given)
    except ValueError as cause:
        raise ValueError(f"the evidence of {label} cannot be found: {cause}") from None
    if doubt := solution._origin.doubt:
        raise ValueError(f"a check has refuted {label}: {doubt}")
    return solution, ModelPrior(label, solution._origin)


def _difference(a: Solution, b: Solution, first: "ModelPrior | None", second: "ModelPrior | None") -> str:
    """Of the data, or nothing if it is the same."""
    if (first and first.likelihood) != (second and second.likelihood):
        return (
            "a likelihood is a Potential, and the other is not the same one, so its data and constants "
            "cannot be compared. Write each as an observed variable, if need be a pm.CustomDist"
        )
    if a._fingerprint != b._fingerprint:
        sizes = f"they have {a.n:,} and {b.n:,} observations"
        return sizes if a.n != b.n else "their responses differ in value or in order"
    if first and second and first.chances != second.chances:
        return "some is discrete or censored in only one, and a probability over a density has units"
    return ""


def _log_evidence(
    label: str, solution: Solution, prior: "ModelPrior | None", other: "ModelPrior | None"
) -> float:
    """Less any constant that the other has too."""
    if prior:
        return prior.log_integral - prior.log_mass(other)
    if solution.log_evidence is None:
        raise ValueError(f"{label} has an improper prior, and so no evidence. Give it a proper prior")
    return solution.log_evidence


def _sentence(log_factor: float, error: float) -> str:
    size = abs(log_factor)
    if size < max(0.005, error):
        return "The data is as probable under one model as under the other."
    winner, loser = ("first", "second") if log_factor > 0 else ("second", "first")
    times = f"{np.exp(size):.3g}" if size < 700 else f"10^{size / np.log(10):.0f}"
    times += f" (± {np.ceil(1000 * error) / 10:g}%)" * (error > 1e-4)
    strength = next(word for threshold, word in _STRENGTHS if size >= np.log(threshold))
    return (
        f"The data is {times} times as probable under the {winner} model as under the {loser}: "
        f"{strength} evidence for the {winner}."
    )
