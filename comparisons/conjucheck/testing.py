"""Assertions for test suites. Only a pass gets through: an inconclusive check raises too."""

from collections.abc import Iterable
from typing import Any

import conjucheck
from conjucheck.catalogue import Selection, select
from conjucheck.results.result import Result

__all__ = [
    "assert_conditional",
    "assert_density",
    "assert_draws",
    "assert_elbo",
    "assert_em",
    "assert_evidence",
    "assert_kernel",
    "assert_mean_field",
    "assert_posterior",
    "assert_sampler",
    "parametrize_with_problems",
]


def assert_draws(
    draws: Any, exact: Any, alpha: float = 1e-3, tolerance: float = 0.2, *, seed: int = 0, **options: Any
) -> Result:
    """Raise an AssertionError unless `check_draws` passes."""
    __tracebackhide__ = True
    return _passed(conjucheck.check_draws(draws, exact, alpha, tolerance, seed=seed, **options))


def assert_sampler(sampler: Any, problems: Selection = None, seed: int = 0, **options: Any) -> Result:
    """Raise an AssertionError unless `check_sampler` passes."""
    __tracebackhide__ = True
    return _passed(conjucheck.check_sampler(sampler, problems, seed, **options))


def assert_evidence(model: Any, log_evidence: Any, posterior: Any = None, **options: Any) -> Result:
    """Raise an AssertionError unless `verify_evidence` passes."""
    __tracebackhide__ = True
    return _passed(conjucheck.verify_evidence(model, log_evidence, posterior, **options))


def assert_kernel(step: Any, on: Any, **options: Any) -> Result:
    """Raise an AssertionError unless `check_kernel` passes."""
    __tracebackhide__ = True
    return _passed(conjucheck.check_kernel(step, on, **options))


def assert_posterior(model: Any, claim: Any, **options: Any) -> Result:
    """Raise an AssertionError unless `verify` passes."""
    __tracebackhide__ = True
    return _passed(conjucheck.verify(model, claim, **options))


def assert_conditional(model: Any, claim: Any, **options: Any) -> Result:
    """Raise an AssertionError unless `verify_conditional` passes."""
    __tracebackhide__ = True
    return _passed(conjucheck.verify_conditional(model, claim, **options))


def assert_mean_field(model: Any, q: Any, update: Any = None, **options: Any) -> Result:
    """Raise an AssertionError unless `verify_mean_field` passes."""
    __tracebackhide__ = True
    return _passed(conjucheck.verify_mean_field(model, q, update, **options))


def assert_elbo(model: Any, q: Any, value: float, **options: Any) -> Result:
    """Raise an AssertionError unless `verify_elbo` passes."""
    __tracebackhide__ = True
    return _passed(conjucheck.verify_elbo(model, q, value, **options))


def assert_em(model: Any, step: Any, latent: Iterable[str], **options: Any) -> Result:
    """Raise an AssertionError unless `verify_em` passes."""
    __tracebackhide__ = True
    return _passed(conjucheck.verify_em(model, step, latent, **options))


def assert_density(model: Any, logp: Any, grad: Any = None, hess: Any = None, **options: Any) -> Result:
    """Raise an AssertionError unless `verify_density` passes."""
    __tracebackhide__ = True
    return _passed(conjucheck.verify_density(model, logp, grad, hess, **options))


def parametrize_with_problems(problems: Selection = None, *, tags: str | Iterable[str] | None = None) -> Any:
    """A pytest decorator that runs a test once for each `problem`, chosen as in `check_sampler`."""
    import pytest

    return pytest.mark.parametrize("problem", select(problems, tags), ids=lambda problem: problem.name)


def _passed(result: Result) -> Result:
    __tracebackhide__ = True
    if not result:
        error = AssertionError(result.message)
        for each in (result, *result.parts):
            if "traceback" in each.details:
                error.add_note(each.details["traceback"])
        raise error
    return result
