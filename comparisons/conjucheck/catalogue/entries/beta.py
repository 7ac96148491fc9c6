"""Families with a Beta prior."""

from typing import Any

from conjucheck.catalogue import condense, datasets
from conjucheck.catalogue.records import Effort, Example, Family, Inputs

_STRENGTH = {"a": 1, "b": 1}


def _uniform(inputs: Inputs) -> dict[str, Any]:
    return {"a": 1.0, "b": 1.0}


FAMILIES = (
    Family(
        "beta_binomial",
        "a probability, from successes out of trials",
        (
            Example(
                "coin",
                "750 heads in 1,000 tosses",
                "a textbook example",
                lambda: dict(successes=750, trials=1000, a=1, b=1),
            ),
            Example(
                "sunrise",
                "the sun rose on 1,826,250 days of 1,826,250",
                "after Laplace (1814): 5,000 years of 365.25 days, where he counted 1,826,213",
                lambda: dict(successes=1_826_250, trials=1_826_250, a=1, b=1),
                effort=Effort(autocorrelation_time=4, target_accept=0.99),
            ),
            Example(
                "placenta_previa",
                "437 girls in 980 births with placenta previa",
                "Gelman et al., Bayesian Data Analysis, 3rd edition, section 2.4",
                lambda: dict(successes=437, trials=980, a=1, b=1),
            ),
        ),
        weak_prior=_uniform,
        new_inputs=lambda inputs: {"trials": 20},
        strength=_STRENGTH,
        condense=condense.totals("successes", "trials"),
    ),
    Family(
        "beta_bernoulli",
        "a probability, from zeros and ones",
        (
            Example(
                "bernoulli",
                "2 successes in 10 trials",
                "the first example of CmdStan",
                lambda: dict(x=[0, 1, 0, 0, 0, 0, 0, 0, 0, 1], a=1, b=1),
            ),
        ),
        weak_prior=_uniform,
        strength=_STRENGTH,
        columns="binary",
        condense=condense.extremes(),
    ),
    Family(
        "beta_geometric",
        "a probability, from failures before the first success",
        (
            Example(
                "red_mites",
                "red mites on 150 apple leaves",
                "Bliss and Fisher (1953)",
                lambda: dict(x=datasets.from_frequencies(70, 38, 17, 10, 9, 3, 2, 1), a=1, b=1),
            ),
        ),
        weak_prior=_uniform,
        strength=_STRENGTH,
        condense=condense.extremes(),
    ),
    Family(
        "beta_negative_binomial",
        "a probability, from failures before the r-th success",
        (
            Example(
                "accidents",
                "accidents of 647 munition workers in five weeks",
                "Greenwood and Yule (1920)",
                lambda: dict(x=datasets.from_frequencies(447, 132, 42, 21, 3, 2), r=0.9, a=2, b=1),
            ),
        ),
        weak_prior=_uniform,
        strength=_STRENGTH,
        condense=condense.extremes(),
    ),
)
