"""Probabilities of several categories under a Dirichlet prior."""

import pymc as pm
from numpy.typing import ArrayLike

import conjucheck_arguments as check
from conjucheck_models import parts

__all__ = ["dirichlet_categorical", "dirichlet_multinomial"]


def dirichlet_categorical(x: ArrayLike, *, alpha: ArrayLike) -> pm.Model:
    """One category for each observation.

    pi   ~ Dirichlet(alpha)
    x[n] ~ Categorical(pi)
    """
    x, alpha, _ = check.categories(x, alpha)
    with pm.Model() as model:
        (x,) = parts.data(x=x)
        pi = parts.dirichlet("pi", alpha)
        pm.Categorical("observed", p=pi, observed=x)
    return model


def dirichlet_multinomial(counts: ArrayLike, *, alpha: ArrayLike) -> pm.Model:
    """A count for each category.

    pi     ~ Dirichlet(alpha)
    counts ~ Multinomial(sum(counts), pi)
    """
    counts, alpha, _ = check.category_counts(counts, alpha)
    with pm.Model() as model:
        counts, trials = parts.data(counts=counts, trials=counts.sum(axis=1))
        pi = parts.dirichlet("pi", alpha)
        pm.Multinomial("observed", n=trials.astype("int64"), p=pi, observed=counts)
    return model
