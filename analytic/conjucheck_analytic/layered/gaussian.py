"""Inner variables that are jointly Gaussian at each point of the outer ones."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from math import prod

import numpy as np
from scipy.linalg import lapack

from conjucheck_analytic.distributions.base import Size
from conjucheck_analytic.distributions.bayes_net import Conditional, Points
from conjucheck_analytic.distributions.continuous import Normal
from conjucheck_analytic.layered.inner import ScalarGiven
from conjucheck_analytic.numerics.special import LOG_2PI
from conjucheck_arguments import Array, PastLimit

MAX_GAUSSIAN = 2_000

TwoArrays = Callable[[Points], tuple[Array, Array]]


class JointGaussian:
    """The variables of `shapes`, flattened and joined in that order to D entries.

    `conditional(given)` is the mean (n, D) and an upper triangular root (n, D, D): precision = rootᵀ·root.
    With a fixed `basis` (D, D) the root is (n, D), and the entries are mean + basis @ (z / root).
    `moments(given)` may give the means and standard deviations (n, D) by a quicker way than from the root.
    """

    def __init__(
        self,
        shapes: Mapping[str, Size],
        conditional: TwoArrays,
        *,
        basis: Array | None = None,
        moments: TwoArrays | None = None,
    ) -> None:
        stops = np.cumsum([0, *map(prod, shapes.values())]).tolist()
        self.size, self.shapes, self.conditional, self.basis = stops[-1], dict(shapes), conditional, basis
        if self.size > MAX_GAUSSIAN:
            raise PastLimit(
                f"{', '.join(shapes)} has {self.size:,} jointly Gaussian entries, "
                f"and the limit is {MAX_GAUSSIAN:,}"
            )
        self.places = {
            name: slice(start, stop) for name, start, stop in zip(shapes, stops, stops[1:], strict=False)
        }
        self._moments = moments or self._moments_from_root
        in_basis = basis is not None and len(shapes) == 1
        self.width = self.size * (4 if in_basis else self.size + 4)
        # With an upper root, the last entries depend on no others.
        self.conditionals = {
            name: (_BasisFactor if in_basis else _BlockFactor)(self, name) for name in reversed(self.shapes)
        }
        self.marginals: dict[str, ScalarGiven] = {name: partial(self._marginal, name) for name in shapes}

    @cached_property
    def inverse_basis(self) -> Array:
        return np.linalg.inv(np.asarray(self.basis))

    def dense(self, given: Points) -> tuple[Array, Array]:
        mean, root = self.conditional(given)
        if self.basis is not None:
            root = np.linalg.qr(root[..., None] * self.inverse_basis, mode="r")
        return mean, np.broadcast_to(root, (len(mean), self.size, self.size))

    def _moments_from_root(self, given: Points) -> tuple[Array, Array]:
        mean, root = self.conditional(given)
        if self.basis is not None:
            return mean, np.sqrt(root**-2.0 @ (self.basis**2).T)
        inverses = (
            lapack.dtrtri(each.T, lower=True) for each in np.reshape(root, (-1, self.size, self.size))
        )
        sd = [
            np.full(self.size, np.nan) if failed else np.linalg.norm(inverse, axis=0)
            for inverse, failed in inverses
        ]
        return mean, np.broadcast_to(sd, mean.shape)

    def _marginal(self, name: str, given: Points) -> Normal:
        return Normal(*(self._split(part)[name] for part in self._moments(given)))

    def _split(self, values: Array) -> dict[str, Array]:
        return {name: values[:, place].reshape(-1, *self.shapes[name]) for name, place in self.places.items()}

    def mode(self, given: Points) -> Points:
        return self._split(self.conditional(given)[0])


class _BlockFactor(Conditional):
    """One variable, given those that follow it in the joined vector."""

    def __init__(self, joint: JointGaussian, name: str) -> None:
        self._joint, self._place, self.shape = joint, joint.places[name], joint.shapes[name]
        self._later = [other for other, place in joint.places.items() if place.start >= self._place.stop]

    def _at(self, given: Points) -> tuple[Array, Array, Array]:
        """The mean, the variable's own root, and what the later variables add to its scores."""
        (mean, root), own = self._joint.dense(given), self._place
        later = np.hstack([mean[:, :0], *(given[name].reshape(len(mean), -1) for name in self._later)])
        pull = (root[:, own, own.stop :] @ (later - mean[:, own.stop :])[..., None])[..., 0]
        return mean[:, own], root[:, own, own], pull

    def _whiten(self, values: Array, given: Points) -> tuple[Array, Array]:
        """The scores, and the log of the Jacobian."""
        mean, root, pull = self._at(given)
        diagonal = np.diagonal(root, axis1=1, axis2=2)
        z = (root @ (values.reshape(mean.shape) - mean)[..., None])[..., 0] + pull
        return z * np.sign(diagonal), np.log(np.abs(diagonal)).sum(axis=1)

    @np.errstate(all="ignore")
    def logpdf(self, values: Array, given: Points) -> Array:
        z, jacobian = self._whiten(values, given)
        logs = jacobian - (np.sum(z**2, axis=1) + z.shape[1] * LOG_2PI) / 2
        return np.where(np.isnan(logs), -np.inf, logs)

    @np.errstate(all="ignore")
    def to_normal(self, values: Array, rng: np.random.Generator, given: Points) -> Array:
        z = self._whiten(values, given)[0]
        return np.where(np.isfinite(z), z, np.nan)

    def from_normal(self, z: Array, rng: np.random.Generator, given: Points) -> Array:
        mean, root, pull = self._at(given)
        targets = z * np.sign(np.diagonal(root, axis1=1, axis2=2)) - pull
        steps = [
            lapack.dtrtrs(each.T, target, lower=True, trans=1)[0]
            for each, target in zip(root, targets, strict=True)
        ]
        return (mean + steps).reshape(len(z), *self.shape)

    def sample(self, n: int, rng: np.random.Generator, given: Points) -> Array:
        return self.from_normal(rng.standard_normal((n, len(self.entries))), rng, given)


class _BasisFactor(_BlockFactor):
    """The only variable, whose coordinates in a fixed basis are independent."""

    @cached_property
    def _log_determinant(self) -> float:
        return np.linalg.slogdet(self._joint.inverse_basis)[1]

    def _whiten(self, values: Array, given: Points) -> tuple[Array, Array]:
        mean, root = self._joint.conditional(given)
        z = (values.reshape(mean.shape) - mean) @ self._joint.inverse_basis.T * root
        return z, np.log(np.abs(root)).sum(axis=1) + self._log_determinant

    def from_normal(self, z: Array, rng: np.random.Generator, given: Points) -> Array:
        mean, root = self._joint.conditional(given)
        return (mean + (z / root) @ np.asarray(self._joint.basis).T).reshape(len(z), *self.shape)
