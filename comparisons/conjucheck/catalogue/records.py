"""What the catalogue knows of a family and of its examples. Nothing heavy is imported until it is used."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

if TYPE_CHECKING:
    import pymc as pm

    from conjucheck_analytic.solution.solution import Solution

TOLERANCE = 0.05
"""The error, in posterior sds, that a pass of `run` rules out."""
COMPOUND_TOLERANCE = 0.2
"""The same for PyMC's compound step, whose effective draws take hundreds of times as long as nutpie's."""

Inputs = Mapping[str, Any]
"""A family's arguments by name: its data, its known constants and its prior."""
Columns = Literal[
    "numbers", "binary", "categories", "counts", "table", "design", "inputs", "groups", "series"
]


def nothing(inputs: Inputs) -> dict[str, Any]:
    return {}


def first_rows(inputs: Inputs) -> dict[str, Any]:
    X = np.asarray(inputs["X"], dtype=float)
    X = X[:, None] if X.ndim == 1 else X
    return {"X": X[:3] if len(X) else np.ones((1, X.shape[1]))}


@dataclass(frozen=True)
class Effort:
    """What sampling a problem is known to take. A wrong figure costs time, and cannot bias a verdict."""

    cost: float = 1.0
    """Its time as a multiple of a scalar problem's. `run` starts the longest first."""
    autocorrelation_time: float | None = None
    """Draws for each effective one, where that is not the usual number."""
    target_accept: float | None = None
    """Where NUTS diverges at the family's rate, or takes more steps than it needs."""


@dataclass(frozen=True)
class Example:
    """A family's built-in data and prior, with their credit."""

    name: str
    about: str
    source: str
    load: Callable[[], dict[str, Any]]
    tags: tuple[str, ...] = ("easy",)
    reparametrise: Callable[["pm.Model"], "pm.Model"] | None = None
    """Changes the coordinates in which the twin is sampled."""
    effort: Effort = Effort()

    @property
    def inputs(self) -> dict[str, Any]:
        return self.load()


@dataclass(frozen=True)
class Family:
    """A closed form and a twin of the same name, and what the commands need to know of them."""

    name: str
    about: str
    problems: tuple[Example, ...]
    weak_prior: Callable[[Inputs], dict[str, Any]] = nothing
    """The prior that `fit` falls back on, given the data and the known constants."""
    new_inputs: Callable[[Inputs], dict[str, Any]] = nothing
    """The arguments of `Solution.predictive` at which the predictive is checked and shown."""
    draw_new: Callable[[Mapping[str, Any], Inputs, np.random.Generator], Any] | None = None
    """For each posterior draw, an observation of a group or a time that the twin does not hold."""
    strength: Mapping[str, float] = field(default_factory=dict)
    """The power of the prior's strength that each of its arguments is proportional to."""
    columns: Columns = "numbers"
    """What the columns of a data file hold. A "design" gets an intercept, and "inputs" do not."""
    target_accept: float = 0.8
    condense: Callable[..., Any] | None = None
    """A rule that puts a few weighted observations in place of many, which only speeds up sampling."""

    @property
    def closed_form(self) -> Callable[..., "Solution"]:
        return getattr(import_module("conjucheck_analytic"), self.name)

    @property
    def twin(self) -> Callable[..., "pm.Model"]:
        return getattr(import_module("conjucheck_models"), self.name)

    def bind(self, *data: Any, **inputs: Any) -> dict[str, Any]:
        """All arguments by name, defaults included."""
        signature = inspect.signature(self.closed_form)
        try:
            bound = signature.bind(*data, **inputs)
        except TypeError as error:
            raise ValueError(f"{self.name} takes {', '.join(signature.parameters)}: {error}") from None
        bound.apply_defaults()
        return dict(bound.arguments)

    def scaled_prior(self, inputs: Inputs, factor: float) -> dict[str, Any]:
        """The same inputs, with a prior that is `factor` times as strong."""
        return {
            **inputs,
            **{name: _times(inputs[name], factor**power) for name, power in self.strength.items()},
        }


def _times(value: Any, factor: float) -> Any:
    if isinstance(value, Mapping):
        return {label: number * factor for label, number in value.items()}
    return np.multiply(value, factor)
