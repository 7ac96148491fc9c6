"""Is a claim a step of a Gibbs sampler, plain or collapsed, or a marginal?"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from conjucheck.bayes_identity.statement import Key, Names, Statement, matched_net, names_in
from conjucheck.bayes_identity.verification import generator, verification_of, verify
from conjucheck.derivation_checks.conditional import conditional_result, given_states
from conjucheck.derivation_checks.right_formula import showing_right_formula
from conjucheck.elimination.eliminate import integrated_out
from conjucheck.elimination.verified import solve
from conjucheck.factor_graph.density import Density, Variable, batched
from conjucheck.factor_graph.factor_graph import FactorGraph
from conjucheck.factor_graph.joint import density_of
from conjucheck.results.result import Result
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_arguments import Array


@showing_right_formula
def verify_conditional(
    model: Any,
    claim: Any,
    given: Sequence[Mapping[str, Any]] | None = None,
    integrate_out: Iterable[str] = (),
    *,
    seed: int = 0,
) -> Result:
    """Check a Gibbs step: the distribution of the claim's variables given all of the model's others.

    The claim's functions may name any of those others, as in `{"mu": lambda lam: stats.norm(...)}`. They are
    tried at many states, rare ones too, and one state at which the claim is wrong is a fail. A key may be a
    one-to-one Deterministic, or an entry such as `"z[3]"`, whose function may take the whole array `z`.

    given          states to try as well, each a dict of values; what one leaves out is filled in
    integrate_out  variables or entries that a collapsed step leaves out. An array stands for its entries that
                   the claim does not name. With nothing left to condition on, the claim is a marginal
    """
    names, rng = Names(density_of(model)), generator(seed)
    claimed = {text: names.key(text) for text in names_in(claim)}
    removed = [names.key(text, "integrate_out") for text in texts_of(integrate_out)]
    states = given_states(names, given)
    try:
        statement = Statement(names, claimed, removed)
        density = integrated_out(names.density, statement.integrated, rng) if removed else names.density
    except ValueError:
        if states or not (marginal := _derived_marginal(names, claimed, removed, rng)):
            raise
        checked = verification_of(marginal, matched_net(claim, marginal.variables), rng)
        return checked.result(f"the marginal of {', '.join(claimed)}")
    if states and not statement.others:
        raise ValueError("given holds states, but no variable is left to condition on")
    if not statement.others and not removed:
        return verify(model, claim, seed=seed)
    return conditional_result(statement, statement.over(density), claim, states, rng)


def texts_of(integrate_out: Any) -> list[str]:
    is_many = isinstance(integrate_out, Iterable) and not isinstance(integrate_out, str)
    texts = list(integrate_out) if is_many else [] if integrate_out is None else [integrate_out]
    if not all(isinstance(text, str) for text in texts):
        raise ValueError('integrate_out must be a list of names, such as ["theta"]')
    return texts


def _derived_marginal(
    names: Names, claimed: Mapping[str, Key], removed: Sequence[Key], rng: np.random.Generator
) -> Density | None:
    """That of one number, where the whole posterior has a closed form though the integral alone has none.

    So it is for one share of a simplex, and for a linear function of Gaussian variables.
    """
    (text, key), *more = claimed.items()
    try:
        gone = {name for each in removed if not each.index for name in names.parents(each.name)}
        if more or gone != set(names.density.variables) or len(names.shape(key.name)) != len(key.index):
            return None
        derived = solve(FactorGraph.of(names.density, rng), rng)
    except ValueError:
        return None
    if derived.error or key.name not in derived.marginals:
        return None
    exact = derived.marginals[key.name].entry(key.index)

    def at_each(points: Points) -> tuple[Array, Array]:
        values = exact.logpdf(points[text])
        return values, np.abs(np.nan_to_num(values, posinf=0, neginf=0))

    def draws(n: int, rng: np.random.Generator) -> Points:
        return {text: np.asarray(exact.sample((n,), rng), dtype=float)}

    variable = Variable((), exact.discrete, exact.support() if exact.discrete else (-np.inf, np.inf))
    return Density(
        variables={text: variable},
        at=batched(at_each),
        prior=draws,
        scatter=draws,
        initial=lambda rng: draws(1, rng),
        constants=(),
        rounded_constants=0,
        responses=names.density.responses,
        flat_prior=names.density.flat_prior,
        errors=(),
    )
