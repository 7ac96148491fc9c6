"""Families with a Pareto prior."""

import numpy as np

from conjucheck.catalogue import condense, weak
from conjucheck.catalogue.records import Example, Family

FAMILIES = (
    Family(
        "pareto_uniform",
        "the upper end of uniform data",
        (
            Example(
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
        condense=condense.extremes(),
    ),
)
