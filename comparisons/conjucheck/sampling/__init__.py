"""A PyMC model as a log density that compiles quickly, and NUTS on it.

target           the log density on one unconstrained vector, as any sampler sees it
posterior        draws by nutpie's or PyMC's NUTS, or by PyMC's compound step
in_jax           the density for JAX: called back, or translated
prior_transform  the map from the unit cube for nested sampling, built from `prior_maps`
separation       the density's graph, with the data taken out of it
compiled         that graph as tested machine code, by `loops` and `machine` or else `by_numba`
cache            that code, kept between processes
"""

import threading

PYTENSOR_LOCK = threading.RLock()
"""PyTensor keeps global settings while it builds and compiles, so threads take turns at that."""
