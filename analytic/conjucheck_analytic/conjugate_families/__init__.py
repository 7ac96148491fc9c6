"""The one table of conjugate families: those that a variable may have, given all the others.

`derive`, collapsed steps and the E step solve a variable with it, the diagnosis of a slip refits a claim with
it, and mean field names a factor with it. So a new row reaches them all.
"""

import numpy as np

from conjucheck_analytic.conjugate_families.base import ConjugateFamily
from conjucheck_analytic.conjugate_families.discrete import MOST_CATEGORIES, CategoricalFamily, PoissonFamily
from conjucheck_analytic.conjugate_families.multivariate import DirichletFamily, WishartFamily
from conjucheck_analytic.conjugate_families.scalar import (
    BetaFamily,
    GammaFamily,
    InverseGaussianFamily,
    NormalFamily,
    ParetoFamily,
    VonMisesFamily,
)
from conjucheck_analytic.distributions.base import Support

FAMILIES: tuple[ConjugateFamily, ...] = (
    NormalFamily(),
    *(GammaFamily(power, in_logs=True) for power in (1, -1, -2)),
    BetaFamily(in_log_odds=True),
    DirichletFamily(in_log_odds=True),
    BetaFamily(),
    *(GammaFamily(power) for power in (1, -1, -2, 2)),
    NormalFamily(in_logs=True),
    InverseGaussianFamily(),
    InverseGaussianFamily(generalised=True),
    VonMisesFamily(),
    ParetoFamily(),
    DirichletFamily(),
    WishartFamily(),
    WishartFamily(inverse=True),
    CategoricalFamily(0, 2),
    PoissonFamily(),
)
"""In the order in which they are tried, so a special case comes before the family that holds it."""


def families_for(support: Support) -> list[ConjugateFamily]:
    """Any chances on a few whole numbers are categorical, whatever those numbers are."""
    low, high = np.min(support.low), np.max(support.high)
    if support.discrete and high - low < MOST_CATEGORIES:
        return [CategoricalFamily(int(low), max(int(high - low) + 1, 2))]
    return [family for family in FAMILIES if family.discrete == support.discrete and family.suits(support)]
