"""A model run forwards: its variables and data drawn together, and the model given such data."""

from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.graph.traversal import ancestors

from conjucheck.pymc_bridge.batching import Batched, RandomDraws
from conjucheck.pymc_bridge.density import Point, Variable, count_of, join, pinned, take
from conjucheck.pymc_bridge.graphs import random_function
from conjucheck.pymc_bridge.model import checked_model, comes_back, is_flat, round_trip
from conjucheck.pymc_bridge.random_parts import terms_of
from conjucheck.pymc_bridge.rewrites import placeholder, plain, standing_for
from conjucheck_analytic.factors.chain import Points
from conjucheck_arguments import Array

_MOST_TRIES = 100_000
"""For one draw within the range of a transform that narrows a variable's support."""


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
        kept = tries = 0
        while kept < n:
            if tries > _MOST_TRIES * (1 + kept):
                names = ", ".join(rv.name for rv in self._narrowing)
                raise NoPriorDraws(
                    f"almost no draw from the prior lies in the range of the transform of {names}"
                )
            count = n + min(tries, 1000)
            batches.append(self._in_range(count, self._forward(count, rng)))
            kept, tries = kept + count_of(batches[-1]), tries + count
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
        free = [points[rv.name] for rv in self.model.free_RVs]
        held = [np.asarray(data[rv.name])[None] for rv in self.model.observed_RVs]
        return self._log_likelihood(*free, *held)[0]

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
    def _log_likelihood(self) -> Batched:
        values = {rv: placeholder(rv) for rv in self.model.basic_RVs}
        terms = terms_of(self.model, {rv: standing_for(rv, value) for rv, value in values.items()})
        totals = plain([terms[rv.name] for rv in self.model.observed_RVs])
        return Batched(list(values.values()), [pt.add(np.float64(0), *(term.sum() for term in totals))])
