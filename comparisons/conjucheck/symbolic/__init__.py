"""Gibbs and mean-field updates as formulas in a model's own names. Only this package imports SymPy.

A conjugate model's log joint is linear in each variable's sufficient statistics, and their coefficients are
that variable's update (Hoffman, Johnson and Tran 2018). So the work has four stages:

    translation, densities      the log joint as sums over indexed symbols
    coefficients, forms         the coefficient of each statistic, and the family that has those statistics
    expectation, moments        for mean field, the coefficients' means under the other factors
    matrix_notation, wording    the result as a textbook writes it

Nothing here is trusted: `confirmation` holds each update against the model before it is shown.
"""
