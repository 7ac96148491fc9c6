"""A model's density with some of its variables, or some of their entries, integrated out."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace

from conjucheck.elimination.layers import Layers
from conjucheck.elimination.model_graphs import ModelGraphs
from conjucheck.elimination.splits import Splitter
from conjucheck.elimination.summation import summed_out
from conjucheck.elimination.terms import names_in
from conjucheck.factor_graph.density import Density, batched, only
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_arguments import Array

Masks = Mapping[str, np.ndarray]
_PLAIN_COST = 2e4
"""The arithmetic of one plain evaluation of a small model."""


def integrated_out(whole: Density, masks: Masks, rng: np.random.Generator) -> Density:
    """`masks` pick the entries. A variable that has others too stays, and the density ignores those picked.

    Discrete entries that have no closed form are summed over. A ValueError says what else has none.
    """
    continuous = {name: mask for name, mask in masks.items() if not whole.variables[name].discrete}
    # Only the sum takes part of a discrete array.
    is_tried_whole = len(continuous) < len(masks) and all(
        masks[name].all() for name in masks.keys() - continuous
    )
    if is_tried_whole and (layers := _Parted(whole, masks, rng).closed_form()):
        return _density(whole, layers)
    density = whole
    if continuous:
        graphs = _Parted(whole, continuous, rng)
        if not (layers := graphs.closed_form()):
            raise graphs.refusal()
        density = _density(whole, layers)
    discrete = {name: mask for name, mask in masks.items() if name not in continuous}
    return summed_out(density, discrete, whole, rng) if discrete else density


class _Parted(ModelGraphs):
    """The entries that a mask picks from an array are a variable of their own."""

    def __init__(self, whole: Density, masks: Masks, rng: np.random.Generator) -> None:
        super().__init__(whole, None, rng)
        self._inner = [name if mask.all() else self._split(name, mask) for name, mask in masks.items()]

    def _split(self, name: str, mask: np.ndarray) -> str:
        support, label = self.supports[name], f"part of {name}"
        picked = mask if support.is_box else mask.all(axis=-1)
        if not support.is_box and (mask.ndim < 2 or np.any(picked != mask.any(axis=-1))):
            raise ValueError(f"{label} cannot be integrated out, as its entries constrain each other")
        index, array = np.nonzero(picked), self.values[name].type()
        low, high = (np.broadcast_to(end, mask.shape)[index] for end in (support.low, support.high))
        part = pt.TensorType(array.dtype, low.shape)(label)
        replacement = {self.values[name]: pt.set_subtensor(array[index], part)}
        self.terms = dict(zip(self.terms, graph_replace(list(self.terms.values()), replacement), strict=True))
        self.values |= {name: array, label: part}
        self.supports[label] = replace(support, shape=low.shape, low=low, high=high)
        for points in (self.references, self.reference):
            points[label] = points[name][:, :, *index]
        self._names = {key: set(names_in([term], self.values)) for key, term in self.terms.items()}
        return label

    def closed_form(self, inner: Sequence[str] | None = None) -> Layers | None:
        return Splitter(
            self, [name for name in self.values if name not in (inner or self._inner)]
        ).closed_form()

    def refusal(self) -> ValueError:
        for name in self._inner:
            if len(self._inner) == 1 or not self.closed_form([name]):
                others = [each for each in self.values if each != name and not each.startswith("part of ")]
                return ValueError(
                    f"{name} cannot be integrated out: no closed form was found for it given "
                    f"{', '.join(others)}, as its density is then neither Gaussian nor of a conjugate family"
                )
        return ValueError(
            f"{', '.join(self._inner)} cannot be integrated out together: each has a closed form given the "
            "others, but no closed form was found for them all"
        )


def _density(whole: Density, layers: Layers) -> Density:
    """p(data, outer) = p(data, outer, inner) / p(inner | data, outer)."""

    def at_each(points: Points) -> tuple[Array, Array]:
        found = layers.at(only(points, layers.outer))
        return found["log_density"], np.where(np.isfinite(found["log_density"]), found["size"], 0)

    density = whole.over(layers.outer, batched(at_each))
    return replace(density, cost=max(layers.cost / _PLAIN_COST, 1), rounded_constants=0)
