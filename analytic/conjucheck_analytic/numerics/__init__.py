"""Arithmetic that keeps its digits: special functions, exact means, least squares and triangular factors."""
