"""Points that leave no gap: every entry at every depth of both tails, and both sides of each switch.

Random points would miss a fault that lies past 3 sds, or in a thin band. All entries of an array move at
once, so a thousand entries cost no more evaluations than one.
"""

import numpy as np
from scipy.optimize.elementwise import find_root

from conjucheck.factor_graph.density import Density, count_of, join, point_of, repeat, take
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_arguments import Array

REACH = 7.0
"""In standard deviations. The mass beyond is 1e-12, which no use of a posterior would notice."""
BESIDE = 1e-7
"""How far from an edge, in standard deviations, a point is safely on one side of it despite rounding."""
_MOST_SWITCHES = 16


def stratified_scores(n: int, shape: tuple[int, ...], reach: float, rng: np.random.Generator) -> Array:
    """About n arrays of scores, among which each entry covers −reach to reach, most densely near 0.

    The entries of one array differ only in their signs, which are random. So of the arrays that pass a bound,
    the smallest passes only the nearest one.
    """
    depths = max(n // 2, 1)
    sizes = np.sinh(np.arcsinh(reach) * (np.arange(depths) + rng.random()) / depths)
    scores = (sizes * rng.choice([-1, 1], (*shape, depths))).transpose(-1, *range(len(shape)))
    return np.concatenate([scores, -scores])


def moved_within(start: Array, steps: Array, low: Array | float, high: Array | float) -> Array:
    """`start` plus `steps`, except that a step towards a bound closes in on it geometrically."""
    room = np.where(steps > 0, high - start, low - start)
    share = np.minimum(steps / room, -np.log(BESIDE))
    return start + np.where(np.isfinite(room), -room * np.expm1(-share), steps)


def beside_switches(density: Density, draws: Points) -> Points:
    """A point on each side of those switches of the model that are nearest to the draws.

    Each is sought along the regression of the continuous variables on the switch's own value. Among
    correlated entries that is the likeliest way to reach it, and it stays on a simplex.
    """
    names = [name for name, variable in density.variables.items() if not variable.discrete]
    held = repeat(point_of(draws, 0), count_of(draws)) | {name: draws[name] for name in names}
    switches = density.switches(held) if names and count_of(draws) > 2 else []
    if not switches:
        return take(draws, slice(0))
    table = np.hstack(switches)
    mean, sd = table.mean(axis=0), table.std(axis=0)
    distances = np.nan_to_num(np.abs(mean) / sd, nan=np.inf, posinf=np.inf)
    # A switch may have an entry for each row of data, and those must not crowd out the other switches.
    entries = np.split(np.arange(len(mean)), np.cumsum([each.shape[1] for each in switches])[:-1])
    ranks = np.concatenate([np.argsort(np.argsort(distances[own])) for own in entries])
    order = np.lexsort([distances, ranks])
    # The distances are estimates, and none that is truly past the reach should be taken.
    chosen = order[distances[order] < REACH - 1][:_MOST_SWITCHES]
    if not len(chosen):
        return take(draws, slice(0))
    weights = (table[:, chosen] - mean[chosen]) / sd[chosen] / len(table)
    lines = {name: np.tensordot(weights.T, draws[name], 1) for name in names}

    def along(scores: Array, line: np.ndarray) -> Points:
        moved = {name: draws[name].mean(axis=0) + (scores * lines[name][line].T).T for name in names}
        return repeat(point_of(draws, 0), len(line)) | moved

    def switch_at(scores: Array, line: np.ndarray) -> Array:
        found = density.switches(along(scores, line))
        return np.hstack(found)[np.arange(len(line)), chosen[line]] if found else np.nan * scores

    each = np.arange(len(chosen))
    ends = np.sort([np.zeros(len(each)), -REACH * np.sign(switch_at(np.zeros(len(each)), each))], axis=0)
    roots = find_root(switch_at, tuple(ends), args=(each,), tolerances={"xatol": BESIDE / 4}, maxiter=32)
    return join([along(roots.x[roots.success] + side, each[roots.success]) for side in (-BESIDE, BESIDE)])
