"""Families with a von Mises prior."""

import numpy as np

from conjucheck.catalogue import condense
from conjucheck.catalogue.records import Example, Family

FAMILIES = (
    Family(
        "von_mises_mean",
        "the mean direction of angles with a known concentration",
        (
            Example(
                "roulette",
                "where a roulette wheel stopped in nine spins",
                "Mardia and Jupp (2000), example 1.1",
                lambda: dict(
                    x=np.radians([43, 45, 52, 61, 75, 88, 88, 279, 357]), concentration=2, m=0.5, kappa=1
                ),
            ),
        ),
        weak_prior=lambda inputs: {"m": 0.0, "kappa": 0.0},
        strength={"kappa": 1},
        condense=condense.resultant,
    ),
)
