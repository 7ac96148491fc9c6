"""The last rule: up to three numbers are integrated by adaptive cubature, over a list of any discrete states.

    p(outer, inner | data) = p(outer | data) · Π_steps p(step's variables | outer, data)

The first factor is what the earlier steps left of the graph. An inner variable's marginal is a mixture of its
conditionals over the outer posterior.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, partial

import numpy as np

from conjucheck.elimination.mode_search import ModeSearch
from conjucheck.elimination.step import MAX_SAMPLED, Aim, Posterior, Step
from conjucheck.factor_graph.density import at_entry, count_of, join, only, table_of, take
from conjucheck.factor_graph.factor_graph import FactorGraph
from conjucheck_analytic.distributions.base import Size, Support
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_analytic.distributions.circular import Turned, wrap
from conjucheck_analytic.distributions.entrywise import OnDemand
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.layered.outer import MAX_CONTINUOUS, MAX_STATES, Continuous, Finite
from conjucheck_analytic.layered.posterior import Inner, Layered
from conjucheck_arguments import Array, PastLimit

_USUAL_POINTS = (1 / 20, 300, 5_000, 50_000)
"""For each number of continuous entries. Enumeration alone is exact and sure, which is worth more work."""
_USUAL_COUNTS = 300
"""The values that an unbounded count is taken to need."""
_DRAWS = 256
"""From the prior, as places to look for modes."""
_MARGIN = 10
"""Cubature aims so far below the error that is asked for, as what it states is twice its own estimate."""
AUDITED = 8
"""The draws of the outer variables at which each step states its error."""
_MOST_WINDOWS = 16
_NEGLIGIBLE = 40
"""How far below its peak the log mass of a count must lie, to be left out."""


def _sizes(supports: Collection[Support]) -> tuple[int, float]:
    """The continuous entries, and the decimal log of the number of states."""
    spans = [(each.size, each.high - each.low + 1) for each in supports if each.discrete]
    digits = sum(size * np.log10(span if span <= MAX_STATES else _USUAL_COUNTS) for size, span in spans)
    return sum(each.size for each in supports if not each.discrete), digits


def outer_points(supports: Collection[Support]) -> tuple[float, float]:
    """About how many points these variables take. Past a limit that is inf, and the second number ranks."""
    entries, digits = _sizes(supports)
    if (
        entries > MAX_CONTINUOUS
        or digits > np.log10(MAX_STATES + 0.5)
        or not all(x.is_box and not x.has_atoms for x in supports)
    ):
        return np.inf, entries + digits
    return 10**digits * _USUAL_POINTS[entries], 0


def past_limit(supports: Mapping[str, Support]) -> PastLimit:
    entries, digits = _sizes(supports.values())
    names = [name for name, each in supports.items() if not each.discrete]
    if entries > MAX_SAMPLED:
        cause = (
            f"importance sampling would take {entries:,} entries, and the limit is {MAX_SAMPLED}. Hold some "
            "with `given`, or give them conjugate priors"
        )
    elif with_atoms := [name for name in names if supports[name].has_atoms]:
        names, cause = (
            with_atoms,
            "a variable with an atom must share no term with another, and be smooth between",
        )
    elif entries > MAX_CONTINUOUS or not all(each.is_box for each in supports.values()):
        names, others = list(supports), [name for name, x in supports.items() if x.discrete or x.is_circle]
        cause = (
            f"quadrature takes at most {MAX_CONTINUOUS} entries that do not constrain each other, and "
            "importance sampling takes nothing discrete and no angle. "
            f"Hold {', '.join(others) or 'some'} with `given`"
        )
    else:
        count = f"{round(10**digits):,}" if digits < 12 else f"over 1e{int(digits)}"
        names = [name for name in supports if name not in names]
        cause = (
            f"enumeration would take {count} states, and the limit is {MAX_STATES:,}. Hold some with `given`"
        )
    return PastLimit(f"no closed form was found for {', '.join(names)}: {cause}")


def integrate(graph: FactorGraph, steps: Sequence[Step], rng: np.random.Generator, aim: Aim) -> Posterior:
    """`graph` is what the `steps` left."""
    inner = {name: _inner(step, name, graph) for step in steps for name in step.names}
    prior = graph.source.prior(_DRAWS, rng)
    search = ModeSearch(graph, steps, prior)
    layered, outer = _layered(graph, inner, hints_for(graph, prior, rng), search, aim), list(graph.supports)
    marginals, error = dict(layered.marginals), layered.error
    for name in (name for name, each in graph.supports.items() if each.is_circle):
        marginals[name] = _turned(layered, name, graph.supports[name].shape)
    for step in steps:
        error += step.error(layered.outer_draws(AUDITED))
        for name, (shape, marginal) in step.deterministics(outer).items():
            marginals[name] = layered.mixture(marginal, shape, name=name)

    def mode() -> dict[str, Array] | None:
        try:
            return layered.mode()
        except _NoSingleMode:
            return None

    return Posterior(
        layered.net.conditionals,
        marginals,
        mode,
        "\n".join([*(line for step in steps for line in step.lines(outer)), layered.method, *search.lines]),
        log_mass=layered.log_mass,
        error=error,
        expectations={"outer": layered.outer_names, "outer_mean": layered.expect},
        steps=steps,
        layers=[layered],
    )


def _turned(layered: Layered, name: str, shape: Size) -> Scalar:
    """An angle's marginal, on the turn about its mean direction as a von Mises posterior's is."""

    def entry(index: Size) -> Scalar:
        def mean_of(f: Callable[[Array], Array]) -> Array:
            return layered.expect(lambda given: f(given[name][at_entry(index)]))[0]

        m = float(np.arctan2(*mean_of(lambda x: np.c_[np.sin(x), np.cos(x)])))

        @cache
        def moments() -> tuple[float, float]:
            first, second = mean_of(lambda x: wrap(x - m)[:, None] ** [1, 2])
            return m + first, second - first**2

        return Turned(layered.marginals[name].entry(index), m, moments)

    return OnDemand(shape, entry) if shape else entry(())


class _NoSingleMode(Exception):
    pass


def _inner(step: Step, name: str, graph: FactorGraph) -> Inner:
    def mode(given: Points) -> Array:
        """If the density is unbounded at any possible outer point, so is the joint one."""
        with np.errstate(all="ignore"):
            found = step.mode(name, given)
        if not np.isfinite(found).all():
            is_possible = np.isfinite(graph.log_density(given))
            if not np.isfinite(
                np.broadcast_to(found, (len(is_possible), *found.shape[1:]))[is_possible]
            ).all():
                raise _NoSingleMode
        return found

    support = step.graph.supports[name]
    return Inner(
        partial(step.distribution, name),
        support.shape,
        support.discrete,
        marginal=partial(step.marginal, name),
        mode=mode,
        width=step.width,
        method=step.method,
        in_net=partial(step.conditional, name),
    )


def _layered(
    graph: FactorGraph, inner: Mapping[str, Inner], hints: Points, search: ModeSearch, aim: Aim
) -> Layered:
    """A count with no bound gets a window of values, which is widened until its ends have no mass."""
    supports = graph.supports
    hints = join([only(aim.hints, list(supports)), hints]) if aim.hints else hints
    unlisted = [
        name for name, each in supports.items() if each.discrete and each.high - each.low >= MAX_STATES
    ]
    windows = {name: _window(name, graph, hints) for name in unlisted}
    starts = {name: hints[name] for name, each in supports.items() if not each.discrete}
    while True:
        outer = {name: _outer_variable(each, windows.get(name)) for name, each in supports.items()}
        layered = Layered(
            outer,
            graph.log_density,
            inner,
            hints=starts,
            cost=graph.cost,
            tolerance=aim.error and aim.error / _MARGIN,
            search=search,
        )
        wider = {name: _widened(name, window, supports[name], layered) for name, window in windows.items()}
        if wider == windows:
            return layered
        windows = wider


def _outer_variable(support: Support, window: range | None) -> Continuous | Finite:
    if support.discrete:
        return Finite(window or range(int(support.low), int(support.high) + 1), support.shape)
    return Continuous(support.low, support.high, support.shape)


def hints_for(graph: FactorGraph, prior: Points, rng: np.random.Generator) -> Points:
    """Possible points, prior draws, and points made of the model's numbers."""
    density, supports = graph.source, graph.supports
    known = {name: values[:, 0] for name, values in graph.references.items()}
    firsts = only(join([density.initial(rng), known]), list(supports))
    drawn = only(prior if count_of(prior) else density.scatter(_DRAWS, rng), list(supports))
    numbers = graph.numbers
    backgrounds = join([firsts, drawn])
    made = take(backgrounds, rng.integers(count_of(backgrounds), size=2 * len(numbers)))
    for name, support in supports.items():
        # First each number for all entries at once, and then numbers at random.
        alike = np.multiply.outer(numbers, np.ones(support.shape))
        values = np.concatenate([alike, rng.choice(numbers, alike.shape)])
        alike_in_shape = [
            each
            for each in density.constants
            if support.shape and each.shape[each.ndim - len(support.shape) :] == support.shape
        ]
        rows = np.concatenate(
            [values[:0], *(each.reshape(-1, *support.shape)[:16] for each in alike_in_shape)]
        )[: len(numbers)]
        values[len(values) - len(rows) :] = rows
        made[name] = np.where(
            (values > support.low) & (values < support.high),
            np.round(values) if support.discrete else values,
            made[name],
        )
    rest = join([made, drawn])
    turns = np.concatenate([np.linspace(0, 1, len(numbers)), rng.random(count_of(rest) - len(numbers))])
    return join([firsts, take(rest, np.argsort(turns))])


