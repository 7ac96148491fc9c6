"""Checks a derivation against a PyMC model by Bayes' rule, with no sampling."""

from conjucheck.verification.conditional import verify_conditional
from conjucheck.verification.formula import verify_formula
from conjucheck.verification.posterior import verify

__all__ = ["verify", "verify_conditional", "verify_formula"]
