"""Settles the survey's fails without conjucheck, by the moments of draws from a Gaussian.

    python benchmarks/survey/moments.py [CASE ...]

Each line gives the mean and the variance of standardised draws, which should be 0 and 1. The errors come
from the spread between independent runs, or between long stretches of one.
"""

import sys
from unittest.mock import patch

import blackjax
import emcee
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pymc as pm
from numpyro import infer

jax.config.update("jax_enable_x64", True)


def report(name, runs):
    """`runs` has a first axis of independent runs."""
    flat = np.reshape(runs, (len(runs), -1))
    parts = (flat.mean(axis=1), np.square(flat - flat.mean()).mean(axis=1))
    mean, variance = (f"{part.mean():.3f} ± {part.std(ddof=1) / len(part) ** 0.5:.3f}" for part in parts)
    print(f"{name}: mean {mean}, variance {variance}", flush=True)


def walkers(move, start, steps=2_000):
    """On a standard normal, in 20 stretches."""
    sampler = emcee.EnsembleSampler(
        *start.shape, lambda x: -(x**2).sum(axis=1) / 2, moves=move, vectorize=True
    )
    sampler.run_mcmc(emcee.State(start, random_state=np.random.RandomState(0).get_state()), 500 + steps)
    return sampler.get_chain(discard=500).reshape(20, -1)


class MendedSnooker(emcee.moves.DESnookerMove):
    def get_proposal(self, own, others, random):
        z, first, second = random.permutation(
            [group[random.randint(len(group), size=len(own))] for group in others]
        )
        distance = np.linalg.norm(own - z, axis=1)
        unit = (own - z) / distance[:, None]
        proposed = own + self.gammas * unit * np.sum(unit * (first - second), axis=1, keepdims=True)
        return proposed, (own.shape[1] - 1) * np.log(np.linalg.norm(proposed - z, axis=1) / distance)


def snooker():
    start = np.random.default_rng(0).normal(size=(32, 5))
    report("DESnookerMove", walkers(emcee.moves.DESnookerMove(), start))
    report("with a unit direction and the whole Jacobian", walkers(MendedSnooker(), start))


def gaussian_move():
    start = np.random.default_rng(0).normal(size=(32, 10))
    report("GaussianMove, steps of 1 sd", walkers(emcee.moves.GaussianMove(1.0), start))
    report("steps of 0.01 sd, from 5 sd off", walkers(emcee.moves.GaussianMove(1e-4), 5 + start / 1000))


def refactorised(root, x, coefficient=1):
    return jnp.linalg.cholesky(root @ root.mT + coefficient * x[..., :, None] * x[..., None, :])


def sample_adaptive():
    def chains(dim, n=100):
        settings = {"num_chains": n, "chain_method": "vectorized", "progress_bar": False}
        kernel = infer.SA(potential_fn=lambda x: x @ x / 2)
        run = infer.MCMC(kernel, num_warmup=2_000, num_samples=4_000, **settings)
        run.run(jax.random.key(0), init_params=jnp.zeros((n, dim)))
        return run.get_samples(group_by_chain=True)

    root = infer.sa.cholesky_update(jnp.eye(2), jnp.ones(2))
    print(f"cholesky_update gives {(root @ root.T).round(3).tolist()} for [[2, 1], [1, 2]]")
    for dim in (2, 5):
        report(f"SA in {dim} dimensions", chains(dim))
        with patch.object(infer.sa, "cholesky_update", refactorised):
            report("with a right update", chains(dim))


