"""How the answer moves with the strength of the prior."""

from typing import TYPE_CHECKING, Any

import numpy as np

from conjucheck import catalogue
from conjucheck.catalogue.families import Family
from conjucheck.catalogue.weak_priors import Inputs
from conjucheck_analytic.distributions.bayes_net import entry_name
from conjucheck_analytic.solution.panels import CONTRAST, Panel, Series
from conjucheck_analytic.solution.solution import Solution

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STRENGTHS = 10.0 ** np.arange(-3, 3.1, 0.5)
_MOST_ENTRIES = 5
_AXIS = "strength of the prior (1 is as given)"


def plot_prior_strength(family: str, /, *data: Any, ax: Any = None, **inputs: Any) -> "Figure":
    """Posterior medians, 95% intervals and the log evidence, as the prior's strength goes from 1e-3 to 1e3.

    The first five entries of the posterior are shown. `ax` is one Axes or an array of them.
    """
    from conjucheck_analytic.solution.panels import draw

    entry = catalogue.family(family)
    if not entry.strength:
        raise ValueError(f"the prior of {entry.name} has no strength to vary")
    return draw(strength_panels(entry, entry.bind(*data, **inputs)), ax)


def strength_panels(family: Family, inputs: Inputs) -> list[Panel]:
    given = family.closed_form(**inputs)
    solutions = {1.0: given}
    for strength in _STRENGTHS[_STRENGTHS != 1]:
        try:
            solutions[strength] = family.closed_form(**family.scaled_prior(inputs, strength))
        except ValueError:
            continue  # An improper prior, scaled, may leave the posterior improper too.
    solutions = dict(sorted(solutions.items()))
    strengths = list(solutions)
    panels = []
    for variable, index in _entries(given):
        marginals = (found.marginal(variable).entry(index) for found in solutions.values())
        lower, median, upper = np.transpose([each.ppf([0.025, 0.5, 0.975]) for each in marginals])
        series = (
            Series("band", strengths, lower, "95% interval", upper=upper),
            Series("line", strengths, median, "median"),
            Series("points", [1.0], [median[strengths.index(1.0)]], "as given", CONTRAST),
        )
        name = entry_name(variable, index, given.labels.get(variable))
        panels.append(Panel(f"{name} and the prior", _AXIS, "posterior", series, log_x=True))
    if given.log_evidence is not None:
        evidence = np.array([found.log_evidence for found in solutions.values()], dtype=float)
        marks = (
            Series("line", strengths, evidence),
            Series("points", [1.0], [given.log_evidence], "", CONTRAST),
        )
        panels.append(Panel("evidence and the prior", _AXIS, "log evidence", marks, log_x=True))
    return panels


def _entries(solution: Solution) -> list[tuple[str, tuple[int, ...]]]:
    """Small variables first, and of a matrix only the diagonal."""
    entries = [
        (variable, index)
        for variable, each in sorted(solution.net.conditionals.items(), key=lambda item: len(item[1].shape))
        for index in np.ndindex(each.shape)
        if len(set(index)) <= 1
    ]
    return entries[:_MOST_ENTRIES]
