"""Families with a Gamma prior."""

import numpy as np

from conjucheck.catalogue import condense, datasets, weak
from conjucheck.catalogue.records import Example, Family, Inputs

_STRENGTH = {"a": 1, "b": 1}
_WIND_LOSSES = "2 2 2 2 2 2 2 2 2 2 2 2 3 3 3 3 4 4 4 5 5 5 5 6 6 6 6 8 8 9 15 17 22 23 24 24 25 27 32 43"


def _x(inputs: Inputs) -> np.ndarray:
    return np.asarray(inputs["x"], dtype=float)


FAMILIES = (
    Family(
        "normal_precision",
        "the precision of Gaussian data with a known mean",
        (
            Example(
                "newcomb_noise",
                "Newcomb's errors around the modern speed of light",
                datasets.NEWCOMB_SOURCE,
                lambda: dict(x=datasets.newcomb(), mu=33.02, a=1, b=100),
            ),
        ),
        weak_prior=lambda inputs: weak.gamma((_x(inputs) - inputs["mu"]) ** 2 / 2, shape=0.5),
        strength=_STRENGTH,
        condense=condense.moments,
    ),
    Family(
        "gamma_poisson",
        "a rate, from counts",
        (
            Example(
                "horse_kicks",
                "deaths by horse kick in 200 corps-years",
                datasets.HORSE_KICKS_SOURCE,
                lambda: dict(x=datasets.horse_kicks(), a=1, b=1),
            ),
        ),
        # Half an event, as in Jeffreys's prior, keeps the answer sensible when none was seen.
        weak_prior=lambda inputs: {
            "a": 0.5,
            "b": weak.WEIGHT * weak.typical(np.atleast_1d(inputs.get("exposure", 1.0))),
        },
        new_inputs=lambda inputs: {"exposure": 1.0},
        strength=_STRENGTH,
        condense=condense.totals("x", "exposure"),
    ),
    Family(
        "gamma_exponential",
        "a rate, from waiting times",
        (
            Example(
                "air_conditioning",
                "hours between 12 failures of an aircraft's air conditioning",
                "Proschan (1963)",
                lambda: dict(x=datasets.numbers("3 5 7 18 43 85 91 98 100 130 230 487"), a=1, b=50),
            ),
        ),
        weak_prior=lambda inputs: weak.gamma(_x(inputs)),
        strength=_STRENGTH,
        condense=condense.extremes(),
    ),
    Family(
        "gamma_gamma",
        "the rate of Gamma data with a known shape",
        (
            Example(
                "bearings_gamma",
                "lifetimes of 23 ball bearings, as Gamma of shape 4",
                datasets.BEARINGS_SOURCE,
                lambda: dict(x=datasets.bearings(), shape=4, a=2, b=20),
            ),
        ),
        weak_prior=lambda inputs: weak.gamma(_x(inputs), shape=inputs["shape"]),
        strength=_STRENGTH,
        condense=condense.extremes(),
    ),
    Family(
        "gamma_weibull",
        "the rate of Weibull lifetimes with a known shape",
        (
            Example(
                "bearings_weibull",
                "lifetimes of 23 ball bearings, as Weibull of shape 2.1",
                datasets.BEARINGS_SOURCE,
                lambda: dict(x=datasets.bearings(), shape=2.1, a=1, b=5000),
            ),
        ),
        weak_prior=lambda inputs: weak.gamma(np.abs(_x(inputs)) ** inputs["shape"]),
        strength=_STRENGTH,
        condense=condense.extremes(lambda x, data: x ** data["shape"]),
    ),
    Family(
        "gamma_pareto",
        "the index of a power-law tail above a known minimum",
        (
            Example(
                "wind_losses",
                "40 wind catastrophes of 1977, in millions of dollars",
                "Hogg and Klugman (1984)",
                lambda: dict(x=datasets.numbers(_WIND_LOSSES), minimum=1.5, a=2, b=2),
            ),
        ),
        weak_prior=lambda inputs: {"a": weak.WEIGHT, "b": weak.WEIGHT},
        strength=_STRENGTH,
        condense=condense.extremes(lambda x, data: np.log(x)),
    ),
)