def evolved(dim, chains, together, populations=400, steps=400):
    """Differential evolution as in PyMC, from exact draws."""
    rng, each = np.random.default_rng(0), np.arange(populations)
    x, kept = rng.normal(size=(populations, chains, dim)), []
    for _ in range(steps):
        seen = x.copy() if together else x
        for own in range(chains):
            first, second = (own + 1 + rng.random((populations, chains - 1)).argsort()[:, :2].T) % chains
            new = x[:, own] + 2.38 / (2 * dim) ** 0.5 * (seen[each, first] - seen[each, second])
            taken = 2 * np.log(rng.random(populations)) < np.sum(x[:, own] ** 2 - new**2, axis=1)
            x[taken, own] = new[taken]
        kept.append(x.copy())
    return np.stack(kept[steps // 2 :], axis=1)


def differential_evolution():
    for dim, chains, draws in ((2, 4, 20_000), (10, 12, 4_000)):
        with pm.Model():
            pm.Normal("x", shape=dim)
            quiet = {"progressbar": False, "compute_convergence_checks": False}
            trace = pm.sample(draws, step=pm.DEMetropolis(), chains=chains, cores=1, random_seed=0, **quiet)
        stretches = trace.posterior["x"].values.swapaxes(0, 1).reshape(20, -1)
        report(f"DEMetropolis, {chains} chains in {dim} dimensions", stretches)
        report("the same moves, made together", evolved(dim, chains, together=True))
        report("made in turn", evolved(dim, chains, together=False))


def history():
    with pm.Model():
        pm.Normal("x", 500, 60, shape=10, initval=np.zeros(10))
        quiet = {"progressbar": False, "compute_convergence_checks": False}
        trace = pm.sample(10_000, step=pm.DEMetropolisZ(), chains=4, cores=1, random_seed=0, **quiet)
    draws = (trace.posterior["x"].values - 500) / 60
    report("DEMetropolisZ from 8 sd off, its first 200 draws", draws[:, :200])
    report("its draws from 5,000 on", draws[:, 5_000:])


def subsampling():
    data = np.random.default_rng(0).normal(size=1_000)

    def model():
        mu = numpyro.sample("mu", numpyro.distributions.Normal(0, 1e3))
        with numpyro.plate("rows", len(data), subsample_size=100) as rows:
            numpyro.sample("y", numpyro.distributions.Normal(mu), obs=jnp.asarray(data)[rows])

    run = infer.MCMC(infer.HMCECS(infer.NUTS(model)), num_warmup=1_000, num_samples=4_000, progress_bar=False)
    run.run(jax.random.key(0))
    report("HMCECS with no proxy", (run.get_samples()["mu"].reshape(20, -1) - data.mean()) * len(data) ** 0.5)


def advi():
    means, sds = np.array([0, 0, 500]), np.array([1, 0.04, 60])
    with pm.Model():
        pm.Normal("x", means, sds, initval=np.zeros(3))
        pm.MvNormal("pair", cov=np.array([[1, 0.9], [0.9, 1]]))
        for method in ("advi", "fullrank_advi"):
            fit = pm.fit(method=method, random_seed=0, progressbar=False)
            shifts, ratios = (fit.mean.eval()[:3] - means) / sds, np.diag(fit.cov.eval()) / [*sds**2, 1, 1]
            for i, name in enumerate(["N(0, 1)", "N(0, 0.04²)", "N(500, 60²)"]):
                print(f"{method} on {name}: mean {shifts[i]:.3f}, variance {ratios[i]:.3f}")
            print(f"{method} on a pair with correlation 0.9: variance {ratios[3:].mean():.3f}", flush=True)


def pathfinder():
    def fitted(key, sds, flip):
        first, second = jax.random.split(key)
        state, _ = blackjax.vi.pathfinder.approximate(first, lambda x: -jnp.sum((x / sds) ** 2) / 2, 3 * sds)
        state = state._replace(grad_position=jnp.where(flip, -1, 1) * state.grad_position)
        return blackjax.vi.pathfinder.sample(second, state, 1_000)[0] / sds

    fit = jax.jit(fitted)
    for low, high in ((1, 1), (50, 200), (1, 100)):
        for flip in (False, True):
            runs = [
                fit(key, jnp.geomspace(low, high, 10), flip)
                for key in jax.random.split(jax.random.key(0), 10)
            ]
            report(f"Pathfinder, sds {low} to {high}" + flip * ", the gradient's sign turned", runs)


CASES = {
    case.__name__: case
    for case in (
        sample_adaptive,
        snooker,
        gaussian_move,
        differential_evolution,
        history,
        pathfinder,
        subsampling,
        advi,
    )
}

if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        CASES[name]()
