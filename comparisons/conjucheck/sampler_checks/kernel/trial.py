"""One run of many chains, and the tests of it."""

from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from conjucheck.sampler_checks.judge.errors import Averages
from conjucheck.sampler_checks.judge.probes import Probe
from conjucheck.sampler_checks.judge.significance import Significance
from conjucheck.sampler_checks.kernel.drift import DriftTests, measure, plan_probes
from conjucheck.sampler_checks.kernel.posterior import PosteriorStarts
from conjucheck.sampler_checks.kernel.steps import Experiment
from conjucheck_arguments import Array

_FIRST_STEP_SHARE = 0.1
"""Of the paired tests' alpha. A wrong kernel may be back at its start after the last step."""
_MOSTLY = 0.5
"""Chains that have forgotten this share of their start show that share of a long run's error."""
_KEPT_STEPS = 10
_KEPT_VALUES = 30_000_000
_SUSPECTS = 6


class Trial:
    """Paired changes are the sharper for a kernel that moves little, and the draws for one that moves far."""

    def __init__(self, experiment: Experiment, steps: int, alpha: float, tolerance: float) -> None:
        self.experiment, self.steps, self.alpha, self.tolerance = experiment, steps, alpha, tolerance
        self.starts = starts = experiment.starts
        room = np.clip(_KEPT_VALUES // (experiment.chains * starts.values_per_chain), 2, _KEPT_STEPS)
        self.states = experiment.run(np.linspace(1, steps, room).round().astype(int).tolist())
        shares = {1: _FIRST_STEP_SHARE, steps: 1 - _FIRST_STEP_SHARE * (steps > 1)}
        self.scores = {step: starts.scores(self.states[step]) for step in {0, *shares}}
        self.draws: Significance | None = None
        """The judge's tests of all the states after the start, where there is an exact answer."""
        if isinstance(starts, PosteriorStarts):
            alpha /= 2
            later = {step: state for step, state in self.states.items() if step}
            scores = [self.scores[step] if step in shares else starts.scores(later[step]) for step in later]
            scored = starts.as_draws(list(later.values()), scores)
            self.draws = Significance.of(scored, alpha, tolerance, partial(_between_groups, experiment.group))
        self.paired = [self._paired(step, alpha * share) for step, share in shares.items()]

    def _paired(self, step: int, alpha: float) -> DriftTests:
        start, end = self.scores[0], self.scores[step]
        forgotten = self.starts.forgotten(self.states[0], self.states[step])
        drift = measure(plan_probes(self.starts, start, end), start, end, self.experiment.group, forgotten)
        return DriftTests(drift, self.starts, step, alpha)

    @cached_property
    def strength(self) -> float:
        """Of the clearest finding. It is significant above 1."""
        if self.draws and len(self.draws.outliers):
            return np.inf
        return max(float(tests.strength.max()) for tests in (*self.paired, self.draws) if tests)

    @cached_property
    def draws_are_off(self) -> bool:
        return self.draws is not None and self.draws.shows_a_fault

    @cached_property
    def telling(self) -> DriftTests:
        """Those of the last step, unless only the first shows a drift."""
        first, last = self.paired[0], self.paired[-1]
        return first if first.strength.max() > 1 >= last.strength.max() else last

    @cached_property
    def suspects(self) -> list[Probe]:
        """The clearest of the significant probes."""
        tests, found = self.telling, []
        if self.draws:
            rows = [row for row in self.draws.by_strength[:_SUSPECTS] if self.draws.significant[row]]
            found = [self.draws.estimates.probes[row] for row in rows]
        found += [
            tests.drift.probes[i] for i in np.argsort(-tests.strength)[:_SUSPECTS] if tests.strength[i] > 1
        ]
        every = tuple(range(self.starts.independent))
        found = [probe._replace(coordinates=every) if probe.group == "pooled" else probe for probe in found]
        # A random number that the chains share shows best in a mean.
        row = next((probe.coordinates[0] for probe in found if probe.group != "density"), 0)
        return list(dict.fromkeys([*found, Probe("mean", "mean", (row,))]))

    @cached_property
    def bound(self) -> float:
        """The largest drift of a mean or a spread that is left open."""
        first, last = (self._by_row(self.paired[i].bound(self.alpha)) for i in (0, -1))
        bound = float(np.where(last > 0, last, first)[:, : self.starts.independent].max())
        return min(bound, float(self.draws.bound.max())) if self.draws else bound

    @cached_property
    def moved(self) -> dict[str, NDArray[np.bool_]]:
        """For each entry of each variable, whether it has changed in any chain."""
        each = [self._changed(step) for step in self.states]
        return {
            name: np.array([changed[name] for changed in each]).any(axis=0) for name in self.starts.shapes
        }

    @cached_property
    def long_run(self) -> Array:
        """About how far off a long run could be, in each mean and each spread: (2, row).

        It is 0 for an entry that stays still, whose score may yet change with the others.
        """
        least = np.full_like(self._by_row(self.paired[0].margin), np.inf)
        for tests in self.paired:
            errors, changed = self._by_row(tests.long_run(self.alpha)), self._changed(tests.step)
            moves = [changed[row.variable][row.place] for row in self.starts.rows if row.variable]
            least = np.where((errors > 0) & moves, np.minimum(least, errors), least)
        return np.nan_to_num(least, posinf=0)

    @cached_property
    def is_too_short(self) -> bool:
        """Whether a long run could be off by more than the tolerance, in a way that more steps would show."""
        remembers = self._by_row(self.paired[-1].drift.forgotten) < _MOSTLY
        return bool(np.any((self.long_run > self.tolerance) & remembers))

    def _changed(self, step: int) -> dict[str, NDArray[np.bool_]]:
        start, end = (self.starts.variables(self.states[each]) for each in (0, step))
        return {name: (end[name] != values).any(axis=0) for name, values in start.items()}

    def _by_row(self, figures: Array) -> Array:
        """The probes of means come first, and those of spreads next."""
        return figures[: 2 * sum(bool(row.variable) for row in self.starts.rows)].reshape(2, -1)


def _between_groups(group: int, series: NDArray[Any], least_time: Array) -> Averages:
    """The judge's estimator of error for series (probe, chain, step) in which the groups are independent."""
    count, chains, steps = series.shape
    means = series.reshape(count, chains // group, -1).mean(axis=2, dtype=float)
    seen = series.var(axis=(1, 2), dtype=float)
    time = group * steps * means.var(axis=1, ddof=1) / np.maximum(seen, 1e-30)
    # Chains that have missed a tail cannot show how long they would stay in it.
    time = np.maximum(time, np.where(seen < 0.5, steps, np.clip(least_time, 1, steps)))
    ess = chains * steps / time
    freedom = np.full(count, chains // group - 1.0)
    return Averages(means.mean(axis=1), np.sqrt(np.maximum(seen, 1) / ess), ess, freedom, np.ones(count))
