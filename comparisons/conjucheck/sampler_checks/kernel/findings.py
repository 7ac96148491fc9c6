"""A drift, and the lack of any movement, in the user's names."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from conjucheck.sampler_checks.judge.figures import against, percent
from conjucheck.sampler_checks.judge.probes import Probe, relative_spread, share_sd
from conjucheck.sampler_checks.kernel.drift import DriftTests
from conjucheck.sampler_checks.kernel.starts import Starts
from conjucheck_analytic.distributions.bayes_net import Points

_SPELLED_OUT = 2
_LISTED = 4
_PLAINEST_FIRST = ("mean", "spread", "variable", "pair", "quantile", "density")


def steps_text(count: int) -> str:
    return f"{count:,} step{'s' * (count > 1)}"


def listed(names: Sequence[str]) -> str:
    if len(names) > _LISTED:
        names = [*names[: _LISTED - 1], f"{len(names) - _LISTED + 1:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def probe_name(starts: Starts, probe: Probe) -> str:
    names = [starts.rows[i].name for i in probe.coordinates]
    if probe.group == "density":
        return names[0]
    if probe.group == "pooled":
        return f"{probe.kind} over all entries"
    if probe.group == "variable":
        return f"{probe.kind} of all entries of {starts.rows[probe.coordinates[0]].variable}"
    if probe.kind == "quantile":
        return f"share of {names[0]} below its {100 * probe.level:g}% quantile"
    return f"{probe.kind} of {' and '.join(names)}"


def describe_drift(tests: DriftTests) -> str:
    """One fault trips many probes. Means and spreads say it best, unless others show it far more clearly."""
    probes, strength, rows = tests.drift.probes, tests.strength, tests.starts.rows
    by_strength = np.argsort(-strength).tolist()
    found = [i for i in by_strength if strength[i] > 1]
    named = [i for i in found if probes[i].group != "density"]
    clear = [i for i in named if strength[i] > strength[named[0]] / 2]
    told: dict[str, int] = {}
    for i in sorted(clear, key=lambda i: max(_PLAINEST_FIRST.index(probes[i].group), 1)):
        told.setdefault(rows[probes[i].coordinates[0]].variable, i)
    chosen = list(told.values())[:_SPELLED_OUT] + [i for i in found if probes[i].group == "density"][:1]
    clauses = [_clause(tests, i) for i in chosen]
    if not named:
        likeliest = next(i for i in by_strength if probes[i].group != "density")
        direction = "up" if tests.drift.mean[likeliest] > 0 else "down"
        name = probe_name(tests.starts, probes[likeliest])
        clauses.append(
            f"no single variable shows it, but the nearest is the {name}, which drifts {direction}"
        )
    return "; ".join(clauses) + "."


def _clause(tests: DriftTests, i: int) -> str:
    probe, change, margin = tests.drift.probes[i], tests.drift.mean[i], tests.margin[i]
    row, up = tests.starts.rows[probe.coordinates[0]], change > 0
    subject = f"the average entry of {row.variable}" if probe.group == "variable" else row.name
    if probe.kind == "spread":
        found, limit = relative_spread(np.copysign([change, margin], change))
        size, noise = against(found, abs(limit), percent)
        ranks = " in the prior's ranks" * (row.unit != "sd")
        way = "outwards, and is about {} too wide" if up else "inwards, and is about {} too narrow"
        return f"{subject} drifts {way.format(size)}{ranks} ({noise})"
    if probe.kind == "quantile":
        size, noise = against(change * share_sd(probe.level), margin * share_sd(probe.level), percent)
        return (
            f"{subject} drifts {'down' if up else 'up'} across its {100 * probe.level:g}% quantile, "
            f"in a net {size} of the chains ({noise})"
        )
    size, noise = against(change, margin)
    if probe.group == "density":
        return f"{subject} {'rises' if up else 'falls'} by {size} on average ({noise})"
    if probe.group == "pair":
        other = tests.starts.rows[probe.coordinates[1]].name
        return (
            f"the correlation of {subject} with {other} drifts {'up' if up else 'down'} by {size} ({noise})"
        )
    way = "up, and is {} too high" if up else "down, and is {} too low"
    return f"{subject} drifts {way.format(f'{size} {row.unit}')} ({noise})"


def unmoved(starts: Starts, start: Points, moved: Mapping[str, NDArray[np.bool_]]) -> list[str]:
    """The variables or entries that differ between chains and yet stay in each."""
    names = []
    for name, values in starts.variables(start).items():
        stuck = ~moved[name] & (values != values[0]).any(axis=0)
        if stuck.any() and not moved[name].any():
            names.append(name)
        else:
            names += [starts.entry(name, tuple(at)) for at in np.argwhere(stuck).tolist()]
    return names
