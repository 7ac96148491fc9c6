"""Posteriors in two layers: a few outer variables by quadrature or enumeration, the rest in closed form."""

from conjucheck_analytic.layered.gaussian import JointGaussian
from conjucheck_analytic.layered.inner import DirichletRows, Independent, InnerPart
from conjucheck_analytic.layered.posterior import Layered
from conjucheck_analytic.layered.variables import Continuous, Finite
from conjucheck_analytic.quadrature.integrand import ImproperPosterior

__all__ = [
    "Continuous",
    "DirichletRows",
    "Finite",
    "ImproperPosterior",
    "Independent",
    "InnerPart",
    "JointGaussian",
    "Layered",
]
