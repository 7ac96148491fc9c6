"""A PyMC model with its exact answer. Nothing heavy is imported until it is used."""

import inspect
import zlib
from collections.abc import Callable, Collection, Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

import cloudpickle
import numpy as np

from conjucheck.catalogue.condense import Rule
from conjucheck.catalogue.examples import Effort, Example
from conjucheck.catalogue.families import Family
from conjucheck.results.result import Verdict, reason_of
from conjucheck_arguments import Array

if TYPE_CHECKING:
    import pymc as pm

    from conjucheck.sampling.target import Target

TOLERANCE = 0.05
"""The error, in posterior sds, that a pass of `run` rules out."""
COMPOUND_TOLERANCE = 0.2
"""The same for PyMC's compound step, whose effective draws take hundreds of times as long as nutpie's."""


class Prediction(NamedTuple):
    """New data drawn from the model, its exact distribution, and where both were taken."""

    draws: Array
    exact: Any
    inputs: Mapping[str, Any]


class Problem:
    """A PyMC model with its exact answer: a Solution or a claim, which `derive` finds if it is left out.

    name    what results call it
    family  the name of its family in the catalogue, or "" if it has none
    about   what the data are
    source  where they were published
    tags    the groups that it belongs to, such as "easy" or "hard"
    """

    about, source, family = "a model of your own", "", ""
    tags: tuple[str, ...] = ()
    _claim: Any = None
    _condense: Rule | None = None
    _target_accept, _effort = 0.8, Effort()

    def __init__(self, model: "pm.Model", exact: Any = None, name: str | None = None) -> None:
        from conjucheck.claims import as_net
        from conjucheck.factor_graph.model import checked_model

        checked_model(model)
        if exact is not None:
            as_net(exact)
        if name is not None and not (isinstance(name, str) and name):
            raise ValueError(f"name must be a word, but it is {name!r}")
        self.name: str = name or model.name or "model"
        self._model, self._claim = model, exact
        self._derived: dict[Any, Any] = {}

    @property
    def inputs(self) -> dict[str, Any]:
        """The arguments of the family's two functions, by name. A model of your own has none."""
        return {}

    def model(self) -> "pm.Model":
        """The PyMC model."""
        return self._model

    def exact(self) -> Any:
        """The exact posterior: a Solution, or the claim that was given."""
        from conjucheck.elimination.derive import derive

        if self._claim is not None:
            return self._claim
        # `pm.set_data` changes a model in place, and the answer must follow it.
        data = (zlib.crc32(np.asarray(each.get_value()).tobytes()) for each in self._model.data_vars)
        state = (*self._model.named_vars, *data)
        if state not in self._derived:
            self._derived = {state: derive(self._model)}
        return self._derived[state]

    def target(self) -> "Target":
        """What a sampler is handed. A model with a discrete variable has none."""
        from conjucheck.sampling.target import Target

        return Target(self.model(), self.name, self._condense, self)

    def _doubt(self) -> str:
        """Why the exact answer cannot judge anything else, if it is a user's claim and is wrong."""
        if self._claim is None:
            return ""
        from conjucheck.bayes_identity.statement import names_in, require_known
        from conjucheck.bayes_identity.verification import verify

        # Draws are of whole variables, so an entry or a Deterministic will not do as a key.
        require_known(names_in(self._claim), self._model)
        verified = verify(self._model, self._claim)
        if verified.verdict != Verdict.FAIL:
            return ""
        return (
            f"the exact answer given is not the model's posterior, so it cannot judge: {reason_of(verified)}"
        )

    def _prediction(
        self, model: Any, exact: Any, points: Mapping[str, Array], rng: np.random.Generator
    ) -> Prediction | None:
        """A new observation for each of the `points`, where a derived answer has a scalar predictive."""
        from conjucheck.factor_graph.simulation import predictive_draws

        if self._claim is not None:
            return None
        for observed in model.observed_RVs:
            try:
                predictive = exact.predictive(name=observed.name)
            except ValueError:
                continue  # as in a regression, whose rows are not alike
            if hasattr(predictive, "cdf"):
                return Prediction(predictive_draws(model, points, {}, rng, observed.name), predictive, {})
        return None

    def _notation(self, *, with_update: bool = False) -> str:
        """The model in `~` notation. A family can add a line for its update."""
        return self._model.str_repr()

    def __repr__(self) -> str:
        return f"<Problem {self.name}: {self.about}>"

    # Models, claims and the catalogue's entries hold functions that have no importable name.
    def __getstate__(self) -> bytes:
        return cloudpickle.dumps(self.__dict__)

    def __setstate__(self, state: bytes) -> None:
        self.__dict__ = cloudpickle.loads(state)


