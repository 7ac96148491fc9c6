"""PyMC twins of the closed forms, written the way a PyMC user would write them."""

from conjucheck_models.gaussian_process import *
from conjucheck_models.horseshoe import *
from conjucheck_models.laplace import *
from conjucheck_models.logistic import *
from conjucheck_models.lp import *
