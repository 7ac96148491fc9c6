import random

import numpy as np
import zeus

from benchmarks.survey import Method


def slices(target, draws, seed):
    random.seed(seed)  # zeus draws from both global generators
    np.random.seed(seed)
    walkers = zeus.EnsembleSampler(32, target.dim, target.logp, vectorize=True, verbose=False)
    walkers.run_mcmc(
        target.initial_point + 0.1 * np.random.randn(32, target.dim), 1000 + draws, progress=False
    )
    return walkers.get_chain(discard=1000).swapaxes(0, 1)


METHODS = {"DifferentialMove": Method(slices, 1_000)}
