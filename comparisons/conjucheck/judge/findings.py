"""Puts what the probes found into the user's names and units."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from conjucheck.judge.probes import Probe
from conjucheck.judge.significance import Evidence
from conjucheck.judge.subject import Coordinate, Subject, sample_figure
from conjucheck_arguments import Array

_SPELLED_OUT = 2
_RANKED_ENTRIES = 40
_RANKED_DRAWS = 20_000


def describe_faults(subject: Subject, evidence: Evidence) -> str:
    """The plainest account of the significant probes.

    One fault trips many: a wrong marginal upsets every score that is conditioned on it. So faults of
    single entries come first, then correlations, and the rest only if those leave nothing to say.
    """
    probes = evidence.readings.probes
    strength = np.abs(evidence.readings.estimate) / evidence.error
    found = [int(row) for row in np.argsort(-strength) if evidence.significant[row]]
    moments = [row for row in found if probes[row].group in ("mean", "spread")]
    plain = [row for row in moments if not subject.coordinates[probes[row].coordinates[0]].given]
    clauses = [_describe(subject, evidence, row) for row in plain[:_SPELLED_OUT]]
    entries = [probes[row].coordinates for row in plain]
    if others := len(set(entries) - set(entries[:_SPELLED_OUT])):
        clauses.append(f"{others} more {'entry is' if others == 1 else 'entries are'} off too")
    clauses += _wrong_correlation(subject, evidence, found)
    if found and not clauses:
        pairs = [
            row for row in found if probes[row].group == "pair" and strength[row] > strength[found[0]] / 2
        ]
        clauses = [_describe(subject, evidence, row) for row in pairs[:1] + moments[:1] or found[:1]]
    return "; ".join(clauses or [_strays(subject, evidence)]) + "."


def probe_name(subject: Subject, probe: Probe) -> str:
    names = [subject.coordinates[i].name for i in probe.coordinates]
    if probe.group == "pooled":
        return f"{probe.kind} over all entries"
    if probe.kind == "quantile":
        return f"{probe.level:.0%} quantile of {names[0]}"
    if probe.kind == "spread dependence":
        return f"spread of {names[0]} against {names[1]}"
    return f"{probe.kind} of {' and '.join(names)}"


def percent(share: float) -> str:
    return f"{share:.1%}" if share < 0.095 else f"{share:,.0%}"


def _describe(subject: Subject, evidence: Evidence, row: int) -> str:
    probe = evidence.readings.probes[row]
    estimate, margin = evidence.readings.estimate[row], evidence.margin[row]
    named = [subject.coordinates[i] for i in probe.coordinates]
    match probe.group, probe.kind:
        case "mean", _:
            return _shift(subject, named[0], estimate, margin)
        case "spread", _:
            relative = evidence.as_reported(evidence.readings.estimate)[row]
            return _spread(subject, named[0], relative, margin / np.sqrt(2) / max(1 + relative, 1) ** 2)
        case "quantile", _:
            return _quantile(subject, named[0], probe.level, estimate)
        case "pair", "correlation":
            return (
                f"{named[0].name} and {named[1].name} should be independent, "
                f"but their normal scores have a mean product of {estimate:.2g}"
            )
        case "pair", _:
            return (
                f"the dependence between {named[0].entry} and {named[1].entry} is wrong: {named[0].name} is "
                f"too {'wide' if estimate > 0 else 'narrow'} where {named[1].entry} is high, and too "
                f"{'narrow' if estimate > 0 else 'wide'} where it is low (correlation {estimate:.2g} "
                "between squared and plain normal scores, exact 0)"
            )
    return _pooled(probe.kind, estimate, evidence.independent)


def _shift(subject: Subject, coordinate: Coordinate, shift: float, margin: float) -> str:
    figures = ""
    if not coordinate.given:
        drawn, exact = sample_figure(coordinate.column, "mean"), subject.exact_figure(coordinate, "mean")
        in_sds = _quotient(drawn - exact, subject.exact_figure(coordinate, "std"))
        if _agrees(in_sds, shift, margin):
            shift, figures = in_sds, _beside(coordinate, "mean", drawn, exact)
        else:
            drawn = sample_figure(coordinate.column, "ppf", 0.5)
            figures = _beside(coordinate, "median", drawn, subject.exact_figure(coordinate, "ppf", 0.5))
    size = f"{abs(shift):.2g}" if abs(shift) < 10 or abs(shift) > 1e6 else f"{abs(shift):,.0f}"
    noise = f"; Monte Carlo error explains at most {margin:.2g} sd" if margin < abs(shift) < 10 else ""
    return f"{coordinate.name} is {size} sd too {'high' if shift > 0 else 'low'}{_bracket(figures, noise)}"


def _spread(subject: Subject, coordinate: Coordinate, relative: float, margin: float) -> str:
    figures = ""
    if not coordinate.given:
        drawn, exact = sample_figure(coordinate.column, "std"), subject.exact_figure(coordinate, "std")
        if _agrees(_quotient(drawn, exact) - 1, relative, margin):
            relative, figures = drawn / exact - 1, _beside(coordinate, "sd", drawn, exact)
        else:
            drawn = sample_figure(coordinate.column, "ppf", 0.95) - sample_figure(
                coordinate.column, "ppf", 0.05
            )
            exact = subject.exact_figure(coordinate, "ppf", 0.95) - subject.exact_figure(
                coordinate, "ppf", 0.05
            )
            if _agrees(_quotient(drawn, exact) - 1, relative, margin):
                relative = drawn / exact - 1
                figures = _beside(coordinate, "width of the 90% interval", drawn, exact)
    noise = f"; Monte Carlo error explains at most {percent(margin)}"
    size = f"{1 + relative:.3g} times" if relative > 2 else percent(abs(relative))
    return f"{coordinate.name} is {size} too {'wide' if relative > 0 else 'narrow'}{_bracket(figures, noise)}"


def _quotient(top: float, bottom: float) -> float:
    return top / bottom if 0 < bottom < np.inf else np.nan


def _agrees(raw: float, scored: float, margin: float) -> bool:
    """Under heavy tails a raw moment is too noisy to show what the scores prove, or does not exist."""
    return bool(np.isfinite(raw) and raw * np.sign(scored) > min(margin, abs(scored) / 2))


def _quantile(subject: Subject, coordinate: Coordinate, level: float, estimate: float) -> str:
    share = level + estimate * np.sqrt(level * (1 - level))
    cut = "" if coordinate.given else f" ({subject.exact_figure(coordinate, 'ppf', level):.4g})"
    side, share, due = ("above", 1 - share, 1 - level) if level > 0.5 else ("below", share, level)
    return (
        f"{coordinate.name} has the wrong shape: {abs(share):.1%} of the draws lie {side} "
        f"its {level:.0%} quantile{cut}, where {due:.0%} should"
    )


def _pooled(kind: str, estimate: float, count: int) -> str:
    up = estimate > 0
    if kind == "mean":
        return f"the entries are on average {abs(estimate) / count**0.5:.2g} sd too {'high' if up else 'low'}"
    if kind == "spread":
        size = percent(abs(estimate) / (2 * count) ** 0.5)
        return f"the entries are on average {size} too {'wide' if up else 'narrow'}"
    if kind == "shared spread":
        return (
            "the dependence between the entries is wrong: the draws' distance from the centre "
            f"varies too {'much' if up else 'little'}"
        )
    return (
        f"the dependence between the entries is wrong: their pooled {kind} is too {'high' if up else 'low'}"
    )


def _strays(subject: Subject, evidence: Evidence) -> str:
    row = min(evidence.strays, key=lambda i: bool(subject.coordinates[i].given))
    coordinate, distances = subject.coordinates[row], np.abs(subject.scores[row])
    chain, draw = np.unravel_index(distances.argmax(), distances.shape)
    places = evidence.stray_draws(row)
    count = len(places)
    hint = ". Was warm-up left in?" if places.min() == 0 and places.max() < distances.shape[1] / 2 else ""
    return (
        f"{count:,} {'draw' if count == 1 else 'draws'} of {coordinate.name} "
        f"{'lies' if count == 1 else 'lie'} too far out in the tail "
        f"(the farthest is {coordinate.column[chain, draw]:.4g}, at draw {draw} of chain {chain}{hint})"
    )


def _wrong_correlation(subject: Subject, evidence: Evidence, found: list[int]) -> Iterator[str]:
    """Scores are uncorrelated by design, so this compares the entries themselves, by their ranks."""
    if not found or evidence.independent < 2:
        return
    suspects = [i for row in found for i in evidence.readings.probes[row].coordinates]
    in_order = (subject.coordinates[i] for i in [*suspects, *range(len(subject.coordinates))])
    entries = list(dict.fromkeys((variable, index) for variable, index, _ in in_order))[:_RANKED_ENTRIES]
    stride = -(-subject.scores[0].size // _RANKED_DRAWS)
    exact_columns = [subject.exact_column(variable, index) for variable, index in entries]
    drawn = _rank_correlation([variable.column(index).ravel()[::stride] for variable, index in entries])
    exact = _rank_correlation(exact_columns)
    gaps = np.nan_to_num(np.abs(np.arctanh(drawn * 0.9999) - np.arctanh(exact * 0.9999)))
    i, j = np.unravel_index(gaps.argmax(), gaps.shape)
    noise = 5 * np.sqrt(1 / min(evidence.min_ess, _RANKED_DRAWS) + 1 / len(exact_columns[0]))
    if gaps[i, j] <= noise:
        return
    ours, right = drawn[i, j], exact[i, j]
    if abs(ours) < abs(right) / 4:
        fault = "is missing"
    elif abs(right) < abs(ours) / 4:
        fault = "is spurious"
    elif ours * right < 0:
        fault = "has the wrong sign"
    else:
        fault = "is too weak" if abs(ours) < abs(right) else "is too strong"
    pair = sorted((entries[i], entries[j]), key=lambda entry: (subject.variables.index(entry[0]), entry[1]))
    first, second = (variable.entry(index) for variable, index in pair)
    digits = 2 if abs(ours - right) > 0.02 else 4
    yield (
        f"the correlation between {first} and {second} {fault} "
        f"({ours:z.{digits}f}, exact about {right:z.{digits}f})"
    )


def _rank_correlation(columns: list[Array]) -> Array:
    """Pearson's correlation for Gaussian entries, and as steady for heavy-tailed ones."""
    ranks = [_midranks(column) for column in columns]
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.corrcoef(special.ndtri(np.array(ranks) / len(columns[0])))


def _midranks(column: Array) -> Array:
    _, place, ties = np.unique(column, return_inverse=True, return_counts=True)
    return (np.cumsum(ties) - ties / 2)[place]


def _beside(coordinate: Coordinate, what: str, drawn: float, exact: float) -> str:
    """Both figures, with enough digits to tell them apart."""
    with np.errstate(all="ignore"):
        digits = int(np.clip(np.nan_to_num(np.log10(np.abs(exact) / np.abs(drawn - exact))) + 2, 3, 15))
    about = "about " if coordinate.variable.marginal is None else ""
    return f"{what} {drawn:.{digits}g}, exact {about}{exact:.{digits}g}"


def _bracket(figures: str, noise: str) -> str:
    inside = (figures + noise).removeprefix("; ")
    return f" ({inside})" if inside else ""
