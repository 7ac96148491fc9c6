"""Before a derived answer fails a user's work, that work has the chance to refute the answer.

Quadrature can miss a mode, and right draws then look wrong. Bayes' identity does not show that, as the
answer's density is the model's over a constant. The constant does: the model is solved again, with the search
starting from the user's points, and if its mass changes the new answer takes the place of the old.

A search may stay blind even so. Then importance sampling estimates the mass of the region R that the answer
all but rules out, from a Normal q around the user's points there:

    mass(R) ≈ mean of 1[x in R] · p(x, data) / (evidence · q(x)),   x ~ q

That is unbiased, so by Markov's inequality it is seldom far too large, wherever wrong draws may lie.
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special, stats

from conjucheck.bayes_identity.points import affordable
from conjucheck.bayes_identity.wording import point_text
from conjucheck.factor_graph.density import count_of, join, only, pinned, point_of, repeat, table_of, take
from conjucheck.results.result import Result, Verdict, conclude, reason_of, reworded
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_analytic.solution.solution import Solution
from conjucheck_arguments import Array

if TYPE_CHECKING:
    from conjucheck.elimination.origin import Origin

Reached = Callable[[], Sequence[Points]]

_POINTS, _FEWEST = 2048, 64
"""At which the model is evaluated, and as many if it is costly."""
_SEARCHED = 300_000
"""Points in the search for the mass that an evidence claims. A third are from the prior."""
_NEGLIGIBLE = 20
"""In nats, for each entry. A mode that is so much lower holds no mass unless it is e²⁰ times as wide."""
_FAR = 7
"""A normal score. The answer gives a chance of 3e-12 to one beyond it."""
_LEAST_MASS = 1e-8
"""A change of less would move no draw in a run."""
_MARKOV = 1e3
"""An unbiased estimate is so many times too large with a chance of one in as many."""

_in_question: ContextVar[Solution | None] = ContextVar("in_question", default=None)
"""A check that is part of another against the same answer leaves the second look to that one."""


class _Refuted(Exception):
    """The answer is at fault, and no better one was found."""


def refutable(exact: Any, check: Callable[[], Result], reached: Reached) -> Result:
    """The result of a `check` against `exact`, which is mended in place if the work refutes it.

    `reached` gives the points, in batches, of the work that has just failed. An answer that is refuted and
    cannot be mended judges nothing from then on.
    """
    if not _is_open_to_doubt(exact) or _in_question.get() is exact:
        return check()
    token = _in_question.set(exact)
    try:
        return _with_second_look(exact, check, reached)
    finally:
        _in_question.reset(token)


def refutable_by_evidence(exact: Any, check: Callable[[], Result], claimed: float) -> Result:
    """A log evidence above the answer's claims more mass, but not where. A far wider search stands in.

    In a user's own operation, a mode can be too narrow for any search. Then only a known slip fails.
    """

    def reached() -> list[Points]:
        density, rng = exact._origin.graph.source, np.random.default_rng(1)
        if claimed <= exact._origin.log_mass:
            return []
        found = density.inner_points(max(affordable(density, _SEARCHED), _FEWEST), rng)
        return [take(found, slice(_POINTS // 8))]

    result = refutable(exact, check, reached)
    is_above = (
        result.verdict == Verdict.FAIL and _is_open_to_doubt(exact) and claimed > exact._origin.log_mass
    )
    if not is_above or not exact._origin.is_opaque or any(x.get("slip") for x in result.details["findings"]):
        return result
    return _withdrawn(
        result,
        f"{reason_of(result).rstrip('.')}. But the model runs an operation of your own, in which the derived "
        "answer may have missed a narrow mode. Give the answer and your draws to check_draws first, or give "
        "your `posterior`.",
    )


def _is_open_to_doubt(exact: Any) -> bool:
    """A closed form is not, unless it was fitted to the values of a user's own operation."""
    return bool(isinstance(exact, Solution) and exact._origin and (exact.error or exact._origin.is_opaque))


def _with_second_look(exact: Solution, check: Callable[[], Result], reached: Reached) -> Result:
    result, first, rng = check(), exact._origin, np.random.default_rng(0)
    # Each turn adds mass that the work has reached, so few are needed.
    while result.verdict == Verdict.FAIL and not exact._origin.doubt:
        try:
            with exact._origin.own_data(), np.errstate(all="ignore"):
                better = _better_answer(exact, reached(), rng)
        except _Refuted as refuted:
            exact._origin.doubt = str(refuted)
            break
        if better is None:
            break
        # Whoever holds the old answer, such as a Problem, a Target or the user, must not go on using it.
        exact.__dict__ = better.__dict__
        result = check()
    if doubt := exact._origin.doubt:
        return _withdrawn(result, f"the derived answer is at fault, so it cannot judge: {doubt}.")
    if exact._origin is first:
        return result
    share = -np.expm1(first.log_mass - exact._origin.log_mass)
    note = f"The derived answer had missed {100 * share:.3g}% of the posterior, and has been mended."
    return reworded(result, f"{reason_of(result).rstrip('.')}. {note}", missed_mass=float(share))


def _withdrawn(result: Result, reason: str) -> Result:
    parts = [_withdrawn(part, reason) for part in result.parts]
    details: dict[str, Any] = {"doubt": "answer", "draws_needed": None, "findings": []}
    return conclude(
        Verdict.INCONCLUSIVE, reason, name=result.name, details=_facts(result) | details, parts=parts
    )


def _facts(result: Result) -> dict[str, Any]:
    """The details, but for those that would have a sampler run again."""
    return {key: value for key, value in result.details.items() if key not in ("missed_mode", "marginal")}


