"""Families with a Dirichlet prior."""

from conjucheck.catalogue import condense, datasets
from conjucheck.catalogue.records import Effort, Example, Family

FAMILIES = (
    Family(
        "dirichlet_categorical",
        "category probabilities, from one category a row",
        (
            Example(
                "penguin_species",
                "the species of 342 penguins",
                datasets.PENGUINS_SOURCE,
                lambda: dict(x=datasets.penguins()["species"], alpha=1),
            ),
        ),
        weak_prior=lambda inputs: {"alpha": 1.0},
        strength={"alpha": 1},
        columns="categories",
        condense=condense.tally,
    ),
    Family(
        "dirichlet_multinomial",
        "category probabilities, from a count for each",
        (
            Example(
                "poll",
                "1,447 adults before the US election of 1988",
                "CBS News, in Gelman et al., Bayesian Data Analysis, 3rd edition, section 3.4",
                lambda: dict(counts={"Bush": 727, "Dukakis": 583, "other": 137}, alpha=1),
                effort=Effort(cost=2),
            ),
            Example(
                "sparse_dirichlet",
                "eight categories, five of them never seen, under alpha = 0.2",
                "made up to be hard",
                lambda: dict(counts=[12, 0, 0, 3, 0, 0, 1, 0], alpha=0.2),
                tags=("hard",),
                effort=Effort(cost=7, autocorrelation_time=5.5),
            ),
        ),
        weak_prior=lambda inputs: {"alpha": 1.0},
        new_inputs=lambda inputs: {"trials": 20},
        strength={"alpha": 1},
        columns="counts",
        condense=condense.totals("counts", "trials"),
    ),
)
