"""Exact answers for Bayesian code."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import conjucheck_analytic as analytic  # noqa: F401
    import conjucheck_models as models  # noqa: F401
    from conjucheck import testing as testing
    from conjucheck.bayes_identity.verification import verify as verify
    from conjucheck.catalogue import problem as problem
    from conjucheck.catalogue.problems import Problem as Problem
    from conjucheck.derivation_checks.collapsed import verify_conditional as verify_conditional
    from conjucheck.derivation_checks.derived import derive_conditionals as derive_conditionals
    from conjucheck.derivation_checks.derived import derive_mean_field as derive_mean_field
    from conjucheck.derivation_checks.formula import verify_formula as verify_formula
    from conjucheck.derivation_checks.marginals import verify_evidence as verify_evidence
    from conjucheck.derivation_checks.marginals import verify_predictive as verify_predictive
    from conjucheck.derivation_checks.variational.elbo import verify_elbo as verify_elbo
    from conjucheck.derivation_checks.variational.em import verify_em as verify_em
    from conjucheck.derivation_checks.variational.mean_field import verify_mean_field as verify_mean_field
    from conjucheck.derivation_checks.written_density import verify_density as verify_density
    from conjucheck.elimination.derive import derive as derive
    from conjucheck.fitting.sensitivity import plot_prior_strength as plot_prior_strength
    from conjucheck.map_estimation.search import find_map as find_map
    from conjucheck.model_comparison.bayes_factor import bayes_factor as bayes_factor
    from conjucheck.penalties.conversion import from_sklearn as from_sklearn
    from conjucheck.penalties.conversion import to_sklearn as to_sklearn
    from conjucheck.penalties.table import equivalence as equivalence
    from conjucheck.results.report import load_results as load_results
    from conjucheck.results.result import Result as Result
    from conjucheck.sampler_checks.calibration import calibrate as calibrate
    from conjucheck.sampler_checks.comparison import compare as compare
    from conjucheck.sampler_checks.draws import check_draws as check_draws
    from conjucheck.sampler_checks.kernel.check import check_kernel as check_kernel
    from conjucheck.sampler_checks.sampler import check_sampler as check_sampler
    from conjucheck_analytic.solution.solution import Solution as Solution
    from conjucheck_arguments.exponential_family import ExponentialFamily as ExponentialFamily

# Loaded on first use, so that `--help` and the closed forms never pay for importing PyMC.
_MODULES = {"analytic": "conjucheck_analytic", "models": "conjucheck_models", "testing": "conjucheck.testing"}
_HOMES = {
    "ExponentialFamily": "conjucheck_arguments.exponential_family",
    "Problem": "conjucheck.catalogue.problems",
    "Result": "conjucheck.results.result",
    "Solution": "conjucheck_analytic.solution.solution",
    "bayes_factor": "conjucheck.model_comparison.bayes_factor",
    "calibrate": "conjucheck.sampler_checks.calibration",
    "check_draws": "conjucheck.sampler_checks.draws",
    "check_kernel": "conjucheck.sampler_checks.kernel.check",
    "check_sampler": "conjucheck.sampler_checks.sampler",
    "compare": "conjucheck.sampler_checks.comparison",
    "derive": "conjucheck.elimination.derive",
    "derive_conditionals": "conjucheck.derivation_checks.derived",
    "derive_mean_field": "conjucheck.derivation_checks.derived",
    "equivalence": "conjucheck.penalties.table",
    "find_map": "conjucheck.map_estimation.search",
    "from_sklearn": "conjucheck.penalties.conversion",
    "load_results": "conjucheck.results.report",
    "plot_prior_strength": "conjucheck.fitting.sensitivity",
    "problem": "conjucheck.catalogue",
    "to_sklearn": "conjucheck.penalties.conversion",
    "verify": "conjucheck.bayes_identity.verification",
    "verify_conditional": "conjucheck.derivation_checks.collapsed",
    "verify_density": "conjucheck.derivation_checks.written_density",
    "verify_elbo": "conjucheck.derivation_checks.variational.elbo",
    "verify_em": "conjucheck.derivation_checks.variational.em",
    "verify_evidence": "conjucheck.derivation_checks.marginals",
    "verify_formula": "conjucheck.derivation_checks.formula",
    "verify_mean_field": "conjucheck.derivation_checks.variational.mean_field",
    "verify_predictive": "conjucheck.derivation_checks.marginals",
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
