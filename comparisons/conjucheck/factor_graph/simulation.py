"""A model run forwards: its variables and data drawn together, and the model given such data."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pymc.distributions.shape_utils import change_dist_size
from pymc.logprob.utils import replace_rvs_by_values
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.graph.traversal import ancestors

from conjucheck.factor_graph.batching import Batched, RandomDraws
from conjucheck.factor_graph.density import Point, Variable, count_of, join, pinned, repeat, take
from conjucheck.factor_graph.model import (
    checked_model,
    comes_back,
    is_flat,
    round_trip,
    support_transforms,
    terms_of,
    unscaled,
)
from conjucheck.factor_graph.numpy_backend import numpy_function, random_function
from conjucheck.factor_graph.rewrites import has_dims, lowered, placeholder, plain, stabilised, standing_for
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_arguments import Array

_MOST_TRIES = 100_000
"""For one draw within the range of a transform that narrows a variable's support."""
_MOST_REFUSALS = 100


class NoPriorDraws(ValueError):
    """The prior is improper, or PyMC cannot draw from it."""


class Simulation:
    """With `narrowed`, a transform such as `ordered` restricts the prior, as it does in the log density."""

    def __init__(self, model: Any, *, narrowed: bool = True) -> None:
        self.model = model = checked_model(model)
        for rv in model.observed_RVs:
            if isinstance(rv.owner.op, MinibatchRandomVariable):
                raise ValueError(f"{rv.name} cannot be simulated: total_size rescales its likelihood")
        transforms = model.rvs_to_transforms.items()
        self._narrowing = {rv: transform for rv, transform in transforms if transform and narrowed}

    def draws(self, n: int, rng: np.random.Generator) -> dict[str, Array]:
        """n joint draws of every free and observed variable."""
        batches: list[Points] = []
        kept = tries = refusals = 0
        most = n + 1000
        while kept < n:
            if tries > _MOST_TRIES * (1 + kept):
                names = ", ".join(rv.name for rv in self._narrowing)
                raise NoPriorDraws(
                    f"almost no draw from the prior lies in the range of the transform of {names}"
                )
            count, forward = min(n + min(tries, 1000), most), self._forward
            try:
                with np.errstate(all="ignore"):
                    found = forward(count, rng)
            except ValueError as error:
                # NumPy refuses a whole batch for one parameter out of range, such as a Poisson rate of 1e19.
                refusals, most = refusals + 1, max(count // 2, 1)
                if refusals > _MOST_REFUSALS * (1 + kept):
                    raise NoPriorDraws(
                        f"the prior gives parameters that cannot be drawn from: {error}"
                    ) from None
                continue
            batches.append(self._in_range(count, found))
            kept, tries, most = kept + count_of(batches[-1]), tries + count, most + most // 2 + 1
        return take(join(batches), slice(n))

    def data_given(self, point: Point, rng: np.random.Generator) -> dict[str, Array]:
        """One draw of every observed variable, at one value of the free ones."""
        found = self._observe(rng, *(point[rv.name] for rv in self.model.free_RVs))
        return {rv.name: value for rv, value in zip(self.model.observed_RVs, found, strict=True)}

    def conditioned(self, data: Point) -> Any:
        """The same model with other values observed. One compiled density serves all such models.

        Where the observed values are also used as covariates, the covariates stay as they were.
        """
        old, new = self.model, pm.Model(model=None)
        new.free_RVs, new.observed_RVs = list(old.free_RVs), list(old.observed_RVs)
        for rv in old.basic_RVs:
            value = old.rvs_to_values[rv]
            if rv in old.observed_RVs:
                held = pytensor.shared(np.array(data[rv.name], rv.dtype), shape=rv.type.shape)
                value = standing_for(rv, held)
            transform = old.rvs_to_transforms[rv]
            new.create_value_var(rv, transform=transform, default_transform=None, value_var=value)
        for part in ("rvs_to_initial_values", "named_vars", "named_vars_to_dims", "_coords", "_dim_lengths"):
            getattr(new, part).update(getattr(old, part))
        for part in ("potentials", "deterministics", "data_vars"):
            getattr(new, part).extend(getattr(old, part))
        return new

    def log_likelihood(self, points: Points, data: Point) -> Array:
        """Of all the data, at each of n values of the free variables."""
        values = {**points, **repeat(data, 1)}
        return sum((self.log_term(name, values) for name in data), np.zeros(count_of(points)))

    def log_term(self, name: str, values: Points) -> Array:
        """The log density of one variable given its parents, at n values of the free and observed ones."""
        return self.pointwise(name, values).sum(axis=1)

    def pointwise(self, name: str, values: Points) -> Array:
        """The terms that `log_term` sums: (n, term)."""
        (terms,) = self._log_terms[name](*(values[each] for each in self.depends_on[name]))
        return terms.reshape(len(terms), -1)

    def blanket(self, name: str) -> list[str]:
        """The variables whose log density reads this one."""
        return [each for each, read in self.depends_on.items() if name in read]

    def is_possible(self, name: str, values: Points) -> np.ndarray:
        """Whether the variable is in its support, which a transform such as `ordered` may narrow."""
        possible = self.log_term(name, values) > -np.inf
        if name in self._round_trips:
            (trip,) = self._round_trips[name](*(values[each] for each in self.depends_on[name]))
            possible &= comes_back(*(each.reshape(len(possible), -1) for each in (values[name], trip)))
        return possible

    @cached_property
    def depends_on(self) -> dict[str, list[str]]:
        """For each variable, those that its log density reads: its parents, and then itself."""
        found = {}
        for name, term in self._terms.items():
            read = set(ancestors([term]))
            found[name] = [each for each, value in self._values.items() if value in read and each != name]
        return {name: [*parents, name] for name, parents in found.items()}

    def data(self) -> dict[str, Array]:
        """The model's own observed values."""
        observed = {rv.name: self.model.rvs_to_values[rv] for rv in self.model.observed_RVs}
        return dict(zip(observed, numpy_function([], list(observed.values()))(), strict=True))

    def data_names(self) -> dict[str, str]:
        """The `pm.Data` behind each observed variable that has exactly one."""
        model = self.model
        behind = {
            rv.name: set(ancestors([model.rvs_to_values[rv]])).intersection(model.data_vars)
            for rv in model.observed_RVs
        }
        return {name: found.pop().name for name, found in behind.items() if len(found) == 1}

    def _in_range(self, n: int, found: list[Array]) -> Points:
        values = dict(zip(self.model.basic_RVs, found, strict=False))
        inside = np.ones(n, dtype=bool)
        for rv, trip in zip(self._narrowing, found[len(values) :], strict=True):
            rows = values[rv].reshape(n, -1)
            # A draw that rounding has put on an edge is a draw all the same.
            inside &= comes_back(rows, trip.reshape(n, -1)) | pinned({"": rows}, {"": Variable((), False)})
        return {rv.name: value[inside] for rv, value in values.items()}

    @cached_property
    def _forward(self) -> RandomDraws:
        model = self.model
        if model.potentials:
            names = ", ".join(potential.name for potential in model.potentials)
            raise NoPriorDraws(f"the model cannot be simulated, as draws would ignore the Potential {names}")
        if flat := ", ".join(rv.name for rv in model.free_RVs if is_flat(rv)):
            raise NoPriorDraws(f"simulation needs a proper prior, but that of {flat} is flat")
        for rv in model.basic_RVs:
            try:
                random_function([], [rv])(np.random.default_rng(0))
            except NotImplementedError as error:
                raise NoPriorDraws(f"PyMC cannot draw {rv.name}: {error}") from None
        return RandomDraws([], [*model.basic_RVs, *(round_trip(*pair) for pair in self._narrowing.items())])

    @cached_property
    def _observe(self) -> Any:
        return random_function(self.model.free_RVs, self.model.observed_RVs)

    @cached_property
    def _values(self) -> dict[str, Any]:
        return {rv.name: placeholder(rv) for rv in self.model.basic_RVs}

    @cached_property
    def _written(self) -> dict[Any, Any]:
        return {rv: standing_for(rv, self._values[rv.name]) for rv in self.model.basic_RVs}

    @cached_property
    def _terms(self) -> dict[str, Any]:
        terms = terms_of(self.model, self._written)
        graphs = plain(stabilised(lowered([terms[name] for name in self._values])))
        return dict(zip(self._values, graphs, strict=True))

    @cached_property
    def _log_terms(self) -> dict[str, Batched]:
        return {name: self._batched(name, term) for name, term in self._terms.items()}

    @cached_property
    def _round_trips(self) -> dict[str, Batched]:
        """Only for a transform that joins entries. The log density knows the bounds of single ones."""
        trips = {
            rv.name: replace_rvs_by_values([round_trip(rv, transform)], rvs_to_values=self._written)[0]
            for rv, transform in support_transforms(self.model).items()
            if transform and getattr(transform, "ndim_supp", None) != 0 and rv.ndim
        }
        return {name: self._batched(name, trip) for name, trip in trips.items()}

    def _batched(self, name: str, graph: Any) -> Batched:
        return Batched([self._values[each] for each in self.depends_on[name]], [graph])


def predictive_draws(
    model: Any,
    points: Mapping[str, Array],
    new_inputs: Mapping[str, Any],
    rng: np.random.Generator,
    name: str | None = None,
) -> Array:
    """One new observation of `name`, by default the first observed variable, for each of n points.

    `new_inputs` take the place of `pm.Data`. If they hold a matrix, there is one for each of its rows.
    """
    observed = _observed(model, name)
    rows = next((len(value) for value in new_inputs.values() if np.ndim(value) == 2), None)
    data = {
        model[key]: np.broadcast_to(value, (rows or 1, *model[key].get_value(borrow=True).shape[1:]))
        for key, value in new_inputs.items()
        if key in model.named_vars
    }
    others = [rv for rv in model.observed_RVs if rv is not observed]
    values = numpy_function([], [model.rvs_to_values[rv] for rv in others])()
    held = data | dict(zip(others, values, strict=True))
    free = [points[rv.name] for rv in model.free_RVs]
    inputs = [*model.free_RVs, *held]
    if has_dims(observed):
        plain_inputs = {each: placeholder(each) for each in inputs}
        (observed,), inputs = lowered([observed], plain_inputs), list(plain_inputs.values())
    observed = unscaled(observed)
    ones = (1,) * (observed.ndim - getattr(observed.owner.op, "ndim_supp", 0) - 1)
    new = change_dist_size(observed, (rows or 1, *ones))
    draw = RandomDraws(inputs, [new[:, *(0 for _ in ones)] if ones else new])
    (found,) = draw(len(free[0]), rng, *free, *(np.asarray(value)[None] for value in held.values()))
    return np.asarray(found if rows else found[:, 0], dtype=float)


def _observed(model: Any, name: str | None) -> Any:
    known = {rv.name: rv for rv in checked_model(model).observed_RVs}
    if not known or (name is not None and name not in known):
        raise ValueError(f"the model has no observed variable {name or 'at all'}")
    return known[name or next(iter(known))]
