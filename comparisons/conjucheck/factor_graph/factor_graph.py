"""A model as a factor graph: its unknowns, the terms of its log joint, and which entries each term holds.

    log p(unknowns, data) = Σ terms

Integrating a variable out replaces the terms that hold it by one new term, and gives a smaller graph
(Kschischang, Frey and Loeliger 2001). A term from the model is a PyTensor graph, from which its structure can
be read. A new term can only be evaluated.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.raise_op import CheckAndRaise
from scipy.sparse.csgraph import connected_components

from conjucheck.factor_graph.density import (
    Density,
    batched,
    join,
    repeat,
    table_of,
)
from conjucheck.factor_graph.dependence import dependents
from conjucheck.factor_graph.intervals import kind_of
from conjucheck.factor_graph.model import comes_back, is_flat
from conjucheck.factor_graph.references import held_values, numbers_in, possible_points
from conjucheck.factor_graph.supports import audit, limits_of, support_of
from conjucheck.factor_graph.terms import (
    Batch,
    IntegratedTerms,
    Term,
    Terms,
    as_batch,
    length_of,
    names_in,
    rows_of,
    summands,
)
from conjucheck_analytic.distributions.base import Support
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_analytic.numerics.chunks import in_chunks
from conjucheck_analytic.numerics.special import LOG_2PI
from conjucheck_arguments import EPS, Array

_AUDITED_DRAWS = 256
"""An atom of 2% shows as a tie among so many, 96 times in 100."""
_WORST_ERROR, _WORST_RELATIVE_ERROR = 1e-3, 1e-9
"""A log density whose rounding may pass both is not known."""
_IN_CACHE = 4
"""Plain arithmetic is twice as quick in so much smaller chunks. A loop in Python needs the large ones."""
_PLAIN_COST = 2e4
"""The arithmetic of one evaluation of a small model."""


@dataclass(frozen=True, eq=False)
class FactorGraph:
    supports: Mapping[str, Support]
    """Of the unknowns, in the model's order."""
    terms: tuple[Term, ...]
    values: Mapping[str, Variable]
    """What stands for each unknown in the terms' graphs."""
    references: Batch
    """A few points of ordinary size at which the density is finite."""
    source: Density
    """The density of the model itself, with the `held` variables at their values."""
    joint: Any
    held: Mapping[str, Array]
    round_trips: Mapping[str, Variable]
    """Of the variables whose support is no box. Only a value inside it comes back from its round trip."""

    @classmethod
    def of(
        cls, model: Density, rng: np.random.Generator, given: Mapping[str, Any] | None = None
    ) -> "FactorGraph":
        """`given` holds variables at values, as a user states them."""
        joint, held = model.joint, held_values(given, model)
        source = model.given(held) if held else model
        values = {name: joint.values[name] for name in source.variables}
        references = as_batch(possible_points(source, joint, held, rng))
        supports = {name: support_of(name, joint, as_batch(repeat(held, 1)) | references) for name in values}
        graph = cls(supports, (), values, references, source, joint, held, {})
        noise = [
            Term(name, frozenset([name]), -(values[name].sum(axis=-1) ** 2 / each.shape[-1] + LOG_2PI) / 2)
            for name, each in supports.items()
            if each.is_zero_sum
        ]
        potentials = {each.name for each in joint.model.potentials}
        terms = [
            Term(key, frozenset(names_in([part], values)), part)
            for key, term in zip(joint.terms, graph.with_held(list(joint.terms.values())), strict=True)
            for part in summands(term, values.values(), is_potential=key in potentials)
        ]
        trips = {k: trip for k, trip in joint.round_trips().items() if k in values and not supports[k].is_box}
        trips = dict(zip(trips, replace(graph, supports={}).with_held(list(trips.values())), strict=True))
        return replace(graph, terms=(*terms, *noise), round_trips=trips)

    # Its structure.

    @property
    def reference(self) -> Batch:
        return rows_of(self.references, slice(1))

    def terms_with(self, names: Iterable[str]) -> list[Term]:
        """The terms that hold any of these variables."""
        names = set(names)
        return [term for term in self.terms if term.names & names]

    def share_a_term(self, names: Iterable[str], others: Collection[str]) -> bool:
        return any(term.names.intersection(others) for term in self.terms_with(names))

    def graphs_with(self, names: Iterable[str]) -> list[Variable] | None:
        """The graphs of those terms, or None if one of them is an integral."""
        graphs = [term.graph for term in self.terms_with(names)]
        return None if any(graph is None for graph in graphs) else graphs

    def function(self, graphs: Sequence[Variable]) -> Terms:
        return Terms(graphs, self.values)

    def in_values(self, graphs: Sequence[Variable]) -> list[Variable]:
        """Graphs of the model's variables, such as its Deterministics, as graphs of `values`."""
        return self.with_held(self.joint.in_values(graphs))

    def with_held(self, graphs: Sequence[Variable]) -> list[Variable]:
        """With the held variables as constants, and each zero-sum variable as the deviations of a free one.

        The free one's mean has a standard Normal term of its own, so the integral over it is unchanged.
        """
        values = self.joint.values
        changes = {values[name]: pt.constant(x, dtype=values[name].dtype) for name, x in self.held.items()}
        zero_sum = [name for name, each in self.supports.items() if each.is_zero_sum and graphs]
        # Their own densities check the sum, which would hide that they are quadratic.
        checked = [self.joint.terms.get(name) for name in zero_sum]
        graphs = [
            x.owner.inputs[0] if x in checked and isinstance(x.owner.op, CheckAndRaise) else x for x in graphs
        ]
        graphs = graph_replace(graphs, changes, strict=False) if changes and graphs else graphs
        for value in (self.values[name] for name in zero_sum):
            stand_in = value.type()
            graphs = graph_replace(graphs, {value: stand_in}, strict=False)
            graphs = graph_replace(
                graphs, {stand_in: value - value.mean(axis=-1, keepdims=True)}, strict=False
            )
        return list(graphs)

    def limits(self, name: str) -> Terms | None:
        """A function of a variable's parents that gives its ends and atoms, where its Support cannot."""
        support = self.supports[name]
        found = (
            limits_of(name, self.joint)
            if (support.moves or support.has_atoms) and name in self.joint.variables
            else []
        )
        return self.function(self.in_values(found)) if found else None

    def audit_supports(self, names: Iterable[str]) -> None:
        """Raises unless these variables can be integrated over their supports as those were read."""
        points = cache(lambda: self.source.prior(_AUDITED_DRAWS, np.random.default_rng(0)))

        def draws(name: str) -> Array:
            return points()[name]

        for name in (each.removeprefix("part of ") for each in names):
            if name in self.joint.terms:
                audit(
                    name, self.supports[name], self.joint, partial(draws, name), partial(self._own_term, name)
                )

    def _own_term(self, name: str, values: Array) -> Array:
        terms = self.function([term.graph for term in self.terms if term.source == name])
        return terms({**self.reference, name: values[None]})[0]

    @cached_property
    def numbers(self) -> Array:
        """Those that the model holds. A narrow mode far from the rest is likely to lie near one of them."""
        return numbers_in(self.source.constants, self.source.responses)

    # Other graphs.

    def restricted(self, terms: Sequence[Term], names: Collection[str] = ()) -> "FactorGraph":
        """The graph of some terms alone, and of the unknowns that they hold or that are named."""
        held = {*names, *(name for term in terms for name in term.names)}
        supports = {name: support for name, support in self.supports.items() if name in held}
        return replace(self, supports=supports, terms=tuple(terms))

    def without(self, names: Collection[str], integral: IntegratedTerms) -> "FactorGraph":
        """The smaller graph in which the integral stands for the terms that held these variables."""
        used = self.terms_with(names)
        parents = frozenset(name for term in used for name in term.names).difference(names)
        terms = [term for term in self.terms if term not in used]
        terms.append(Term(", ".join(names), parents, integral=integral))
        return self.restricted(terms, self.supports.keys() - set(names))

    def components(self) -> list["FactorGraph"]:
        """The parts that share no variable. The first also has the terms that hold none."""
        names = list(self.supports)
        holds = np.array([[name in term.names for name in names] for term in self.terms])
        count, labels = connected_components(holds.T @ holds, directed=False)
        parts = [
            [name for name, label in zip(names, labels, strict=True) if label == i] for i in range(count)
        ]
        constants = [term for term in self.terms if not term.names]
        return [
            self.restricted(self.terms_with(part) + constants * (i == 0), part)
            for i, part in enumerate(parts)
        ]

    def sliced(self, entries: Mapping[str, np.ndarray], rows: Sequence[np.ndarray]) -> "FactorGraph":
        """The graph of some entries of its variables, and of those of each term, which must hold no others.

        Both are numbered as in a flat array. Each variable becomes a vector, under the same name.
        """

        def picked(points: Points, depth: int = 1) -> dict[str, Array]:
            return {
                name: points[name].reshape(*points[name].shape[:depth], self.supports[name].size)[..., index]
                for name, index in entries.items()
            }

        values = {
            name: pt.TensorType(self.values[name].dtype, index.shape)(name) for name, index in entries.items()
        }
        changes, supports = {}, {}
        for name, support in self.supports.items():
            array = pt.constant(self.reference[name].ravel(), dtype=self.values[name].dtype)
            if name in entries:
                array = pt.set_subtensor(array[entries[name]], values[name])
                low, high = (
                    np.ravel(x)[entries[name]] if np.ndim(x) else x for x in (support.low, support.high)
                )
                supports[name] = replace(support, shape=entries[name].shape, low=low, high=high)
            changes[self.values[name]] = array.reshape(support.shape)
        used = [(term, index) for term, index in zip(self.terms, rows, strict=True) if len(index)]
        graphs = graph_replace([pt.flatten(term.graph)[index] for term, index in used], changes, strict=False)
        source = replace(
            self.source,
            variables={
                name: self.source.variables[name].reshaped(each.shape) for name, each in supports.items()
            },
            prior=lambda n, rng: picked(self.source.prior(n, rng)),
            scatter=lambda n, rng: picked(self.source.scatter(n, rng)),
            initial=lambda rng: picked(self.source.initial(rng)),
        )
        terms = (
            Term(term.source, frozenset(names_in([x], values)), x)
            for (term, _), x in zip(used, graphs, strict=True)
        )
        return replace(
            self,
            supports=supports,
            terms=tuple(terms),
            values=values,
            references=picked(self.references, 2),
            source=source,
        )

    def split(self, name: str, mask: np.ndarray) -> tuple["FactorGraph", str]:
        """Makes the entries that a mask picks a variable of their own, and gives its name.

        The array stays an unknown, but the terms ignore those of its entries.
        """
        support, label = self.supports[name], f"part of {name}"
        picked = mask if support.is_box else mask.all(axis=-1)
        if not support.is_box and (mask.ndim < 2 or np.any(picked != mask.any(axis=-1))):
            raise ValueError(f"{label} cannot be integrated out, as its entries constrain each other")
        index, array = np.nonzero(picked), self.values[name].type()
        low, high = (np.broadcast_to(end, mask.shape)[index] for end in (support.low, support.high))
        part = pt.TensorType(array.dtype, low.shape)(label)
        values = {**self.values, name: array, label: part}
        replacement = {self.values[name]: pt.set_subtensor(array[index], part)}
        graphs = graph_replace([term.graph for term in self.terms], replacement, strict=False)
        supports = {}
        for other, each in self.supports.items():
            supports[other] = each
            if other == name:
                supports[name] = replace(
                    each, low=np.where(mask, -np.inf, each.low), high=np.where(mask, np.inf, each.high)
                )
                supports[label] = replace(each, shape=low.shape, low=low, high=high)
        return replace(
            self,
            supports=supports,
            terms=tuple(
                Term(term.source, frozenset(names_in([graph], values)), graph)
                for term, graph in zip(self.terms, graphs, strict=True)
            ),
            values=values,
            references={**self.references, label: self.references[name][:, :, *index]},
            round_trips={
                k: trip
                for k, trip in self.round_trips.items()
                if not names_in([trip], {name: self.values[name]})
            },
        ), label

    # Its values.

    @cached_property
    def _written(self) -> Terms:
        """The model's own terms, and last the size of what cancels within them. One call tells the cost.

        Far out in a beta-binomial's tail, that rounding would pass for a mode.
        """
        graphs = [term.graph for term in self.terms if term.graph is not None]
        moving = dependents(graphs, self.values.values()).changed
        parts = [x for x in ancestors(graphs) if x in moving and x.owner and kind_of(x.owner) == "GammaLn"]
        terms = self.function([*graphs, sum((abs(x).sum() for x in parts), pt.constant(0.0))])
        terms(self.reference)
        return terms

    @cached_property
    def _integrals(self) -> list[IntegratedTerms]:
        return [term.integral for term in self.terms if term.integral]

    @property
    def _has_loop(self) -> bool:
        return bool(self._integrals) or self._written.function.has_loop

    @cached_property
    def _round_trips(self) -> dict[str, Terms]:
        trips = {k: self.function([trip]) for k, trip in self.round_trips.items() if k in self.supports}
        return {name: trip for name, trip in trips.items() if self.supports.keys() >= set(trip.names)}

    @cached_property
    def width(self) -> int:
        """The floats held for one point."""
        return max([self._written.width, *(each.width for each in self._integrals)])

    @cached_property
    def cost(self) -> float:
        """The arithmetic for one point."""
        return _PLAIN_COST / 2 + 3 * self._written.function.work + sum(each.cost for each in self._integrals)

    def in_chunks(self, function: Callable[[Batch], Points], points: Points, width: int) -> dict[str, Array]:
        """A function of batches, at points that each take `width` floats.

        A label that is out of range may be an index, so a possible one stands in for it.
        """
        batch = as_batch(points)
        for name, x in batch.items():
            if self.supports[name].discrete:
                batch[name] = np.where(self.supports[name].holds(x), x, self.reference[name])
        parts = []
        for rows in in_chunks(length_of(batch), width):
            found, n = function(rows_of(batch, rows)), rows.stop - rows.start
            parts.append({key: np.broadcast_to(x, (n, *x.shape[1:])) for key, x in found.items()})
        return join(parts) if len(parts) > 1 else parts[0]

    def evaluate(self, points: Points) -> tuple[Array, Array]:
        """The sum of the terms at n points, and the size that sets its rounding error.

        The sum is −inf outside the support, and NaN where an integral is not known or rounding spoils it.
        """
        points = {name: points[name] for name in self.supports}
        if not (n := length_of(points)):
            return np.zeros(0), np.zeros(0)
        try:
            found = self.in_chunks(self._summed, points, self.width * (1 if self._has_loop else _IN_CACHE))
        except IndexError:  # a count that serves as a label, and has no bound
            if n == 1:
                return np.array([-np.inf]), np.zeros(1)
            halves = [self.evaluate(rows_of(points, half)) for half in (slice(n // 2), slice(n // 2, n))]
            total, size = np.hstack(halves)
            return total, size
        total = found["total"]
        for name, x in points.items():
            total = np.where(self.supports[name].holds(x).reshape(len(x), -1).all(axis=1), total, -np.inf)
        return total, np.where(np.isfinite(total), found["size"], 0)

    @np.errstate(all="ignore")
    def _summed(self, batch: Batch) -> Points:
        terms, cancelled = np.hsplit(self._written(batch)[:, 0], [-1])
        total, size, is_impossible = (
            terms.sum(axis=1),
            np.abs(terms).sum(axis=1) + np.nan_to_num(cancelled[:, 0], posinf=0),
            np.isneginf(terms).any(axis=1),
        )
        for found in (integral.solve(batch) for integral in self._integrals):
            total, size = total + found["log_mass"], size + found["size"]
            is_impossible = is_impossible | np.isneginf(found["log_mass"])
        for name, trip in self._round_trips.items():
            is_impossible = is_impossible | ~comes_back(table_of({name: batch[name]}), trip(batch)[:, 0])
        is_known = EPS * size <= _WORST_ERROR + _WORST_RELATIVE_ERROR * np.abs(total)
        return {"total": np.where(is_impossible, -np.inf, np.where(is_known, total, np.nan)), "size": size}

    def log_density(self, points: Points) -> Array:
        return self.evaluate(points)[0]

    @property
    def density(self) -> Density:
        """As Bayes' identity takes it."""
        density = self.source.over(list(self.supports), batched(self.evaluate))
        return replace(density, cost=max(self.cost / _PLAIN_COST, 1), rounded_constants=0)

    def log_evidence(self, log_mass: float) -> float | None:
        """log p(data | held), from the integral of all the terms.

        None under a flat prior, or if a held variable has a parent that is not held.
        """
        priors = [term for term in self.terms if term.source in self.held]
        if any(is_flat(self.joint.model[name]) for name in self.supports) or any(t.names for t in priors):
            return None
        return log_mass - float(self.restricted(priors).log_density({})[0])
