"""Checks a derivation against a PyMC model by Bayes' rule, with no sampling."""

from conjucheck.verification.posterior import verify

__all__ = ["verify"]
