"""Tiny values that a subtraction turned into 0. They look like a large fault, and may hide one."""

import numpy as np

from conjucheck.sampler_checks.judge.draws import ScoredDraws

_LOST_BELOW = float(np.finfo(np.float64).eps)


def find_cancellation(scored: ScoredDraws) -> str:
    """Why the draws cannot be judged, if an entry is 0 about as often as it should be merely tiny."""
    for variable in scored.variables:
        if variable.discrete or variable.rounding:
            continue
        zeros = np.mean(variable.values == 0, axis=(0, 1))
        index = tuple(map(int, np.unravel_index(np.argmax(zeros), variable.shape)))
        if not (share := zeros[index]):
            continue
        exact = np.abs(scored.exact_column(variable, index))
        if np.mean(exact == 0) < share / 2 < np.mean(exact < _LOST_BELOW):
            return (
                f"{variable.entry(index)} is exactly 0 in {100 * share:.2g}% of the draws, where it should "
                "be tiny, so they cannot be judged. Taking it as 1 minus the rest does that, as NumPy's "
                "dirichlet does when every alpha is below 0.1. Divide Gamma draws by their sum instead."
            )
    return ""
