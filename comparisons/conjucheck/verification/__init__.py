"""Checks a derivation against a PyMC model by Bayes' rule, with no sampling."""

from conjucheck.verification.formula import verify_formula
from conjucheck.verification.posterior import verify

__all__ = ["verify", "verify_formula"]
