"""Priors as penalties: the mode of a PyMC model against its closed form and against a penalised loss.

table       the equivalences by name, and `equivalence`, which checks one
rows        for each, the modes and the minima along a path of prior strengths
solvers     the minima, found with no knowledge of any prior
agreement   the verdict on such a path, with its plots and its table
examples    each row's built-in data, and the further checks that are shown beside it
conversion  between a prior and scikit-learn's `alpha` or `C`
"""
