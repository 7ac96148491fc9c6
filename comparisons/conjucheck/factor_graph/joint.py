"""A PyMC model's joint density as graphs: in its own variables, and with no Jacobian."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pymc.logprob.utils import replace_rvs_by_values
from pytensor.graph.replace import clone_replace

from conjucheck.factor_graph.bounds import UNBOUNDED, bounds_of
from conjucheck.factor_graph.coords import labels_of
from conjucheck.factor_graph.covariances import PositiveDefinite, covariances_among
from conjucheck.factor_graph.density import Density, Variable, Vectorised
from conjucheck.factor_graph.dependence import dependents
from conjucheck.factor_graph.evaluation import Evaluation, PointSource
from conjucheck.factor_graph.model import checked_model, is_discrete, is_flat, round_trip, support_transforms
from conjucheck.factor_graph.numpy_backend import numpy_function
from conjucheck.factor_graph.parametrisation import Parametrisation, flat
from conjucheck.factor_graph.random_parts import terms_of
from conjucheck.factor_graph.rewrites import (
    has_dims,
    lowered,
    placeholder,
    plain,
    stabilised,
    standing_for,
    widened,
)
from conjucheck.factor_graph.switches import Switches


def density_of(model: Any, one_more: str | None = None) -> Density:
    """`one_more` names an observed variable, of which one further observation becomes a free variable."""
    joint = Joint(model, one_more)
    evaluation = Evaluation(joint.values, joint.written_terms, joint.round_trips())
    source = PointSource(joint.space, joint.variables)
    return Density(
        variables=joint.variables,
        at=Vectorised(evaluation.at, evaluation.at_each),
        prior=source.prior,
        scatter=source.scatter,
        initial=source.initial,
        constants=evaluation.constants,
        rounded_constants=evaluation.rounded_constants,
        responses=np.atleast_1d(joint.data[0]) if len(joint.data) == 1 else flat([[], *joint.data]),
        flat_prior=any(is_flat(rv) for rv in joint.model.free_RVs),
        errors=evaluation.errors,
        joint=joint,
        switches=Switches(joint.values, joint.written_terms),
    )


class Joint:
    """Every graph here is of plain tensors, whatever the model's `floatX` or `pymc.dims`."""

    def __init__(self, model: Any, one_more: str | None = None) -> None:
        self.model = model = checked_model(model)
        self._lay_out({rv.name: found for rv, found in support_transforms(model).items() if found})
        self.values = {rv.name: placeholder(rv) for rv in model.free_RVs}
        """The inputs of the graphs."""
        observed = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
        self._written = {rv: standing_for(rv, self.values[rv.name]) for rv in model.free_RVs} | observed
        self.data = numpy_function([], list(observed.values()))()
        """The value of each observed variable."""
        self._bounds: dict[Any, tuple[float, float]] = {}
        self.variables = {
            rv.name: self._variable(rv, np.shape(self._start[rv.name])) for rv in model.free_RVs
        }

        terms = terms_of(model, self._written)
        for rv, rows in zip(observed, self.data, strict=True):
            if not rows.size:
                del terms[rv.name]
            if rv.name == one_more:
                terms[f"one more {rv.name}"] = self._one_more(rv, rows.shape)
        self._names = list(terms)
        graphs = lowered(list(terms.values()))
        # A potential such as `y[y > a]` has no entries that are the same from point to point.
        resized = dependents(graphs, self.values.values()).resized if model.potentials else ()
        self.written_terms = stabilised([graph.sum() if graph in resized else graph for graph in graphs])
        """`terms`, with their constants as narrow as the model has them."""
        free = [
            name for name in self._start if name not in self.transforms and not self.variables[name].discrete
        ]
        start = {name: np.ones(each.shape) for name, each in self.variables.items()} | self._start
        if covariances := covariances_among(free, self.values, self.written_terms, start):
            self._lay_out(
                self.transforms | {k: PositiveDefinite(self.variables[k].shape[-1]) for k in covariances}
            )

    def _lay_out(self, transforms: dict[str, Any]) -> None:
        """Each transform's range is the support of its variable."""
        self.transforms = transforms
        self.space = Parametrisation(
            self.model, {self.model[name]: each for name, each in transforms.items()}
        )
        self._start = self.space.constrain(flat(self.space.start()))

    @cached_property
    def terms(self) -> dict[str, Any]:
        """The log density, not summed, of each free or observed variable and of each potential."""
        return dict(zip(self._names, widened(self.written_terms), strict=True))

    def in_values(self, graphs: Sequence[Any]) -> list[Any]:
        """Graphs of the model's variables, as graphs of `values`."""
        return plain(replace_rvs_by_values(graphs, rvs_to_values=self._written)) if graphs else []

    def round_trips(self) -> dict[str, Any]:
        trips = [round_trip(self.model[name], transform) for name, transform in self.transforms.items()]
        return dict(zip(self.transforms, self.in_values(trips), strict=True))

    def _at_start(self, graph: Any) -> Any:
        inputs = [self.values[name] for name in self._start]
        return numpy_function(inputs, self.in_values([graph]))(*self._start.values())[0]

    def _distribution(self, rv: Any) -> Any:
        """The variable on plain tensors. With `pymc.dims`, its parents are then their values."""
        if not has_dims(rv):
            return rv
        parents = {parent: value for parent, value in self._written.items() if parent is not rv}
        return lowered([clone_replace(rv, parents)])[0]

    def _variable(self, rv: Any, shape: tuple[int, ...]) -> Variable:
        bounds = (
            bounds_of(self._distribution(rv), self._bounds, self._at_start) if is_discrete(rv) else UNBOUNDED
        )
        is_free = rv in self.model.free_RVs
        self._bounds[rv] = self._bounds[self.values[rv.name]] = bounds
        return Variable(shape, is_discrete(rv), bounds, labels_of(self.model, rv.name) if is_free else None)

    def _one_more(self, rv: Any, data_shape: tuple[int, ...]) -> Any:
        single = self._distribution(rv)
        shape = data_shape[len(data_shape) - getattr(single.owner.op, "ndim_supp", 0) :]
        value = placeholder(pt.TensorType(rv.dtype, shape)(rv.name))
        ones = (1,) * (len(data_shape) - len(shape))
        try:
            single = change_dist_size(single, ones) if ones else single
            term = pm.logp(single, pt.shape_padleft(value.astype(rv.dtype), len(ones)), warn_rvs=False)
            (term,) = self.in_values([term])
            evaluate = numpy_function([*self.values.values(), value], [term])
            is_shared = evaluate(*self._start.values(), np.ones(shape))[0].size == 1
        except (ValueError, AssertionError):
            is_shared = False
        if not is_shared:
            raise ValueError(
                f"each observation of {rv.name} has parameters of its own, so one more is not defined; add "
                "the new data to the model as an unobserved variable, and name that in the claim"
            )
        self.values[rv.name] = value
        self.variables[rv.name] = self._variable(rv, shape)
        return term
