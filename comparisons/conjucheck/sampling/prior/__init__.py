"""A model's prior as a map from the unit cube, one variable after another, as nested sampling needs it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from conjucheck.factor_graph.model import is_flat
from conjucheck.factor_graph.parametrisation import Parametrisation
from conjucheck.sampling.prior import multivariate, numerical, quantiles
from conjucheck.sampling.prior.conditional import ConditionalPrior, CubeMap
from conjucheck.sampling.prior.mass import log_mass
from conjucheck_analytic.quadrature.integrand import ImproperPosterior
from conjucheck_arguments import Array

# Each gives a candidate or None. The first whose Jacobian agrees with the prior's density is taken.
_RULES = (
    quantiles.truncated_normal,
    quantiles.by_entry,
    quantiles.ordered,
    multivariate.dirichlet,
    multivariate.wishart,
    multivariate.lkj_covariance,
    multivariate.student_t,
    multivariate.gaussian,
    numerical.by_bisection,
    numerical.by_quadrature,
)
_UNSUITED = (NotImplementedError, ValueError, TypeError, IndexError, ArithmeticError)
_EDGE = 2.0**-53
# A value that rounds to the edge of its support gets the furthest log that still has an exponential.
_FURTHEST = 700.0


@dataclass(frozen=True)
class _Step:
    prior: ConditionalPrior
    from_cube: CubeMap
    log_mass: float


class PriorTransform:
    """`terms` holds each free variable's log density given its parents, with its Jacobian."""

    def __init__(self, space: Parametrisation, terms: Sequence[Any]) -> None:
        self._space = space
        found = [_step(ConditionalPrior(space, i, term)) for i, term in enumerate(terms)]
        self._steps = [each for each in found if isinstance(each, _Step)]
        self._obstacles = [each for each in found if isinstance(each, str)]
        self.log_mass = sum(step.log_mass for step in self._steps)
        """Of the prior as written. It is not 0 where a transform, such as an ordering, cuts the support."""

    @np.errstate(all="ignore")
    def __call__(self, u: Array) -> Array:
        """Positions (n, dim), for points (n, dim) of the cube."""
        if self._obstacles:
            raise ValueError(f"the model has no prior transform: {self._obstacles[0]}")
        u, x = np.clip(u, _EDGE, 1 - _EDGE), np.empty(u.shape)
        for step in self._steps:
            block = step.prior.block
            own = step.from_cube(u[:, block], step.prior.parents_at(x))
            x[:, block] = np.where(np.isinf(own), np.copysign(_FURTHEST, own), own)
        return x


@np.errstate(all="ignore")
def _step(prior: ConditionalPrior) -> _Step | str:
    """The variable's map, or why it has none."""
    improper = f"the prior of {prior.name} is improper, so nothing can be drawn from it. Give it a proper one"
    if is_flat(prior.distribution):
        return improper
    for rule in _RULES:
        try:
            if (from_cube := rule(prior)) and (mass := log_mass(prior, from_cube)) is not None:
                return _Step(prior, from_cube, mass)
        except ImproperPosterior:
            return improper
        except _UNSUITED:
            continue
    return (
        f"the prior of {prior.name} is improper, or no map from the unit cube gives its density. Write it as "
        "a Deterministic of variables with standard distributions"
    )
