"""Finds the slip in a claim that has failed.

With the earlier variables held fixed, the model's density is the last variable's true conditional, so that
factor can be checked and refitted alone. Dividing the true conditional out then exposes the one before it.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from conjucheck.bayes_identity.diagnosis.candidates import CANDIDATES
from conjucheck.bayes_identity.diagnosis.fitting import (
    integrated,
    points_needed,
)
from conjucheck.bayes_identity.diagnosis.variable import VariableDiagnosis
from conjucheck.factor_graph.density import Density, Point, join, only, repeat
from conjucheck.results.finding import Finding
from conjucheck_analytic.distributions.bayes_net import BayesNet

_MOST_EVALUATIONS = 200
"""The most evaluations of the model that one value of a marginal density may take."""


@np.errstate(all="ignore")
def diagnose(
    density: Density, net: BayesNet, points: Sequence[Point], rng: np.random.Generator
) -> list[Finding]:
    """What is wrong with each variable, in the claim's order; nothing if the fault cannot be placed.

    Each variable is looked at given the others' values at `points`, which hold all of the model's variables.
    """
    # A refit must hold at the point where the claim did not, which a new search may not find again.
    density = replace(density, initial=lambda rng: join([repeat(point, 1) for point in points]))
    names, cost = list(net.conditionals), 1
    findings: list[Finding] = []
    while names:
        name = names.pop()
        others = [other for other in density.variables if other != name]
        states: list[Point] = [only(point, others) for point in points] if others else [{}]
        last = VariableDiagnosis(density, name, net.conditionals[name], states, rng, thorough=cost == 1)
        discrepancy = last.first_discrepancy()
        right = last.right if discrepancy else None
        if discrepancy:
            findings[:0] = last.findings(discrepancy)
        if not names:
            break
        if discrepancy is None:
            density = integrated(density, name, last.factor)
            continue
        candidate = CANDIDATES.get(right.family) if right else None
        cost *= 2 * points_needed(candidate, right.shape) if right and candidate else _MOST_EVALUATIONS + 1
        if right is None or cost > _MOST_EVALUATIONS:
            text = f"{', '.join(names)} can be checked once that is mended"
            return [*findings[:-1], replace(findings[-1], text=f"{findings[-1].text}. The claim for {text}")]
        density = integrated(density, name, right)
    return findings
