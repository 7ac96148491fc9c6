"""Hands the outer variables to quadrature and enumeration, with places to look for modes."""

from collections.abc import Mapping
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from conjucheck.elimination.conjugate import ConjugateVariable
from conjucheck.elimination.layers import Layers
from conjucheck.factor_graph.density import count_of, join, only, table_of, take
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_analytic.distributions.continuous import Normal
from conjucheck_analytic.distributions.gaussian import JointGaussian
from conjucheck_analytic.distributions.support import Support
from conjucheck_analytic.layered.posterior import Inner, Layered
from conjucheck_analytic.layered.variables import MAX_STATES, Continuous, Finite
from conjucheck_analytic.numerics.linear_algebra import substituted
from conjucheck_arguments import Array, PastLimit

_DRAWS = 256
_MOST_KEPT = 2e7
_NEGLIGIBLE = 40
"""How far below its peak the log mass of a count must lie, to be left out."""


def integrate(layers: Layers, rng: np.random.Generator, *, with_inner: bool = True) -> Layered:
    supports = {name: layers.graphs.supports[name] for name in layers.outer}
    hints = _hints(layers, supports, rng)
    unlisted = [
        name for name, each in supports.items() if each.discrete and each.high - each.low >= MAX_STATES
    ]
    windows = {name: _window(name, layers, hints) for name in unlisted}
    while True:
        outer = {name: _outer_variable(each, windows.get(name)) for name, each in supports.items()}
        continuous = [name for name in outer if not supports[name].discrete]
        inner = _inner_parts(layers) if with_inner else {}
        posterior = Layered(outer, layers.log_density, inner, hints=only(hints, continuous), cost=layers.cost)
        wider = {name: _widened(name, window, supports[name], posterior) for name, window in windows.items()}
        if wider == windows:
            return posterior
        windows = wider


def _outer_variable(support: Support, window: range | None) -> Continuous | Finite:
    if support.discrete:
        return Finite(window or range(int(support.low), int(support.high) + 1), support.shape)
    return Continuous(support.low, support.high, support.shape)


def _inner_parts(layers: Layers) -> dict[str, Inner]:
    parts = {}
    if layers.gaussian:
        layout, moments = layers.gaussian.layout, _Moments(layers)
        for name, shape in reversed(layout.shapes.items()):
            parts[name] = Inner(
                lambda given, name=name: JointGaussian(layout, *_mean_and_root(layers, given)).conditional(
                    name, given
                ),  # type: ignore[misc]
                shape,
                marginal=lambda given, name=name: Normal(*(layout.split(x)[name] for x in moments(given))),  # type: ignore[misc]
                mode=lambda given, name=name: layout.split(layers.at(given)["mean"])[name],  # type: ignore[misc]
                width=layout.size * (layout.size + 4),
            )
    for part in layers.conjugates:
        parts[part.name] = Inner(
            partial(_distribution, layers, part),
            part.shape,
            part.family.discrete,
            "sum" if part.family.ndim else None,
            mode=partial(_mode, layers, part),
        )
    return parts


def _mean_and_root(layers: Layers, given: Points) -> tuple[Array, Array]:
    return itemgetter("mean", "root")(layers.at(given))


class _Moments:
    """The Gaussian's means and standard deviations. Kept, as each variable asks at the same points."""

    def __init__(self, layers: Layers) -> None:
        self._layers = layers
        self._known: dict[bytes, Array] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _Moments, (self._layers,)

    @np.errstate(all="ignore")
    def __call__(self, given: Points) -> tuple[Array, Array]:
        outer = only(given, self._layers.outer)
        keys = [row.tobytes() for row in table_of(outer)]
        found = {key: self._known[key] for key in keys if key in self._known}
        if missing := [i for i, key in enumerate(keys) if key not in found]:
            mean, root = _mean_and_root(self._layers, take(outer, missing))
            sd = np.linalg.norm(substituted(root, np.eye(root.shape[1]), lower=False), axis=2)
            found |= zip((keys[i] for i in missing), np.stack([mean, sd], axis=1), strict=True)
            if len(self._known) * mean.shape[1] < _MOST_KEPT:
                self._known |= found
        both = np.array([found[key] for key in keys])
        return both[:, 0], both[:, 1]


def _distribution(layers: Layers, part: ConjugateVariable, given: Points) -> Any:
    return part.family.distribution(**layers.parameters_at(part, given))


class _NoSingleMode(Exception):
    pass


def joint_mode(posterior: Layered) -> dict[str, Array] | None:
    try:
        return posterior.mode()
    except _NoSingleMode:
        return None


@np.errstate(all="ignore")
def _mode(layers: Layers, part: ConjugateVariable, given: Points) -> Array:
    """If the density is unbounded at any possible outer point, so is the joint one."""
    mode = part.family.mode(**layers.parameters_at(part, given))
    if not np.isfinite(mode[np.isfinite(layers.log_density(given))]).all():
        raise _NoSingleMode
    return mode


def _hints(layers: Layers, supports: Mapping[str, Support], rng: np.random.Generator) -> Points:
    """Possible points, prior draws, and points made of the model's numbers."""
    density = layers.graphs.density
    known = {name: values[:, 0] for name, values in layers.graphs.references.items()}
    firsts = only(join([density.initial(rng), known]), list(supports))
    prior = density.prior(_DRAWS, rng)
    drawn = only(prior if count_of(prior) else density.scatter(_DRAWS, rng), list(supports))
    numbers = layers.graphs.numbers
    backgrounds = join([firsts, drawn])
    made = take(backgrounds, rng.integers(count_of(backgrounds), size=2 * len(numbers)))
    for name, support in supports.items():
        # First each number for all entries at once, and then numbers at random.
        alike = np.multiply.outer(numbers, np.ones(support.shape))
        values = np.concatenate([alike, rng.choice(numbers, alike.shape)])
        whole = [
            each
            for each in density.constants
            if support.shape and each.shape[each.ndim - len(support.shape) :] == support.shape
        ]
        rows = np.concatenate([values[:0], *(each.reshape(-1, *support.shape)[:16] for each in whole)])[
            : len(numbers)
        ]
        values[len(values) - len(rows) :] = rows
        made[name] = np.where(
            (values > support.low) & (values < support.high),
            np.round(values) if support.discrete else values,
            made[name],
        )
    rest = join([made, drawn])
    turns = np.concatenate([np.linspace(0, 1, len(numbers)), rng.random(count_of(rest) - len(numbers))])
    return join([firsts, take(rest, np.argsort(turns))])


def _window(name: str, layers: Layers, hints: Points) -> range:
    """The values of an unbounded count that have any mass when the other variables are at the best hint."""
    support = layers.graphs.supports[name]
    logs = np.nan_to_num(layers.log_density(hints), nan=-np.inf)
    best = take(hints, [logs.argmax()])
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
        logs = np.nan_to_num(layers.log_density(points), nan=-np.inf) + np.log(np.gradient(values))
        kept = np.flatnonzero(logs > logs.max() - _NEGLIGIBLE)
        low, high = values[max(kept[0] - 1, 0)], values[min(kept[-1] + 1, len(values) - 1)]
        values = np.append(np.linspace(low, high, 256), values[kept])
    return _within_limit(name, range(int(values.min()), int(values.max()) + 1))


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
