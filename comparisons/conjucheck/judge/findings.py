"""Puts what the probes found into the user's names and units."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from conjucheck.judge.draws import Coordinate, ScoredDraws, sample_figure
from conjucheck.judge.probes import Probe
from conjucheck.judge.significance import Significance
from conjucheck_arguments import Array

_SPELLED_OUT = 2
_INTERVAL = (0.05, 0.95)
_RANKED_ENTRIES = 40
_RANKED_DRAWS = 20_000


def describe_faults(scored: ScoredDraws, tests: Significance) -> str:
    """The plainest account of the significant probes.

    One fault trips many: a wrong marginal upsets every score that is conditioned on it. So faults of
    single entries come first, then correlations, and the rest only if those leave nothing to say.
    """
    probes = tests.estimates.probes
    strength = np.abs(tests.estimates.mean) / tests.error
    found = [int(row) for row in np.argsort(-strength) if tests.significant[row]]
    moments = [row for row in found if probes[row].group in ("mean", "spread")]
    plain = [row for row in moments if not scored.coordinates[probes[row].coordinates[0]].given]
    clauses = [_describe(scored, tests, row) for row in plain[:_SPELLED_OUT]]
    entries = [probes[row].coordinates for row in plain]
    if others := len(set(entries) - set(entries[:_SPELLED_OUT])):
        clauses.append(f"{others} more {'entry is' if others == 1 else 'entries are'} off too")
    clauses += _wrong_correlation(scored, tests, found)
    if found and not clauses:
        pairs = [
            row for row in found if probes[row].group == "pair" and strength[row] > strength[found[0]] / 2
        ]
        clauses = [_describe(scored, tests, row) for row in pairs[:1] + moments[:1] or found[:1]]
    return "; ".join(clauses or [_outliers(scored, tests)]) + "."


def probe_name(scored: ScoredDraws, probe: Probe) -> str:
    names = [scored.coordinates[i].name for i in probe.coordinates]
    if probe.group == "pooled":
        return f"{probe.kind} over all entries"
    if probe.kind == "quantile":
        return f"{probe.level:.0%} quantile of {names[0]}"
    if probe.kind == "spread dependence":
        return f"spread of {names[0]} against {names[1]}"
    return f"{probe.kind} of {' and '.join(names)}"


def percent(share: float) -> str:
    return f"{share:.1%}" if share < 0.095 else f"{share:,.0%}"


def _describe(scored: ScoredDraws, tests: Significance, row: int) -> str:
    probe = tests.estimates.probes[row]
    estimate, margin = tests.estimates.mean[row], tests.margin[row]
    named = [scored.coordinates[i] for i in probe.coordinates]
    match probe.group, probe.kind:
        case "mean", _:
            return _shift(scored, named[0], estimate, margin)
        case "spread", _:
            relative = tests.as_reported(tests.estimates.mean)[row]
            return _spread(scored, named[0], relative, margin / np.sqrt(2) / max(1 + relative, 1) ** 2)
        case "quantile", _:
            return _quantile(scored, named[0], probe.level, estimate)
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
    return _pooled(probe.kind, estimate, tests.independent)


def _shift(scored: ScoredDraws, coordinate: Coordinate, shift: float, margin: float) -> str:
    figures = ""
    if not coordinate.given:
        drawn, exact = sample_figure(coordinate.column, "mean"), scored.exact_figure(coordinate, "mean")
        in_sds = _quotient(drawn - exact, scored.exact_figure(coordinate, "std"))
        if _agrees(in_sds, shift, margin):
            shift, figures = in_sds, _beside(coordinate, "mean", drawn, exact)
        else:
            drawn = sample_figure(coordinate.column, "ppf", 0.5)
            figures = _beside(coordinate, "median", drawn, scored.exact_figure(coordinate, "ppf", 0.5))
    size = f"{abs(shift):.2g}" if abs(shift) < 10 or abs(shift) > 1e6 else f"{abs(shift):,.0f}"
    noise = f"; Monte Carlo error explains at most {margin:.2g} sd" if margin < abs(shift) < 10 else ""
    return f"{coordinate.name} is {size} sd too {'high' if shift > 0 else 'low'}{_bracket(figures, noise)}"


def _spread(scored: ScoredDraws, coordinate: Coordinate, relative: float, margin: float) -> str:
    figures = ""
    if not coordinate.given:
        drawn, exact = sample_figure(coordinate.column, "std"), scored.exact_figure(coordinate, "std")
        if _agrees(_quotient(drawn, exact) - 1, relative, margin):
            relative, figures = drawn / exact - 1, _beside(coordinate, "sd", drawn, exact)
        else:
            drawn = float(np.ptp(np.quantile(coordinate.column, _INTERVAL)))
            exact = float(np.ptp([scored.exact_figure(coordinate, "ppf", level) for level in _INTERVAL]))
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


def _quantile(scored: ScoredDraws, coordinate: Coordinate, level: float, estimate: float) -> str:
    share = level + estimate * np.sqrt(level * (1 - level))
    cut = "" if coordinate.given else f" ({scored.exact_figure(coordinate, 'ppf', level):.4g})"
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
    direction = "high" if up else "low"
    return f"the dependence between the entries is wrong: their pooled {kind} is too {direction}"


def _outliers(scored: ScoredDraws, tests: Significance) -> str:
    row = min(tests.outliers, key=lambda i: bool(scored.coordinates[i].given))
    coordinate, distances = scored.coordinates[row], np.abs(scored.scores[row])
    chain, draw = np.unravel_index(distances.argmax(), distances.shape)
    places = tests.outlier_places(row)
    count = len(places)
    hint = ". Was warm-up left in?" if places.min() == 0 and places.max() < distances.shape[1] / 2 else ""
    return (
        f"{count:,} {'draw' if count == 1 else 'draws'} of {coordinate.name} "
        f"{'lies' if count == 1 else 'lie'} too far out in the tail "
        f"(the farthest is {coordinate.column[chain, draw]:.4g}, at draw {draw} of chain {chain}{hint})"
    )


def _wrong_correlation(scored: ScoredDraws, tests: Significance, found: list[int]) -> Iterator[str]:
    """Scores are uncorrelated by design, so this compares the entries themselves, by their ranks."""
    if not found or tests.independent < 2:
        return
    suspects = [i for row in found for i in tests.estimates.probes[row].coordinates]
    in_order = (scored.coordinates[i] for i in [*suspects, *range(len(scored.coordinates))])
    entries = list(dict.fromkeys((variable, index) for variable, index, _ in in_order))[:_RANKED_ENTRIES]
    stride = -(-scored.scores[0].size // _RANKED_DRAWS)
    exact_columns = [scored.exact_column(variable, index) for variable, index in entries]
    drawn = _rank_correlation([variable.column(index).ravel()[::stride] for variable, index in entries])
    exact = _rank_correlation(exact_columns)
    gaps = np.nan_to_num(np.abs(np.arctanh(drawn * 0.9999) - np.arctanh(exact * 0.9999)))
    i, j = np.unravel_index(gaps.argmax(), gaps.shape)
    noise = 5 * np.sqrt(1 / min(tests.min_ess, _RANKED_DRAWS) + 1 / len(exact_columns[0]))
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
    pair = sorted((entries[i], entries[j]), key=lambda entry: (scored.variables.index(entry[0]), entry[1]))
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
