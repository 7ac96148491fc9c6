"""Families with a Gaussian prior on a mean."""

import numpy as np

from conjucheck.catalogue import condense, datasets, weak
from conjucheck.catalogue.records import Example, Family
from conjucheck_arguments import positive, positive_definite

FAMILIES = (
    Family(
        "normal_mean",
        "the mean of Gaussian data with a known sd",
        (
            Example(
                "midge_mean",
                "nine midge wings, with the sd taken as known",
                datasets.MIDGE_SOURCE,
                lambda: dict(x=datasets.midge(), sigma=0.13, m=1.9, precision=25),
            ),
        ),
        weak_prior=lambda inputs: {
            "m": weak.centre(inputs["x"]),
            "precision": weak.WEIGHT / positive("sigma", inputs["sigma"]) ** 2,
        },
        strength={"precision": 1},
        condense=condense.moments,
    ),
    Family(
        "multivariate_normal_mean",
        "the mean of Gaussian vectors with a known covariance",
        (
            Example(
                "penguin_bills",
                "mean bill length and depth of 123 Gentoo penguins",
                datasets.PENGUINS_SOURCE,
                lambda: dict(
                    x=datasets.gentoo("bill_length_mm", "bill_depth_mm"),
                    cov=[[9.5, 1.9], [1.9, 1.0]],
                    m=[45, 17],
                    precision=[[0.3, -0.1], [-0.1, 1.0]],
                ),
            ),
        ),
        weak_prior=lambda inputs: {
            "m": weak.centre(inputs["x"]),
            "precision": weak.WEIGHT / np.diag(positive_definite("cov", inputs["cov"])),
        },
        strength={"precision": 1},
        columns="table",
        condense=condense.moments,
    ),
)
