"""Closed forms: exact posteriors, predictives and evidence, on NumPy and SciPy alone."""

from conjucheck_analytic.beta import *  # noqa: F403
from conjucheck_analytic.dirichlet import *  # noqa: F403
from conjucheck_analytic.gamma import *  # noqa: F403
from conjucheck_analytic.normal import *  # noqa: F403
from conjucheck_analytic.normal_gamma import *  # noqa: F403
from conjucheck_analytic.pareto import *  # noqa: F403
from conjucheck_analytic.regression import *  # noqa: F403
from conjucheck_analytic.von_mises import *  # noqa: F403
from conjucheck_analytic.wishart import *  # noqa: F403
from conjucheck_analytic.exponential_family import *  # noqa: F403
from conjucheck_analytic.gaussian_process import *  # noqa: F403
from conjucheck_analytic.horseshoe import *  # noqa: F403
from conjucheck_analytic.laplace import *  # noqa: F403
from conjucheck_analytic.logistic import *  # noqa: F403
from conjucheck_analytic.lp import *  # noqa: F403
from conjucheck_analytic.natural import *  # noqa: F403
