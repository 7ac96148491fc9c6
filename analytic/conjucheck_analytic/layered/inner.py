"""Inner variables, which have a closed form at each point of the outer ones."""

from collections.abc import Callable, Mapping
from math import prod
from typing import Any, Protocol

import numpy as np
from scipy.special import softmax

from conjucheck_analytic.distributions.base import Size
from conjucheck_analytic.distributions.bayes_net import Conditional, Points
from conjucheck_analytic.distributions.continuous import Beta, Gamma, Normal, StudentT
from conjucheck_analytic.distributions.frozen import as_scalar
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.factors.scalar import ScalarFactor
from conjucheck_analytic.numerics.special import log_dirichlet, log_gamma_draws, off_zero
from conjucheck_analytic.quadrature.polynomials import Mask
from conjucheck_arguments import Array

ScalarGiven = Callable[[Points], Scalar]
"""Takes n points to a distribution whose parameters broadcast against (n, *shape)."""

_SAVED_SUM = 1e-4
_COMPUTED_SUM = 1e-9


class InnerPart(Protocol):
    width: int
    """The number of floats that one point takes."""

    @property
    def conditionals(self) -> Mapping[str, Conditional]:
        """Each is handed the outer variables and all earlier inner ones."""

    @property
    def marginals(self) -> Mapping[str, ScalarGiven]:
        """Each variable's entries, given the outer variables alone."""

    def mode(self, given: Points) -> Points | None:
        """The highest point at each of the given ones, or None if that is not known."""


class Independent:
    """Entries that are independent given the earlier variables.

    If `conditional` reads earlier inner variables, `marginal` must integrate those out.
    """

    def __init__(
        self,
        name: str,
        conditional: ScalarGiven,
        shape: Size = (),
        *,
        marginal: ScalarGiven | None = None,
        discrete: bool = False,
    ) -> None:
        self._name, self._reads_inner = name, marginal is not None
        self._factor = _IndependentFactor(conditional, shape, discrete)
        self.conditionals, self.marginals = {name: self._factor}, {name: marginal or conditional}
        self.width = 4 * prod(shape)

    @np.errstate(all="ignore")
    def mode(self, given: Points) -> Points | None:
        d: Any = self._factor.at(given)
        # One mode after another is the joint mode only if the later heights are constant.
        if self._reads_inner and not (
            type(d) is Normal and type(self.marginals[self._name](given)) is Normal
        ):
            return None
        if type(d) in (Normal, StudentT):
            top = d.loc + d.rest
        elif type(d) is Gamma:
            top = np.maximum(d.a - 1, 0) / d.b
        elif type(d) is Beta:
            top = np.where(d.b < 1, 1.0, np.where(d.a <= 1, 0.0, (d.a - 1) / (d.a + d.b - 2)))
        elif hasattr(d, "mode"):
            top = d.mode()
        else:
            return None
        return {self._name: top + np.zeros((len(next(iter(given.values()))), *self._factor.shape))}


class _IndependentFactor(ScalarFactor):
    def __init__(self, conditional: ScalarGiven, shape: Size, discrete: bool) -> None:
        super().__init__(lambda **given: conditional(given), shape, discrete)
        self._conditional = conditional

    @np.errstate(all="ignore")
    def at(self, given: Points) -> Scalar:
        return as_scalar(self._conditional(given))


class DirichletRows(Conditional):
    """Probabilities along the last axis, with `alpha(given)` of shape (n, *shape)."""

    def __init__(self, name: str, alpha: Callable[[Points], Array], shape: Size) -> None:
        self._name, self._alpha, self.shape, self.width = name, alpha, shape, 4 * prod(shape)
        self.entries = [index for index in np.ndindex(shape) if index[-1] < shape[-1] - 1]

    @property
    def conditionals(self) -> Mapping[str, Conditional]:
        return {self._name: self}

    @property
    def marginals(self) -> Mapping[str, ScalarGiven]:
        def shares(given: Points) -> Beta:
            alpha = self._alpha(given)
            return Beta(alpha, _later(alpha) + _later(alpha[..., ::-1])[..., ::-1])

        return {self._name: shares}

    @np.errstate(all="ignore")
    def mode(self, given: Points) -> Points:
        excess = np.maximum(self._alpha(given) - 1, 0)
        excess[..., 0] += excess.sum(axis=-1) == 0
        return {self._name: excess / excess.sum(axis=-1, keepdims=True)}

    @np.errstate(all="ignore")
    def logpdf(self, values: Array, given: Points) -> Array:
        logs = log_dirichlet(values, self._alpha(given)).reshape(len(values), -1).sum(axis=1)
        return np.where(_sum_to_one(values, _COMPUTED_SUM) & ~np.isnan(logs), logs, -np.inf)

    def sample(self, n: int, rng: np.random.Generator, given: Points) -> Array:
        return off_zero(softmax(log_gamma_draws(self._alpha(given), (n, *self.shape), rng), axis=-1), rng)

    @np.errstate(all="ignore")
    def to_normal(self, values: Array, rng: np.random.Generator, given: Points) -> Array:
        """Each entry's share of what is left is a Beta. One near 1 is scored through its complement."""
        alpha = self._alpha(given)
        piece, later, a, b = (part[..., :-1] for part in (values, _later(values), alpha, _later(alpha)))
        is_smaller = piece <= later
        share = np.nan_to_num(np.minimum(piece, later) / (piece + later))
        z = Beta(np.where(is_smaller, a, b), np.where(is_smaller, b, a)).to_normal(share, rng)
        z = np.where(is_smaller.reshape(z.shape), z, -z)
        return np.where(_sum_to_one(values, _SAVED_SUM)[:, None], z, np.nan)


def _later(values: Array) -> Array:
    """The sum of the entries after each."""
    sums = np.zeros(values.shape)
    sums[..., :-1] = np.cumsum(values[..., :0:-1], axis=-1)[..., ::-1]
    return sums


def _sum_to_one(values: Array, slack: float) -> Mask:
    is_valid = np.all(values >= 0, axis=-1) & (np.abs(values.sum(axis=-1) - 1) <= slack)
    return is_valid.reshape(len(values), -1).all(axis=1)
