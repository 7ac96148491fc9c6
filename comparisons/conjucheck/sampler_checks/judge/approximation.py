"""How far an approximation is off, in three figures."""

from typing import Any

import numpy as np

from conjucheck.sampler_checks.judge.correlations import worst_correlation
from conjucheck.sampler_checks.judge.draws import ScoredDraws, sample_figure
from conjucheck.sampler_checks.judge.significance import Significance

_SATURATED = 37
"""A tail's mass underflows here, and its score grows no further."""


def worst_errors(tests: Significance) -> tuple[str, dict[str, Any]]:
    """A sentence, and its figures for the details."""
    coordinates = tests.scored.coordinates
    shifts, ratios = np.transpose([_shift_and_ratio(tests.scored, row) for row in range(len(coordinates))])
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


def _shift_and_ratio(scored: ScoredDraws, row: int) -> tuple[float, float]:
    """Of the scores, as the tolerance is; or of the values, if those lie too far out for scores to tell."""
    z, coordinate = scored.scores[row].astype(np.float64), scored.coordinates[row]
    if np.abs(z).max() > _SATURATED and coordinate.in_own_units:
        mean, sd = (scored.exact_figure(coordinate, method) for method in ("mean", "std"))
        if 0 < sd < np.inf:
            z = (coordinate.column - mean) / sd
    return sample_figure(z, "mean", weights=scored.weights), sample_figure(z, "std", weights=scored.weights)
