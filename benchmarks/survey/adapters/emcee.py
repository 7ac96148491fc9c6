from functools import partial

import emcee
import numpy as np

from benchmarks.survey import Method


def ensemble(move, target, draws, seed):
    rng = np.random.RandomState(seed)
    start = emcee.State(target.initial_point + 0.1 * rng.randn(32, target.dim), random_state=rng.get_state())
    walkers = emcee.EnsembleSampler(32, target.dim, target.logp, moves=move(), vectorize=True)
    walkers.run_mcmc(start, 1000 + draws)
    return walkers.get_chain(discard=1000).swapaxes(0, 1)


METHODS = {
    "StretchMove": Method(partial(ensemble, emcee.moves.StretchMove), 8_000),
    "WalkMove": Method(partial(ensemble, emcee.moves.WalkMove)),
    "KDEMove": Method(partial(ensemble, emcee.moves.KDEMove)),
    "DEMove": Method(partial(ensemble, emcee.moves.DEMove), 8_000),
    "DESnookerMove": Method(partial(ensemble, emcee.moves.DESnookerMove)),
    # It has no default, and is the one MHMove that brings its own proposal.
    "GaussianMove(1)": Method(partial(ensemble, partial(emcee.moves.GaussianMove, 1.0)), 8_000),
}
