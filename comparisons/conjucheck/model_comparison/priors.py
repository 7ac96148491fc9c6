"""The evidence of a PyMC model whose prior may not sum to 1.

`derive` integrates the density as it is written, Z = ∫ prior · likelihood. A Potential, a transform or a
density without its constant leaves the prior with a mass M = ∫ prior, and then p(data) = Z / M. M is the
integral of the graph without the data, over the variables in question and their ancestors; every other
variable sums to 1. Those terms fall into independent parts.

A part that two models share cancels from their ratio. That holds for an improper part too, if its variables
play the same role in both likelihoods (Berger, Pericchi and Varshavsky 1998).

PyMC does not say whether a Potential is of the prior or of the likelihood. One that only rules values out is
taken for the prior's, and the only other one in a model that observes nothing for its likelihood. Any more
must give the same answer either way.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions.transforms import _default_transform
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import ancestors, toposort

from conjucheck.elimination.derive import derive
from conjucheck.elimination.origin import Origin
from conjucheck.elimination.verified import solve
from conjucheck.factor_graph.density import join, only
from conjucheck.factor_graph.factor_graph import FactorGraph
from conjucheck.factor_graph.model import is_discrete
from conjucheck.factor_graph.numpy_backend import is_generator
from conjucheck.factor_graph.terms import Term
from conjucheck.model_comparison.signatures import Signatures, role_of
from conjucheck_analytic.solution.solution import Solution
from conjucheck_arguments import Array

_UNNORMALISED = ("Flat", "HalfFlat", "ICAR", "CAR", "LKJ", "_LKJ")
"""How the names of PyMC's operations begin where their densities have no constant, or leave it out."""
_PROBED = 256
"""The points at which a Potential is seen to do no more than rule values out."""
_UNIT_MASS = 1e-6
"""In the log. It is the most error that quadrature may state."""
_ADVICE = "Write a prior as a pm.CustomDist, and a likelihood as an observed pm.CustomDist or pm.Censored"


def solution_of(model: Any) -> Solution:
    """A point null gets an unknown that nothing depends on, so that it is read like any other model."""
    if not model.free_RVs:
        model = model.copy()
        with model:
            pm.Normal("no unknown")
    return derive(model)


@dataclass(frozen=True)
class PriorPart:
    """Terms of a prior that may not sum to 1, and that share no unknown with the other such terms."""

    graph: FactorGraph
    causes: str
    signature: Hashable
    roles: Hashable
    doubtful: Sequence[str]
    """Its Potentials that may be part of the likelihood."""


