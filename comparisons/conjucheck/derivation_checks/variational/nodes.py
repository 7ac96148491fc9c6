"""Independent continuous entries of no known family, each as the nodes and weights of a quadrature."""

from collections.abc import Callable, Iterable

import numpy as np
from scipy import sparse
from scipy.special import expit, softmax

from conjucheck.derivation_checks.variational.expectation import Term
from conjucheck.derivation_checks.variational.labels import Labels
from conjucheck.elimination.terms import as_batch, owners_of
from conjucheck.factor_graph.density import Point, repeat
from conjucheck_arguments import Array

Entrywise = Callable[[Array], Array]
"""Takes values (n, entries), and gives each one's log density."""
_SCAN = np.sinh(np.linspace(-25, 25, 401))[:, None] * 1e-3
_SECTIONS, _ROUNDS = 101, 9
_NEGLIGIBLE = 40
_STEPS = np.linspace(-3, 3, 241)[:, None]
_ACCURACY = 1e-9


def tabulated_entries(name: str, terms: Iterable[Term], point: Point) -> Labels | None:
    """The conditional of one variable at a possible point. None if its entries interact, or it is rough."""
    start = point[name].ravel()
    log_density = _entrywise(name, [term for term in terms if name in term.names], point)
    if log_density is None:
        return None
    low, high = _bulk(log_density, start)
    # The tanh-sinh rule, which a hard edge does not trouble.
    line = np.pi * np.sinh(_STEPS)
    nodes = low + (high - low) * expit(line)
    logs = log_density(nodes) + np.log(np.cosh(_STEPS) * expit(line) * expit(-line))
    chances, rougher = softmax(logs, axis=0), softmax(logs[::2], axis=0)
    moments = expit(line) ** np.arange(1, 5)
    if not np.abs(moments.T @ chances - moments[::2].T @ rougher).max() < _ACCURACY:
        return None
    nodes = np.where(chances > 0, nodes, nodes[chances.argmax(axis=0), np.arange(len(start))])
    return Labels(name, *(each.reshape(-1, *point[name].shape) for each in (nodes, chances)))


def _entrywise(name: str, terms: list[Term], point: Point) -> Entrywise | None:
    start, held = point[name].ravel(), as_batch(repeat(point, 1))

    def at(values: Array) -> Array:
        batch = held | {name: values.reshape(1, -1, *point[name].shape)}
        return np.nan_to_num(
            np.hstack([term.function(batch)[0] for term in terms]), nan=-np.inf, neginf=-np.inf
        )

    before = at(start[None])

    def changed(masks: np.ndarray) -> np.ndarray:
        # A bound shows only once it is passed.
        moves = np.outer([0.1, -0.1, 1e3, -1e3], 1 + np.abs(start))
        return np.any([at(np.where(masks, start + move, start)) != before for move in moves], axis=0)

    if (owners := owners_of(changed, len(start))) is None:
        return None
    (owned,) = np.nonzero(owners >= 0)
    sums = sparse.csr_array((np.ones(len(owned)), (owners[owned], owned)), shape=(len(start), len(owners)))
    return lambda values: (sums @ at(values).T).T


def _bulk(log_density: Entrywise, start: Array) -> tuple[Array, Array]:
    """Where each entry's density becomes negligible, or its support ends."""
    entries, grid = np.arange(len(start)), start + _SCAN

    def ends(grid: Array, least: Array | None = None) -> tuple[Array, Array, Array]:
        """The first and last points that count, those beyond them, and the least density that counts."""
        logs = log_density(grid)
        least = logs.max(axis=0) - _NEGLIGIBLE if least is None else least
        places = np.array(
            [(logs >= least).argmax(axis=0), len(grid) - 1 - (logs >= least)[::-1].argmax(axis=0)]
        )
        return (
            grid[places, entries],
            grid[np.clip(places + np.array([[-1], [1]]), 0, len(grid) - 1), entries],
            least,
        )

    for _ in range(_ROUNDS):
        inside, outside, least = ends(grid)
        grid = np.sort(np.vstack([np.linspace(outside[0], outside[1], _SECTIONS), inside]), axis=0)
    for _ in range(_ROUNDS):
        sides = np.linspace([outside[0], inside[1]], [inside[0], outside[1]], _SECTIONS // 2)
        inside, outside, _ = ends(np.vstack([sides[:, 0], sides[:, 1]]), least)
    return inside[0], inside[1]
