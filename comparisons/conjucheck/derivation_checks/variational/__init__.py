"""Checks of mean-field updates, an ELBO and an EM step. Each rests on an expected log joint."""
