"""One variable's prior given its parents, with both in unconstrained space."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.transforms import _default_transform
from pytensor.graph.traversal import ancestors

from conjucheck.factor_graph.batching import Batched
from conjucheck.factor_graph.parametrisation import Parametrisation
from conjucheck_arguments import Array

CubeMap = Callable[[Array, Sequence[Array]], Array]
"""Takes points (n, size) of the unit cube, and n values or one of each parent, to positions (n, size)."""


class ConditionalPrior:
    def __init__(self, space: Parametrisation, index: int, term: Any) -> None:
        self.space, self.term = space, term
        self.rv = rv = space.model.free_RVs[index]
        self.name, self.value, self.shape = rv.name, space.values[index], space.shapes[index]
        self.block, self.size = space.blocks[rv.name], int(np.prod(self.shape))
        self.transform = space.model.rvs_to_transforms[rv]
        (self.distribution,) = space.in_values([rv.owner.clone().outputs[rv.index]])
        """The variable itself, with its parents' `values` in its parameters."""
        self.has_default_transform = self.transform in (None, _default_transform(rv.owner.op, rv))
        self.op = self.distribution.owner.op
        used = set(ancestors([term, *space.in_values([rv])]))
        self._parents = [i for i in range(index) if space.values[i] in used]
        self.parents = [space.values[i] for i in self._parents]
        self.has_parents = bool(self._parents)

    @cached_property
    def is_entrywise(self) -> bool:
        """Whether the entries are independent, also in unconstrained space."""
        return self.term.ndim == self.value.ndim == self.rv.ndim

    @property
    def parameters(self) -> list[Any]:
        return list(self.op.dist_params(self.distribution.owner))

    def parents_at(self, x: Array) -> list[Array]:
        values = self.space.split(x) if self._parents else []
        return [values[i] for i in self._parents]

    def function(self, graphs: Sequence[Any], *inputs: Any) -> Batched:
        """A function of `inputs`, and then of the parents."""
        return Batched([*inputs, *self.parents], graphs)

    def on_rows(self, graph: Any, source: Any) -> CubeMap:
        """A graph of `source`, which has the shape of the variable's position, on flattened rows."""
        function = self.function([graph], source)
        return lambda rows, parents: function(rows.reshape(-1, *self.shape), *parents)[0].reshape(
            len(rows), -1
        )

    @cached_property
    def log_density(self) -> CubeMap:
        """Of positions (n, size): a column for each entry if they are independent, and else one."""
        return self.on_rows(self.term if self.is_entrywise else self.term.sum(), self.value)

    def position(self, own: Any) -> Any:
        """The graph that takes a value of the model's own variable into unconstrained space."""
        return self.space.forward(self.rv, own)

    def in_own_space(self, draw: Callable[..., Array], parameters: Sequence[Any]) -> CubeMap:
        """`draw(u, *parameters)` gives values of the model's own variable. All have a leading axis."""
        own = pt.tensor(dtype="float64", shape=self.rv.type.shape)
        evaluate, forward = self.function(parameters), self.function([self.position(own)], own)

        def from_cube(u: Array, parents: Sequence[Array]) -> Array:
            values = draw(u.reshape(-1, *self.shape), *evaluate(*parents))
            return forward(values, *parents)[0].reshape(u.shape)

        return from_cube
