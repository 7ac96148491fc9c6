"""Runs someone's sampler on problems with exact answers."""

from conjucheck.samplers.suite import check_sampler

__all__ = ["check_sampler"]