def _window(name: str, graph: FactorGraph, hints: Points) -> range:
    """The values of an unbounded count that have any mass, at the best hint for each state of the labels."""
    logs = np.nan_to_num(graph.log_density(hints), nan=-np.inf)
    order = np.argsort(-logs)
    labels = [k for k, each in graph.supports.items() if each.discrete and each.high - each.low < MAX_STATES]
    states = table_of(only(hints, labels))[order] if labels else np.zeros((len(order), 1))
    firsts = order[np.sort(np.unique(states, axis=0, return_index=True)[1])][:_MOST_WINDOWS]
    ends = [
        _ends(name, graph, hints, take(hints, [i])) for i in firsts if logs[i] >= logs.max() - 3 * _NEGLIGIBLE
    ]
    return _within_limit(name, range(int(np.min(ends)), int(np.max(ends)) + 1))


def _ends(name: str, graph: FactorGraph, hints: Points, best: Points) -> tuple[float, float]:
    support = graph.supports[name]
    steps = np.floor(2 ** np.arange(0, 50, 0.125))
    centre = best[name].ravel()[0]
    values = np.concatenate([[centre], centre + steps, centre - steps, hints[name].ravel()[:_DRAWS]])
    for _ in range(6):
        values = np.unique(np.clip(np.round(values), support.low, support.high))
        if len(values) == 1:
            break
        points = {
            **take(best, np.zeros(len(values), int)),
            name: np.multiply.outer(values, np.ones(support.shape)),
        }
        logs = np.nan_to_num(graph.log_density(points), nan=-np.inf) + np.log(np.gradient(values))
        kept = np.flatnonzero(logs > logs.max() - _NEGLIGIBLE)
        low, high = values[max(kept[0] - 1, 0)], values[min(kept[-1] + 1, len(values) - 1)]
        values = np.append(np.linspace(low, high, 256), values[kept])
    return values.min(), values.max()


def _widened(name: str, window: range, support: Support, posterior: Layered) -> range:
    """Extended on each side where the mass, weighted as in a variance, is not yet negligible."""
    marginal, reach = posterior.marginals[name], len(window)

    def has_mass(values: range) -> bool:
        chances = marginal.pdf(np.reshape(values, (-1, *(1,) * len(support.shape))))
        return bool(np.any(chances * reach**3 > 1e-12 * np.maximum(marginal.var(), 1)))

    start = max(window.start - reach, support.low) if has_mass(window[:2]) else window.start
    stop = min(window.stop + reach, support.high + 1) if has_mass(window[-2:]) else window.stop
    return _within_limit(name, range(int(start), int(stop)))


def _within_limit(name: str, window: range) -> range:
    if len(window) > MAX_STATES:
        raise PastLimit(
            f"the posterior of {name} spreads over more than {MAX_STATES:,} values, "
            "the limit of enumeration, or is improper"
        )
    return window
