"""Priors that are not conjugate, and still have an exact answer."""

from typing import Any

import numpy as np

from conjucheck.catalogue import datasets, weak
from conjucheck.catalogue.records import Effort, Example, Family, Inputs, first_rows


def _sleep(name: str, prior: str, **parameters: float) -> tuple[Example]:
    """The mean is 1.3 standard errors from 0, where the shape of the prior's peak matters most."""
    hours = datasets.numbers("0.7 -1.6 -0.2 -1.2 -0.1 3.4 3.7 0.8 0.0 2.0")
    about = f"extra hours of sleep for ten patients on a drug, under {prior}"
    source = "Cushny and Peebles (1905), as given in Student (1908)"
    return (Example(name, about, source, lambda: dict(x=hours, sigma=1.8, **parameters)),)


def _cholesterol() -> dict[str, Any]:
    X, y = datasets.diabetes()
    return dict(X=X[["s1", "s2"]], y=y, sigma=75, scale=100)


def _bioassay() -> dict[str, Any]:
    import pandas as pd

    X = pd.DataFrame({"intercept": 1.0, "log_dose": [-0.86, -0.30, -0.05, 0.73]})
    return dict(X=X, y=[0, 1, 3, 5], trials=5, precision=0.01)


def _penguin_curve() -> dict[str, Any]:
    birds = datasets.penguins().drop_duplicates("flipper_length_mm").sort_values("flipper_length_mm")[::4]
    X, y = birds[["flipper_length_mm"]], birds["body_mass_g"] / 1000 - 4.2
    return dict(X=X, y=y, sigma=0.4, lengthscale=20, amplitude=1, kernel="matern32")


def _reach(values: Any) -> float:
    """Ten times the data's distance from zero."""
    return np.sqrt(weak.variance(values, around=0.0) / weak.WEIGHT)


def _weak_scale(inputs: Inputs) -> dict[str, Any]:
    return {"scale": max(_reach(inputs["x"]), inputs["sigma"])}


def _weak_logistic(inputs: Inputs) -> dict[str, Any]:
    """Any one column may move the log odds by about 10, which keeps separable data finite."""
    X = np.asarray(inputs["X"], dtype=float)
    unit_responses = {"X": X.reshape(len(X), -1), "y": np.zeros(len(X))}
    return {"precision": weak.weights(unit_responses, noise_variance=1 / weak.WEIGHT)["precision"]}


FAMILIES = (
    Family(
        "laplace_mean",
        "a mean under a Laplace prior",
        _sleep("sleep_laplace", "a Laplace prior", scale=0.5),
        weak_prior=_weak_scale,
        strength={"scale": -1},
    ),
    Family(
        "laplace_regression",
        "the Bayesian LASSO, for two columns or orthogonal ones",
        (
            Example(
                "cholesterol",
                "progression of diabetes on two strongly correlated blood measurements",
                datasets.DIABETES_SOURCE,
                _cholesterol,
            ),
        ),
        weak_prior=lambda inputs: {"scale": np.min(weak.weights(inputs, 1.0)["precision"]) ** -0.5},
        new_inputs=first_rows,
        strength={"scale": -1},
        columns="design",
    ),
    Family(
        "lp_mean",
        "a mean under the prior behind the Lᵖ penalty",
        _sleep("sleep_lp", "an Lᵖ prior with p = 1.5", scale=0.5, p=1.5),
        weak_prior=_weak_scale,
        strength={"scale": -1},
    ),
    Family(
        "horseshoe_mean",
        "a mean under the horseshoe prior",
        _sleep("sleep_horseshoe", "the horseshoe", tau=0.5),
        weak_prior=lambda inputs: {"tau": _weak_scale(inputs)["scale"]},
        strength={"tau": -1},
        target_accept=0.99,
    ),
    Family(
        "logistic_regression",
        "one or two weights on the log odds",
        (
            Example(
                "bioassay",
                "deaths among five animals at each of four doses",
                "Racine et al. (1986), as given in Gelman et al. (2013), section 3.7",
                _bioassay,
                effort=Effort(cost=2, autocorrelation_time=2.6),
            ),
        ),
        weak_prior=_weak_logistic,
        new_inputs=lambda inputs: first_rows(inputs) | {"trials": 1},
        strength={"precision": 1},
        columns="design",
    ),
    Family(
        "gaussian_process",
        "a smooth function seen through known noise",
        (
            Example(
                "penguin_curve",
                "body mass as a smooth function of flipper length, for 14 penguins",
                datasets.PENGUINS_SOURCE,
                _penguin_curve,
            ),
        ),
        weak_prior=lambda inputs: {
            "lengthscale": np.sqrt(weak.variance(inputs["X"])),
            "amplitude": np.sqrt(weak.variance(inputs["y"], around=0.0)),
        },
        # The twin's unknowns are the function's values at the rows of X, so it predicts there.
        new_inputs=lambda inputs: {"X": np.asarray(inputs["X"], dtype=float).reshape(len(inputs["y"]), -1)},
        strength={"amplitude": -0.5},
        columns="inputs",
    ),
)
