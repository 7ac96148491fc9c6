"""The drift by step, beside what a right kernel could show."""

from collections.abc import Mapping, Sequence

import numpy as np

from conjucheck.sampler_checks.judge.probes import ROOT_2, Probe, share_sd
from conjucheck.sampler_checks.kernel.drift import measure
from conjucheck.sampler_checks.kernel.findings import probe_name
from conjucheck.sampler_checks.kernel.starts import Starts
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_analytic.solution.panels import CONTRAST, EXACT, SAMPLED, Panel, Series


def drift_by_step(
    starts: Starts, states: Mapping[int, Points], probes: Sequence[Probe], group: int, alpha: float
) -> list[Panel]:
    wanted = {i for probe in probes for i in probe.coordinates}
    steps, start = list(states), starts.scores(states[0], wanted)
    means, reaches = np.zeros((2, len(probes), len(steps)))
    for place, step in enumerate(steps[1:], 1):
        forgotten = starts.forgotten(states[0], states[step])
        drift = measure(probes, start, starts.scores(states[step], wanted), group, forgotten)
        means[:, place], reaches[:, place] = drift.mean, drift.reach(alpha / 2)
    panels = []
    for probe, mean, reach in zip(probes, means, reaches, strict=True):
        scale, unit = _unit(starts, probe)
        colour = CONTRAST if np.any(np.abs(mean) > reach) else SAMPLED
        series = (
            Series("band", steps, -scale * reach, "a right kernel", EXACT, upper=scale * reach),
            Series("line", steps, scale * mean, "this kernel", colour),
            Series("points", steps, scale * mean, "", colour),
        )
        panels.append(Panel(probe_name(starts, probe), "step", f"drift{unit}", series))
    return panels


def _unit(starts: Starts, probe: Probe) -> tuple[float, str]:
    if probe.kind == "spread":
        return 100 / ROOT_2, ", %"
    if probe.kind == "quantile":
        return 100 * share_sd(probe.level), ", % of the chains"
    return 1, f", {starts.rows[probe.coordinates[0]].unit}" * (probe.group in ("mean", "variable"))
