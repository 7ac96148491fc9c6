"""Looks for mass that the model has and the claim lacks, such as a second mode far from all of its draws.

Thousands of points are screened with a loose tolerance: prior draws, scans along lines, every entry through
both of its tails, and the numbers that occur in the model. Only the few worst go on to the careful test.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from conjucheck.bayes_identity.bisection import narrowed
from conjucheck.bayes_identity.points import (
    BESIDE,
    REACH_IN_NATS,
    difference_of,
    is_constrained,
    log_density,
    stratified_steps,
)
from conjucheck.claims.conditional import distribution_of
from conjucheck.claims.named import NamedDistribution
from conjucheck.factor_graph.density import (
    Density,
    Variable,
    count_of,
    join,
    pinned,
    point_of,
    repeat,
    take,
    vary,
)
from conjucheck_analytic.distributions.bayes_net import BayesNet, Points
from conjucheck_arguments import Array

_KEPT = 4
"""Of the doubtful points, the likeliest."""
_MOST_LINES = 8
"""So many entries of an array are scanned alone."""
_FARTHEST = 1e4
"""In standard deviations of the claim."""
_FAR_ROUNDING = 1e-9
"""A smaller share of a log density is not worth tracing to an entry, as it may well be rounding."""
_PROPOSALS = 16
"""For each move of the random search."""


def missed_mass(
    density: Density,
    net: BayesNet,
    draws: Points,
    prior: Points,
    n: int,
    error: float,
    rng: np.random.Generator,
) -> Points:
    """Of about n points, the few that most deserve a careful look. A right claim usually leaves none.

    A mode need not be hit: it shows wherever its tail is above the claim's.
    """
    centre = point_of(draws, 0)
    names = [name for name, variable in density.variables.items() if not variable.discrete]
    batches = [draws, take(prior, slice(n // 3))]
    for name in names:
        share = n // len(names)
        scans = [*_lines_and_constants(draws[name], density.constants, share, rng)]
        scans.append(
            _every_entry(draws[name], distribution_of(net.conditionals[name], centre), share // 4, rng)
        )
        batches.append(vary(centre, name, np.concatenate(scans)))
    points = join(batches)
    points = take(points, ~pinned(points, density.variables))
    model, claim = density(points)[0], log_density(net, points)
    own = slice(count_of(draws))
    constant, lowest = np.median((model - claim)[own]), claim[own].min()
    slack = 1e-4 + 100 * error

    # Where the claim is too high or too low only at unlikely points, one entry alone may be the cause.
    gaps, heights = model - constant - claim, np.fmax(model - constant, claim)
    is_off = np.abs(gaps) > slack + _FAR_ROUNDING * np.abs(heights)
    if is_off.any() and not is_off[own].any():
        sides = (np.flatnonzero(is_off & side) for side in (gaps < 0, gaps > 0))
        likeliest = [point_of(points, rows[heights[rows].argmax()]) for rows in sides if len(rows)]
        difference = difference_of(density, net)
        singles = join([repeat(narrowed(difference, centre, point), 1) for point in likeliest])
        points = join([points, singles])
        model, claim = np.append(model, density(singles)[0]), np.append(claim, log_density(net, singles))

    model = model - constant
    # Quadrature may be far off where there is no mass.
    is_likely = np.fmax(model, claim) > lowest - (10 if error else REACH_IN_NATS)
    is_doubtful = np.isfinite(model) & ~(model - claim <= 1 + np.abs(model - lowest) / 100)
    if error:
        is_doubtful &= is_likely | np.isneginf(claim)
    is_doubtful |= is_likely & (np.abs(model - claim) > slack)
    order = np.argsort(-np.fmax(model, claim))
    ruled_out = order[(np.isneginf(model) & np.isfinite(claim))[order]][:1]
    found = take(points, np.union1d(order[is_doubtful[order]][:_KEPT], ruled_out))

    def where_the_claim_is_zero(tried: Points) -> Array:
        return np.where(np.isneginf(log_density(net, tried)), density(tried)[0], -np.inf)

    # A zero may be underflow, so it counts only where the model's density is not negligible.
    starts = order[(np.isneginf(claim) & np.isfinite(model))[order]][:1]
    if len(starts):
        peak = ascended(where_the_claim_is_zero, take(points, starts), points, density.variables, 8, rng)
        found = join([found, peak])
    return found


def _every_entry(draws: Array, claimed: NamedDistribution | None, n: int, rng: np.random.Generator) -> Array:
    """Values that take each entry of an array through both of its tails, and keep inside its support."""
    if draws[0].size == 1 or is_constrained(draws):
        return draws[:0]
    if claimed and claimed.entrywise:
        low, high = claimed.support()
    else:
        low, high = (0, 1 if np.all(draws < 1) else np.inf) if np.all(draws > 0) else (-np.inf, np.inf)
    steps = draws.std(axis=0) * stratified_steps(n, draws.shape[1:], REACH_IN_NATS, rng)
    # A step towards a bound closes in on it geometrically.
    start = np.median(draws, axis=0)
    room = np.where(steps > 0, high - start, low - start)
    share = np.minimum(steps / room, -np.log(BESIDE))
    return start + np.where(np.isfinite(room), -room * np.expm1(-share), steps)


def _lines_and_constants(
    draws: Array, constants: Sequence[Array], n: int, rng: np.random.Generator
) -> Iterator[Array]:
    """About n values: multiples of the first draw, scans along lines through it, and the model's numbers."""
    centre, shape = draws[0], draws.shape[1:]
    lines = list(draws[1 : 1 + min(centre.size, 2)] - centre)
    if not is_constrained(draws):
        sd = draws.std(axis=0)
        entries = rng.permutation(centre.size)[: _MOST_LINES if centre.size > 1 else 0]
        lines = [sd, *(sd * (np.arange(centre.size) == i).reshape(shape) for i in entries), *lines[1:]]
        yield np.multiply.outer(np.exp(_spaced(25, n // 8, rng)), centre)
        yield np.flip(centre)[None]
        # Just beside each, as it may be a bound.
        places = _as_values(constants, centre, n // 8)
        yield from (sign * places + side * 1e-5 * sd for sign, side in ((1, 1), (1, -1), (-1, 1)))
    for line in lines:
        yield centre + np.multiply.outer(
            np.sinh(_spaced(np.arcsinh(_FARTHEST), n // 2 // len(lines), rng)), line
        )


def _spaced(end: float, n: int, rng: np.random.Generator) -> Array:
    """Evenly from −end to end, with a random offset."""
    return end * (2 * (np.arange(n) + rng.random()) / n - 1)


def _as_values(constants: Sequence[Array], centre: Array, most: int) -> Array:
    """The model's own numbers, as values of a variable: a mode that was put far away sits at one of them."""
    arrays = sorted((each for each in constants if each.dtype.kind in "iuf"), key=np.size)
    numbers = dict.fromkeys(float(number) for each in arrays for number in each.flat[:most])
    values = [np.multiply.outer(list(numbers)[:most], np.ones(centre.shape))]
    if centre.ndim:
        alike = [each for each in arrays if each.shape[-centre.ndim :] == centre.shape]
        values += [each.reshape(-1, *centre.shape)[: 1 + most // len(alike)] for each in alike]
    return np.concatenate(values)


def ascended(
    log_density: Callable[[Points], Array],
    starts: Points,
    spread: Points,
    variables: Mapping[str, Variable],
    rounds: int,
    rng: np.random.Generator,
) -> Points:
    """A random search for likelier points. It needs no gradient, and a hard constraint only turns it back.

    Each variable in turn moves to one of a few proposals, chosen in proportion to its density. So the points
    end among the likely ones, and not at a peak. `spread` gives the directions.
    """
    points, n = dict(starts), count_of(starts)
    copies = np.repeat(np.arange(n), _PROPOSALS)
    stays = np.arange(len(copies)) % _PROPOSALS == 0
    for _ in range(rounds):
        for name, variable in variables.items():
            tried = take(points, copies)
            proposed = _proposed(tried[name], spread[name], variable.discrete, rng)
            moves = ~stays & ~pinned({name: proposed}, variables)
            tried[name][moves] = proposed[moves]
            weights = np.nan_to_num(log_density(tried), nan=-np.inf) + rng.gumbel(size=len(copies))
            points = take(tried, np.flatnonzero(stays) + weights.reshape(n, -1).argmax(axis=1))
    return points


def _proposed(values: Array, spread: Array, discrete: bool, rng: np.random.Generator) -> Array:
    """Steps of every size: towards or away from another point, and by a factor, which keeps a sign."""
    each = (len(values), *[1] * (values.ndim - 1))
    others = spread[rng.integers(len(spread), size=len(values))]
    # From about one entry to all of them.
    changed = rng.random(values.shape) < values[0].size ** -rng.random(each)
    if discrete:
        return np.where(changed, others, values)
    steps = 10 ** rng.uniform(-3, 0.3, each)
    along = values + steps * rng.choice([-1, 1], each) * (others - values)
    if is_constrained(spread):
        return along
    scaled = values * np.exp(steps * rng.normal(size=values.shape))
    # An initial value of 0 or 1 counts as pinned, so it must not be left as it is.
    changed |= np.isin(values, (-1, 0, 1))
    return np.where(changed, np.where(rng.random(each) < 0.5, along, scaled), values)
