"""PyMC works from `target.model`, so the evaluations are counted from its own statistics."""

from functools import partial

import numpy as np
import pymc as pm

from benchmarks.survey import Method, ModelMethod, switches

QUIET = {"progressbar": False, "compute_convergence_checks": False, "return_inferencedata": False, "cores": 1}


def positions(trace, target):
    columns = [
        np.array(trace.get_values(v.name, combine=False, squeeze=False)) for v in target.model.value_vars
    ]
    return np.concatenate([column.reshape(*column.shape[:2], -1) for column in columns], axis=2)


def step_method(step, target, draws, seed, chains=4):
    with target.model:
        # Without a step, PyMC also starts its NUTS in its own way.
        method = {"nuts_sampler": "pymc"} if step is pm.NUTS else {"step": step()}
        trace = pm.sample(
            draws, chains=chains, random_seed=seed, discard_tuned_samples=False, **method, **QUIET
        )
    target.evaluations += int(evaluations(trace, target.dim))
    return positions(trace, target)[:, -draws:]


def smc(target, draws, seed):
    class Counted(pm.smc.IMH):  # the default kernel
        def mutate(self):
            super().mutate()
            target.evaluations += self.draws * (self.n_steps - 1 + (self.iteration == 1))

    trace = pm.sample_smc(draws, Counted, chains=4, model=target.model, random_seed=seed, **QUIET)
    return positions(trace, target)


def advi(method, target, draws, seed):
    fit = pm.fit(method=method, model=target.model, random_seed=seed, progressbar=False)
    return np.random.default_rng(seed).multivariate_normal(fit.mean.eval(), fit.cov.eval(), (4, draws))


def discrete_step(step, variable, draws, seed):
    """PyMC chooses the steps of the other variables."""
    with switches() as model:
        trace = pm.sample(draws, chains=4, step=step([model[variable]]), random_seed=seed, **QUIET)
    return {name: np.array(trace.get_values(name, combine=False)) for name in trace.varnames}


def evaluations(trace, dim):
    stats, names = trace.get_sampler_stats, trace.stat_names
    steps = trace.nchains * len(trace)
    if leapfrogs := {"tree_size", "n_steps"} & names:
        return steps + stats(*leapfrogs).sum()
    if "nstep_in" in names:  # each entry also costs its own height, both ends, and the point that is taken
        return 4 * dim * steps + stats("nstep_out").sum() + stats("nstep_in").sum()
    # A proposal costs both densities. Differential evolution, with its `lambda`, moves all entries at once.
    return 2 * steps * (1 if "lambda" in names else dim)


METHODS = {
    "NUTS": Method(partial(step_method, pm.NUTS), 1_000),
    "HamiltonianMC": Method(partial(step_method, pm.HamiltonianMC), 1_000),
    "Slice": Method(partial(step_method, pm.Slice)),
    "Metropolis": Method(partial(step_method, pm.Metropolis), 8_000),
    "DEMetropolis": Method(partial(step_method, pm.DEMetropolis, chains=12)),
    "DEMetropolisZ": Method(partial(step_method, pm.DEMetropolisZ), 8_000),
    "BinaryMetropolis": ModelMethod(partial(discrete_step, pm.BinaryMetropolis, "s")),
    "BinaryGibbsMetropolis": ModelMethod(partial(discrete_step, pm.BinaryGibbsMetropolis, "s")),
    "CategoricalGibbsMetropolis": ModelMethod(partial(discrete_step, pm.CategoricalGibbsMetropolis, "k")),
    "sample_smc": Method(smc),
    "ADVI": Method(partial(advi, "advi"), approximate=True),
    "FullRankADVI": Method(partial(advi, "fullrank_advi"), approximate=True),
}
