"""PyMC twins of the closed forms, written the way a PyMC user would write them.

Each prior has a file, named as that of its closed form. `parts` holds what they share.
"""

from conjucheck_models.beta import *
from conjucheck_models.change_point import *
from conjucheck_models.dirichlet import *
from conjucheck_models.exponential_family import *
from conjucheck_models.gamma import *
from conjucheck_models.gaussian_process import *
from conjucheck_models.hierarchical import *
from conjucheck_models.horseshoe import *
from conjucheck_models.laplace import *
from conjucheck_models.local_level import *
from conjucheck_models.logistic import *
from conjucheck_models.lp import *
from conjucheck_models.mixture import *
from conjucheck_models.natural import *
from conjucheck_models.normal import *
from conjucheck_models.normal_gamma import *
from conjucheck_models.pareto import *
from conjucheck_models.regression import *
from conjucheck_models.spike_and_slab import *
from conjucheck_models.von_mises import *
from conjucheck_models.wishart import *
