"""Arithmetic that keeps its digits: special functions, long means, least squares and triangular factors."""
