"""`derive_conditionals` and `derive_mean_field`: a model's updates as formulas that have been checked."""

from typing import Any

from conjucheck.derivation_checks.collapsed import verify_conditional
from conjucheck.derivation_checks.variational.mean_field import verify_mean_field
from conjucheck.symbolic.confirmation import ConfirmedUpdates
from conjucheck.symbolic.update import GibbsUpdate, MeanFieldUpdate, Updates


def derive_conditionals(model: Any) -> Updates:
    """The Gibbs step of each variable as a formula in the model's own names: {variable: Update}.

    Each has passed `verify_conditional`. A variable with no standard form shows the terms of its log density.
    An Update is an entry of a claim: called with the other variables by name, it returns their conditional.
    """
    return ConfirmedUpdates(model, GibbsUpdate, verify_conditional).all()


def derive_mean_field(model: Any) -> Updates:
    """The mean-field update of each variable as a formula in the model's own names: {variable: Update}.

    Each has passed `verify_mean_field`. Called with `q`, a dict with a distribution for each other variable,
    an Update returns the best factor.
    """
    return ConfirmedUpdates(model, MeanFieldUpdate, verify_mean_field).all()
