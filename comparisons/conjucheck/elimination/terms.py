"""Parts of a model's log density, entry by entry, for batches of points."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from pytensor.graph.traversal import ancestors

from conjucheck.factor_graph.broadcasting import Broadcast, joined
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_arguments import Array

Batch = Mapping[str, Array]
"""Values with two axes in front that broadcast: outer points, and probes."""
EPS = float(np.finfo(float).eps)
CHUNK = 2**18
"""Floats in one array: enough to hide the cost of Python, and few enough for the processor's cache."""


class Terms:
    """Graphs of the model's variables, which `values` stand for."""

    def __init__(self, graphs: Sequence[Any], values: Mapping[str, Any]) -> None:
        self.graphs, self.names = graphs, names_in(graphs, values)
        self.function = Broadcast([values[name] for name in self.names], graphs)
        self._per_probe = CHUNK
        self.entries = 0
        """Of all the graphs, in the latest call."""

    def each(self, batch: Batch) -> list[Array]:
        """Every graph's value, with both axes in front."""
        results = self.function(*(batch[name] for name in self.names))
        return [
            result if np.ndim(result) > graph.ndim else np.asarray(result)[None, None]
            for result, graph in zip(results, self.graphs, strict=True)
        ]

    def __call__(self, batch: Batch) -> Array:
        """Shape (points, probes, entries of all the graphs). Either of the first two may be 1."""
        parts = [part.reshape(*part.shape[:2], -1) for part in self.each(batch)] or [np.zeros((1, 1, 0))]
        self.entries = sum(part.shape[2] for part in parts)
        return joined(parts)

    def in_chunks(self, batch: Batch) -> list[Array]:
        """Every graph's value at points with one probe each, as many at a time as fit in memory."""
        n, parts = length_of(batch), []
        self.each(rows_of(batch, slice(1)))
        for rows in np.array_split(np.arange(n), min(n, 1 + n * self.function.width // (4 * CHUNK))):
            parts.append(
                [np.broadcast_to(x[:, 0], (len(rows), *x.shape[2:])) for x in self.each(rows_of(batch, rows))]
            )
        return [np.concatenate(each) for each in zip(*parts, strict=True)]

    def probed(self, batch: Batch, probes: Callable[[slice], Batch], count: int) -> Iterator[Array]:
        """The terms at `count` probes, as many at a time as fit in memory."""
        start, points = 0, length_of(batch)
        while start < count:
            step = min(max(8 * CHUNK // (points * self._per_probe), 1), count - start)
            part = self({**batch, **probes(slice(start, start + step))})
            yield np.broadcast_to(part, (len(part), step, part.shape[2]))
            start += step
            self._per_probe = max(self.function.width // step, part.shape[2], 1)


def names_in(graphs: Sequence[Any], values: Mapping[str, Any]) -> list[str]:
    used = set(ancestors(graphs))
    return [name for name, value in values.items() if value in used]


def as_batch(points: Points) -> dict[str, Array]:
    return {name: np.asarray(values)[:, None] for name, values in points.items()}


def rows_of(batch: Batch, which: Any) -> dict[str, Array]:
    return {name: values if len(values) == 1 else values[which] for name, values in batch.items()}


def length_of(batch: Batch) -> int:
    return max(map(len, batch.values()), default=1)


def owners_of(changed: Callable[[np.ndarray], np.ndarray], count: int) -> np.ndarray | None:
    """For each output, the one input that moves it, or −1 if none does. None if some output has several.

    `changed` takes masks (k, count) of inputs to move, and tells which outputs (k, m) moved. A mask holds
    the inputs whose number has one bit set, or clear, so 2·log₂(count) masks spell out every owner.
    """
    places = 2 ** np.arange(max(count - 1, 1).bit_length())
    masks = np.arange(count) & places[:, None] > 0
    is_set, is_clear = np.split(changed(np.concatenate([masks, ~masks])), 2)
    is_owned = is_set | is_clear
    if np.any(is_set & is_clear) or np.any(is_owned != is_owned[0]):
        return None
    return np.where(is_owned[0], places @ is_set, -1)
