"""Families with a NormalGamma prior."""

import numpy as np

from conjucheck.catalogue import condense, datasets, weak
from conjucheck.catalogue.records import Effort, Example, Family
from conjucheck_arguments import positive_observations

_STRENGTH = {"kappa": 1, "a": 1, "b": 1}

FAMILIES = (
    Family(
        "normal_gamma",
        "the mean and the precision of Gaussian data",
        (
            Example(
                "midge",
                "wing lengths of nine midges",
                datasets.MIDGE_SOURCE,
                lambda: dict(x=datasets.midge(), m=1.9, kappa=1, a=0.5, b=0.005),
            ),
            Example(
                "newcomb",
                "66 passage times of light, under the reference prior",
                datasets.NEWCOMB_SOURCE,
                lambda: dict(x=datasets.newcomb(), m=0, kappa=0, a=-0.5, b=0),
            ),
            Example(
                "funnel",
                "two observations: a funnel, in which mu has 3 degrees of freedom",
                "made up to be hard",
                lambda: dict(x=[-1.0, 1.5], m=0, kappa=0.1, a=0.5, b=0.5),
                tags=("hard",),
                effort=Effort(cost=3, autocorrelation_time=5.5, target_accept=0.99),
            ),
        ),
        weak_prior=lambda inputs: weak.normal_gamma(inputs["x"]),
        strength=_STRENGTH,
        condense=condense.moments,
    ),
    Family(
        "lognormal_gamma",
        "the mean and the precision of the logarithms of positive data",
        (
            Example(
                "bearings_lognormal",
                "lifetimes of 23 ball bearings, as log-normal",
                datasets.BEARINGS_SOURCE,
                lambda: dict(x=datasets.bearings(), m=3.5, kappa=0.5, a=2, b=1),
            ),
        ),
        weak_prior=lambda inputs: weak.normal_gamma(np.log(positive_observations("x", inputs["x"]))),
        strength=_STRENGTH,
        condense=condense.log_moments,
    ),
)
