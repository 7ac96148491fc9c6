"""Families with a Wishart prior."""

from typing import Any

import numpy as np

from conjucheck.catalogue import condense, datasets, weak
from conjucheck.catalogue.records import Effort, Example, Family


def _five_dimensions() -> dict[str, Any]:
    lags = np.abs(np.subtract.outer(np.arange(5), np.arange(5)))
    x = np.random.default_rng(5).normal(size=(4, 5)) @ np.linalg.cholesky(0.9**lags).T
    return dict(x=x, mu=0, W=(-0.5) ** lags, nu=5.5)


FAMILIES = (
    Family(
        "normal_wishart",
        "the mean and the precision matrix of Gaussian vectors",
        (
            Example(
                "penguins",
                "bills and flippers of 123 Gentoo penguins",
                datasets.PENGUINS_SOURCE,
                lambda: dict(
                    x=datasets.gentoo("bill_length_mm", "bill_depth_mm", "flipper_length_mm"),
                    m=[45, 17, 200],
                    kappa=0.1,
                    W=[[0.02, -0.01, 0], [-0.01, 0.1, 0], [0, 0, 0.004]],
                    nu=4.5,
                ),
                effort=Effort(cost=4),
            ),
        ),
        weak_prior=lambda inputs: (
            {"m": weak.centre(inputs["x"]), "kappa": weak.WEIGHT} | weak.wishart(inputs["x"])
        ),
        strength={"kappa": 1, "W": -1},
        columns="table",
        condense=condense.moments,
    ),
    Family(
        "wishart_precision",
        "the precision matrix of Gaussian vectors with a known mean",
        (
            Example(
                "penguin_bill_spread",
                "how the bills of 123 Gentoo penguins vary around a known mean",
                datasets.PENGUINS_SOURCE,
                lambda: dict(
                    x=datasets.gentoo("bill_length_mm", "bill_depth_mm"),
                    mu=[47.5, 15],
                    W=[[0.05, -0.02], [-0.02, 0.4]],
                    nu=3,
                ),
            ),
            Example(
                "wishart5",
                "a 5×5 precision matrix from four observations",
                "made up to be hard",
                _five_dimensions,
                tags=("hard",),
                effort=Effort(cost=8, autocorrelation_time=2.3),
            ),
        ),
        weak_prior=lambda inputs: weak.wishart(inputs["x"], around=inputs["mu"]),
        strength={"W": -1},
        columns="table",
        condense=condense.moments,
    ),
)
