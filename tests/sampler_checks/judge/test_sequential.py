import pytest

from conjucheck.results.result import Verdict, conclude
from conjucheck.sampler_checks.judge.verdict import settle


def rounds_taken(outcome, **options):
    rounds = []

    def attempt(draws, alpha, number):
        rounds.append((draws, alpha, number))
        verdict, needed = outcome(draws)
        return conclude(Verdict(verdict), "so.", details={"draws_needed": needed})

    return settle(attempt, alpha=0.01, **options), rounds


def test_alpha_is_spent_once_over_all_rounds():
    result, rounds = rounds_taken(lambda draws: ("inconclusive", draws + 1), draws=100, max_draws=1000)
    draws, alphas, numbers = zip(*rounds, strict=True)
    assert (draws, numbers) == ((100, 200, 400, 800, 1000), (0, 1, 2, 3, 4))
    assert sum(alphas) == pytest.approx(0.01)
    assert result.message == "inconclusive: so. Sampling stopped at the cap of 1,000 draws a chain."


def test_it_jumps_to_the_draws_that_are_needed():
    result, rounds = rounds_taken(
        lambda draws: ("pass", None) if draws >= 900 else ("inconclusive", 900), draws=100, max_draws=5000
    )
    assert [draws for draws, _, _ in rounds] == [100, 900]
    assert (result.message, result.details["looks"]) == ("pass: so.", 2)


@pytest.mark.parametrize("outcome", [("fail", 500), ("inconclusive", None)])
def test_it_stops_where_more_draws_would_not_help(outcome):
    assert len(rounds_taken(lambda draws: outcome, draws=100, max_draws=5000)[1]) == 1


def test_the_cap_holds_for_the_first_round():
    assert rounds_taken(lambda draws: ("pass", None), draws=100, max_draws=50)[1] == [(50, 0.01, 0)]


@pytest.mark.parametrize(("stuck_rounds", "verdict"), [(1, "pass"), (9, "inconclusive")])
def test_a_stuck_chain_gets_one_more_round(stuck_rounds, verdict):
    def attempt(draws, alpha, number):
        if number < stuck_rounds:
            return conclude(Verdict.INCONCLUSIVE, "so.", details={"draws_needed": None, "stuck_chain": True})
        return conclude(Verdict.PASS, "so.")

    result = settle(attempt, alpha=0.01, draws=100, max_draws=5000)
    assert (result.verdict, result.details["looks"]) == (verdict, 2)


@pytest.mark.parametrize(("failing_rounds", "verdict"), [(1, "pass"), (9, "fail")])
def test_a_marginal_fail_must_recur(failing_rounds, verdict):
    def attempt(draws, alpha, number):
        if number < failing_rounds:
            return conclude(Verdict.FAIL, "so.", details={"marginal": True})
        return conclude(Verdict.PASS, "so.")

    result = settle(attempt, alpha=0.01, draws=100, max_draws=5000)
    assert (result.message, result.details["looks"]) == (f"{verdict}: so.", 2)
