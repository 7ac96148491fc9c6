"""A proportion under Beta(1 + k, 1 + k), which is k more successes in 2k more trials."""

from typing import Any

import numpy as np

import conjucheck_analytic as analytic
import conjucheck_arguments as check
import conjucheck_models as models
from conjucheck.mode.path import modes_along
from conjucheck.penalties import solvers
from conjucheck.penalties.agreement import CLOSED_FORM, PYMC, Paths, mode_of
from conjucheck_arguments import Array


def totals(successes: Any, trials: Any) -> tuple[float, float]:
    hits, tries = check.binomial_counts(successes, trials)
    return hits.sum(), tries.sum()


def estimates(successes: Any, trials: float, extra: Any) -> dict[str, Array]:
    """Four computations of the mode, with a row for each pair of `successes` and `extra`, which is k."""
    pairs = list(np.broadcast(successes, extra))
    priors = [{"successes": [s], "a": 1 + k, "b": 1 + k} for s, k in pairs]
    found: dict[str, Any] = {
        PYMC: modes_along(models.beta_binomial(0, trials, a=1, b=1), "mu", priors),
        CLOSED_FORM: [mode_of(analytic.beta_binomial(trials=trials, **prior), "mu") for prior in priors],
        "the added counts": [(s + k) / (trials + 2 * k) for s, k in pairs],
        "SciPy's minimum": [solvers.proportion(s, trials - s, k) for s, k in pairs],
    }
    return {name: np.reshape(values, (-1, 1)) for name, values in found.items()}


def by_prior(successes: float, trials: float, extra: Array, given: int) -> Paths:
    return Paths("k in Beta(1+k, 1+k)", extra, given, ["mu"], estimates(successes, trials, extra))
