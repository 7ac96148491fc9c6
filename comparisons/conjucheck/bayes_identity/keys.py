"""What a key of a claim names: a variable or a Deterministic, or one entry or row of either."""

import re
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from conjucheck.bayes_identity.matching import require_known
from conjucheck.factor_graph.coords import labels_of
from conjucheck.factor_graph.density import Density
from conjucheck.factor_graph.deterministics import Deterministic, inverse_of
from conjucheck_analytic.distributions.base import axes_of
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_arguments.entries import index_of


@dataclass(frozen=True)
class Key:
    name: str
    index: tuple[int, ...] = ()


class Names:
    """The variables and the Deterministics of a model, whose density is `whole`."""

    def __init__(self, whole: Density) -> None:
        self.whole, self._model = whole, whole.joint.model
        self.deterministics = {each.name for each in self._model.deterministics}
        self.function = cache(lambda name: Deterministic(name, whole.joint))
        self.inverse = cache(lambda name: inverse_of(self.function(name), whole))

    @cached_property
    def start(self) -> Points:
        return self.whole.initial(np.random.default_rng(0))

    def values(self, name: str, points: Points) -> np.ndarray:
        return self.function(name)(points) if name in self.deterministics else points[name]

    def shape(self, name: str) -> tuple[int, ...]:
        return (
            self.whole.variables[name].shape
            if name in self.whole.variables
            else self.values(name, self.start).shape[1:]
        )

    def parents(self, name: str) -> list[str]:
        """The variables that it is made of."""
        return list(self.function(name).inputs) if name in self.deterministics else [name]

    def source(self, name: str) -> str:
        """The variable itself, or the one that a Deterministic stands for."""
        return self.inverse(name).source if name in self.deterministics else name

    def key(self, text: str, subject: str = "the claim") -> Key:
        """`subject` is what holds the text, for an error to name."""
        if text in self._model.named_vars or not (found := re.fullmatch(r"(.+?)\s*\[.*\]", text)):
            name, index = text, None
        else:
            # A variable's own name may hold brackets.
            arrays = (each for each in self._model.named_vars if text.startswith(f"{each}["))
            name = max(arrays, key=len, default=found[1])
            index = text[len(name) :].strip()[1:-1]
        if name not in self.deterministics:
            require_known([name], self._model, subject)
        if index is None:
            return Key(name)
        shape = self.shape(name)
        try:
            return Key(name, index_of(index, axes_of(labels_of(self._model, name), len(shape)), shape))
        except ValueError as error:
            raise ValueError(f"{subject} names {text}, but {name} has shape {shape}; {error}") from None

    def is_tied(self, key: Key) -> bool:
        """Whether the other entries determine this one, as they do on a simplex."""
        space, name = self.whole.joint.space, self.source(key.name)
        free = dict(zip(space.blocks, space.shapes, strict=True))[name]
        return free[: len(key.index)] != self.whole.variables[name].shape[: len(key.index)]
