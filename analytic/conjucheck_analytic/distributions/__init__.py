"""Distributions with the methods of SciPy's frozen ones, cheap to build and accurate at extreme shapes."""
