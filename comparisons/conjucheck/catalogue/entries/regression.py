"""Linear regressions."""

from typing import Any

import numpy as np

from conjucheck.catalogue import condense, datasets, weak
from conjucheck.catalogue.records import Effort, Example, Family, Inputs, first_rows


def _diabetes() -> dict[str, Any]:
    X, y = datasets.diabetes()
    return dict(X=X, y=y, sigma=54, m=0, precision=1 / 300**2)


def _penguin_mass() -> dict[str, Any]:
    birds = datasets.penguins()
    X = birds.assign(intercept=1.0)[["intercept", "flipper_length_mm"]]
    return dict(X=X, y=birds["body_mass_g"], m=[0, 20], precision=[1e-4, 10], a=2, b=2e5)


def _ill_conditioned() -> dict[str, Any]:
    """The posterior precision has eigenvalues from 1 to a million, along rotated axes."""
    rng = np.random.default_rng(6)
    left, right = np.linalg.qr(rng.normal(size=(40, 6))).Q, np.linalg.qr(rng.normal(size=(6, 6))).Q
    X = left * np.sqrt(np.geomspace(1, 1e6, 6) - 0.01) @ right
    return dict(X=X, y=X @ rng.normal(size=6) + rng.normal(size=40), sigma=1, m=0, precision=0.01)


def _wide() -> dict[str, Any]:
    rng = np.random.default_rng(200)
    X = rng.normal(size=(1000, 200))
    return dict(X=X, y=X @ rng.normal(size=200) + rng.normal(size=1000), sigma=1, m=0, precision=1)


def _weak_with_unknown_noise(inputs: Inputs) -> dict[str, Any]:
    # The columns may explain nearly all of y, so its variance says little about the noise: stay far below it.
    spread = weak.variance(inputs["y"])
    tiny = weak.WEIGHT**3
    prior = weak.weights(inputs, noise_variance=spread * weak.WEIGHT**2)
    return prior | {"a": tiny, "b": tiny * spread * weak.WEIGHT}


FAMILIES = (
    Family(
        "linear_regression",
        "regression weights, with known noise",
        (
            Example(
                "diabetes",
                "progression of diabetes on ten measurements",
                datasets.DIABETES_SOURCE,
                _diabetes,
                effort=Effort(cost=3),
            ),
            Example(
                "ill_conditioned",
                "six weights whose posterior covariance has condition number 1e6",
                "made up to be hard",
                _ill_conditioned,
                tags=("hard",),
            ),
            Example(
                "wide_regression",
                "200 weights from 1,000 rows",
                "made up to be hard",
                _wide,
                tags=("hard",),
                effort=Effort(cost=20, autocorrelation_time=2.3, target_accept=0.62),
            ),
        ),
        weak_prior=lambda inputs: weak.weights(inputs, noise_variance=1.0),
        new_inputs=first_rows,
        strength={"precision": 1},
        columns="design",
        condense=condense.cross_products,
    ),
    Family(
        "regression_normal_gamma",
        "regression weights and the precision of the noise",
        (
            Example(
                "penguin_mass",
                "body mass on flipper length, for 342 penguins",
                datasets.PENGUINS_SOURCE,
                _penguin_mass,
            ),
        ),
        weak_prior=_weak_with_unknown_noise,
        new_inputs=first_rows,
        strength={"precision": 1, "a": 1, "b": 1},
        columns="design",
        condense=condense.cross_products,
    ),
)
