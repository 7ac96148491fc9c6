"""Families that are conjugate once a few variables are held fixed."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.random import Generator

from conjucheck.catalogue import datasets, weak
from conjucheck.catalogue.datasets import numbers
from conjucheck.catalogue.records import Effort, Example, Family, Inputs, first_rows
from conjucheck_arguments import Array, positive

Draws = Mapping[str, Array]

_TUMOURS = """
0 0 0 0 0 0 0 0 0 0 0 0 0 0 1 1 1 1 1 1 1 1 2 2 2 2 2 2 2 2 2 1 5 2 5 3 2 7 7 3 3 2 9 10 4 4 4 4 4 4 4
10 4 4 4 5 11 12 5 5 6 5 6 6 6 6 16 15 15 9 4"""
_RATS = """
20 20 20 20 20 20 20 19 19 19 19 18 18 17 20 20 20 20 19 19 18 18 25 24 23 20 20 20 20 20 20 10 49 19 46
27 17 49 47 20 20 13 48 50 20 20 20 20 20 20 20 48 19 19 19 22 46 49 20 20 23 19 22 20 20 20 52 46 47 24
14"""
_DISASTERS = """
4 5 4 0 1 4 3 4 0 6 3 3 4 0 2 6 3 3 5 4 5 3 1 4 4 1 5 5 3 4 2 5 2 2 3 4 2 1 3 2 2 1 1 1 1 3 0 0 1 0 1 1
0 0 3 1 0 3 2 2 0 1 1 1 0 1 0 1 0 0 0 2 1 0 0 0 1 1 0 2 3 3 1 1 2 1 1 1 1 2 4 2 0 0 1 4 0 0 0 1 0 0 0 0
0 1 0 0 1 0 1"""
_NILE = """
1120 1160 963 1210 1160 1160 813 1230 1370 1140 995 935 1110 994 1020 960 1180 799 958 1140 1100 1210
1150 1250 1260 1220 1030 1100 774 840 874 694 940 833 701 916 692 1020 1050 969 831 726 456 824 702 1120
1100 832 764 821 768 845 864 862 698 845 744 796 1040 759 781 865 845 944 984 897 822 1010 771 676 649
846 812 742 801 1040 860 874 848 890 744 749 838 1050 918 986 797 923 975 815 1020 906 901 1170 912 746
919 718 714 740"""
_SCHOOLS_SOURCE = "Rubin (1981)"


def _schools() -> dict[str, Any]:
    y, sigma = numbers("28 8 -3 7 -1 1 18 12"), numbers("15 10 16 11 9 11 10 18")
    return dict(y=y, sigma=sigma, m=0, precision=1 / 25, tau_scale=5)


def _centred(model: Any) -> Any:
    from pymc.model.transform.conditioning import remove_value_transforms

    return remove_value_transforms(model, ["theta"])


def _pumps() -> dict[str, Any]:
    thousand_hours = numbers("94.3 15.7 62.9 126 5.24 31.4 1.05 1.05 2.1 10.5")
    return dict(x=numbers("5 1 5 14 3 19 1 1 4 22"), exposure=thousand_hours, a=0.1, b=1)


def _selection() -> dict[str, Any]:
    X, y = datasets.diabetes()
    return dict(X=X, y=y, sigma=54, scale=300, inclusion=0.5)


def _two_modes() -> dict[str, Any]:
    x = numbers("-2.1 -1.7 -2.4 -1.2 -2.0 1.8 2.3 1.5 2.6 1.9 2.2 2.4")
    return dict(x=x, sigma=1, weight=0.4, m=0, precision=1 / 9)


def _weak_mean(values: Any, noise_variance: float) -> dict[str, Any]:
    return {"m": weak.centre(values), "precision": weak.WEIGHT / (weak.variance(values) + noise_variance)}


def _weak_meta_analysis(inputs: Inputs) -> dict[str, Any]:
    prior = _weak_mean(inputs["y"], weak.typical(np.atleast_1d(inputs["sigma"]) ** 2))
    return prior | {"tau_scale": np.sqrt(weak.WEIGHT / prior["precision"])}


def _weak_rates(inputs: Inputs) -> dict[str, Any]:
    """beta is the shape over a typical rate, and its prior mean allows a shape of 100."""
    rate = (np.mean(inputs["x"]) + 0.5 / len(inputs["x"])) / weak.typical(np.atleast_1d(inputs["exposure"]))
    return {"a": 1.0, "b": weak.WEIGHT * rate}


def _weak_slab(inputs: Inputs) -> dict[str, Any]:
    """Any one column may explain y. A far wider slab would not be weak: it would leave every column out."""
    return {"scale": weak.weights(inputs, weak.WEIGHT**-2)["precision"] ** -0.5, "inclusion": 0.5}


def _new_study(draws: Draws, inputs: Inputs, rng: Generator) -> Any:
    return rng.normal(rng.normal(draws["mu"], draws["tau"]), inputs["sigma"])


def _new_successes(draws: Draws, inputs: Inputs, rng: Generator) -> Any:
    mu, kappa = draws["mu"], draws["kappa"]
    return rng.binomial(inputs["trials"], rng.beta(mu * kappa, (1 - mu) * kappa))


def _new_count(draws: Draws, inputs: Inputs, rng: Generator) -> Any:
    return rng.poisson(rng.gamma(draws["shape"]) / draws["beta"] * inputs["exposure"])


def _new_point(draws: Draws, inputs: Inputs, rng: Generator) -> Any:
    is_first = rng.random(len(draws["mu"])) < inputs["weight"]
    return rng.normal(np.where(is_first, *draws["mu"].T), inputs["sigma"])


def _next_measurement(draws: Draws, inputs: Inputs, rng: Generator) -> Any:
    level = rng.normal(draws["level"][:, -1], inputs["step"] * np.sqrt(inputs["ahead"]))
    return rng.normal(level, inputs["sigma"])


FAMILIES = (
    Family(
        "hierarchical_normal",
        "a meta-analysis of estimates with known standard errors",
        (
            Example(
                "eight_schools",
                "the effect of coaching on test scores in eight schools",
                _SCHOOLS_SOURCE,
                _schools,
                tags=("layered",),
                effort=Effort(cost=4, autocorrelation_time=2.3),
            ),
            Example(
                "eight_schools_centred",
                "the eight schools sampled centred: a funnel whose neck NUTS misses",
                _SCHOOLS_SOURCE,
                _schools,
                tags=("hardest",),
                reparametrise=_centred,
            ),
        ),
        weak_prior=_weak_meta_analysis,
        new_inputs=lambda inputs: {"sigma": float(np.median(inputs["sigma"]))},
        draw_new=_new_study,
        strength={"precision": 1, "tau_scale": -0.5},
        columns="groups",
        target_accept=0.95,
    ),
    Family(
        "hierarchical_binomial",
        "related probabilities, from successes out of trials in each group",
        (
            Example(
                "rat_tumours",
                "rats with a tumour in 71 control groups",
                "Tarone (1982), as given in Gelman et al. (2013), table 5.1",
                lambda: dict(successes=numbers(_TUMOURS), trials=numbers(_RATS)),
                tags=("layered",),
                effort=Effort(cost=25, autocorrelation_time=2.9),
            ),
        ),
        new_inputs=lambda inputs: {"trials": 20},
        draw_new=_new_successes,
        columns="groups",
    ),
    Family(
        "hierarchical_poisson",
        "related rates, from a count and an exposure in each group",
        (
            Example(
                "pumps",
                "failures of ten pumps in a power plant",
                "Gaver and O'Muircheartaigh (1987)",
                _pumps,
                tags=("layered",),
                effort=Effort(cost=7, autocorrelation_time=2.3),
            ),
        ),
        weak_prior=_weak_rates,
        new_inputs=lambda inputs: {"exposure": float(np.median(inputs["exposure"]))},
        draw_new=_new_count,
        strength={"a": 1, "b": 1},
        columns="groups",
    ),
    Family(
        "poisson_change_point",
        "the time at which a rate changed, and the rates before and after",
        (
            Example(
                "coal_mining",
                "disasters in British coal mines in each year from 1851 to 1961",
                "Jarrett (1979)",
                lambda: dict(x=numbers(_DISASTERS), a=1, b=1),
                tags=("discrete",),
                effort=Effort(cost=20, autocorrelation_time=7.5),
            ),
        ),
        # A flatter prior would favour a change at either end, after which one rate needs to explain little.
        weak_prior=lambda inputs: {"a": 0.5, "b": 0.5 / weak.typical(inputs["x"])},
        draw_new=lambda draws, inputs, rng: rng.poisson(draws["late"]),
        strength={"a": 1, "b": 1},
        columns="series",
    ),
    Family(
        "spike_and_slab",
        "which of up to 16 columns belong in a regression with known noise",
        (
            Example(
                "diabetes_selection",
                "which of ten measurements bear on the progression of diabetes",
                datasets.DIABETES_SOURCE,
                _selection,
                tags=("discrete",),
                effort=Effort(cost=60, target_accept=0.9),
            ),
        ),
        weak_prior=_weak_slab,
        new_inputs=first_rows,
        strength={"scale": -0.5},
        columns="design",
    ),
    Family(
        "normal_mixture",
        "the means of two Gaussian clusters with a known sd",
        (
            Example(
                "two_modes",
                "two clusters that can swap places: two modes, of which NUTS stays in one",
                "made up to be hard",
                _two_modes,
                tags=("hardest",),
                effort=Effort(cost=6),
            ),
        ),
        weak_prior=lambda inputs: _weak_mean(inputs["x"], positive("sigma", inputs["sigma"]) ** 2),
        draw_new=_new_point,
        strength={"precision": 1},
    ),
    Family(
        "local_level",
        "a level that drifts, seen through known noise",
        (
            Example(
                "nile",
                "the flow of the Nile at Aswan in each year from 1871 to 1970",
                "Cobb (1978)",
                lambda: dict(y=numbers(_NILE), sigma=15099**0.5, step=1469.1**0.5, m=1000, precision=1e-6),
                tags=("layered",),
                effort=Effort(cost=8, autocorrelation_time=1.5),
            ),
        ),
        weak_prior=lambda inputs: _weak_mean(inputs["y"], positive("sigma", inputs["sigma"]) ** 2),
        new_inputs=lambda inputs: {"ahead": 1},
        draw_new=_next_measurement,
        strength={"precision": 1},
        columns="series",
    ),
)
