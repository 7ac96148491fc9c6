"""A graph's values, or its random draws, at each of many points."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from pymc.distributions.custom import CustomDistRV
from pymc.distributions.simulator import SimulatorRV
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.traversal import toposort
from pytensor.tensor.random.basic import CategoricalRV, MultinomialRV
from pytensor.tensor.random.op import RandomVariable

from conjucheck.factor_graph.broadcasting import Broadcast
from conjucheck.factor_graph.numpy_backend import is_foreign, is_generator, random_function
from conjucheck.factor_graph.rewrites import placeholder, plain, widened
from conjucheck_analytic.numerics.chunks import CHUNK
from conjucheck_arguments import Array


class Batched:
    """Each argument has a leading axis of n points or of 1, and each output one of n. Data is read once."""

    def __init__(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        values = {one: placeholder(one) for one in inputs}
        self._outputs = plain(outputs, values)
        self._function = Broadcast(list(values.values()), self._outputs)
        self._widths: dict[tuple[Any, ...], int] = {}
        """The numbers that one point takes, for each layout of the arguments. One point alone tells it."""

    def __call__(self, *arguments: Any) -> list[Array]:
        return [np.concatenate(parts) for parts in zip(*self.chunks(*arguments), strict=True)]

    def chunks(self, *arguments: Any) -> Iterator[list[Array]]:
        """The outputs for as many points at a time as keeps memory in bounds."""
        n, start = max(map(len, arguments), default=1), 0
        layout = tuple((len(x) == 1, np.shape(x)[1:]) for x in arguments)
        while start < n:
            stop = min(n, start + 1 + CHUNK // self._widths.get(layout, 2 * CHUNK))
            found = self._function(*(x[0] if len(x) == 1 else x[start:stop, None] for x in arguments))
            self._widths[layout] = self._function.width
            yield [
                _each_point(
                    value[:, 0] if np.ndim(value) > output.ndim else np.asarray(value)[None], stop - start
                )
                for value, output in zip(found, self._outputs, strict=True)
            ]
            start = stop


class RandomDraws:
    """As `Batched`, for a graph that draws random numbers: afresh for each of n points."""

    def __init__(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        values = {one: placeholder(one) for one in inputs}
        known, outputs = list(values.values()), plain(outputs, values)
        self._one = random_function(known, outputs)
        outputs = _inlined(outputs)
        nodes = [node for node in toposort(outputs) if any(map(is_generator, node.inputs))]
        # A loop that draws, as in rejection sampling, runs once for each point.
        self.has_loop = not all(isinstance(node.op, RandomVariable) for node in nodes)
        if not self.has_loop:
            self._stages = []
            for node in nodes:
                size = [node.inputs[1]] if hasattr(node.inputs[1], "ndim") else []
                self._stages.append((node.op, Batched(known, [*node.op.dist_params(node), *size])))
                known = [*known, node.outputs[1]]
            self._outputs = Batched(known, outputs)

    def __call__(self, n: int, rng: np.random.Generator, *arguments: Any) -> list[Array]:
        if self.has_loop:
            each = [self._one(rng, *(x[i % len(x)] for x in arguments)) for i in range(n)]
            return [np.array(values) for values in zip(*each, strict=True)]
        known = list(arguments)
        for op, parameters in self._stages:
            known.append(_drawn(op, parameters(*known), n, rng))
        return [_each_point(value, n) for value in self._outputs(*known)]


def _drawn(op: Any, found: list[Any], n: int, rng: np.random.Generator) -> np.ndarray:
    """`found` holds the parameters, and then the size if one is given."""
    parameters, size = found[: len(op.ndims_params)], found[len(op.ndims_params) :]
    if not _draws_stacks(op):
        each = zip(*(_each_point(x, n) for x in parameters), strict=True) if parameters else [()] * n
        own_size = tuple(size[0][0].tolist()) if size else None
        return np.array([op.rng_fn(rng, *map(np.array, point), own_size) for point in each], op.dtype)
    batches = (x.shape[1 : x.ndim - core] for x, core in zip(parameters, op.ndims_params, strict=True))
    shape = (n, *(size[0][0].tolist() if size else np.broadcast_shapes(*batches)))
    if type(op) is MultinomialRV:  # PyTensor makes this very call, but once a draw
        trials, chances = parameters
        return rng.multinomial(trials, chances, size=shape)
    if type(op) is CategoricalRV:  # and the same search, but once an entry
        return np.sum(
            parameters[0].cumsum(axis=-1) < rng.uniform(size=shape)[..., None], axis=-1, dtype=op.dtype
        )
    return np.asarray(op.rng_fn(rng, *parameters, shape), op.dtype)


def _draws_stacks(op: RandomVariable) -> bool:
    """Whether one call can draw for all points. Any other is called as PyMC calls it, for one at a time.

    A user's `random` may sum over its parameters, and some of PyMC's take only one matrix. Those of the twins
    are written for stacks, and some cost as much for one point as for a thousand.
    """
    if getattr(getattr(op, "_random_fn", None), "__module__", "").startswith("conjucheck_models."):
        return True
    if is_foreign(op) or isinstance(op, CustomDistRV | SimulatorRV):
        return False
    return type(op).__module__.startswith("pytensor.") or not any([op.ndim_supp, *op.ndims_params])


def _each_point(values: Array, n: int) -> Array:
    return values if len(values) == n else np.broadcast_to(values, (n, *values.shape[1:]))


def _inlined(outputs: list[Any]) -> list[Any]:
    """With each composite distribution replaced by the draws that it is made of."""
    for node in toposort(outputs):
        if isinstance(node.op, OpFromGraph) and any(map(is_generator, node.inputs)):
            inner = plain(node.op.inner_outputs, dict(zip(node.op.inner_inputs, node.inputs, strict=True)))
            return _inlined(widened(outputs, dict(zip(node.outputs, inner, strict=True))))
    return outputs
