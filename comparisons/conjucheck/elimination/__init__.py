"""Finds the exact answer of a PyMC model."""
