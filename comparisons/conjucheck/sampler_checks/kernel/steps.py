"""Running a user's step, with checks of each state that it returns."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from conjucheck.sampler_checks.judge.scores import UnusableDraws
from conjucheck.sampler_checks.kernel.starts import Starts
from conjucheck.user_code import Raised, call
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_arguments import Array

Step = Callable[[Any, np.random.Generator], Any]

_SINGLE_PRECISION = 1e-6
"""Data that went through float32 change by less than this share."""


@dataclass(frozen=True)
class Experiment:
    """A step, and the chains that it is to move."""

    step: Step
    starts: Starts
    chains: int
    group: int
    seed: np.random.SeedSequence

    def run(self, kept: Collection[int]) -> dict[int, Points]:
        """The state at the start and after each of the `kept` steps. Each run is independent."""
        ours, theirs = map(np.random.default_rng, self.seed.spawn(2))
        state = self.starts.draw(self.chains, ours)
        states = {0: state}
        for number in range(1, max(kept) + 1):
            try:
                state = self._moved(state, theirs)
                if number in kept:  # The density may cost far more than the step.
                    self.starts.require_support(state)
                    states[number] = state
            except UnusableDraws as error:
                variable, kind = error.finding.variable, error.finding.kind
                raise UnusableDraws(f"in step {number}, {error}", variable, kind) from error.__cause__
        return states

    def _moved(self, state: Points, rng: np.random.Generator) -> Points:
        starts, given = self.starts, {name: values.copy() for name, values in state.items()}
        try:
            returned = call("the kernel", self.step, *(given.values() if starts.is_array else [given]), rng)
        except Raised as error:
            raise UnusableDraws(f"{error}. It was given {self._described(state)}") from error
        if returned is None and not all(np.array_equal(given.get(name, ()), state[name]) for name in state):
            returned = given  # It worked in place.
        elif starts.is_array:
            returned = dict.fromkeys(state, returned)
        if not isinstance(returned, Mapping):
            raise UnusableDraws(
                f"the kernel returned {type(returned).__name__}, but must return the new state: "
                f"{self._described(state)}"
            )
        _require_names(returned, [name for name in state if name not in starts.observed], starts.observed)
        moved = dict(state)
        for name in returned:
            values = _checked(name, returned[name], state[name].shape)
            if name in starts.observed:
                _require_same_data(name, values, state[name])
            elif name in starts.discrete:
                _refuse(
                    name, values, (values % 1 != 0) | (np.abs(values) > 2**62), "support", "no whole number"
                )
                moved[name] = values.astype(np.int64)
            else:
                moved[name] = values
        return moved

    def _described(self, state: Points) -> str:
        if self.starts.is_array:
            return f"an array of shape {next(iter(state.values())).shape}, with a row for each chain"
        shapes = ", ".join(f"{name} of shape {values.shape}" for name, values in state.items())
        return f"a dict of {shapes}, where the first axis is the chain"


def _require_names(returned: Collection[Any], free: list[str], observed: Collection[str]) -> None:
    missing = [name for name in free if name not in returned]
    unknown = [str(name) for name in returned if name not in free and name not in observed]
    faults = [
        f"{what} {', '.join(names)}" for what, names in [("no", missing), ("the unknown", unknown)] if names
    ]
    if faults:
        raise UnusableDraws(
            f"the kernel returned {' and '.join(faults)}; the variables are {', '.join(free)}"
        )


def _checked(name: str, returned: Any, shape: tuple[int, ...]) -> Array:
    """A copy, as a step may write into the same buffer each time."""
    try:
        values = np.asarray(returned)
    except (TypeError, ValueError):
        values = np.array(None)
    if values.dtype.kind not in "biuf":
        found = f"an array of {values.dtype}" if values.ndim else type(returned).__name__
        raise UnusableDraws(
            f"the kernel returned {found} for {name}, which must be real numbers of shape {shape}", name
        )
    if values.shape != shape:
        raise UnusableDraws(
            f"the kernel returned {name} with shape {values.shape}, but it must keep shape {shape}", name
        )
    _refuse(name, values, ~np.isfinite(values), "undefined", "NaN or infinite")
    return values.astype(np.float64)


def _require_same_data(name: str, values: Array, data: Array) -> None:
    changed = np.abs(values - data) > _SINGLE_PRECISION * np.abs(data) + 1e-37
    if count := np.count_nonzero(changed.reshape(len(data), -1).any(axis=1)):
        raise UnusableDraws(
            f"the kernel changed the observed {name} in {count:,} of {len(data):,} chains. "
            "Data stay fixed: return them as they came, or leave them out",
            name,
        )


def _refuse(name: str, values: Array, bad: np.ndarray, kind: str, what: str) -> None:
    chains = bad.reshape(len(bad), -1).any(axis=1)
    if count := np.count_nonzero(chains):
        raise UnusableDraws(
            f"{name} became {what} in {count:,} of {len(bad):,} chains; "
            f"the first is {values[bad][0]:.6g}, in chain {chains.argmax()}",
            name,
            kind,
        )
