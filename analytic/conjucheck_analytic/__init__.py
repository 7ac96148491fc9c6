"""Closed forms: exact posteriors, predictives and evidence, on NumPy and SciPy alone."""

from conjucheck_analytic.closed_forms.beta import *
from conjucheck_analytic.closed_forms.change_point import *
from conjucheck_analytic.closed_forms.dirichlet import *
from conjucheck_analytic.closed_forms.exponential_family import *
from conjucheck_analytic.closed_forms.gamma import *
from conjucheck_analytic.closed_forms.gaussian_process import *
from conjucheck_analytic.closed_forms.hierarchical import *
from conjucheck_analytic.closed_forms.horseshoe import *
from conjucheck_analytic.closed_forms.laplace import *
from conjucheck_analytic.closed_forms.local_level import *
from conjucheck_analytic.closed_forms.logistic import *
from conjucheck_analytic.closed_forms.lp import *
from conjucheck_analytic.closed_forms.mixture import *
from conjucheck_analytic.closed_forms.natural import *
from conjucheck_analytic.closed_forms.normal import *
from conjucheck_analytic.closed_forms.normal_gamma import *
from conjucheck_analytic.closed_forms.pareto import *
from conjucheck_analytic.closed_forms.regression import *
from conjucheck_analytic.closed_forms.spike_and_slab import *
from conjucheck_analytic.closed_forms.von_mises import *
from conjucheck_analytic.closed_forms.wishart import *
