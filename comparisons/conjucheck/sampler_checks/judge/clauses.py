"""Each kind of fault in the user's names and units.

A size stands beside the most that Monte Carlo error explains, and is the larger of the two.
"""

import numpy as np

from conjucheck.sampler_checks.judge.correlations import Correlation
from conjucheck.sampler_checks.judge.draws import Coordinate, ScoredDraws
from conjucheck.sampler_checks.judge.figures import against, digits_apart, percent
from conjucheck.sampler_checks.judge.modes import Gap
from conjucheck.sampler_checks.judge.probes import ROOT_2, relative_spread, share_sd
from conjucheck.sampler_checks.judge.significance import Significance
from conjucheck.sampler_checks.judge.weights import average

WRONG_SHAPE = "has the wrong shape"

_HALVES = np.array([-0.5, 0.5])
_INTERVAL = np.array([0.05, 0.95])


def describe_probe(scored: ScoredDraws, tests: Significance, row: int) -> str:
    estimates = tests.estimates
    probe, estimate, margin = estimates.probes[row], estimates.mean[row], tests.margin[row]
    named = [scored.coordinates[i] for i in probe.coordinates]
    if probe.group == "mean":
        return _shift(scored, named[0], estimate, margin)
    if probe.group == "spread":
        # The margin grows with the variance that was found. Right draws have the one for variance 1.
        right = margin / (estimates.error[row] * np.sqrt(estimates.ess[row]))
        limit = relative_spread(np.copysign(right, estimate))
        return _spread(scored, named[0], float(relative_spread(estimate)), abs(float(limit)))
    if probe.kind == "quantile":
        share = describe_share(scored, named[0], probe.level, estimate, margin)
        return f"{named[0].name} {WRONG_SHAPE}: it is {share}"
    if probe.group == "pair":
        return _pair(probe.kind, *named, estimate=estimate, margin=margin)
    return _pooled(probe.kind, estimate, margin, scored.independent)


def _shift(scored: ScoredDraws, coordinate: Coordinate, shift: float, margin: float) -> str:
    figures = f"mean normal score {shift:.3g}, exact 0"
    if coordinate.in_own_units:
        drawn, exact = scored.drawn_figure(coordinate, "mean"), scored.exact_figure(coordinate, "mean")
        in_sds = _quotient(drawn - exact, scored.exact_figure(coordinate, "std"))
        if _agrees(in_sds, shift, margin):
            shift, figures = in_sds, _beside(coordinate, "mean", drawn, exact)
        else:
            drawn, exact = (
                figure(coordinate, "ppf", 0.5) for figure in (scored.drawn_figure, scored.exact_figure)
            )
            if (drawn - exact) * shift > 0:
                figures = f"{_beside(coordinate, 'median', drawn, exact)}; {figures}"
    size, noise = against(shift, margin)
    return f"{coordinate.name} is {size} sd too {'high' if shift > 0 else 'low'} ({figures}; {noise} sd)"


def _spread(scored: ScoredDraws, coordinate: Coordinate, relative: float, margin: float) -> str:
    figures = f"sd of its normal scores {1 + relative:.4g}, exact 1"
    if coordinate.in_own_units:
        what = "sd"
        drawn, exact = scored.drawn_figure(coordinate, "std"), scored.exact_figure(coordinate, "std")
        if not _agrees(_quotient(drawn, exact) - 1, relative, margin):
            what = "width of the 90% interval"
            drawn = float(np.ptp(scored.drawn_figure(coordinate, "ppf", _INTERVAL)))
            exact = float(np.ptp(scored.exact_figure(coordinate, "ppf", _INTERVAL)))
        if not _agrees(_quotient(drawn, exact) - 1, relative, margin):
            size, noise = against(relative, margin, percent)
            return f"{coordinate.name} {WRONG_SHAPE}: its scores are {size} off ({figures}; {noise})"
        relative, figures = drawn / exact - 1, _beside(coordinate, what, drawn, exact)
    size, noise = against(relative, margin, percent)
    size = f"{1 + relative:.3g} times" if relative > 2 else size
    return f"{coordinate.name} is {size} too {'wide' if relative > 0 else 'narrow'} ({figures}; {noise})"


def _quotient(top: float, bottom: float) -> float:
    return top / bottom if 0 < bottom < np.inf else np.nan


def _agrees(raw: float, of_scores: float, margin: float) -> bool:
    """Under heavy tails a raw moment is too noisy to show what the scores prove, or does not exist."""
    return bool(np.isfinite(raw) and raw * np.sign(of_scores) > margin)


def _beside(coordinate: Coordinate, what: str, drawn: float, exact: float) -> str:
    digits, about = digits_apart(exact, drawn), "about " if coordinate.variable.marginal is None else ""
    return f"{what} {drawn:.{digits}g}, exact {about}{exact:.{digits}g}"


