"""Random draws for a family that is known only by its density, by inverting its distribution function."""

from collections.abc import Sequence

import numpy as np

from conjucheck_arguments import Array
from conjucheck_arguments.exponential_family import ExponentialFamily
from conjucheck_arguments.integrals import LogDensity, from_line, locate
from conjucheck_arguments.normalisers import (
    conjugate_on_line,
    eta_from_line,
    observation_on_line,
    outer_on_line,
    whole_numbers,
)

# The density is taken as flat within a cell, which leaves an error near 1e-4 in the distribution function.
_CELLS = 256
_ROWS_AT_ONCE = 512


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
