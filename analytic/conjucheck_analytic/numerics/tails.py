"""How heavy the tail of some importance weights is, as in Pareto-smoothed importance sampling."""

import numpy as np
from scipy import special

from conjucheck_arguments import Array


def largest_weights(ordered: Array) -> tuple[float, Array]:
    """A threshold, and the largest values, which lie above it."""
    start = len(ordered) - int(min(len(ordered) / 5, 3 * len(ordered) ** 0.5))
    return ordered[start - 1], ordered[start:]


def pareto_shape(excess: Array) -> float:
    """Zhang and Stephens' (2009) estimate from sorted values, drawn towards 0.5 as Vehtari et al. do."""
    count = len(excess)
    grid = 30 + int(count**0.5)
    spacing = np.sqrt(grid / (np.arange(grid) + 0.5)) - 1
    rates = spacing / (3 * excess[int(count / 4 + 0.5) - 1]) - 1 / excess[-1]
    shapes = np.log1p(rates[:, None] * excess).mean(axis=1)
    rate = special.softmax(count * (np.log(rates / shapes) - shapes)) @ rates
    return float((np.log1p(rate * excess).sum() + 5) / (count + 10))
