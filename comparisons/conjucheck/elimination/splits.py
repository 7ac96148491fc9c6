"""Chooses which variables are inner, so that the least is left to integrate."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from conjucheck.elimination.conjugate import ConjugateVariable, Recognition, recognise
from conjucheck.elimination.degrees import degree_of
from conjucheck.elimination.gaussian import Gaussian
from conjucheck.elimination.layers import Layers
from conjucheck.elimination.model_graphs import ModelGraphs
from conjucheck.elimination.scales import Scale, scale_of
from conjucheck_analytic.layered.variables import MAX_CONTINUOUS, MAX_STATES
from conjucheck_analytic.quadrature.integrand import ImproperPosterior
from conjucheck_arguments import PastLimit

MAX_GAUSSIAN = 2_000
_USUAL_POINTS = (1 / 20, 300, 5_000, 50_000)
"""For each number of continuous entries. Enumeration alone is exact and sure, which is worth more work."""
_USUAL_COUNTS = 300


@dataclass(frozen=True)
class _Split:
    gaussian: tuple[str, ...] = ()
    conjugate: tuple[str, ...] = ()


class Splitter:
    """`kept` are variables that must stay outer."""

    def __init__(self, graphs: ModelGraphs, kept: Sequence[str] = ()) -> None:
        self._graphs, self._supports = graphs, graphs.supports
        self._names = sorted(
            (name for name in graphs.values if name not in kept), key=lambda name: -self._supports[name].size
        )
        self._recognised = cache(lambda name: recognise(name, graphs))
        self._gaussian = cache(self._new_gaussian)

    def closed_form(self) -> Layers | None:
        """With no outer variable but those kept."""
        split = self._grown(self._names, self._all_gaussian(), mixed=False)
        rest = self._outer(split)
        if not rest:
            return self._layers(split)
        scales = []
        for name in rest:
            found = self._recognised(name)
            if not (split.gaussian and found.conjugate) or found.parents & {*rest, *split.conjugate}:
                return None
            scales.append(scale_of(found.conjugate, self._gaussian(split.gaussian), self._graphs.reference))
        if not all(scales) or np.any(np.sum([scale.owners >= 0 for scale in scales if scale], axis=0) > 1):
            return None
        return self._layers(split, [scale for scale in scales if scale])

    def __iter__(self) -> Iterator[Layers]:
        """The splits within the limits, the cheapest first. Raises if there is none."""
        closed = self.closed_form()
        if closed:
            yield closed
        continuous_first = sorted(self._names, key=lambda name: self._supports[name].discrete)
        gaussian = self._all_gaussian()
        tried = [
            self._grown(continuous_first, gaussian),
            self._grown(continuous_first),
            self._grown(self._names),
            gaussian,
            _Split(),
        ]
        splits = sorted((split for split in dict.fromkeys(tried) if self._outer(split)), key=self._points)
        within = [split for split in splits if self._points(split)[0] < np.inf]
        if not within and not closed:
            raise self._refusal(splits[0])
        yield from map(self._layers, within)

    def _outer(self, split: _Split) -> list[str]:
        return [name for name in self._names if name not in split.gaussian + split.conjugate]

    def _all_gaussian(self) -> _Split:
        split = _Split()
        for name in self._names:
            if self._joins_gaussian(name, split):
                split = _Split((*split.gaussian, name))
        return split

    def _grown(self, order: Sequence[str], split: _Split | None = None, *, mixed: bool = True) -> _Split:
        split = split or _Split()
        for name in (name for name in order if name in self._outer(split)):
            if self._joins_gaussian(name, split):
                split = _Split((*split.gaussian, name), split.conjugate)
            elif self._joins_conjugate(name, split) and not (mixed and not self._part(name).family.mixes):
                split = _Split(split.gaussian, (*split.conjugate, name))
        return split

    def _share_a_term(self, names: Sequence[str], others: Sequence[str]) -> bool:
        return not set(self._graphs.keys_with(names)).isdisjoint(self._graphs.keys_with(others))

    def _is_quadratic(self, names: Sequence[str]) -> bool:
        values = [self._graphs.values[name] for name in names]
        return (
            all(self._supports[name].is_whole_space for name in names)
            and degree_of(self._graphs.graphs_with(names), values) <= 2
        )

    def _joins_gaussian(self, name: str, split: _Split) -> bool:
        names = [*split.gaussian, name]
        size = sum(self._supports[each].size for each in names)
        return (
            size <= MAX_GAUSSIAN
            and not self._share_a_term([name], split.conjugate)
            and self._is_quadratic(names)
        )

    def _joins_conjugate(self, name: str, split: _Split) -> bool:
        if self._share_a_term([name], split.gaussian):
            return False
        found: Recognition = self._recognised(name)
        return found.conjugate is not None and not any(
            other in found.parents or name in self._recognised(other).parents for other in split.conjugate
        )

    def _part(self, name: str) -> ConjugateVariable:
        part = self._recognised(name).conjugate
        assert part is not None
        return part

    def _new_gaussian(self, names: tuple[str, ...]) -> Gaussian:
        graphs = self._graphs
        # With an upper root, each variable is then conditioned on those before it in the model.
        shapes = {name: self._supports[name].shape for name in reversed(graphs.values) if name in names}
        gaussian = Gaussian(shapes, graphs.graphs_with(names), graphs.values, graphs.references)
        if name := gaussian.undetermined(graphs.references):
            raise ImproperPosterior(
                f"the posterior of {name} is improper: in some direction, "
                "neither its prior nor the data confines it"
            )
        return gaussian

    def _layers(self, split: _Split, scales: Sequence[Scale] = ()) -> Layers:
        conjugates = [self._part(name) for name in self._graphs.values if name in split.conjugate]
        return Layers(
            self._graphs, self._gaussian(split.gaussian) if split.gaussian else None, conjugates, scales
        )

    def _counts(self, split: _Split) -> tuple[int, float]:
        """The continuous outer entries, and the decimal log of the number of states."""
        supports = [self._supports[name] for name in self._outer(split)]
        spans = [(each.size, each.high - each.low + 1) for each in supports if each.discrete]
        digits = sum(size * np.log10(span if span <= MAX_STATES else _USUAL_COUNTS) for size, span in spans)
        return sum(each.size for each in supports if not each.discrete), digits

    def _points(self, split: _Split) -> tuple[float, float]:
        """About how many outer points it takes, and then a measure for splits past the limits."""
        entries, digits = self._counts(split)
        is_box = all(self._supports[name].is_box for name in self._outer(split))
        if entries > MAX_CONTINUOUS or digits > np.log10(MAX_STATES + 0.5) or not is_box:
            return np.inf, entries + digits
        return 10**digits * _USUAL_POINTS[entries], 0

    def _refusal(self, split: _Split) -> ValueError:
        outer, (entries, digits) = self._outer(split), self._counts(split)
        for name in outer:
            if self._recognised(name).is_improper:
                return ImproperPosterior(f"the posterior of {name} is improper: its density has no integral")
            if (
                self._is_quadratic([name])
                and self._supports[name].size + sum(self._supports[each].size for each in split.gaussian)
                > MAX_GAUSSIAN
            ):
                size = sum(self._supports[each].size for each in (name, *split.gaussian))
                return PastLimit(
                    f"no closed form was found for {name}: with it the Gaussian part has {size:,} entries, "
                    f"and the limit is {MAX_GAUSSIAN:,}"
                )
        continuous = [name for name in outer if not self._supports[name].discrete]
        if entries > MAX_CONTINUOUS:
            names, cause = (
                continuous,
                f"quadrature would take {entries:,} entries, and the limit is {MAX_CONTINUOUS}",
            )
        elif tied := [name for name in continuous if not self._supports[name].is_box]:
            names, cause = tied, "quadrature needs entries that do not constrain each other"
        else:
            count = f"{round(10**digits):,}" if digits < 12 else f"over 1e{int(digits)}"
            names = [name for name in outer if name not in continuous]
            cause = f"enumeration would take {count} states, and the limit is {MAX_STATES:,}"
        return PastLimit(f"no closed form was found for {', '.join(names)}: {cause}")
