from functools import partial

import blackjax
import jax

from benchmarks.survey import Method

jax.config.update("jax_enable_x64", True)


def four_chains(chain, target, draws, seed):
    def one(key):
        first, tuning, sampling = jax.random.split(key, 3)
        start = target.initial_point + 0.1 * jax.random.normal(first, (target.dim,))
        return chain(target.logp, start, draws, tuning, sampling)

    return jax.lax.map(one, jax.random.split(jax.random.key(seed), 4))


def advance(algorithm, state, draws, key):
    run = blackjax.util.run_inference_algorithm
    return run(key, algorithm, draws, initial_state=state, transform=lambda state, _: state.position)[1]


def nuts(logp, start, draws, tuning, sampling):
    (state, tuned), _ = blackjax.window_adaptation(blackjax.nuts, logp).run(tuning, start)
    return advance(blackjax.nuts(logp, **tuned), state, draws, sampling)


def mclmc(logp, start, draws, tuning, sampling):
    first, tuning = jax.random.split(tuning)
    state, kernel = blackjax.mclmc.init(start, logp, first), blackjax.mclmc.build_kernel()
    state, tuned, _ = blackjax.mclmc_find_L_and_step_size(kernel, draws, state, tuning, logp)
    return advance(blackjax.mclmc(logp, **tuned._asdict()), state, draws, sampling)


def pathfinder(target, draws, seed):
    fitting, sampling = jax.random.split(jax.random.key(seed))
    fit = jax.jit(partial(blackjax.vi.pathfinder.approximate, logdensity_fn=target.logp))
    state, _ = fit(fitting, initial_position=target.initial_point)
    return blackjax.vi.pathfinder.sample(sampling, state, 4 * draws)[0].reshape(4, draws, -1)


METHODS = {
    "NUTS": Method(partial(four_chains, nuts), 1_000),
    "MCLMC": Method(partial(four_chains, mclmc), approximate=True),
    "Pathfinder": Method(pathfinder, approximate=True),
}
