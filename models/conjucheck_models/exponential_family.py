"""One twin for every exponential family: the sampler works on the natural parameter itself.

A family that is known only by its density is drawn from by inverting a table of its distribution function.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import and_
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable

from conjucheck_arguments import Array
from conjucheck_arguments.exponential_family import (
    ExponentialFamily,
    as_eta,
    conjugate_arguments,
    conjugate_on_line,
    eta_from_line,
    eta_ranges,
    eta_shape,
    in_range,
    observation_on_line,
    outer_on_line,
    statistics,
    whole_numbers,
)
from conjucheck_arguments.integrals import LogDensity, from_line, locate, to_line
from conjucheck_models import parts

__all__ = ["exponential_family"]

PriorDraws = Callable[[Array, float, int, np.random.Generator], Array]
"""(theta, nu, n, rng) -> n values of eta."""

# The density is taken as flat within a cell, which leaves an error near 1e-4 in the distribution function.
_CELLS = 256
_ROWS_AT_ONCE = 512


def exponential_family(x: ArrayLike, *, family: ExponentialFamily, theta: ArrayLike, nu: float) -> pm.Model:
    """Any exponential family with its conjugate prior.

    p(eta)        = f(theta, nu) * g(eta)^nu * exp(eta @ theta)
    p(x[n] | eta) = h(x[n]) * g(eta) * exp(eta @ u(x[n]))
    """
    x, theta, nu, log_mass = conjugate_arguments(x, family, theta, nu)
    return twin(family, x, theta, nu, log_mass, partial(draw_eta, family))


def twin(
    family: ExponentialFamily, x: Array, theta: Array, nu: float, log_mass: Any, draw_prior: PriorDraws
) -> pm.Model:
    """`log_mass` is -log f(theta, nu), or None for an improper prior."""
    shape, ranges = eta_shape(family), eta_ranges(family)
    core = "(d)" if shape else "()"

    def log_g_and_tilt(eta: Any, weights: list[Any]) -> tuple[Any, Any]:
        entries = _entries(eta, shape)
        tilt = sum(entry * weight for entry, weight in zip(entries, weights, strict=True))
        return family.log_g(as_eta(family, entries), pt), tilt

    def log_prior(eta: Any, theta: Any, nu: Any, log_f: Any) -> Any:
        log_g, tilt = log_g_and_tilt(eta, _entries(theta, shape))
        pairs = zip(_entries(eta, shape), ranges, strict=True)
        inside = reduce(and_, [(entry > low) & (entry < high) for entry, (low, high) in pairs])
        return pt.where(inside, log_f + nu * log_g + tilt, -np.inf)

    def log_likelihood(x: Any, eta: Any) -> Any:
        log_g, tilt = log_g_and_tilt(eta, statistics(family, x, pt))
        return pt.where(in_range(family, x, pt), family.log_h(x, pt) + log_g + tilt, -np.inf)

    def random_eta(
        theta: Array, nu: Array, log_f: Array, rng: np.random.Generator, size: Any = None
    ) -> Array:
        size = tuple(() if size is None else size)
        draws = draw_prior(np.ravel(theta), np.ravel(nu)[0], int(np.prod(size)), rng)
        return draws.reshape(size + shape)

    def random_x(eta: Array, rng: np.random.Generator, size: Any = None) -> Array:
        size = np.shape(eta)[: np.ndim(eta) - len(shape)] if size is None else tuple(size)
        rows = np.broadcast_to(eta, size + shape).reshape(-1, len(ranges))
        if family.draw is None:
            return draw_observations(family, rows, rng).reshape(size)
        return np.asarray(family.draw(as_eta(family, list(rows.T)), rng), dtype=float).reshape(size)

    box = _Box(ranges, shape)
    with pm.Model() as model:
        x, theta, nu, log_f = parts.data(x=x, theta=theta.reshape(shape), nu=nu, log_f=-(log_mass or 0.0))
        eta = pm.CustomDist(
            "eta",
            *(theta, nu, log_f),
            logp=log_prior,
            random=None if log_mass is None else random_eta,
            support_point=lambda rv, *_: box.backward(pt.zeros_like(rv)),
            signature=f"{core},(),()->{core}",
            default_transform=box if np.isfinite(ranges).any() else None,
            shape=shape,
        )
        pm.CustomDist(
            "observed", eta, logp=log_likelihood, random=random_x, signature=f"{core}->()", observed=x
        )
    return model


def _entries(value: TensorVariable, shape: tuple[int, ...]) -> list[TensorVariable]:
    return [value[..., i] for i in range(shape[0])] if shape else [value]


class _Box(Transform):
    """Maps the whole line onto each entry's own range."""

    name = "box"

    def __init__(self, ranges: list[tuple[float, float]], shape: tuple[int, ...]) -> None:
        self.ranges, self.shape, self.ndim_supp = ranges, shape, len(shape)

    def _each(self, function: Callable[..., Any], value: TensorVariable) -> list[Any]:
        pairs = zip(_entries(value, self.shape), self.ranges, strict=True)
        return [function(entry, *ends, pt) for entry, ends in pairs]

    def _join(self, entries: list[Any]) -> Any:
        return pt.stack(entries, axis=-1) if self.shape else entries[0]

    def forward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        return self._join(self._each(to_line, value))

    def backward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        return self._join([entry for entry, _ in self._each(from_line, value)])

    def log_jac_det(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        return sum(slope for _, slope in self._each(from_line, value))


def draw_observations(family: ExponentialFamily, eta: Array, rng: np.random.Generator) -> Array:
    """One x for each row of eta."""
    log_f = observation_on_line(family)
    if not family.discrete:
        return from_line(_draw_each(log_f, list(eta.T), rng), *family.x_range)[0]

    def draw(rows: Array) -> Array:
        x, table = whole_numbers(lambda x: log_f(x, *rows.T[..., None]), family.x_range)
        return x[_invert(table, rng.random(len(rows))).astype(np.intp)]

    return np.concatenate([draw(rows) for rows in np.array_split(eta, 1 + len(eta) // 64)])


def draw_eta(family: ExponentialFamily, theta: Array, nu: float, n: int, rng: np.random.Generator) -> Array:
    """n rows from the conjugate prior."""
    prior = [np.array([value]) for value in (nu, *theta)]
    log_f = outer_on_line(family)
    t = [_draw_along(log_f, prior, rng.random(n))]
    if len(theta) == 2:
        t.append(_draw_each(conjugate_on_line(family), np.broadcast_arrays(t[0], *prior), rng))
    return np.transpose(eta_from_line(family, t))


def _draw_each(log_f: LogDensity, args: Sequence[Array], rng: np.random.Generator) -> Array:
    chunks = np.array_split(np.transpose(args), 1 + len(args[0]) // _ROWS_AT_ONCE)
    return np.concatenate([_draw_along(log_f, list(rows.T), rng.random(len(rows))) for rows in chunks])


def _draw_along(log_f: LogDensity, args: Sequence[Array], uniforms: Array) -> Array:
    """A draw for each uniform, from its own density or from the only one."""
    span = locate(log_f, 0.0, args=args)
    t, log_rate = span.at((np.arange(_CELLS) + 0.5) / _CELLS)
    with np.errstate(all="ignore"):
        table = log_f(t, *(arg[:, None] for arg in args)) + log_rate
    return span.at(_invert(table, uniforms)[:, None] / _CELLS)[0][:, 0]


def _invert(log_masses: Array, uniforms: Array) -> Array:
    """The cell that each uniform falls in, plus how far through it."""
    log_masses = np.where(np.isfinite(log_masses), log_masses, -np.inf)
    masses = np.exp(log_masses - log_masses.max(axis=1, keepdims=True))
    ends = np.cumsum(masses, axis=1)
    targets = uniforms * ends[:, -1]
    cells = np.sum(ends <= targets[:, None], axis=1)
    rows = np.arange(len(masses))
    return cells + 1 - (ends[rows, cells] - targets) / masses[rows, cells]
