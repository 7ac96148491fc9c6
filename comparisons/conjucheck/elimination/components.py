"""The rule for parts that share no unknown: each is solved alone, and their posteriors multiply."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from conjucheck.elimination.step import Posterior


def product(parts: Sequence[Posterior]) -> Posterior:
    def mode() -> dict[str, Any] | None:
        modes = [part.mode() for part in parts]
        point = {name: value for each in modes for name, value in (each or {}).items()}
        return point if all(modes) and all(np.isfinite(value).all() for value in point.values()) else None

    return Posterior(
        {name: each for part in parts for name, each in part.conditionals.items()},
        {name: each for part in parts for name, each in part.marginals.items()},
        mode,
        "\n".join(part.formula for part in parts),
        [group for part in parts for group in part.parameters],
        sum(part.log_mass for part in parts),
        sum(part.error for part in parts),
        next((part.expectations for part in parts if part.expectations), {}),
    )
