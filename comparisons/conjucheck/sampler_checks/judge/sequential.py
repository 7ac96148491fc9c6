"""Draws more until the verdict is settled, without raising the chance of a false alarm."""

from collections.abc import Callable
from dataclasses import replace
from itertools import count

from conjucheck.results.result import Result, Verdict
from conjucheck.sampler_checks.judge.autocorrelation import MIN_DRAWS
from conjucheck_arguments import whole_number


def settle(
    attempt: Callable[[int, float, int], Result], *, alpha: float, draws: int, max_draws: int
) -> Result:
    """Call `attempt(draws_per_chain, alpha_of_this_round, round)` until it passes or fails.

    Rounds count from 0, and each should make fresh draws. Each spends half of the alpha that is left,
    and a round at `max_draws` spends it all. An inconclusive result ends the search if its
    `details["draws_needed"]` is None. A mode that was never visited may be bad luck in short chains, so
    that fail stands only at `max_draws`. A stuck chain or a marginal fail may be bad luck too, and ends the
    search only if the next round has one as well.
    """
    max_draws = whole_number("max_draws", max_draws, MIN_DRAWS)
    draws = min(whole_number("draws", draws, MIN_DRAWS), max_draws)
    unspent, was_unlucky = alpha, False
    for round_ in count():
        last = draws == max_draws
        spent = unspent if last else unspent / 2
        unspent -= spent
        result = attempt(draws, spent, round_)
        needed = result.details.get("draws_needed") if result.verdict == Verdict.INCONCLUSIVE else None
        if result.details.get("missed_mode") and not last:
            needed = max_draws
        is_unlucky = bool(result.details.get("stuck_chain") or result.details.get("marginal"))
        if is_unlucky and not was_unlucky and not last:
            needed = needed or draws
        was_unlucky = is_unlucky
        if needed is None or last:
            break
        draws = min(max(needed, 2 * draws), max_draws)
    note = "" if needed is None else f" Sampling stopped at the cap of {max_draws:,} draws a chain."
    return replace(result, message=result.message + note, details={**result.details, "looks": round_ + 1})
