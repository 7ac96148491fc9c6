"""Chains that stand still or copy one another. Their averages can look right, and their ESS too."""

from typing import NamedTuple

import numpy as np

from conjucheck.sampler_checks.judge.autocorrelation import geyer
from conjucheck.sampler_checks.judge.draws import ScoredDraws, VariableDraws, entry_of
from conjucheck.sampler_checks.judge.errors import MANY_CHAINS
from conjucheck_arguments import Array

_COMPARED_CHAINS = 256
_COMPARED_VALUES = 2**18
_RUN_DOUBLINGS = 5
"""A replay is a run of 2⁵ moves seen before. Shorter runs recur by chance in rounded draws."""
_MULTIPLIER = 0x9E3779B97F4A7C15


class StuckChain(NamedTuple):
    reason: str
    total: bool
    """Every draw is one value, which the exact distribution never gives."""


class Copying(NamedTuple):
    reason: str
    copies: float


def find_stuck_chain(scored: ScoredDraws) -> StuckChain | None:
    """An entry that holds one value through a whole chain, where the exact distribution would not."""
    for variable in scored.variables:
        values = variable.values
        chains, draws = values.shape[:2]
        still = values.min(axis=1) == values.max(axis=1)
        for index in map(tuple, np.argwhere(still.any(axis=0)).tolist()):
            column, idle = variable.column(index), np.flatnonzero(entry_of(still, index))
            exact = variable.as_stored(scored.exact_column(variable, index))
            # A count, or a value that underflows to a boundary, may rightly be the same every time.
            chance, chain = min(
                (np.mean(exact == variable.as_stored(column[chain, :1])), chain)
                for chain in idle[:_COMPARED_CHAINS]
            )
            if chance > 0.98 or chance**draws > 1e-6 or _rejections_explain(column, len(idle)):
                continue
            name, held = variable.entry(index), column[chain, 0]
            if np.all(column == held):
                reason = f"{name} never moves: all {column.size:,} draws are {held:.6g}"
                return StuckChain(reason, total=chance < 0.01 and chains > 1 and column.size >= 100)
            return StuckChain(f"chain {chain} is stuck at {name} = {held:.6g} for all {draws:,} draws", False)
    return None


def _rejections_explain(column: Array, idle: int) -> bool:
    """Of many short chains some reject every move, the more so as the rate varies with the state."""
    chains, draws = column.shape
    staying = np.mean(column[:, 1:] == column[:, :-1])
    return chains >= MANY_CHAINS and idle < chains / 2 and chains * staying ** (draws / 4) > 1e-3


def find_copying(scored: ScoredDraws) -> Copying | None:
    # Runs of nested sampling all climb the likelihood, and so may rightly move in step.
    finders = (_replayed,) if scored.weights else (_in_step, _replayed)
    found = [find(variable) for variable in scored.variables for find in finders]
    return max(filter(None, [*found, _swapped(scored)]), key=lambda copying: copying.copies, default=None)


def _swapped(scored: ScoredDraws) -> Copying | None:
    """With the axes swapped, each "chain" is a near copy of the one before it."""
    _, chains, draws = scored.scores.shape
    if chains <= draws:
        return None
    # A drift that all chains share is no likeness of neighbours.
    across = scored.scores[0] - scored.scores[0].mean(axis=0)
    time = float(geyer(across.T[None]).time[0])
    if time < 1 + 20 / np.sqrt(chains * draws):
        return None
    reason = (
        f"each of the {chains:,} chains of {draws} draws is much like the one before. "
        "Check that the axes are (chain, draw), not (draw, chain)"
    )
    return Copying(reason, time)


def _first_entry(variable: VariableDraws) -> Array:
    return variable.column((0,) * (variable.values.ndim - 2))


def _in_step(variable: VariableDraws) -> Copying | None:
    """Chains that share random numbers step the same way at the same time, even from different starts."""
    column = _first_entry(variable)[:_COMPARED_CHAINS]
    steps = np.sign(np.diff(column[:, -_COMPARED_VALUES // len(column) :])).astype(np.float32)
    agreement = np.abs(steps @ steps.T)
    both_moved = np.abs(steps) @ np.abs(steps).T
    together = (agreement > 7 * np.sqrt(both_moved)) & (agreement > 0.4 * both_moved)
    np.fill_diagonal(together, False)
    if not together.any():
        return None
    first, second = np.argwhere(together)[0]
    reason = f"chains {first} and {second} move in step, as copies do. Give each chain its own seed"
    return Copying(reason, 1.0 + together.sum(axis=1).max())


def _replayed(variable: VariableDraws) -> Copying | None:
    """Runs of draws that come up again, later in the chain or anywhere in another."""
    if variable.discrete:
        return None
    values = _first_entry(variable).ravel()
    hashes = values[1:][values[1:] != values[:-1]].view(np.uint64)
    hashes ^= hashes >> np.uint64(32)
    for doubling in range(_RUN_DOUBLINGS):
        width = 2**doubling
        hashes = hashes[:-width] * np.uint64(pow(_MULTIPLIER, width, 2**64)) + hashes[width:]
    hashes.sort()
    repeated = np.count_nonzero(hashes[1:] == hashes[:-1])
    # Draws rounded to a handful of values go through the same runs without any copying.
    if repeated <= 0.01 * len(hashes) or len(np.unique(values)) < 8:
        return None
    reason = (
        f"{repeated / len(hashes):.0%} of the draws of {variable.name} are copies of earlier stretches. "
        "Look for a seed that is used twice, or a chain that is saved twice"
    )
    return Copying(reason, len(hashes) / (len(hashes) - repeated))
