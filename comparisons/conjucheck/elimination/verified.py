"""An elimination is believed only once Bayes' identity holds for it, on the model's own log density.

The identity never uses the structure that the rules read. So a misread structure may cause a refusal, but not
a wrong answer.
"""

from dataclasses import replace

import numpy as np

from conjucheck.bayes_identity.agreement import THOROUGH, agreement
from conjucheck.bayes_identity.rounding import constant_errors
from conjucheck.bayes_identity.wording import point_text
from conjucheck.elimination.eliminate import posteriors
from conjucheck.elimination.step import Aim, Posterior
from conjucheck.factor_graph.density import point_of
from conjucheck.factor_graph.factor_graph import FactorGraph

_CHEAP_STEPS = 2e4
"""Steps that take more arithmetic at each point are tested at fewer points."""
_ERRORS = 10
"""The identity's constant is the log mass, within so many times the error that the identity states."""


def solve(graph: FactorGraph, rng: np.random.Generator, aim: Aim | None = None) -> Posterior:
    """The first posterior of all the graph's variables that verifies on fresh points."""
    aim, doubts = aim or Aim(), []
    for posterior in posteriors(graph, rng, aim):
        if aim.error and posterior.error > aim.error:
            raise ValueError(
                f"the answer has an error of {posterior.error:.1g}, but error={aim.error:g} was asked for"
            )
        # Quadrature has already looked at the hints. A closed form meets them here, as initial points.
        is_hinted = aim.hints and not posterior.error
        source = replace(graph.source, initial=lambda rng: aim.hints) if is_hinted else graph.source
        cost = sum(step.cost for step in posterior.steps if step.parents)
        share = np.clip(_CHEAP_STEPS / (1 + cost), THOROUGH, 1)
        found = agreement(source, posterior.net, rng, error=posterior.error, share=share)
        if found.holds and abs(found.constant - posterior.log_mass) <= _ERRORS * found.constant_error:
            # PyMC 5 keeps some constants in single precision, which is more than a quadrature's error.
            rounded = (
                np.abs(constant_errors(source, point_of(found.points, 0))).sum() if posterior.error else 0
            )
            return replace(posterior, error=posterior.error + float(rounded))
        where = found.discrepancy and point_text(found.discrepancy.point)
        doubts.append(
            f"it differs from the model's density at {where}" if where else "rounding hides too much"
        )
    raise ValueError(f"the answer found for {', '.join(graph.supports)} does not verify: {doubts[0]}")
