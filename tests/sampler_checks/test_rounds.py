import pytest

from conjucheck.sampler_checks.comparison import next_draws

# 2,000 draws a chain took 10 million gradients, so the 50 million allowed buy 10,000.
AFTER_A_COSTLY_ROUND = {
    "within the work allowed": (8_000, 2_000, 200_000, 8_000),
    "a little past it": (15_000, 2_000, 200_000, 10_000),
    "far past it": (50_000, 2_000, 200_000, None),
    "no room for more draws": (15_000, 2_000, 2_000, None),
    "all of it was just spent": (15_000, 10_000, 200_000, None),
}


@pytest.mark.parametrize(
    ("needed", "draws", "max_draws", "expected"), AFTER_A_COSTLY_ROUND.values(), ids=AFTER_A_COSTLY_ROUND
)
def test_the_work_allowed_is_spent_where_it_may_settle_the_verdict(needed, draws, max_draws, expected):
    assert next_draws(needed, draws, 5_000 * draws, max_draws) == expected
