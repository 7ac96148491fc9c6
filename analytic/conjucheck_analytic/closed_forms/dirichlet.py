"""A Dirichlet prior on the chances of categories. The posterior adds the counts to alpha."""

from collections.abc import Callable
from typing import Any

import numpy as np

import conjucheck_arguments as check
from conjucheck_analytic.distributions.bayes_net import BayesNet
from conjucheck_analytic.distributions.counts import Categorical
from conjucheck_analytic.distributions.dirichlet import Dirichlet
from conjucheck_analytic.distributions.multivariate import DirichletMultinomial
from conjucheck_analytic.numerics.evidence import dirichlet_bayes_rule, log_sequence, total
from conjucheck_analytic.numerics.special import log_multinomial, shares
from conjucheck_analytic.numerics.text import written
from conjucheck_analytic.solution.observed import Observed
from conjucheck_analytic.solution.solution import Solution
from conjucheck_arguments import Array

__all__ = ["dirichlet_categorical", "dirichlet_multinomial"]


def dirichlet_categorical(x: Any, *, alpha: Any) -> Solution:
    """Draws from categories of unknown chances, given as numbers from 0 or as labels.

    pi     ~ Dirichlet(alpha)
    x[n]   ~ Categorical(pi)
    pi | x ~ Dirichlet(alpha + counts)

    `alpha` is a vector, one number for all categories, or a dict or Series by label. The predictive is
    categorical at the posterior mean, over the categories' numbers.
    """
    x, alpha, labels = check.categories(x, alpha)

    codes = x.astype(np.intp)
    counts = np.bincount(codes, minlength=len(alpha)).astype(np.float64)
    alpha_n = alpha + counts
    evidence = dirichlet_bayes_rule(alpha, alpha_n, lambda pi: log_sequence(counts, pi))
    responses = np.argsort(_seen_in_order(labels, counts))[codes] if labels else x
    observed = Observed(codes, lambda pi: np.log(pi[:, codes]))
    return _solution(observed, responses, alpha_n, labels, evidence, lambda: Categorical(alpha_n))


def dirichlet_multinomial(counts: Any, *, alpha: Any) -> Solution:
    """Counts in categories of unknown chances: a vector, or a row for each survey.

    pi          ~ Dirichlet(alpha)
    counts[n]   ~ Multinomial(sum(counts[n]), pi)
    pi | counts ~ Dirichlet(alpha + sum over n of counts[n])

    `alpha` is as in `dirichlet_categorical`. `predictive(trials=1)` is Dirichlet-multinomial.
    """
    counts, alpha, labels = check.category_counts(counts, alpha)

    totals = counts.sum(axis=0)
    alpha_n = alpha + totals
    evidence = dirichlet_bayes_rule(
        alpha, alpha_n, lambda pi: total(lambda k: log_multinomial(k, pi), counts)
    )

    def predictive(trials: int = 1) -> DirichletMultinomial:
        return DirichletMultinomial(check.whole_number("trials", trials), alpha_n)

    responses = counts[:, _seen_in_order(labels, totals)] if labels else counts
    observed = Observed(counts, lambda pi: log_multinomial(counts, pi[:, None]))
    return _solution(observed, responses, alpha_n, labels, evidence, predictive)


def _seen_in_order(labels: list[str], counts: Array) -> Any:
    """An order of the categories that the data alone decides: two priors may list them differently."""
    return np.lexsort((labels, counts == 0))


def _solution(
    observed: Observed,
    responses: Any,
    alpha: Array,
    labels: list[str] | None,
    log_evidence: Any,
    predictive: Callable[..., Any],
) -> Solution:
    posterior = Dirichlet(alpha)
    has_mode = alpha.min() >= 1 and alpha.max() > 1
    return Solution(
        parameters={"alpha": _labelled(alpha, labels) if labels else alpha},
        net=BayesNet.of(pi=posterior),
        marginals={"pi": posterior.marginal()},
        predictive=predictive,
        mode={"pi": shares(alpha - 1)} if has_mode else None,
        log_evidence=log_evidence,
        formula=f"pi ~ {written('Dirichlet', alpha=alpha)}",
        observed=observed,
        responses=responses,
        labels={"pi": labels},
    )


def _labelled(alpha: Array, labels: list[str]) -> Any:
    import pandas as pd

    return pd.Series(alpha, index=labels, name="alpha")
