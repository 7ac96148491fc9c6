"""Checks that a claim speaks of the model's variables, in their shapes."""

from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import Any

from conjucheck.claims import as_net
from conjucheck.factor_graph.density import Variable
from conjucheck_analytic.distributions.bayes_net import BayesNet, Points
from conjucheck_analytic.solution.solution import Solution


def names_in(claim: Any) -> list[str]:
    is_named = isinstance(claim, Mapping) and claim and all(isinstance(name, str) for name in claim)
    return list(claim if is_named else _chain(claim).conditionals)


def require_known(names: Collection[str], model: Any, subject: str = "the claim") -> None:
    free = [rv.name for rv in model.free_RVs]
    for name in names:
        if name in free:
            continue
        if name in (rv.name for rv in model.observed_RVs):
            cause = "is observed"
        elif name in model.named_vars:
            cause = "is not a random variable of the model"
        else:
            close = get_close_matches(name, free, n=1, cutoff=0.4)
            cause = "the model does not have" + (f" (did you mean {close[0]}?)" if close else "")
        raise ValueError(
            f"{subject} names {name}, which {cause}; the unobserved variables are {', '.join(free)}"
        )


def require_complete(names: Collection[str], variables: Collection[str]) -> None:
    if omitted := [name for name in variables if name not in names]:
        raise ValueError(
            f"the claim omits {', '.join(omitted)}; give a distribution for each of {', '.join(variables)}, "
            "or use verify_conditional for one variable given the rest"
        )


def matched_net(claim: Any, variables: Mapping[str, Variable], given: Points | None = None) -> BayesNet:
    net = _chain(claim, given)
    for name, factor in net.conditionals.items():
        shape = variables[name].shape
        if tuple(factor.shape) != shape:
            hint = "; give its parameters that shape" if not factor.shape else ""
            raise ValueError(
                f"the claim for {name} has shape {tuple(factor.shape)}, "
                f"but {name} has shape {shape} in the model{hint}"
            )
    return net


def _chain(claim: Any, given: Points | None = None) -> BayesNet:
    return claim.full_net if isinstance(claim, Solution) else as_net(claim, given)
