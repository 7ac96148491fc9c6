"""A family's generative story at fixed sizes: values from the prior, data from the likelihood."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph.traversal import ancestors

from conjucheck.catalogue.records import Family, Inputs
from conjucheck.catalogue.signatures import data_arguments
from conjucheck.pymc_bridge.graphs import batched_function, random_function
from conjucheck_arguments import Array


class Simulator:
    def __init__(self, family: Family, inputs: Inputs) -> None:
        self.model = model = family.twin(**inputs)
        (observed,) = model.observed_RVs
        value = model.rvs_to_values[observed]
        (data,) = set(ancestors([value])).intersection(model.data_vars)
        self._simulated = data.name
        self._names = [variable.name for variable in model.free_RVs]
        self._inputs = unlabelled(family, inputs, model)
        self._prior = self._prior_sampler(family)
        self._observe = random_function(model.free_RVs, [observed])
        terms = pm.logp(observed, value, warn_rvs=False)
        self._log_likelihood = batched_function(model.free_RVs, [terms], [data])

    def simulate(self, rng: np.random.Generator) -> tuple[dict[str, Array], dict[str, Any]]:
        """True values, and the family's arguments with data drawn under them."""
        truth = self._prior(rng)
        (data,) = self._observe(rng, *truth)
        return dict(zip(self._names, truth, strict=True)), {**self._inputs, self._simulated: data}

    def log_likelihood(self, points: Mapping[str, Array], inputs: Inputs) -> Array:
        (terms,) = self._log_likelihood(*(points[name] for name in self._names), inputs[self._simulated])
        return terms.reshape(len(terms), -1).sum(axis=1)

    def _prior_sampler(self, family: Family) -> Any:
        """The twin's own prior or, where PyMC cannot draw from it, the closed form given no data."""
        if not self.model.potentials:
            draw = random_function([], self.model.free_RVs)
            try:
                draw(np.random.default_rng(0))
                return draw
            except NotImplementedError:
                pass
        empty = {name: np.asarray(self._inputs[name])[:0] for name in data_arguments(family)}
        try:
            chain = family.closed_form(**{**self._inputs, **empty}).full_chain
        except ValueError as error:
            raise ValueError(
                f"calibration draws from the prior, so it needs a proper one. Without data, {error}"
            ) from None
        return lambda rng: [values[0] for values in map(chain.sample(1, rng).__getitem__, self._names)]


def unlabelled(family: Family, inputs: Inputs, model: Any) -> dict[str, Any]:
    """Arguments that hold for simulated data, which has no labels and may miss a category."""
    plain = dict(inputs)
    for found in model.data_vars:
        held, given = found.get_value(), inputs.get(found.name)
        if found.name in data_arguments(family):
            plain[found.name] = held
        elif given is not None and held.ndim == 1:
            # The prior is not read back from the twin, or a slip there would reach the closed form.
            values = list(given.values()) if isinstance(given, Mapping) else given
            plain[found.name] = np.broadcast_to(values, held.shape)
    return plain
