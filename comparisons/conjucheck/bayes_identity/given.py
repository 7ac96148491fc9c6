"""States at which a user wants a Gibbs step tried."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import conjucheck_arguments as check
from conjucheck.bayes_identity.possible import made_possible
from conjucheck.bayes_identity.statement import Names, Statement
from conjucheck.factor_graph.density import Point, count_of, repeat, take
from conjucheck_analytic.distributions.bayes_net import Points


class GivenState:
    """It may name anything that a claim may, and leave out the rest."""

    def __init__(self, names: Names, state: Any, subject: str) -> None:
        if not isinstance(state, Mapping) or not state or not all(isinstance(text, str) for text in state):
            raise ValueError(f'{subject} must be a dict of values by name, such as {{"mu": 1.0}}')
        keys = {text: names.key(text, subject) for text in state}
        # A sampler's state often holds a variable along with its Deterministics.
        keys = {
            text: key
            for text, key in keys.items()
            if key.name not in names.deterministics or not state.keys() >= {*names.parents(key.name)}
        }
        self._statement, self._subject, self._values = Statement(names, keys), subject, {}
        for text, variable in self._statement.over(names.density).variables.items():
            if text in keys:
                label = f"{text} in {subject}"
                value = check.as_floats(label, state[text])
                if variable.discrete:
                    check.require(label, value, value == np.round(value), "a whole number")
                if value.shape not in ((), variable.shape):
                    raise ValueError(
                        f"{label} must have shape {variable.shape}, but it has shape {value.shape}"
                    )
                self._values[text] = np.broadcast_to(value, variable.shape)

    def filled(self, points: Points) -> Points:
        """These points of the model's variables, with the state's values put in."""
        stated = self._statement.stated(points) | repeat(self._values, count_of(points))
        own, log_jacobian = self._statement.in_model(stated)
        if not np.isfinite(log_jacobian).any():
            raise self._impossible()
        return own

    def possible(self, points: Points, redrawn: Callable[[Point], Points]) -> Points:
        found = made_possible(self._statement.names.density, self.filled(points), redrawn)
        if not count_of(found):
            raise self._impossible()
        return take(found, slice(1))

    def _impossible(self) -> ValueError:
        return ValueError(
            f"{self._subject} is impossible: the model has no density at its {', '.join(self._values)}, "
            "with any values of the rest that were tried"
        )


def given_states(names: Names, given: Any) -> list[GivenState]:
    states = [] if given is None else [given] if isinstance(given, Mapping) else given
    if not isinstance(states, Sequence) or isinstance(states, str):
        raise ValueError(f"given must be a list of dicts of values, but it is of type {type(given).__name__}")
    return [GivenState(names, state, f"given[{i}]") for i, state in enumerate(states)]
