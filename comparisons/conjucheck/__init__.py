"""Exact answers for Bayesian code."""

from importlib import import_module
from typing import Any

# Loaded on first use, so that `--help` and the closed forms never pay for importing PyMC.
_MODULES = {"analytic": "conjucheck_analytic", "models": "conjucheck_models", "testing": "conjucheck.testing"}
_HOMES = {
    "ExponentialFamily": "conjucheck_arguments.exponential_family",
    "Result": "conjucheck.result",
    "Solution": "conjucheck_analytic.solution",
    "bayes_factor": "conjucheck_analytic.evidence",
    "calibrate": "conjucheck.calibration",
    "check_draws": "conjucheck.judge",
    "check_sampler": "conjucheck.samplers",
    "compare": "conjucheck.comparison",
    "derive": "conjucheck.verification",
    "equivalence": "conjucheck.penalties",
    "find_map": "conjucheck.optimisation",
    "from_sklearn": "conjucheck.penalties",
    "plot_prior_strength": "conjucheck.sensitivity",
    "problem": "conjucheck.catalogue",
    "to_sklearn": "conjucheck.penalties",
    "verify": "conjucheck.verification",
    "verify_conditional": "conjucheck.verification",
    "verify_evidence": "conjucheck.verification",
    "verify_formula": "conjucheck.verification",
    "verify_predictive": "conjucheck.verification",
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
