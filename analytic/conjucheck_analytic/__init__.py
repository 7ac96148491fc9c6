"""Closed forms: exact posteriors, predictives and evidence, on NumPy and SciPy alone."""
