"""How ridge, LASSO and horseshoe priors shrink one noisy observation."""

import numpy as np
from scipy.integrate import simpson

import conjucheck_analytic as analytic
import conjucheck_models as models
from conjucheck.map_estimation.search import modes_along
from conjucheck.penalties.agreement import TOLERANCE, verdict_if
from conjucheck.results.result import Result, conclude
from conjucheck_analytic.solution.panels import CONTRAST, EXACT, SAMPLED, Panel, Series

_OBSERVED = np.linspace(0, 6, 25)
_SIMPSON_ERROR = 1e-3


def shrinkage() -> Result:
    """Posterior means at unit noise and unit prior scale. The horseshoe has no mode to compare."""
    x = _OBSERVED
    solutions = {
        "ridge": [analytic.normal_mean([each], sigma=1, m=0, precision=1) for each in x],
        "LASSO": [analytic.laplace_mean([each], sigma=1, scale=1) for each in x],
        "horseshoe": [analytic.horseshoe_mean([each], sigma=1, tau=1) for each in x],
    }
    means = {name: np.array([s.marginal("mu").mean() for s in found]) for name, found in solutions.items()}
    evidences = {name: np.array([s.log_evidence for s in found]) for name, found in solutions.items()}
    # Tweedie's formula: under any prior, the mean is x plus the slope of the log evidence.
    tweedie = max(
        abs(simpson(means[name] - x, x=x) - (evidence[-1] - evidence[0]))
        for name, evidence in evidences.items()
    )
    twin = models.laplace_mean([0.0], sigma=1, scale=1)
    mode = modes_along(twin, "mu", [{"x": [each]} for each in x])[:, 0]
    is_soft_threshold = np.abs(mode - np.maximum(x - 1, 0)).max() < TOLERANCE
    ridge, lasso, horseshoe = means.values()
    is_in_order = horseshoe[1] < lasso[1] < ridge[1] and ridge[-1] < lasso[-1] < horseshoe[-1] < x[-1]
    series = (
        Series("dashed", x, x, "no prior", 8),
        Series("line", x, ridge, "ridge", EXACT),
        Series("line", x, lasso, "LASSO, mean", SAMPLED),
        Series("dashed", x, mode, "LASSO, mode", SAMPLED),
        Series("line", x, horseshoe, "horseshoe", CONTRAST),
    )
    return conclude(
        verdict_if(tweedie < _SIMPSON_ERROR and is_soft_threshold and is_in_order),
        f"ridge, LASSO and horseshoe shrink {x[1]:g} "
        f"to {ridge[1]:.3f}, {lasso[1]:.3f} and {horseshoe[1]:.3f}, "
        f"and {x[-1]:g} to {ridge[-1]:.2f}, {lasso[-1]:.2f} and {horseshoe[-1]:.2f}; "
        f"the three means meet Tweedie's formula to {tweedie:.0e}",
        name="shrinkage",
        details={"observed": x, "means": means, "lasso_mode": mode},
        panels=lambda: [Panel("Three priors, one observation", "observation, in sds", "estimate", series)],
    )
