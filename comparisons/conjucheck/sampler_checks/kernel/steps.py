"""Running a user's step, with checks of each state that it returns.

A kernel may carry more than the model's variables, such as a momentum. Its `init` adds that to the starts,
and it is then handed from step to step unread.
"""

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
Carried = dict[str, Any]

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
    init: Step | None = None

    def run(self, kept: Collection[int]) -> dict[int, Points]:
        """The state at the start and after each of the `kept` steps. Each run is independent."""
        ours, theirs = map(np.random.default_rng, self.seed.spawn(2))
        state = self.starts.draw(self.chains, ours)
        states, carried = {0: state}, self._initialised(state, theirs)
        for number in range(1, max(kept) + 1):
            try:
                state, carried = self._moved(state, carried, theirs)
                if number in kept:  # The density may cost far more than the step.
                    self.starts.require_support(state)
                    states[number] = state
            except UnusableDraws as error:
                variable, kind = error.finding.variable, error.finding.kind
                raise UnusableDraws(f"in step {number}, {error}", variable, kind) from error.__cause__
        return states

    def _initialised(self, state: Points, rng: np.random.Generator) -> Carried:
        if self.init is None:
            return {}
        returned = self._called("init", self.init, _copied(state), rng, as_array=self.starts.is_array)
        _require_names("init", returned, self._free(state))
        for name in state.keys() & returned.keys():
            values = _checked("init", name, returned[name], state[name].shape)
            if _changed_chains(values, state[name]):
                raise UnusableDraws(
                    f"init changed {name}. It must return what it is given, and add to it", name
                )
        return {name: value for name, value in returned.items() if name not in state}

    def _moved(self, state: Points, carried: Carried, rng: np.random.Generator) -> tuple[Points, Carried]:
        starts, given = self.starts, _copied(state) | carried
        as_array = starts.is_array and not self.init
        returned = self._called("the kernel", self.step, given, rng, as_array=as_array)
        if returned is None and not all(np.array_equal(given.get(name, ()), state[name]) for name in state):
            returned = given  # It worked in place.
        elif as_array:
            returned = dict.fromkeys(state, returned)
        _require_names("the kernel", returned, [*self._free(state), *carried])
        if not self.init and (unknown := [str(name) for name in returned if name not in state]):
            raise UnusableDraws(
                f"the kernel returned the unknown {', '.join(unknown)}; the variables are "
                f"{', '.join(self._free(state))}. To carry more than those, give init"
            )
        moved = dict(state)
        for name in filter(returned.__contains__, state):
            values = _checked("the kernel", name, returned[name], state[name].shape)
            if name in starts.observed:
                _require_same_data(name, values, state[name])
            elif name in starts.discrete:
                _refuse(
                    name, values, (values % 1 != 0) | (np.abs(values) > 2**62), "support", "no whole number"
                )
                moved[name] = values.astype(np.int64)
            else:
                moved[name] = values
        return moved, {name: value for name, value in returned.items() if name not in state}

    def _free(self, state: Points) -> list[str]:
        return [name for name in state if name not in self.starts.observed]

    @staticmethod
    def _called(
        title: str, function: Step, given: Carried, rng: np.random.Generator, *, as_array: bool
    ) -> Any:
        described = _described(given, as_array)
        try:
            return call(title, function, *(given.values() if as_array else [given]), rng)
        except Raised as error:
            raise UnusableDraws(f"{error}. It was given {described}") from error


def _copied(state: Points) -> Carried:
    return {name: values.copy() for name, values in state.items()}


def _described(state: Carried, as_array: bool) -> str:
    if as_array:
        return f"an array of shape {next(iter(state.values())).shape}, with a row for each chain"
    entries = (
        f"{name} of shape {value.shape}" if hasattr(value, "shape") else str(name)
        for name, value in state.items()
    )
    return f"a dict of {', '.join(entries)}, where the first axis is the chain"


def _require_names(title: str, returned: Any, names: list[str]) -> None:
    listed = ", ".join(map(str, names))
    if not isinstance(returned, Mapping):
        raise UnusableDraws(
            f"{title} returned {type(returned).__name__}, but must return the new state: a dict of {listed}"
        )
    if missing := [str(name) for name in names if name not in returned]:
        unknown = ", ".join(str(name) for name in returned if name not in names)
        besides = f" and the unknown {unknown}" if unknown else ""
        raise UnusableDraws(f"{title} returned no {', '.join(missing)}{besides}; the state holds {listed}")


def _checked(title: str, name: str, returned: Any, shape: tuple[int, ...]) -> Array:
    """A copy, as a step may write into the same buffer each time."""
    try:
        values = np.asarray(returned)
    except (TypeError, ValueError):
        values = np.array(None)
    if values.dtype.kind not in "biuf":
        found = f"an array of {values.dtype}" if values.ndim else type(returned).__name__
        raise UnusableDraws(
            f"{title} returned {found} for {name}, which must be real numbers of shape {shape}", name
        )
    if values.shape != shape:
        raise UnusableDraws(
            f"{title} returned {name} with shape {values.shape}, but it must keep shape {shape}", name
        )
    _refuse(name, values, ~np.isfinite(values), "undefined", "NaN or infinite")
    return values.astype(np.float64)


def _changed_chains(values: Array, before: Array) -> int:
    changed = np.abs(values - before) > _SINGLE_PRECISION * np.abs(before) + 1e-37
    return int(np.count_nonzero(changed.reshape(len(before), -1).any(axis=1)))


def _require_same_data(name: str, values: Array, data: Array) -> None:
    if count := _changed_chains(values, data):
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