class ModelPrior:
    """Of a derived Solution, which messages call `label`."""

    def __init__(self, label: str, origin: Origin) -> None:
        self._label, self._origin, self._graph = label, origin, origin.graph
        self.error = 0.0
        """Of the masses that have been found."""
        joint = origin.graph.joint
        # The model may have gained variables since it was solved.
        self._observed = [rv for rv in joint.model.observed_RVs if rv.name in joint.terms]
        self._potentials = [each for each in joint.model.potentials if each.name in joint.terms]
        self._unknowns = [joint.model[name] for name in joint.values]
        with origin.own_data(), np.errstate(all="ignore"):
            self._require_whole_likelihood()
            self.chances = sum(map(self._chances_in, self._observed))
            """How many observations have a probability, and not a density."""
            self.log_integral = origin.log_mass - self._log_held()
            """Z, given the variables that were held."""
            soft = [each.name for each in self._potentials if not self._only_rules_out(each.name)]
            if not self._observed and len(soft) != 1:
                raise ValueError(
                    f"{label} observes no data, and no one Potential can be its likelihood. {_ADVICE}"
                )
            self._soft, self._likelihood = (soft, []) if self._observed else ([], soft)
            self.likelihood = self._signature(self._terms_of(self._likelihood)) if self._likelihood else None
            """The signature of a likelihood that is a Potential. Its data are in there."""
            self.parts = list(self._parts())

    def log_mass(self, other: "ModelPrior | None") -> float:
        """Of the parts that do not cancel against the other model's."""
        theirs = {part.signature: part.roles for part in other.parts} if other else {}
        with self._origin.own_data():
            return sum(
                self._log_mass_of(part, is_shared=part.signature in theirs)
                for part in self.parts
                if theirs.get(part.signature) != part.roles
            )

    def _log_mass_of(self, part: PriorPart, *, is_shared: bool) -> float:
        graph, failure = part.graph, ""
        try:
            alone = replace(graph, source=graph.density) if graph.supports else graph
            solved = solve(alone, np.random.default_rng(0)) if graph.supports else None
            found = solved.log_mass if solved else graph.log_density({})[0]
            self.error += solved.error if solved else 0
        except ValueError as error:
            found, failure = np.nan, str(error)
        if part.doubtful and not is_shared and not abs(found) <= _UNIT_MASS:
            raise ValueError(
                f"{self._label} has the Potential {', '.join(part.doubtful)}, which may be part of the "
                f"prior or of the likelihood, and the Bayes factor depends on which. {_ADVICE}"
            )
        if np.isfinite(found):
            return float(found)
        why = (
            "The other model has the same prior, but there it has another role in the likelihood"
            if is_shared
            else "The other model does not share it, with the same name, shape and prior"
        )
        raise ValueError(
            f"{self._label} has an improper prior on {', '.join(graph.supports)}, or one whose mass cannot "
            f"be found, because of {part.causes}. {why}, so it does not cancel. Give it a proper prior. "
            f"(Without the data, {failure})"
        )

    def _require_whole_likelihood(self) -> None:
        for rv in self._observed:
            if type(rv.owner.op).__name__ == "MinibatchRandomVariable":
                if not np.array_equal(*self._stated_sizes(rv)):
                    raise ValueError(
                        f"{self._label} scales the likelihood of {rv.name} by total_size, so it is not the "
                        "probability of any data. Observe all the data, without total_size"
                    )
            elif names := [name for name in self._operations(rv) if name.startswith(_UNNORMALISED)]:
                raise ValueError(
                    f"{self._label} observes {rv.name} under {names[0].removesuffix('RV')}, whose density in "
                    "PyMC does not sum to 1"
                )

    def _chances_in(self, rv: Any) -> int:
        graph, values = self._graph, self._values_of(rv)
        if is_discrete(rv):
            return values.size
        kind = type(rv.owner.op).__name__
        if kind != "CensoredRV":
            return int(np.sum(values == 0)) if kind == "_HurdleRV" else 0
        atoms = graph.function(graph.in_values(rv.owner.inputs[-2:])).each(graph.reference)
        return int(np.sum(np.any([values == each[0, 0] for each in atoms], axis=0)))

    def _values_of(self, rv: Any) -> Array:
        joint = self._graph.joint
        return np.asarray(joint.data[joint.model.observed_RVs.index(rv)])

    def _stated_sizes(self, rv: Any) -> tuple[Any, Any]:
        """PyMC holds each axis's total size, or None, after the variable."""
        shape = self._values_of(rv).shape
        sizes = [getattr(each, "data", 0) for each in rv.owner.inputs[1:]]
        return [own if size is None else size for size, own in zip(sizes, shape, strict=False)], shape[
            : len(sizes)
        ]

    def _log_held(self) -> float:
        priors = self._terms_of(list(self._graph.held))
        if free := [term.source for term in priors if term.names]:
            raise ValueError(
                f"{self._label} holds {free[0]} but leaves its parent free, so it has no evidence"
            )
        return float(self._graph.restricted(priors).log_density({})[0]) if priors else 0.0

    def _terms_of(self, sources: Sequence[str]) -> list[Term]:
        return [term for term in self._graph.terms if term.source in sources]

    def _only_rules_out(self, name: str) -> bool:
        """Whether a Potential is −inf or else one constant. If it is never −inf, that must be 0."""
        if self._reads_data(name):
            return False
        graph = self._graph.restricted(self._terms_of([name]))
        logs = graph.log_density(only(self._probes, list(graph.supports)))
        values = np.unique(logs[np.isfinite(logs)])
        return len(values) == 1 and bool(values[0] == 0 or np.isneginf(logs).any())

    @cached_property
    def _probes(self) -> Any:
        source, rng = self._graph.source, np.random.default_rng(0)
        known = {name: values[:, 0] for name, values in self._graph.references.items()}
        return join([known, source.prior(_PROBED, rng), source.scatter(_PROBED, rng)])

    def _reads_data(self, name: str) -> bool:
        model = self._graph.joint.model
        data = {*self._observed, *ancestors([model.rvs_to_values[rv] for rv in self._observed])}
        return any(each in data and each.name for each in ancestors([model[name]], self._unknowns_but(name)))

    def _unknowns_but(self, name: str) -> list[Any]:
        return [rv for rv in (*self._unknowns, *self._observed) if rv.name != name]

    def _operations(self, rv: Any) -> Iterator[str]:
        """The distributions that a variable's own density is made of. One from outside PyMC is "Custom"."""

        def within(graphs: Sequence[Any]) -> Iterator[str]:
            for node in toposort(graphs, blockers=self._unknowns_but(rv.name)):
                kind = type(getattr(node.op, "core_op", node.op))
                if any(map(is_generator, node.inputs)):
                    package = kind.__module__.partition(".")[0]
                    is_custom = any(base.__name__.startswith("Custom") for base in kind.__mro__)
                    yield "Custom" if is_custom or package not in ("pymc", "pytensor") else kind.__name__
                    if isinstance(node.op, HasInnerGraph):
                        yield from within(node.op.inner_outputs)

        return within([rv])

    def _cause(self, name: str) -> str:
        """Why a free variable's density may not sum to 1 given its parents, or nothing if it does."""
        rv = self._graph.joint.model[name]
        for operation in self._operations(rv):
            if operation.startswith((*_UNNORMALISED, "Custom")):
                return f"the {operation.removesuffix('RV').strip('_')} density of {name}"
        transform = self._graph.joint.model.rvs_to_transforms[rv]
        is_usual = transform is None or _kind(transform) == _kind(_default_transform(rv.owner.op, rv))
        return "" if is_usual else f"the transform of {name}"

    def _parts(self) -> Iterator[PriorPart]:
        graph = self._graph
        causes = {name: cause for name in graph.supports if (cause := self._cause(name))}
        causes |= {
            each.name: f"the Potential {each.name}"
            for each in self._potentials
            if each.name not in self._likelihood
        }
        sources = list(causes)
        for source in sources:  # It grows by the ancestors.
            sources += sorted({name for term in self._terms_of([source]) for name in term.names} - {*sources})
        if not sources:
            return
        prior = graph.restricted(self._terms_of(sources), sources)
        for part in prior.components() if prior.supports else [prior]:
            own = [
                name for name in sources if name in part.supports or any(t.source == name for t in part.terms)
            ]
            doubtful = [name for name in own if name in self._soft]
            for name in own:
                if name not in doubtful and self._reads_data(name):
                    raise ValueError(
                        f"{self._label} may have an unnormalised prior, in which {name} depends on the data"
                    )
            supports = [
                (name, each.shape, type(graph.joint.transforms.get(name)))
                for name, each in part.supports.items()
            ]
            ends = [np.array([each.low, each.high], dtype=object).tolist() for each in part.supports.values()]
            signature = self._signature(part.terms), frozenset(zip(supports, map(repr, ends), strict=True))
            roles = frozenset((name, self._role(name)) for name in part.supports)
            yield PriorPart(
                part, " and ".join(causes[name] for name in own if name in causes), signature, roles, doubtful
            )

    def _signature(self, terms: Sequence[Term]) -> Hashable:
        graphs = [term.graph for term in terms if term.graph is not None]
        names = {
            value: (name, self._graph.joint.variables[name].shape)
            for name, value in self._graph.values.items()
        }
        return tuple(sorted(map(Signatures(graphs, names).of, graphs)))

    def _role(self, name: str) -> Hashable:
        model = self._graph.joint.model
        sinks = [*self._observed, *(model[each] for each in self._likelihood)]
        return role_of(model[name], sinks, [*self._unknowns, *self._observed])


def _kind(transform: Any) -> tuple[Any, Any]:
    """An interval's bounds come from a function: the distribution's own, or the user's."""
    return type(transform), getattr(getattr(transform, "args_fn", None), "__code__", None)
