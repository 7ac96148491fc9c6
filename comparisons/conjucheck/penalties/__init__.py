"""Priors as penalties: the mode of a PyMC model against its closed form and against a penalised loss."""
