"""The four kinds of factor from which every posterior's chain is made."""

from conjucheck_analytic.factors.dirichlet import DirichletFactor
from conjucheck_analytic.factors.gaussian import GaussianFactor
from conjucheck_analytic.factors.scalar import ScalarFactor
from conjucheck_analytic.factors.wishart import WishartFactor

__all__ = ["DirichletFactor", "GaussianFactor", "ScalarFactor", "WishartFactor"]
