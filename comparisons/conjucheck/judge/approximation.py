"""How far an approximation is off, in three figures."""

from typing import Any

import numpy as np

from conjucheck.judge.correlations import worst_correlation
from conjucheck.judge.probes import relative_spread
from conjucheck.judge.significance import Significance


def worst_errors(tests: Significance) -> tuple[str, dict[str, Any]]:
    """A sentence, and its figures for the details."""
    coordinates = tests.scored.coordinates
    shifts, spreads = tests.estimates.mean[: 2 * len(coordinates)].reshape(2, -1)
    ratios = 1 + relative_spread(spreads)
    shifted, scaled = np.abs(shifts).argmax(), np.abs(np.log(np.maximum(ratios, 1e-300))).argmax()
    figures = {
        "worst_shift": float(shifts[shifted]),
        "worst_spread_ratio": float(ratios[scaled]),
        "worst_lost_correlation": None,
    }
    clauses = [
        f"The worst shift is {shifts[shifted]:+z.3f} sd, in {coordinates[shifted].name}",
        f"the worst ratio of spreads is {ratios[scaled]:.3f}, in {coordinates[scaled].name}",
    ]
    if found := worst_correlation(tests.scored, tests.suspects, tests.min_ess):
        figures["worst_lost_correlation"] = float(abs(found.exact - found.drawn))
        clauses.append(
            f"the worst lost correlation is {abs(found.exact - found.drawn):.2f}, between {found.first} and "
            f"{found.second} ({found.drawn:z.2f}, exact about {found.exact:z.2f})"
        )
    return "; ".join(clauses) + ".", figures
