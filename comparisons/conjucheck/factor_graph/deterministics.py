"""A model's Deterministics as functions of its variables, and the inverses of those that are one-to-one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors, toposort
from scipy.special import expit

from conjucheck.factor_graph.batching import Batched
from conjucheck.factor_graph.density import Density
from conjucheck.factor_graph.model import NoTarget, gradient_of, random_parts
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_analytic.numerics.linear_algebra import inverses
from conjucheck_arguments import Array

_GRID = np.sinh(np.linspace(-6.13, 6.13, 2001))
"""In logs, so it spans 1e-100 to 1e100."""
_UNBOUNDED = 1e5
_NEWTON_STEPS = 64
_MOST_ENTRIES = 2000
_PIECEWISE = ("Switch", "Clip", "Maximum", "Minimum", "Abs", "Sign", "Floor", "Ceil", "Round", "Trunc", "Mod")


class Deterministic:
    """Takes points of the variables, and gives its value at each."""

    def __init__(self, name: str, joint: Any) -> None:
        self.name = name
        (self.graph,) = joint.in_values([joint.model[name]])
        if part := next(random_parts([self.graph]), None):
            raise ValueError(f"{name} has a random part, {part}, so it is no function of the variables")
        used = set(ancestors([self.graph]))
        self.inputs = {parent: value for parent, value in joint.values.items() if value in used}
        self._function = Batched(list(self.inputs.values()), [self.graph])

    def __call__(self, points: Points) -> Array:
        return self._function(*(points[parent] for parent in self.inputs))[0]


@dataclass(frozen=True)
class Inverse:
    """The way back from a Deterministic to its one variable, the `source`."""

    source: str
    backward: Callable[[Array], tuple[Array, Array]]
    """For n values, the variable's, and the log of |d variable / d Deterministic|. NaN outside the range."""
    entrywise: bool = False


@np.errstate(all="ignore")
def inverse_of(function: Deterministic, whole: Density) -> Inverse:
    """For a function that is monotone entry by entry, affine, or the inverse of a matrix."""

    def refusal(cause: str) -> ValueError:
        parents = ", ".join(function.inputs) or "the variables"
        return ValueError(
            f"{function.name} is no one-to-one function of one variable, as {cause}; name {parents} instead"
        )

    if len(function.inputs) != 1:
        raise refusal(f"it depends on {', '.join(function.inputs) or 'none'}")
    (source,), rng = function.inputs, np.random.default_rng(0)
    variable = whole.variables[source]
    if variable.discrete or not function.graph.dtype.startswith("float"):
        raise ValueError(f"{function.name} is discrete, so it has no Jacobian; name {source} instead")

    def forward(values: Array) -> Array:
        return function({source: values})

    spread = whole.scatter(256, rng)[source]
    tame = spread[::8][:8]
    if (shape := forward(tame).shape[1:]) != variable.shape:
        raise refusal(f"it has shape {shape} and {source} has shape {variable.shape}")
    if len(shape) == 2 and shape[0] == shape[1]:
        roots = rng.normal(size=(4, *shape))
        matrices = roots @ roots.mT + np.eye(shape[0])
        is_symmetric = (
            not _is_free(source, whole) or "wishart" in str(whole.joint.model[source].owner.op).lower()
        )
        if is_symmetric and np.allclose(forward(matrices), inverses(matrices), rtol=1e-9):
            return Inverse(source, _inverted_matrices)
    if not _is_free(source, whole):
        raise ValueError(
            f"the entries of {source} constrain each other, so {function.name} has no density; name {source}"
        )
    masks = rng.random((24, *shape)) < 0.5
    first, second = (tame[rng.integers(len(tame), size=len(masks))] for _ in range(2))
    mixed = np.where(masks, forward(first), forward(second))
    if np.allclose(forward(np.where(masks, first, second)), mixed, rtol=1e-12, atol=0, equal_nan=True):
        if backward := _monotone(function, spread):
            return Inverse(source, backward, entrywise=True)
        raise refusal(f"it neither rises nor falls over all values of {source}")
    if backward := _affine(forward, spread):
        return Inverse(source, backward)
    raise refusal(f"it mixes the entries of {source}, and is no invertible linear map")


def _is_free(name: str, whole: Density) -> bool:
    """Whether a variable has as many dimensions as entries, which a simplex has not."""
    block = whole.joint.space.blocks[name]
    return block.stop - block.start == np.prod(whole.variables[name].shape)


@np.errstate(all="ignore")
def _inverted_matrices(values: Array) -> tuple[Array, Array]:
    found = inverses(values)
    is_symmetric = np.isclose(values, values.mT, rtol=1e-9, atol=0).all(axis=(1, 2))
    log_jacobian = -(values.shape[1] + 1) * np.linalg.slogdet(values)[1]
    return (found + found.mT) / 2, np.where(is_symmetric, log_jacobian, np.nan)


