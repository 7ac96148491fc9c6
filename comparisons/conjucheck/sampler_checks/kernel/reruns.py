"""A drift stands only if fresh runs show it too.

One random number that all chains share pushes them the same way, however right each is alone. Only runs that
differ by more than independent chains allow can tell that from a fault.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from conjucheck.sampler_checks.judge.probes import Probe
from conjucheck.sampler_checks.kernel.drift import measure
from conjucheck.sampler_checks.kernel.steps import Experiment
from conjucheck_arguments import Array

_FEW, _MANY = 3, 24
_ALIKE = 0.01
_CONFIRMED, _CLEAR = 2.5, 3.5
"""In standard errors: a drift that the few runs repeat, and a drift back in any one run."""


def doubt_about(
    experiment: Experiment, suspects: Sequence[Probe], step: int, first: Array, alpha: float
) -> str:
    """Why the drift of the `suspects` after this `step` proves no fault, or nothing if it does.

    `first` holds their drifts, in standard errors, in the run that raised the alarm.
    """
    runs = [_rerun(experiment, suspects, step) for _ in range(_FEW)]
    if _are_alike(np.array([first, *runs])) and _recurs(np.array(runs), _CONFIRMED):
        return ""
    z = np.array(runs + [_rerun(experiment, suspects, step) for _ in range(_MANY - _FEW)])
    if _are_alike(z):
        if _recurs(z, -special.ndtri(alpha / len(suspects))):
            return ""
        return (
            f"a drift in one run did not recur in {_MANY} more, so it was most likely chance, unless the "
            "kernel changes from call to call. Try another seed."
        )
    # A shared step size or choice of variable changes how far a wrong kernel drifts, but not which way.
    onwards = z * np.sign(z.mean(axis=0))
    steady = onwards.mean(axis=0) * _MANY**0.5 > -special.stdtrit(_MANY - 1, alpha / len(suspects)) * z.std(
        0, ddof=1
    )
    # The jumps back that balance a quantile's drift may be too rare to meet.
    smooth = np.array([probe.kind != "quantile" for probe in suspects])
    if np.any(steady & smooth & (onwards.min(axis=0) > -_CLEAR)):
        return ""
    return (
        f"the chains are not independent: they drift together, and differently in each of {_MANY + 1} runs. "
        "Draw each random number once for each chain, as in rng.random(len(x)), or name with group= how many "
        "rows interact."
    )


def in_errors(suspects: Sequence[Probe], start: Array, end: Array, group: int) -> Array:
    drift = measure(suspects, start, end, group, np.zeros(len(start)))
    # Less the drift's own part of the squares, as it may be large.
    variance = drift.error**2 - drift.mean**2 * group / drift.chains
    errors = np.sqrt(np.maximum(variance, drift.error**2 / 100))
    return np.divide(drift.mean, errors, out=np.zeros(len(errors)), where=errors > 0)


def _rerun(experiment: Experiment, suspects: Sequence[Probe], step: int) -> Array:
    states = experiment.run([step])
    wanted = {i for probe in suspects for i in probe.coordinates}
    start, end = (experiment.starts.scores(states[each], wanted) for each in (0, step))
    return in_errors(suspects, start, end, experiment.group)


def _are_alike(z: Array) -> bool:
    """Whether runs (run, probe) differ by no more than their errors, which are themselves a little off."""
    scatter = np.square(z - z.mean(axis=0)).sum(axis=0) / (1 + np.square(z.mean(axis=0) / 50))
    return bool(scatter.max() < special.chdtri(len(z) - 1, _ALIKE / z.shape[1]))


def _recurs(z: Array, critical: float) -> bool:
    return bool(np.any(np.abs(z.sum(axis=0)) > critical * len(z) ** 0.5))
