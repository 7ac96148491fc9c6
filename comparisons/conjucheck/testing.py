"""Assertions for test suites. Only a pass gets through: an inconclusive check raises too."""

from collections.abc import Iterable
from typing import Any

import conjucheck
from conjucheck.catalogue.selection import Selection, select
from conjucheck.results.result import Result

__all__ = ["assert_draws", "assert_posterior", "parametrize_with_problems"]


def assert_draws(
    draws: Any, exact: Any, alpha: float = 1e-3, tolerance: float = 0.2, *, seed: int = 0
) -> Result:
    """Raise an AssertionError unless `check_draws` passes."""
    __tracebackhide__ = True
    return _passed(conjucheck.check_draws(draws, exact, alpha, tolerance, seed=seed))


def assert_posterior(model: Any, claim: Any, **options: Any) -> Result:
    """Raise an AssertionError unless `verify` passes."""
    __tracebackhide__ = True
    return _passed(conjucheck.verify(model, claim, **options))


def parametrize_with_problems(problems: Selection = None, *, tags: str | Iterable[str] | None = None) -> Any:
    """A pytest decorator that runs a test once for each `problem`, chosen as in `check_sampler`."""
    import pytest

    return pytest.mark.parametrize("problem", select(problems, tags), ids=lambda problem: problem.name)


def _passed(result: Result) -> Result:
    __tracebackhide__ = True
    if not result:
        raise AssertionError(result.message)
    return result