def _affine(forward: Callable[[Array], Array], spread: Array) -> Callable[[Array], Any] | None:
    shape, size = spread.shape[1:], spread[0].size
    if size > _MOST_ENTRIES:
        return None
    images = forward(np.eye(size + 1, size, -1).reshape(-1, *shape)).reshape(-1, size)
    offset, slopes = images[0], images[1:] - images[0]
    rows = spread.reshape(-1, size)
    rows = rows[np.isfinite(rows).all(axis=1) & (np.abs(rows).max(axis=1) < 1e100)]
    misfit = forward(rows.reshape(-1, *shape)).reshape(-1, size) - offset - rows @ slopes
    if not np.all(np.abs(misfit) <= 1e-9 * (np.abs(offset) + np.abs(rows) @ np.abs(slopes))):
        return None
    if np.linalg.matrix_rank(slopes) < size:
        return None
    back, log_jacobian = np.linalg.inv(slopes), -np.linalg.slogdet(slopes)[1]
    return lambda values: (
        ((values.reshape(-1, size) - offset) @ back).reshape(values.shape),
        np.full(len(values), log_jacobian),
    )


def _monotone(function: Deterministic, spread: Array) -> Callable[[Array], Any] | None:
    """A table over the variable's whole range brackets each value, and Newton's method finds it."""
    (value,) = function.inputs.values()
    try:
        both = Batched([value], [function.graph, gradient_of(pt.sum(function.graph), value)])
    except NoTarget:
        return None
    grid = _grid(np.nanmin(spread, axis=0), np.nanmax(spread, axis=0))
    table, slopes = both(grid)
    sign = np.sign(table[len(grid) // 2 + 1] - table[len(grid) // 2 - 1])
    table = sign * table
    # Far out, a function may overflow, or its value may be lost in rounding.
    is_near = (np.abs(_GRID) < 15).reshape(-1, *[1] * sign.ndim)
    is_lost = np.isnan(table) & ~is_near
    table = np.where(is_lost, np.sign(_GRID).reshape(is_near.shape) * np.inf, table)
    falls = np.diff(table, axis=0) < -1e-12 * np.abs(table[1:])
    is_flat = _is_piecewise(function.graph) and np.any((slopes == 0) & is_near & (grid != 0))
    if not sign.all() or np.isnan(table).any() or falls.any() or is_flat:
        return None
    entries = np.indices(sign.shape, sparse=True)

    @np.errstate(all="ignore")
    def backward(values: Array) -> tuple[Array, Array]:
        wanted, below = sign * values, np.zeros(values.shape, dtype=int)
        for step in 2 ** np.arange(len(grid).bit_length())[::-1]:
            tried = np.minimum(below + step, len(grid) - 2)
            below = np.where(table[tried, *entries] <= wanted, tried, below)
        low, high = grid[below, *entries], grid[below + 1, *entries]
        is_inside = (table[0] < wanted) & (wanted < table[-1])
        x = (low + high) / 2
        for _ in range(_NEWTON_STEPS):
            found, slope = both(x)
            is_over = sign * found > wanted
            low, high = np.where(is_over, low, x), np.where(is_over, x, high)
            better = x - (found - values) / slope
            is_found = (np.abs(better - x) <= 1e-15 * np.abs(x)) | (high - low <= 1e-15 * np.abs(x))
            is_found |= np.abs(found - values) <= 3e-16 * np.abs(values)
            if np.all(is_found | ~is_inside):
                break
            x = np.where(is_found, x, np.where((low < better) & (better < high), better, (low + high) / 2))
        # A value that a jump passes over has no variable to go with it.
        is_inside &= np.abs(found - values) <= 1e-9 * (np.abs(values) + np.abs(x * slope) + 1e-6)
        log_jacobian = np.where(is_inside & np.isfinite(1 / slope), -np.log(np.abs(slope)), np.nan)
        return x, log_jacobian.reshape(len(x), -1).sum(axis=1)

    return backward


def _grid(low: Array, high: Array) -> Array:
    """Rising values of each entry, which crowd towards the ends of its range."""
    logs = _GRID.reshape(-1, *[1] * low.ndim)
    has_low, has_high = low > -_UNBOUNDED, high < _UNBOUNDED
    return np.select(
        [has_low & has_high, has_low, has_high],
        [low + (high - low) * expit(logs), low + np.exp(logs), high - np.exp(-logs)],
        np.sinh(logs),
    )


def _is_piecewise(graph: Any) -> bool:
    """Any other function that is flat somewhere is so only in floating point."""
    names = (type(getattr(node.op, "scalar_op", None)).__name__ for node in toposort([graph]))
    return any(name.removeprefix("Scalar").startswith(_PIECEWISE) for name in names)
