"""Deterministics that are affine in the Gaussian part, such as the effects of a non-centred hierarchy."""

from typing import Any

import numpy as np
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor.random.type import RandomGeneratorType

from conjucheck.elimination.affine import Affine
from conjucheck.elimination.degrees import degree_of
from conjucheck.elimination.layers import Layers
from conjucheck.elimination.terms import Batch, Terms
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_analytic.distributions.continuous import Normal
from conjucheck_analytic.numerics.linear_algebra import substituted

_MOST_SLOPES = 4e6


def affine_deterministics(layers: Layers) -> dict[str, tuple[tuple[int, ...], Affine]]:
    """Each one's shape and map."""
    graphs, gaussian, found = layers.graphs, layers.gaussian, {}
    written = graphs.joint.model.deterministics
    if gaussian is None:
        return {}
    own = [graphs.values[name] for name in gaussian.layout.shapes]
    for name, graph in zip((each.name for each in written), graphs.in_values(written), strict=True):
        if degree_of([graph], own) != 1 or not _is_fixed(graph):
            continue
        terms = Terms([graph], graphs.values)
        shape = terms.each(graphs.reference)[0].shape[2:]
        is_small = np.prod(shape) * gaussian.layout.size <= _MOST_SLOPES
        if is_small and set(terms.names) <= {*layers.outer, *gaussian.layout.shapes}:
            found[name] = shape, Affine(terms, gaussian.layout, graphs.references)
    return found


def _is_fixed(graph: Any) -> bool:
    return not any(isinstance(used.type, RandomGeneratorType) for used in graph_inputs([graph]))


def normal_given(layers: Layers, affine: Affine, shape: tuple[int, ...], given: Points) -> Normal:
    gaussian = layers.gaussian
    assert gaussian is not None

    def moments(batch: Batch) -> Points:
        solved, (offsets, slopes) = gaussian.solve(batch), affine.dense(batch)
        whitened = substituted(solved.root.mT, slopes.mT, lower=True)
        return {
            "mean": offsets + (slopes @ solved.mean[..., None])[..., 0],
            "sd": np.linalg.norm(whitened, axis=1),
        }

    found = layers.in_chunks(moments, given, affine.rows * gaussian.layout.size)
    # An entry that an indicator switches off is a point mass.
    return Normal(found["mean"].reshape(-1, *shape), np.maximum(found["sd"], 1e-150).reshape(-1, *shape))
