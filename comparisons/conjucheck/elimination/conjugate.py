"""One variable whose distribution, given all the others, is of a conjugate family."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from conjucheck.elimination.degrees import exponent_degree, keeps_entries_apart
from conjucheck.elimination.model_graphs import ModelGraphs
from conjucheck.elimination.terms import CHUNK, EPS, Batch, Terms, length_of, owners_of, rows_of
from conjucheck_analytic.conjugate_families import families_for
from conjucheck_analytic.conjugate_families.base import ConjugateFamily, Parameters
from conjucheck_arguments import Array

_ROUNDS = 10
_NEAR, _MOST_RISE = 5, 1e4
"""An anchor serves if the centre is within these, in log ratio and in log density."""
_MISFIT = 1e-11
"""Relative to the size of the terms."""
_CANCELLED = 30
"""About how much larger than a natural parameter are the log gammas that cancel within its term."""
_LEAST_MINIMUM = 1e-100
_ORDINARY = 3
_SECTIONS = 128
_MOST_ENTRIES = 1e8


@dataclass(frozen=True)
class UnitFit:
    """At each of n points. Arrays of units have the axes (n, 1, unit, ...)."""

    natural: Array
    anchor: Array
    settled: np.ndarray
    """Whether the anchor lies near the mass, where differences keep their digits."""
    holds: np.ndarray
    """Whether the fit was right on fresh probes too."""
    size: Array
    """Of the terms, which sets their rounding error."""

    def with_rows(self, rows: np.ndarray, other: "UnitFit") -> "UnitFit":
        merged = {name: np.array(values) for name, values in vars(self).items()}
        for name, values in merged.items():
            values[rows] = getattr(other, name)
        return UnitFit(**merged)


class ConjugateVariable:
    def __init__(self, name: str, family: ConjugateFamily, terms: Terms, graphs: ModelGraphs) -> None:
        self.name, self.family, self.terms, self._support = name, family, terms, graphs.supports[name]
        self.shape = self._support.shape
        self._unit = self.shape[len(self.shape) - family.ndim :]
        self.units = int(np.prod(self.shape[: len(self.shape) - family.ndim]))
        self._steps = family.steps(self._unit)
        self.start = family.start(graphs.references[name][:1].reshape(1, 1, self.units, *self._unit))
        self.owners: np.ndarray | None = None
        """For each entry of the terms, the one unit that it holds. Then all units can be probed at once."""

    def value(self, x: Array) -> dict[str, Array]:
        return {self.name: x.reshape(*x.shape[:2], *self.shape)}

    def parameters(self, fit: UnitFit) -> Parameters:
        return self.family.parameters(fit.natural, fit.anchor)

    def shaped(self, parameters: Parameters) -> Parameters:
        """With the axes (n, *the variable's own, ...)."""
        own = self.shape[: len(self.shape) - self.family.ndim]
        return {name: x.reshape(len(x), *own, *x.shape[3:]) for name, x in parameters.items()}

    def is_usable(self, fit: UnitFit) -> np.ndarray:
        return fit.holds & fit.settled & self.family.is_proper(**self.parameters(fit)).all(axis=(1, 2))

    @property
    def width(self) -> int:
        """Floats held for one point."""
        return 2 * max(self.terms.entries, self.terms.function.width // 2, self.units * len(self._steps) ** 2)

    @property
    def cost(self) -> float:
        probes = 3 + len(self._steps) * (self.units if self.owners is None else 1)
        probes *= 100 if self.family.starts_at_anchor else 1
        return 3 * probes * self.terms.function.work + 400 * probes * self.units

    def probe(self, anchor: Array, count: int, reach: float = 1.0) -> Array:
        """Points at which every unit has moved."""
        steps = self.family.random_steps(self._unit, (count, self.units), np.random.default_rng(count))
        return self.family.moved(anchor, steps if self.family.discrete else reach * steps)

    def with_only(self, masks: np.ndarray, moved: Array, anchor: Array) -> dict[str, Array]:
        """A probe for each mask of units."""
        return self.value(np.where(masks.reshape(*masks.shape, *(1,) * self.family.ndim), moved, anchor))

    def find_owners(self, batch: Batch, anchor: Array) -> None:
        def changed(masks: np.ndarray) -> np.ndarray:
            moves = (self.family.moved(anchor, step) for step in self._steps[:64])
            base = self.terms({**batch, **self.value(anchor)})
            each = (self.terms({**batch, **self.with_only(masks, moved, anchor)}) != base for moved in moves)
            return np.any(list(each), axis=(0, 1))

        self.owners = owners_of(changed, self.units) if self.units > 1 else None

    @np.errstate(all="ignore")
    def fit(self, batch: Batch, rounds: int = _ROUNDS) -> UnitFit:
        batch = {name: batch[name] for name in self.terms.names if name != self.name}
        fit = self._fit(batch, rounds, self.owners)
        # The owners are those of one point. An index or a switch may change them at others.
        again = np.flatnonzero(~fit.holds & fit.settled)
        if self.owners is not None and len(again) and self._is_small:
            fit = fit.with_rows(again, self._fit(rows_of(batch, again), rounds, None))
        return fit

    @property
    def _is_small(self) -> bool:
        return self.units * len(self._steps) * self.terms.entries < _MOST_ENTRIES

    def may_probe_singly(self, batch: Batch) -> bool:
        """Whether that is affordable, and moving the odd and the even units has effects that add up."""
        is_odd = np.arange(self.units) % 2 == 1
        masks = np.array([is_odd & False, is_odd, ~is_odd, is_odd | True])
        values = self.terms({**batch, **self.with_only(masks, self.probe(self.start, 1), self.start)})[0]
        interaction = np.sum(values[3] - values[2] - values[1] + values[0])
        return self._is_small and not abs(interaction) > 1e-8 * (1 + np.abs(values).sum())

    def _fit(self, batch: Batch, rounds: int, owners: np.ndarray | None) -> UnitFit:
        anchor = np.broadcast_to(self.start, (length_of(batch), *self.start.shape[1:]))
        anchor = self._minimum(batch, anchor, owners) if self.family.starts_at_anchor else anchor
        fit, centre = self._step(batch, anchor, owners)
        rows = np.arange(len(anchor))
        for _ in range(rounds - 1):
            goes_on = ~fit.settled[rows] & np.isfinite(centre).reshape(len(rows), -1).all(axis=1)
            if not goes_on.any():
                break
            rows = rows[goes_on]
            better, centre = self._step(rows_of(batch, rows), centre[goes_on], owners)
            fit = fit.with_rows(rows, better)
        return replace(fit, holds=fit.holds & agree(self.terms, batch, {self: fit}))

    def _step(self, batch: Batch, anchor: Array, owners: np.ndarray | None) -> tuple[UnitFit, Array]:
        """The fit at an anchor, and a better anchor."""
        family = self.family
        x = family.moved(anchor, self._steps[:, None])
        differences, sizes = self._differences(batch, anchor, x, owners)
        natural = family.natural(x, anchor, differences, 16 * EPS * sizes.max(axis=1))
        centre = family.centre(anchor, **family.parameters(natural, anchor))
        settled = (np.abs(family.log_ratio(centre, anchor)) < _NEAR) & (
            family.kernel(natural, centre, anchor) < _MOST_RISE
        )
        magnitudes = np.abs(natural) * (0 if family.discrete else _CANCELLED)
        size = sizes.max(axis=1).sum(axis=1) + np.nansum(magnitudes, axis=(1, 2, 3))
        holds = np.all(anchor > _LEAST_MINIMUM, axis=(1, 2)) if family.starts_at_anchor else size >= 0
        return UnitFit(natural, anchor, settled.all(axis=(1, 2)), holds, size), centre

    def _differences(
        self, batch: Batch, anchor: Array, x: Array, owners: np.ndarray | None
    ) -> tuple[Array, Array]:
        """What moving each unit alone to x adds to the log density, and the size of the terms it changes."""
        count, masks = x.shape[1], np.ones((1, self.units), dtype=bool)

        def probes(which: slice) -> Batch:
            steps, units = np.divmod(np.arange(which.start, which.stop), self.units if owners is None else 1)
            return self.with_only(
                units[:, None] == np.arange(self.units) if owners is None else masks, x[:, steps], anchor
            )

        base, parts = self.terms({**batch, **self.value(anchor)}), []
        for terms in self.terms.probed(batch, probes, count * (self.units if owners is None else 1)):
            changed = terms != base
            sizes = np.nan_to_num(np.abs(terms) + np.abs(base), posinf=0)
            both = np.where(changed, [terms - base, sizes], 0)
            parts.append(both.sum(axis=-1) if owners is None else _sums_by(owners, self.units, both))
        differences, sizes = np.concatenate(parts, axis=2).reshape(2, len(anchor), count, self.units)
        return differences, sizes

    def _minimum(self, batch: Batch, like: Array, owners: np.ndarray | None) -> Array:
        """The least value with a density, by cutting up the floats, which are ordered like their bits."""
        inside = self.family.start(like)

        def is_inside(x: Array) -> np.ndarray:
            return np.isfinite(self._differences(batch, inside, x, owners)[0])

        least = (
            np.maximum(np.broadcast_to(self._support.low, self.shape).ravel(), _LEAST_MINIMUM) + 0 * inside
        )
        low, high = least.view(np.int64), np.where(is_inside(least), least, inside).view(np.int64)
        while np.any(high - low > 1):
            cuts = np.minimum(low + (1 + (high - low) // _SECTIONS) * np.arange(1, _SECTIONS)[:, None], high)
            found = is_inside(cuts.view(float))
            low = np.where(found, low, cuts).max(axis=1, keepdims=True)
            high = np.where(found, cuts, high).min(axis=1, keepdims=True)
        return high.view(float)


@np.errstate(all="ignore")
def agree(
    terms: Terms, batch: Batch, fits: Mapping[ConjugateVariable, UnitFit], count: int = 1, reach: float = 1
) -> np.ndarray:
    """At each point, whether the terms change as the fits say when all their units move together."""
    probes, expected, size = dict(batch), np.zeros(1), np.ones(1)
    for part, fit in fits.items():
        x = part.probe(fit.anchor, count, reach)
        probes |= part.value(np.concatenate([fit.anchor, x], axis=1))
        kernels = part.family.kernel(fit.natural, x, fit.anchor)
        expected = expected + kernels.sum(axis=2)
        statistics = np.abs(part.family.statistics(x, fit.anchor)).max(axis=(2, 3))
        size = size + fit.size[:, None] * (1 + statistics)
    values = terms(probes)
    found = np.where(values[:, 1:] != values[:, :1], values[:, 1:] - values[:, :1], 0).sum(axis=2)
    return np.all((found == expected) | (np.abs(found - expected) <= _MISFIT * size), axis=1)


def _sums_by(owners: np.ndarray, units: int, values: Array) -> Array:
    owned = np.flatnonzero(owners >= 0)
    adder = sparse.csr_array((np.ones(len(owned)), (owners[owned], owned)), shape=(units, len(owners)))
    return (adder @ values.reshape(-1, len(owners)).T).T.reshape(*values.shape[:-1], units)


@dataclass(frozen=True)
class Recognition:
    conjugate: ConjugateVariable | None = None
    parents: frozenset[str] = frozenset()
    """The variables that its parameters depend on."""
    is_improper: bool = False
    """Whether a family fits, but with parameters for which it has no integral."""


@np.errstate(all="ignore")
def recognise(name: str, graphs: ModelGraphs) -> Recognition:
    support, terms = graphs.supports[name], graphs.function(graphs.keys_with([name]))
    is_apart = (
        not support.discrete or support.size == 1 or keeps_entries_apart(terms.graphs, graphs.values[name])
    )
    if support.moves or not is_apart:
        return Recognition()
    first, is_improper = graphs.reference, False
    degree = exponent_degree(terms.graphs, graphs.values[name])
    for family in (each for each in families_for(support) if degree <= each.exponent_degree):
        part = ConjugateVariable(name, family, terms, graphs)
        part.find_owners(first, part.start)
        if part.owners is None and part.units > 1 and (support.discrete or not part.may_probe_singly(first)):
            continue
        if support.discrete and any(
            graphs.supports[other].discrete for other in terms.names if other != name
        ):
            part.owners = None  # a check on whole numbers may miss that the owners have changed
        if not part._fit(_without(first, name), 1, part.owners).holds.all():
            continue
        fit = part.fit(graphs.references)
        holds = (
            fit.holds
            & agree(terms, graphs.references, {part: fit}, 16)
            & agree(terms, graphs.references, {part: fit}, 3, 4)
        )
        usable = np.flatnonzero(part.is_usable(fit) & holds)
        # At the later, extreme references the model's own rounding may be worse than its terms' size tells.
        if len(usable) and (holds | ~fit.settled)[:_ORDINARY].all():
            part.start = fit.anchor[usable[:1]]
            if _has_more_mass(
                part, fit.natural[usable[:1]], rows_of(graphs.references, usable[:1]), graphs.numbers
            ):
                break
            return Recognition(part, _parents(part, graphs.references, usable[0]))
        is_improper |= bool(holds.all())
    return Recognition(is_improper=is_improper)


def _has_more_mass(part: ConjugateVariable, natural: Array, batch: Batch, numbers: Array) -> bool:
    """Whether the density rises above the fit at one of the numbers, as at a step far from any probe."""
    if part.family.ndim or part.family.discrete:
        return False
    x = numbers[None, : 1 + CHUNK // part.terms.entries, None] + 0 * part.start
    values = part.terms({**batch, **part.value(np.concatenate([part.start, x], axis=1))})
    found, expected = (
        np.sum(values[:, 1:] - values[:, :1], axis=2),
        part.family.kernel(natural, x, part.start).sum(axis=2),
    )
    return bool(
        np.any(
            found - expected
            > 1e-6
            * (1 + np.abs(values).sum(axis=2)[:, 1:] + np.abs(values[:, 0]).sum() + np.abs(natural).sum())
        )
    )


def _without(batch: Batch, name: str) -> Batch:
    return {other: values for other, values in batch.items() if other != name}


def _parents(part: ConjugateVariable, references: Batch, row: int) -> frozenset[str]:
    def moves_it(other: str) -> bool:
        batch = {**rows_of(references, [row]), other: references[other]}
        fit = part._step(batch, np.repeat(part.start, length_of(batch), axis=0), part.owners)[0]
        noise = _MISFIT * (1 + fit.size + fit.size[row])[:, None, None, None]
        is_same = (fit.natural == fit.natural[row]) | (np.abs(fit.natural - fit.natural[row]) <= noise)
        return not is_same.all() or not np.ptp(references[other], axis=0).any()

    return frozenset(other for other in part.terms.names if other != part.name and moves_it(other))
