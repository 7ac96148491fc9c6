import dynesty
import numpy as np

from benchmarks.survey import Method


def run(target, seed, live=500):
    rng = np.random.default_rng(seed)
    sampler = dynesty.NestedSampler(
        target.log_likelihood, target.prior_transform, target.dim, live, rstate=rng
    )
    sampler.run_nested(print_progress=False)
    return sampler.results


def nested(target, draws, seed):
    """The first call has dynesty's default of 500 live points."""
    found = run(target, seed, draws // 4)
    return found.samples, found.logwt


METHODS = {"NestedSampler": Method(nested)}
