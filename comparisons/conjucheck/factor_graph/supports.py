"""Where each variable may lie, as its transform or its distribution tells."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.transforms import CircularTransform, _default_transform

from conjucheck.factor_graph.incidence import sole_units
from conjucheck.factor_graph.rewrites import has_dims, with_dims
from conjucheck.factor_graph.terms import Batch, Terms
from conjucheck_analytic.distributions.support import Support
from conjucheck_arguments import Array

_FAR = 1e100


def support_of(name: str, joint: Any, references: Batch) -> Support:
    """`references` hold all the model's variables."""
    variable, rv = joint.variables[name], joint.model[name]
    if variable.discrete:
        return Support(variable.shape, True, variable.bounds[0], variable.bounds[1], is_stated=True)
    is_new = rv in joint.model.observed_RVs
    transform = _default_transform(rv.owner.op, rv) if is_new else joint.transforms.get(name)
    if transform is None:
        return Support(variable.shape)
    if isinstance(transform, CircularTransform):
        return Support(variable.shape, low=-np.pi, high=np.pi, is_stated=True)

    shape = np.shape(joint.data[joint.model.observed_RVs.index(rv)]) if is_new else variable.shape
    size, argument = int(np.prod(shape)), pt.tensor(dtype="float64", shape=(None,) * len(shape))

    def function(graph: Any) -> Terms:
        return Terms(joint.in_values([graph]), {**joint.values, "": argument})

    def at(rows: Array) -> Batch:
        return {**references, "": rows.reshape(1, -1, *shape)}

    like_rv = with_dims(argument, rv.dims) if has_dims(rv) else argument
    forward = transform.forward(like_rv, *rv.owner.inputs)
    far = np.outer([-_FAR, _FAR], np.random.default_rng(0).standard_normal(size))
    if function(forward)(at(far)).shape[2] != size:
        return Support(variable.shape, is_stated=True, is_box=False)
    returned = function(transform.backward(forward, *rv.owner.inputs))(at(far))
    if np.allclose(returned, far, rtol=0, atol=1e-4 * _FAR):
        return Support(variable.shape, is_stated=True)
    backward = function(transform.backward(like_rv, *rv.owner.inputs))
    if not np.array_equal(sole_units(backward.incidence([""], at(np.zeros(size)))), np.arange(size)):  # type: ignore[arg-type]
        return Support(variable.shape, is_stated=True, is_box=False)
    ends = np.sort(backward(at(np.outer([-1e300, 1e300], np.ones(size)))), axis=1)
    moves = np.any(ends != ends[0], axis=0)
    low, high = np.where(moves | (np.abs(ends[0]) > _FAR), [[-np.inf], [np.inf]], ends[0]).reshape(2, *shape)
    if is_new:
        low, high = low.min(), high.max()
    return Support(variable.shape, False, low, high, is_stated=not moves.any(), moves=bool(moves.any()))