def _better_answer(exact: Solution, batches: Sequence[Points], rng: np.random.Generator) -> Solution | None:
    """None if the answer stands."""
    origin: Origin = exact._origin
    density = origin.graph.source
    n = max(affordable(density, _POINTS), _FEWEST)
    own = exact.net.sample(n, rng)
    own = take(own, ~pinned(own, density.variables))
    own_logs = density(own)[0] if count_of(own) else np.zeros(0)
    # Rounding may put one draw across an edge.
    if len(impossible := np.flatnonzero(np.isneginf(own_logs))) > 1:
        raise _Refuted(f"it has mass at {point_text(point_of(own, impossible[0]))}, where the model has none")

    points: Points = join([take(own, slice(0)), *batches])
    is_usable = ~pinned(points, density.variables)
    for name in (name for name, each in density.variables.items() if each.discrete):
        is_usable &= np.all(table_of({name: points[name] % 1 == 0}), axis=1)
    points = _sample_of(take(points, is_usable), n, rng)
    if not count_of(points):
        return None
    logs, entries = density(points)[0], table_of(points).shape[1]
    lowest = np.min(own_logs, where=np.isfinite(own_logs), initial=np.inf)
    is_likely = np.isfinite(logs) & (logs > lowest - _NEGLIGIBLE * (1 + entries))
    if not is_likely.any():
        return None
    points, logs = take(points, is_likely), logs[is_likely]
    remoteness = partial(_remoteness, exact, take(own, slice(_FEWEST)), rng)
    scores = remoteness(points)

    # A costly search takes only its first hints, so the kinds take turns. The answer's own keep its modes.
    turns = np.transpose([np.argsort(-scores), np.argsort(-logs), rng.permutation(len(logs))]).ravel()
    order = np.array(list(dict.fromkeys(turns))[: n // 8 + _FEWEST])
    hints = join([take(points, order[:6]), take(own, slice(8)), take(points, order[6:])])
    try:
        again = origin.again(hints, rng)
    except ValueError as refusal:
        raise _Refuted(f"when the search also starts from this work's points, {refusal}") from None
    gain, error = again._origin.log_mass - origin.log_mass, exact.error + again.error
    if gain > _LEAST_MASS + error + min(9 * error, 1e-5):
        return again
    far = take(points, np.argsort(np.where(scores > _FAR, -logs, np.inf))[: np.sum(scores > _FAR)])
    if _mass_around(far, origin, remoteness, n, rng) > _MARKOV * (_LEAST_MASS + exact.error):
        where = point_text(point_of(far, 0))
        raise _Refuted(f"the model has mass near {where} that it lacks, even when derived again from there")
    return None


def _sample_of(points: Points, n: int, rng: np.random.Generator) -> Points:
    """Some at random, and the extremes of the smallest variables, as a single far draw can make a fail."""
    if count_of(points) <= n:
        return points
    table = table_of(only(points, sorted(points, key=lambda name: points[name].size)))[:, :_FEWEST]
    rows = [table.argmin(axis=0), table.argmax(axis=0), rng.choice(len(table), n, replace=False)]
    return take(points, np.unique(np.concatenate(rows)))


def _remoteness(exact: Solution, own: Points, rng: np.random.Generator, points: Points) -> Array:
    """The largest normal score of each point. It is infinite outside the answer's support, and in its gaps.

    In a gap between two modes the distribution function is level, so a point does not come back from its
    score. The answer's `own` draws show how closely one should.
    """
    both, net, n = join([own, points]), exact.net, count_of(own)
    scores = table_of(net.to_normal(both, rng))
    scores = np.clip(np.nan_to_num(scores, nan=np.inf), -2 * _FAR, 2 * _FAR)
    values = table_of(both)
    moves = np.abs(table_of(net.from_normal(np.clip(scores, -_FAR, _FAR), rng)) - values)
    allowed = 100 * moves[:n].max(axis=0, initial=0) + np.ptp(values[:n], axis=0) / 1000 if n else np.inf
    return np.where(np.any(moves > allowed, axis=1), np.inf, np.abs(scores).max(axis=1))[n:]


def _mass_around(
    far: Points, origin: "Origin", remoteness: Callable[[Points], Array], n: int, rng: np.random.Generator
) -> float:
    """The estimate of mass(R), near the first point. Discrete variables stay, which can only lessen it."""
    graph = origin.graph
    if not count_of(far) or not all(each.is_box for each in graph.supports.values()):
        return 0.0
    # The points may lie in several modes, so q is fitted to the nearest quarter.
    table = table_of(far)
    distances = np.nansum(np.square((table - table[0]) / table.std(axis=0)), axis=1)
    near = take(far, np.argsort(distances)[: len(table) // 4 + 2])
    points, log_q = repeat(point_of(far, 0), n), np.zeros(n)
    for name in (name for name, each in graph.supports.items() if not each.discrete):
        q = stats.norm(np.median(near[name], axis=0), stats.median_abs_deviation(near[name], scale="normal"))
        if not np.all(q.std() > 0):
            return 0.0
        points[name] = q.rvs(points[name].shape, rng)
        log_q += q.logpdf(points[name]).reshape(n, -1).sum(axis=1)
    logs = graph.source(points)[0] - origin.log_mass - log_q
    if not (is_possible := np.isfinite(logs)).any():
        return 0.0
    is_far = remoteness(take(points, is_possible)) > _FAR
    return float(np.exp(special.logsumexp(np.where(is_far, logs[is_possible], -np.inf))) / n)
