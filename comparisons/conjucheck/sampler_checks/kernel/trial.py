"""One run of many chains, the tests of it, and the reruns that confirm an alarm.

A drift stands only if fresh runs show it too. One random number that all chains share pushes them the same
way, however right each is alone, and only runs that differ by more than independent chains allow can tell
that from a fault.
"""

from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray
from scipy import special

from conjucheck.sampler_checks.judge.errors import Averages, Floats
from conjucheck.sampler_checks.judge.probes import Probe, estimate_probes
from conjucheck.sampler_checks.judge.significance import Significance
from conjucheck.sampler_checks.kernel.drift import DriftTests, measure, plan_probes
from conjucheck.sampler_checks.kernel.starts import PosteriorStarts
from conjucheck.sampler_checks.kernel.steps import Experiment
from conjucheck_arguments import Array

_FIRST_STEP_SHARE = 0.1
"""Of the paired tests' alpha. A wrong kernel may be back at its start after the last step."""
_MOSTLY = 0.5
"""Chains that have lost this share of their start show that share of a long run's error."""
_KEPT_STEPS, _KEPT_VALUES = 10, 30_000_000
"""The most states that are kept, and the most values in all of them."""
_SUSPECTS = 6
"""The most probes of each kind of test that reruns look at."""
_FEW, _MANY = 3, 24
"""The reruns that confirm a plain drift, and those that are made if they do not."""
_ALIKE = 0.01
"""The chance that runs of independent chains seem to differ."""
_CONFIRMED, _CLEAR = 2.5, 3.5
"""In standard errors: a drift that the few runs repeat, and a drift back in any one run."""


class Trial:
    """Two kinds of test: of paired changes and, where there is an exact answer, of the states as draws.

    The first is the sharper for a kernel that moves little, and the second for one that moves far.
    """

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
            estimates = estimate_probes(scored, partial(_between_groups, experiment.group))
            self.draws = Significance(scored, alpha, tolerance, estimates)
        self.paired = [self._paired(step, alpha * share) for step, share in shares.items()]

    def _paired(self, step: int, alpha: float) -> DriftTests:
        start, end = self.scores[0], self.scores[step]
        decorrelation = self.starts.decorrelation(self.states[0], self.states[step])
        drift = measure(
            plan_probes(self.starts, start, end), start, end, self.experiment.group, decorrelation
        )
        return DriftTests(drift, self.starts, step, alpha)

    @cached_property
    def strength(self) -> float:
        """Of the clearest finding. It is significant above 1."""
        if self.draws and len(self.draws.outliers):
            return np.inf
        return max(float(tests.strength.max()) for tests in (*self.paired, self.draws) if tests)

    @cached_property
    def deciding(self) -> DriftTests:
        """The paired tests of the last step, unless only the first shows a drift."""
        first, last = self.paired[0], self.paired[-1]
        return first if first.strength.max() > 1 >= last.strength.max() else last

    @cached_property
    def suspects(self) -> list[Probe]:
        """The clearest of the significant probes."""
        tests, found = self.deciding, []
        if self.draws:
            found = [self.draws.estimates.probes[row] for row in self.draws.faults[:_SUSPECTS]]
        found += [tests.drift.probes[i] for i in tests.by_strength[:_SUSPECTS] if tests.strength[i] > 1]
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

    def unmoved(self) -> list[str]:
        """The variables or entries that differ between chains and yet stay in each."""
        names = []
        for name, values in self.starts.variables(self.states[0]).items():
            stuck = ~self.moved[name] & (values != values[0]).any(axis=0)
            if stuck.any() and not self.moved[name].any():
                names.append(name)
            else:
                names += [self.starts.entry(name, tuple(at)) for at in np.argwhere(stuck).tolist()]
        return names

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
        remembers = self._by_row(self.paired[-1].drift.decorrelation) < _MOSTLY
        return bool(np.any((self.long_run > self.tolerance) & remembers))

    def doubt_from_reruns(self) -> str:
        """Why the drift of the suspects proves no fault, or "" if fresh runs confirm it."""
        first = self._in_errors(self.scores[0], self.scores[self.deciding.step])
        runs = [self._rerun() for _ in range(_FEW)]
        if _are_alike(np.array([first, *runs])) and _recurs(np.array(runs), _CONFIRMED):
            return ""
        z, chance = np.array(runs + [self._rerun() for _ in range(_MANY - _FEW)]), self.alpha / len(first)
        if _are_alike(z):
            if _recurs(z, -special.ndtri(chance)):
                return ""
            return (
                f"a drift in one run did not recur in {_MANY} more, so it was most likely chance, unless the "
                "kernel changes from call to call. Try another seed."
            )
        # A shared step size or choice of variable changes how far a wrong kernel drifts, but not which way.
        onwards = z * np.sign(z.mean(axis=0))
        steady = onwards.mean(axis=0) * _MANY**0.5 > -special.stdtrit(_MANY - 1, chance) * z.std(0, ddof=1)
        # The jumps back that balance a quantile's drift may be too rare to meet.
        smooth = np.array([probe.kind != "quantile" for probe in self.suspects])
        if np.any(steady & smooth & (onwards.min(axis=0) > -_CLEAR)):
            return ""
        return (
            f"the chains are not independent: they drift together, and differently in each of {_MANY + 1} "
            "runs. Draw each random number once for each chain, as in rng.random(len(x)), or name with "
            "group= how many rows interact."
        )

    def _rerun(self) -> Array:
        wanted = {i for probe in self.suspects for i in probe.coordinates}
        start, end = self.experiment.run([self.deciding.step]).values()
        return self._in_errors(self.starts.scores(start, wanted), self.starts.scores(end, wanted))

    def _in_errors(self, start: Array, end: Array) -> Array:
        """The drift of each suspect between these scores, in standard errors."""
        group = self.experiment.group
        drift = measure(self.suspects, start, end, group, np.zeros(len(start)))
        # Less the drift's own part of the squares, as it may be large.
        variance = drift.error**2 - drift.mean**2 * group / drift.chains
        errors = np.sqrt(np.maximum(variance, drift.error**2 / 100))
        return np.divide(drift.mean, errors, out=np.zeros(len(errors)), where=errors > 0)

    def _changed(self, step: int) -> dict[str, NDArray[np.bool_]]:
        start, end = (self.starts.variables(self.states[each]) for each in (0, step))
        return {name: (end[name] != values).any(axis=0) for name, values in start.items()}

    def _by_row(self, figures: Array) -> Array:
        """The probes of means come first, and those of spreads next."""
        return figures[: 2 * sum(bool(row.variable) for row in self.starts.rows)].reshape(2, -1)


def _are_alike(z: Array) -> bool:
    """Whether runs (run, probe) differ by no more than their errors, which are themselves a little off."""
    scatter = np.square(z - z.mean(axis=0)).sum(axis=0) / (1 + np.square(z.mean(axis=0) / 50))
    return bool(scatter.max() < special.chdtri(len(z) - 1, _ALIKE / z.shape[1]))


def _recurs(z: Array, critical: float) -> bool:
    return bool(np.any(np.abs(z.sum(axis=0)) > critical * len(z) ** 0.5))


def _between_groups(group: int, series: Floats, least_time: Array) -> Averages:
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
