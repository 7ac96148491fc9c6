"""The exponential family in natural form."""

from typing import Any

import numpy as np

from conjucheck.catalogue import datasets, weak
from conjucheck.catalogue.records import Effort, Example, Family, Inputs
from conjucheck_arguments import categories
from conjucheck_arguments.exponential_family import (
    ExponentialFamily,
    eta_shape,
    family_observations,
    statistics,
)

_STRENGTH = {"theta": 1, "nu": 1}

_RAYLEIGH = ExponentialFamily(
    log_h=lambda x, math: math.log(x),
    u=lambda x, math: x**2,
    log_g=lambda eta, math: math.log(-2 * eta),
    x_range=(0, np.inf),
    eta_range=(-np.inf, 0),
    draw=lambda eta, rng: rng.rayleigh((-2 * eta) ** -0.5),
)


def _weak_categorical(inputs: Inputs) -> dict[str, Any]:
    size = len(categories(inputs["x"], 1.0)[1])
    return {"theta": np.ones(size - 1), "nu": size}


def _weak_gaussian(inputs: Inputs) -> dict[str, Any]:
    centre, variance = weak.centre(inputs["x"]), weak.variance(inputs["x"])
    return {"theta": weak.WEIGHT * np.array([centre, variance + centre**2]), "nu": weak.WEIGHT}


def _weak_generic(inputs: Inputs) -> dict[str, Any]:
    family = inputs["family"]
    x = family_observations(family, inputs["x"])
    typical = weak.centre(np.transpose(statistics(family, x))).reshape(eta_shape(family))
    return {"theta": weak.WEIGHT * typical, "nu": weak.WEIGHT}


FAMILIES = (
    Family(
        "natural_bernoulli",
        "the log odds of zeros and ones",
        (
            Example(
                "natural_sex",
                "the log odds that a Gentoo penguin is male",
                datasets.PENGUINS_SOURCE,
                lambda: dict(x=datasets.gentoo("sex")["sex"].dropna() == "male", theta=1, nu=2),
            ),
        ),
        weak_prior=lambda inputs: {"theta": 1.0, "nu": 2.0},
        strength=_STRENGTH,
        columns="binary",
    ),
    Family(
        "natural_categorical",
        "the log odds of categories against the last",
        (
            Example(
                "natural_species",
                "the species of 342 penguins, as log odds",
                datasets.PENGUINS_SOURCE,
                lambda: dict(x=datasets.penguins()["species"], theta=[1, 2], nu=4.5),
            ),
        ),
        weak_prior=_weak_categorical,
        strength=_STRENGTH,
        columns="categories",
    ),
    Family(
        "natural_poisson",
        "the log rate of counts",
        (
            Example(
                "natural_kicks",
                "the log rate of deaths by horse kick",
                datasets.HORSE_KICKS_SOURCE,
                lambda: dict(x=datasets.horse_kicks(), theta=1, nu=2),
            ),
        ),
        weak_prior=lambda inputs: {"theta": 0.5, "nu": weak.WEIGHT},
        strength=_STRENGTH,
    ),
    Family(
        "natural_gaussian",
        "the two natural parameters of Gaussian data",
        (
            Example(
                "natural_midge",
                "nine midge wings, in tenths of a millimetre above 1.7",
                datasets.MIDGE_SOURCE,
                lambda: dict(x=10 * (datasets.midge() - 1.7), theta=[2, 5], nu=1),
                effort=Effort(cost=2, autocorrelation_time=3.2, target_accept=0.99),
            ),
        ),
        weak_prior=_weak_gaussian,
        strength=_STRENGTH,
    ),
    Family(
        "exponential_family",
        "any family that you state by its h, g and u",
        (
            Example(
                "rayleigh",
                "the lives of 23 ball bearings, in a Rayleigh family stated by h, g and u",
                datasets.BEARINGS_SOURCE,
                lambda: dict(x=datasets.bearings() / 100, family=_RAYLEIGH, theta=1, nu=2),
            ),
        ),
        weak_prior=_weak_generic,
        strength=_STRENGTH,
    ),
)
