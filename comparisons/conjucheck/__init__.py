"""Exact answers for Bayesian code."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import conjucheck_analytic as analytic  # noqa: F401
    import conjucheck_models as models  # noqa: F401
    from conjucheck import testing as testing
    from conjucheck.catalogue import problem as problem
    from conjucheck.catalogue.problems import Problem as Problem
    from conjucheck.checks.calibration.study import calibrate as calibrate
    from conjucheck.checks.comparison.compare import compare as compare
    from conjucheck.checks.conditional import verify_conditional as verify_conditional
    from conjucheck.checks.draws import check_draws as check_draws
    from conjucheck.checks.kernel.check import check_kernel as check_kernel
    from conjucheck.checks.marginals import verify_evidence as verify_evidence
    from conjucheck.checks.marginals import verify_predictive as verify_predictive
    from conjucheck.checks.sampler import check_sampler as check_sampler
    from conjucheck.checks.variational.elbo import verify_elbo as verify_elbo
    from conjucheck.checks.variational.em import verify_em as verify_em
    from conjucheck.checks.variational.mean_field import verify_mean_field as verify_mean_field
    from conjucheck.derivation.solution import derive as derive
    from conjucheck.mode import find_map as find_map
    from conjucheck.own_data.sensitivity import plot_prior_strength as plot_prior_strength
    from conjucheck.penalties.conversion import from_sklearn as from_sklearn
    from conjucheck.penalties.conversion import to_sklearn as to_sklearn
    from conjucheck.penalties.rows import equivalence as equivalence
    from conjucheck.results.result import Result as Result
    from conjucheck.results.stored import load_results as load_results
    from conjucheck.verification import verify as verify
    from conjucheck.verification import verify_formula as verify_formula
    from conjucheck.verification.written_density.check import verify_density as verify_density
    from conjucheck_analytic.solution.bayes_factor import bayes_factor as bayes_factor
    from conjucheck_analytic.solution.solution import Solution as Solution
    from conjucheck_arguments.exponential_family import ExponentialFamily as ExponentialFamily

# Loaded on first use, so that `--help` and the closed forms never pay for importing PyMC.
_MODULES = {"analytic": "conjucheck_analytic", "models": "conjucheck_models", "testing": "conjucheck.testing"}
_HOMES = {
    "ExponentialFamily": "conjucheck_arguments.exponential_family",
    "Problem": "conjucheck.catalogue.problems",
    "Result": "conjucheck.results.result",
    "Solution": "conjucheck_analytic.solution.solution",
    "bayes_factor": "conjucheck_analytic.solution.bayes_factor",
    "calibrate": "conjucheck.checks.calibration.study",
    "check_draws": "conjucheck.checks.draws",
    "check_kernel": "conjucheck.checks.kernel.check",
    "check_sampler": "conjucheck.checks.sampler",
    "compare": "conjucheck.checks.comparison.compare",
    "derive": "conjucheck.derivation.solution",
    "equivalence": "conjucheck.penalties.rows",
    "find_map": "conjucheck.mode",
    "from_sklearn": "conjucheck.penalties.conversion",
    "load_results": "conjucheck.results.stored",
    "plot_prior_strength": "conjucheck.own_data.sensitivity",
    "problem": "conjucheck.catalogue",
    "to_sklearn": "conjucheck.penalties.conversion",
    "verify": "conjucheck.verification",
    "verify_conditional": "conjucheck.checks.conditional",
    "verify_density": "conjucheck.verification.written_density.check",
    "verify_elbo": "conjucheck.checks.variational.elbo",
    "verify_em": "conjucheck.checks.variational.em",
    "verify_evidence": "conjucheck.checks.marginals",
    "verify_formula": "conjucheck.verification",
    "verify_mean_field": "conjucheck.checks.variational.mean_field",
    "verify_predictive": "conjucheck.checks.marginals",
}
__all__ = [*_MODULES, *_HOMES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(_MODULES[name])
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'conjucheck' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