def describe_share(
    scored: ScoredDraws, coordinate: Coordinate, level: float, estimate: float, margin: float
) -> str:
    """How often an entry is beyond one of its quantiles."""
    share, margin = level + estimate * share_sd(level), margin * share_sd(level)
    where = f"its {100 * level:g}% quantile"
    if coordinate.in_own_units:
        cut = scored.exact_figure(coordinate, "ppf", level)
        if not coordinate.variable.discrete:
            about = "about " * (coordinate.variable.marginal is None)
            digits = digits_apart(cut, scored.drawn_figure(coordinate, "ppf", 0.5))
            where = f"{about}{cut:.{digits}g}, {where},"
        else:
            # The quantile splits the step of one value. The error lies on one side of it or the other.
            exact = scored.exact_column(*coordinate[:2])
            sides = [
                (average(coordinate.column < edge, scored.weights), np.mean(exact < edge), edge)
                for edge in cut + _HALVES
            ]
            drawn, due, edge = max(sides, key=lambda side: abs(side[0] - side[1]))
            if abs(drawn - due) > margin:
                share, level, where = drawn, due, f"{edge:.10g}"
    side, share, due = ("above", 1 - share, 1 - level) if level > 0.5 else ("below", share, level)
    digits = next(
        (digits for digits in range(1, 9) if abs(share - due) - margin > 1.5 / 10 ** (digits + 2)), 9
    )
    digits = max(digits, 1 + (min(due, margin) < 0.005))
    return (
        f"{side} {where} in {abs(share):.{digits}%} of the draws, exact {round(100 * due, digits):g}% "
        f"(Monte Carlo error explains at most {100 * margin:.{digits}f} percentage points)"
    )


def _pair(kind: str, first: Coordinate, second: Coordinate, *, estimate: float, margin: float) -> str:
    size, noise = against(estimate, margin)
    up, size = estimate > 0, "-" * bool(estimate < 0) + size
    if kind == "correlation":
        fault, between = f"{first.name} and {second.name} should be independent", "their normal scores"
    elif kind == "size dependence":
        fault = f"they are far from their centres together too {'often' if up else 'seldom'}"
        between = "the sizes of their normal scores"
    else:
        fault = (
            f"{first.name} is too {'wide' if up else 'narrow'} where {second.entry} is high, "
            f"and too {'narrow' if up else 'wide'} where it is low"
        )
        between = "squared and plain normal scores"
    # Scores that are too wide as well can take it past 1.
    measure = "correlation" if abs(estimate) <= 1 else "covariance"
    return (
        f"the dependence between {first.entry} and {second.entry} is wrong: {fault} "
        f"({measure} {size} between {between}, exact 0; {noise})"
    )


def _pooled(kind: str, estimate: float, margin: float, count: int) -> str:
    up = estimate > 0
    if kind == "mean":
        size, noise = against(estimate / count**0.5, margin / count**0.5)
        return f"the entries are on average {size} sd too {'high' if up else 'low'} ({noise} sd)"
    if kind == "spread":
        size, noise = against(estimate / (ROOT_2 * count**0.5), margin / (ROOT_2 * count**0.5), percent)
        return f"the entries are on average {size} too {'wide' if up else 'narrow'} ({noise})"
    fault = f"their pooled {kind} is too {'high' if up else 'low'}"
    if kind == "shared spread":
        fault = f"the draws' distance from the centre varies too {'much' if up else 'little'}"
    size, noise = against(estimate, margin)
    return f"the dependence between the entries is wrong: {fault} (by {size} sd; {noise} sd)"


def describe_outliers(scored: ScoredDraws, tests: Significance) -> str:
    row = min(tests.outliers, key=lambda i: bool(scored.coordinates[i].given))
    coordinate, distances = scored.coordinates[row], np.abs(tests.telling_scores[row])
    chain, draw = np.unravel_index(distances.argmax(), distances.shape)
    places = np.nonzero(distances > tests.farthest_credible)[1]
    count, (size, noise) = len(places), against(float(distances.max()), tests.farthest_credible)
    is_early = scored.numbered and places.min() == 0 and places.max() < distances.shape[1] / 2
    hint = ". Was warm-up left in?" if is_early else ""
    where = f"at draw {draw} of" if scored.numbered else "in"
    return (
        f"{count:,} {'draw' if count == 1 else 'draws'} of {coordinate.name} "
        f"{'lies' if count == 1 else 'lie'} too far out in the tail "
        f"(the farthest is {coordinate.column[chain, draw]:.4g}, {where} chain {chain}, "
        f"with a normal score of size {size}; {noise}{hint})"
    )


def describe_correlation(correlation: Correlation) -> str:
    first, second, drawn, exact, margin = correlation
    if abs(drawn) < abs(exact) / 4:
        fault = "is missing"
    elif abs(exact) < abs(drawn) / 4:
        fault = "is spurious"
    elif drawn * exact < 0:
        fault = "has the wrong sign"
    else:
        fault = "is too weak" if abs(drawn) < abs(exact) else "is too strong"
    digits = next((digits for digits in range(2, 9) if abs(drawn - exact) - margin > 1.5 / 10**digits), 9)
    return (
        f"the correlation between {first} and {second} {fault} ({drawn:z.{digits}f}, "
        f"exact about {exact:z.{digits}f}; Monte Carlo error explains at most {margin:.{digits}f})"
    )


def describe_gap(gap: Gap) -> str:
    digits = digits_apart(gap.low, gap.high) if np.isfinite(gap.high - gap.low) else 4
    low, high = f"{gap.low:.{digits}g}", f"{gap.high:.{digits}g}"
    where = f"between {low} and {high}"
    where = f"below {high}" if gap.low == -np.inf else f"above {low}" if gap.high == np.inf else where
    draws = "the draws" if gap.chain is None else f"the draws of chain {gap.chain}"
    return f"{gap.coordinate.name} is {where} in none of {draws}, exact {percent(gap.mass)}"
