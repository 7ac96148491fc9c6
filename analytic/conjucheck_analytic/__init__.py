"""Closed forms: exact posteriors, predictives and evidence, on NumPy and SciPy alone."""

from conjucheck_analytic.beta import *
from conjucheck_analytic.change_point import *
from conjucheck_analytic.dirichlet import *
from conjucheck_analytic.exponential_family import *
from conjucheck_analytic.gamma import *
from conjucheck_analytic.gaussian_process import *
from conjucheck_analytic.hierarchical import *
from conjucheck_analytic.horseshoe import *
from conjucheck_analytic.laplace import *
from conjucheck_analytic.local_level import *
from conjucheck_analytic.logistic import *
from conjucheck_analytic.lp import *
from conjucheck_analytic.mixture import *
from conjucheck_analytic.natural import *
from conjucheck_analytic.normal import *
from conjucheck_analytic.normal_gamma import *
from conjucheck_analytic.pareto import *
from conjucheck_analytic.regression import *
from conjucheck_analytic.spike_and_slab import *
from conjucheck_analytic.von_mises import *
from conjucheck_analytic.wishart import *
