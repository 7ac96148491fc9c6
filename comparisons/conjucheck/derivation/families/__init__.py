"""The conjugate families that a variable may have, given all the others."""

from collections.abc import Iterator

import numpy as np

from conjucheck.derivation.families.base import ConjugateFamily
from conjucheck.derivation.families.discrete import CategoricalFamily, PoissonFamily
from conjucheck.derivation.families.multivariate import DirichletFamily, WishartFamily
from conjucheck.derivation.families.scalar import (
    BetaFamily,
    GammaFamily,
    NormalFamily,
    ParetoFamily,
    VonMisesFamily,
)
from conjucheck.derivation.supports import Support

_MOST_CATEGORIES = 64


def families_for(support: Support) -> Iterator[ConjugateFamily]:
    shape = support.shape
    if support.discrete:
        low, high = np.min(support.low), np.max(support.high)
        if high - low < _MOST_CATEGORIES:
            yield CategoricalFamily(int(low), max(int(high - low) + 1, 2))
        elif low <= 0 and high == np.inf:
            yield PoissonFamily()
        return
    if support.may_be(-np.inf, np.inf):
        yield NormalFamily()
        yield from (GammaFamily(power, in_logs=True) for power in (1, -1, -2))
        yield BetaFamily(in_log_odds=True)
        if len(shape) == 1 and support.size < _MOST_CATEGORIES:
            yield DirichletFamily(in_log_odds=True)
    if support.may_be(0, 1):
        yield BetaFamily()
    if support.may_be(0, np.inf):
        yield from (GammaFamily(power) for power in (1, -1, -2, 2))
        yield NormalFamily(in_logs=True)
    if support.may_be(-np.pi, np.pi):
        yield VonMisesFamily()
    if support.is_box and np.all(support.high == np.inf):
        yield ParetoFamily()
    if shape and not support.is_box:
        yield DirichletFamily()
    if len(shape) == 2 and shape[0] == shape[1] and not (support.is_box and support.is_stated):
        yield from (WishartFamily(), WishartFamily(inverse=True))