class BuiltInProblem(Problem):
    """An example's data and prior. Its model is built afresh whenever it is asked for."""

    def __init__(self, example: Example) -> None:
        self.name, self.about, self.source = example.name, example.about, example.source
        self.tags, self.family = example.tags, example.family
        self._example, self._effort = example, example.effort
        self._target_accept = example.effort.target_accept or self._target_accept

    @property
    def inputs(self) -> dict[str, Any]:
        return self._example.inputs


class StandaloneProblem(BuiltInProblem):
    """A model of no family. Its answer is found once: by `derive`, unless one was written by hand."""

    _solution: Any = None

    @property
    def _twin(self) -> Callable[..., "pm.Model"]:
        return getattr(import_module("conjucheck_models.standalone"), self.name)

    def model(self) -> "pm.Model":
        return self._twin(**self.inputs)

    def exact(self) -> Any:
        from conjucheck.elimination.derive import derive
        from conjucheck_analytic.closed_forms import standalone

        if self._solution is None:
            by_hand = getattr(standalone, self.name, None)
            self._solution = by_hand(**self.inputs) if by_hand else derive(self.model())
        return self._solution

    def _notation(self, *, with_update: bool = False) -> str:
        return _from_docstring(self._twin, {name: x for name, x in self.inputs.items() if np.ndim(x) == 0})


class FamilyProblem(BuiltInProblem):
    """A family's twin and closed form."""

    def __init__(self, family: Family, example: Example) -> None:
        self._family, self._condense, self._target_accept = family, family.condense, family.target_accept
        super().__init__(example)

    def model(self) -> "pm.Model":
        twin = self._family.twin(**self.inputs)
        return self._example.reparametrise(twin) if self._example.reparametrise else twin

    def exact(self) -> Any:
        return self._family.closed_form(**self.inputs)

    def _prediction(
        self, model: Any, exact: Any, points: Mapping[str, Array], rng: np.random.Generator
    ) -> Prediction:
        from conjucheck.factor_graph.simulation import predictive_draws

        family, inputs = self._family, self._family.bind(**self.inputs)
        new = family.new_inputs(inputs)
        if family.draw_new:
            return Prediction(family.draw_new(points, {**inputs, **new}, rng), exact.predictive(**new), new)
        return Prediction(predictive_draws(model, points, new, rng), exact.predictive(**new), new)

    def _notation(self, *, with_update: bool = False) -> str:
        family, inputs = self._family, self._family.bind(**self.inputs)
        prior = {name: value for name, value in inputs.items() if name not in family.data_arguments}
        return _from_docstring(family.closed_form if with_update else family.twin, prior)


def _from_docstring(function: Callable, settings: Mapping[str, Any]) -> str:
    """The `~` lines, which are its second paragraph, and the values in them."""
    from conjucheck_analytic.numerics.text import numbers

    given = ", ".join(
        f"{name}={numbers(value)}"
        for name, value in settings.items()
        if np.asarray(value).dtype.kind in "iufU"
    )
    return "\n\n".join((inspect.getdoc(function) or "").split("\n\n")[1:2] + [f"with {given}"] * bool(given))


def with_inputs(family: Family, inputs: dict[str, Any]) -> FamilyProblem:
    """The problem that a user's own data and prior make of a family."""
    return FamilyProblem(family, Example(family.name, family.name, family.about, inputs.copy))


def own_problem(model: Any, data: Sequence[Any] = (), inputs: Collection[str] = ()) -> Problem:
    """A Problem or a model, given where a family's name and its arguments could stand."""
    problem = model if isinstance(model, Problem) else Problem(model)
    if data or inputs:
        raise ValueError(
            f"a model holds its own data and prior, so it takes no {', '.join(inputs) or 'data'}"
        )
    return problem
