"""A PyMC model with its exact answer. Nothing heavy is imported until it is used."""

import inspect
from typing import TYPE_CHECKING, Any

import cloudpickle
import numpy as np

from conjucheck.catalogue.records import Example, Family
from conjucheck.catalogue.signatures import data_arguments

if TYPE_CHECKING:
    import pymc as pm

    from conjucheck.nuts.target import Target
    from conjucheck_analytic.solution.solution import Solution


class Problem:
    """A family with its data and prior."""

    def __init__(self, family: Family, example: Example) -> None:
        self.name, self.about, self.source = example.name, example.about, example.source
        self.tags, self.family = example.tags, family.name
        self._family, self._example = family, example
        self._target_accept, self._condense = family.target_accept, family.condense

    @property
    def inputs(self) -> dict[str, Any]:
        """The arguments of the family's two functions, by name."""
        return self._example.inputs

    def exact(self) -> "Solution":
        return self._family.closed_form(**self.inputs)

    def model(self) -> "pm.Model":
        return self._family.twin(**self.inputs)

    def target(self) -> "Target":
        """What a sampler is handed."""
        from conjucheck.nuts.target import Target

        return Target(self.model(), self.name, self._condense)

    def _new_inputs(self) -> dict[str, Any]:
        """Where the predictive is checked."""
        return self._family.new_inputs(self._family.bind(**self.inputs))

    def _statement(self) -> str:
        """The `~` lines of the closed form's docstring, and the values in them."""
        from conjucheck_analytic.numerics.text import numbers

        paragraphs = (inspect.getdoc(self._family.closed_form) or "").split("\n\n")
        given = ", ".join(
            f"{name}={numbers(value)}"
            for name, value in self._family.bind(**self.inputs).items()
            if name not in data_arguments(self._family) and np.asarray(value).dtype.kind in "iufU"
        )
        return "\n\n".join([*paragraphs[1:2], f"With {given}, the posterior is"])

    def __repr__(self) -> str:
        return f"<Problem {self.name}: {self.about}>"

    # Models, claims and the catalogue's entries hold functions that have no importable name.
    def __getstate__(self) -> bytes:
        return cloudpickle.dumps(self.__dict__)

    def __setstate__(self, state: bytes) -> None:
        self.__dict__ = cloudpickle.loads(state)


def with_inputs(family: Family, inputs: dict[str, Any]) -> Problem:
    """The problem that a user's own data and prior make of a family."""
    return Problem(family, Example(family.name, family.about, "", inputs.copy, tags=()))
