"""Where a claim's function returns no distribution, is it wrong, or only beyond floating point?"""

import numpy as np

from conjucheck.bayes_identity.residuals import Agreement, Discrepancy
from conjucheck.claims.conditional import ClaimedConditional
from conjucheck.factor_graph.density import Point, point_of, table_of
from conjucheck_analytic.distributions.bayes_net import BayesNet

_MOST_POINTS = 8
_NEGLIGIBLE = 600


def loses_precision(net: BayesNet, point: Point) -> bool:
    """As when densities are multiplied out, and both of a ratio's terms underflow."""
    return any(
        isinstance(factor, ClaimedConditional) and factor.loses_precision(point)
        for factor in net.conditionals.values()
    )


def undefined_at(net: BayesNet, point: Point, usual: Point) -> Discrepancy | None:
    """`usual` has typical values for the continuous variables.

    A matrix that is singular only without those is ill-conditioned, and no slip.
    """
    for name, factor in net.conditionals.items():
        if isinstance(factor, ClaimedConditional) and (error := factor.error_at(point)):
            is_conditioning = isinstance(error.__cause__, np.linalg.LinAlgError) and not factor.error_at(
                {**point, **usual}
            )
            if is_conditioning or factor.loses_precision(point):
                return None
            parents = {parent: point[parent] for parent in factor.parents}
            return Discrepancy("undefined", parents, cause=(name, error))
    return None


def undefined_points(found: Agreement, continuous: list[str]) -> list[Point]:
    """Possible points at which the claim has no density, but for those too far out to matter."""
    matters = ~(found.model - found.constant <= found.lowest - _NEGLIGIBLE)
    if continuous and found.draws:
        # A rare value of a parent is unlikely only because its children have not followed it.
        table = table_of({name: found.points[name] for name in continuous})
        matters |= np.all(table == table[0], axis=1)
    rows = np.flatnonzero(np.isnan(found.claim) & np.isfinite(found.model) & matters)
    return [point_of(found.points, i) for i in rows[np.argsort(-found.model[rows])][:_MOST_POINTS]]
