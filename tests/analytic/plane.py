"""Brute-force quadrature in two dimensions, on a fixed grid that shares nothing with the product's."""

from itertools import pairwise

import numpy as np
from scipy.special import logsumexp, roots_legendre


def rule(edges):
    nodes, weights = roots_legendre(70)
    pieces = [((a + b + (b - a) * nodes) / 2, (b - a) * weights / 2) for a, b in pairwise(edges)]
    return np.concatenate(pieces, axis=1)


class Plane:
    """The edges must include every kink, and every point at which a distribution function is wanted."""

    def __init__(self, log_joint, first_edges, second_edges):
        self.log_joint = log_joint
        (first, across), (self.second, self.along) = rule(first_edges), rule(second_edges)
        self.points = np.stack(np.meshgrid(first, self.second, indexing="ij"), axis=-1).reshape(-1, 2)
        terms = log_joint(self.points) + np.log(np.outer(across, self.along)).ravel()
        self.log_mass = logsumexp(terms)
        self.weights = np.exp(terms - self.log_mass)

    def mean(self, f):
        return f(self.points) @ self.weights

    def chained_cdf(self, point):
        """That of the first entry, and that of the second given the first."""
        line = np.exp(self.log_joint(np.c_[np.full(len(self.second), point[0]), self.second])) * self.along
        return self.mean(lambda w: w[:, 0] < point[0]), line[self.second < point[1]].sum() / line.sum()
