from functools import partial

import jax
import jax.numpy as jnp
import numpyro
from numpyro import distributions as dist
from numpyro import infer

from benchmarks.survey import Method, ModelMethod

jax.config.update("jax_enable_x64", True)


def in_turn(chain):
    """As "sequential", which would compile the same code again for each chain."""
    return partial(jax.lax.map, chain)


def mcmc(kernel, target, draws, seed, chains=4, chain_method=in_turn):
    first, key = jax.random.split(jax.random.key(seed))
    settings = {"num_chains": chains, "chain_method": chain_method, "progress_bar": False}
    run = infer.MCMC(
        kernel(potential_fn=lambda x: -target.logp(x)), num_warmup=1000, num_samples=draws, **settings
    )
    run.run(key, init_params=target.initial_point + 0.1 * jax.random.normal(first, (chains, target.dim)))
    return run.get_samples(group_by_chain=True)


ensemble = partial(mcmc, chains=32, chain_method="vectorized")


def on_model(kernel, draws, seed):
    settings = {"num_chains": 4, "chain_method": in_turn, "progress_bar": False}
    run = infer.MCMC(kernel(), num_warmup=1000, num_samples=draws, **settings)
    run.run(jax.random.key(seed))
    return run.get_samples(group_by_chain=True)


def switches():
    k = numpyro.sample("k", dist.Categorical(jnp.array([0.5, 0.3, 0.2])))
    s = numpyro.sample("s", dist.Bernoulli(0.3).expand([2]))
    mu = numpyro.sample("mu", dist.Normal())
    numpyro.sample("y", dist.Normal(mu + k + s[0] - s[1]), obs=1.5)


def exact_switches(rng_key, gibbs_sites, hmc_sites):
    k, first, second = jnp.indices((3, 2, 2)).reshape(3, -1)
    prior = jnp.log(jnp.array([0.5, 0.3, 0.2]))[k] + (first + second) * jnp.log(0.3 / 0.7)
    i = jax.random.categorical(rng_key, prior - (1.5 - hmc_sites["mu"] - k - first + second) ** 2 / 2)
    return {"k": k[i], "s": jnp.array([first[i], second[i]])}


def coin():
    mu = numpyro.sample("mu", dist.Uniform())
    with numpyro.plate("tosses", 1000, subsample_size=100) as rows:
        numpyro.sample("heads", dist.Bernoulli(mu), obs=(rows < 750).astype(int))


def subsampled(proxy=None):
    return infer.HMCECS(infer.NUTS(coin), proxy=proxy)


def on_switches(kernel):
    return ModelMethod(partial(on_model, kernel))


def on_coin(kernel):
    return ModelMethod(partial(on_model, kernel), approximate=True, problems=("coin",))


METHODS = {
    "NUTS": Method(partial(mcmc, infer.NUTS), 1_000),
    "HMC": Method(partial(mcmc, infer.HMC), 1_000),
    "BarkerMH": Method(partial(mcmc, infer.BarkerMH), 8_000),
    "SA": Method(partial(mcmc, infer.SA), 8_000),
    "AIES": Method(partial(ensemble, infer.AIES)),
    "ESS": Method(partial(ensemble, infer.ESS), 1_000),
    # The first two are `Gibbs` with a block of NUTS, and one of `CustomGibbs` or `DiscreteGibbs`.
    "HMCGibbs": on_switches(lambda: infer.HMCGibbs(infer.NUTS(switches), exact_switches, ["k", "s"])),
    "DiscreteHMCGibbs": on_switches(lambda: infer.DiscreteHMCGibbs(infer.NUTS(switches))),
    "MixedHMC": on_switches(lambda: infer.MixedHMC(infer.HMC(switches))),
    "HMCECS": on_coin(subsampled),
    "HMCECS, Taylor proxy": on_coin(lambda: subsampled(infer.HMCECS.taylor_proxy({"mu": 0.75}))),
}
