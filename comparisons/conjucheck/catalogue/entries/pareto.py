"""Families with a Pareto prior."""

import numpy as np

from conjucheck.catalogue import weak
from conjucheck.catalogue.records import Family, Problem

FAMILIES = (
    Family(
        "pareto_uniform",
        "the upper end of uniform data",
        (
            Problem(
                "serial_numbers",
                "the largest possible serial number, from four that were seen",
                "a textbook example of the German tank problem",
                lambda: dict(x=[19, 40, 42, 60], minimum=10, a=1.5),
            ),
        ),
        weak_prior=lambda inputs: {
            "minimum": weak.WEIGHT * weak.typical(np.abs(inputs["x"])),
            "a": weak.WEIGHT,
        },
        strength={"a": 1},
    ),
)
