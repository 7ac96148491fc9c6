"""What a key of a claim names: a variable or a Deterministic, or one entry or row of either."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from conjucheck.pymc_bridge.density import Density
from conjucheck.pymc_bridge.deterministics import Deterministic, inverse_of
from conjucheck.verification.identity.matching import require_known
from conjucheck_analytic.factors.chain import Points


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
        found = None if text in self._model.named_vars else re.fullmatch(r"(.+?)\s*\[(.*)\]", text)
        name = found[1] if found else text
        if name not in self.deterministics:
            require_known([name], self._model, subject)
        if not found:
            return Key(name)
        shape, parts = self.shape(name), [part.strip() for part in re.split(r",|\]\[", found[2])]
        while len(parts) > 1 and parts[-1] == ":":
            parts.pop()
        if len(parts) > len(shape):
            raise ValueError(f"{subject} names {text}, but {name} has shape {shape}")
        dims = [*self._model.named_vars_to_dims.get(name, ()), *[None] * len(shape)]
        index = []
        for part, length, dim in zip(parts, shape, dims, strict=False):
            places = _places(length, self._model.coords.get(dim))
            if (place := places.get(part.strip("'\""))) is None:
                raise ValueError(
                    f"{subject} names {text}, but {name} has shape {shape}; "
                    "an index is one position from 0, or one of the model's labels"
                )
            index.append(place)
        return Key(name, tuple(index))

    def is_tied(self, key: Key) -> bool:
        """Whether the other entries determine this one, as they do on a simplex."""
        space, name = self.whole.joint.space, self.source(key.name)
        free = dict(zip(space.blocks, space.shapes, strict=True))[name]
        return free[: len(key.index)] != self.whole.variables[name].shape[: len(key.index)]


def _places(length: int, labels: tuple[object, ...] | None) -> Mapping[str, int]:
    """A position comes before a label that looks like one, as it does in NumPy."""
    labelled = {str(label): i for i, label in enumerate(labels or ())}
    return labelled | {str(i): i % length for i in range(-length, length)}
