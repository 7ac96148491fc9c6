"""Steps for `check_kernel`, written as their users write them. Each is right unless a `slip` is named."""

from typing import Any

import numpy as np
from scipy import special

from benchmarks.zoo import WINGS, accepts
from conjucheck_arguments import Array

State = dict[str, Array]
SCHOOL_EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
SCHOOL_ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def metropolis(
    state: State, rng: np.random.Generator, scale: float = 2.4, shared: bool = False, variance: float = 1.0
) -> State:
    """On a standard normal. With `shared`, one uniform decides for all chains."""
    x = state["x"]
    new = x + scale * rng.standard_normal(x.shape)
    uniform = rng.random(None if shared else x.shape)
    return {"x": np.where(np.log(uniform) < (x**2 - new**2) / (2 * variance), new, x)}


def rotation(state: State, rng: np.random.Generator, by: float = 1e-4) -> State:
    """On a standard normal. Nearly all chains creep up, and a rare one jumps from top to bottom."""
    return {"x": special.ndtri((special.ndtr(state["x"]) + by) % 1)}


def stretch(state: State, rng: np.random.Generator, walkers: int = 16, slip: str = "") -> State:
    """Goodman and Weare's move on a standard normal, one half of each ensemble at a time."""
    dim = state["x"].shape[1]
    x = state["x"].reshape(-1, 2, walkers // 2, dim)
    for half in (0, 1):
        old = x[:, half]
        partners = np.take_along_axis(x[:, 1 - half], rng.integers(walkers // 2, size=(*old.shape[:2], 1)), 1)
        z = (1 + rng.random((*old.shape[:2], 1))) ** 2 / 2
        new = partners + z * (old - partners)
        log_ratio = (dim - (slip != "power")) * np.log(z) + (old**2 - new**2).sum(axis=2, keepdims=True) / 2
        x[:, half] = np.where(accepts(rng, log_ratio), new, old)
    return {"x": x.reshape(-1, dim)}


def walk_on(target: Any, scales: Any, power: float = 1.0) -> Any:
    def step(x: Array, rng: np.random.Generator) -> Array:
        new = x + scales * rng.standard_normal(x.shape)
        return np.where(accepts(rng, power * (target.logp(new) - target.logp(x)))[:, None], new, x)

    return step


def normal_model(sd: float = 2.0, a: float = 3.0, b: float = 2.0) -> tuple[Any, Any]:
    """A mean and a precision with independent priors, which has no closed form, and its Gibbs sampler."""
    import pymc as pm

    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, sd), tau=pm.Gamma("tau", a, b), observed=WINGS)

    def step(state: State, rng: np.random.Generator, slip: str = "") -> State:
        y, n = state["y"], 0 if slip == "no data" else len(WINGS)
        squares = ((y - state["mu"][:, None]) ** 2).sum(axis=1) * bool(n)
        tau = rng.gamma(a + (n - (slip == "shape")) / 2, 1 / (b + squares / 2))
        precision = sd**-2 + n * tau
        noise = (1.1 if slip == "wide" else 1) * rng.standard_normal(len(y)) + 0.1 * (slip == "shift")
        return {"mu": n * tau * y.mean(axis=1) / precision + noise / np.sqrt(precision), "tau": tau}

    return model, step


def schools_model(a: float = 0.001, b: float = 0.001) -> tuple[Any, Any]:
    """Eight schools, with a vague prior on the precision between them."""
    import pymc as pm

    with pm.Model() as model:
        theta = pm.Normal("theta", pm.Normal("mu", 0, 100), tau=pm.Gamma("tau", a, b), shape=8)
        pm.Normal("y", theta, SCHOOL_ERRORS, observed=SCHOOL_EFFECTS)

    def step(state: State, rng: np.random.Generator, slip: str = "") -> State:
        mu, tau, weights = state["mu"][:, None], state["tau"][:, None], SCHOOL_ERRORS**-2
        precision = tau + weights
        theta = rng.normal((tau * mu + weights * state["y"]) / precision, precision**-0.5)
        tau = rng.gamma(a + (3.5 if slip == "shape" else 4), 1 / (b + ((theta - mu) ** 2).sum(axis=1) / 2))
        precision = 1e-4 + 8 * tau
        return {
            "mu": rng.normal(tau * theta.sum(axis=1) / precision, precision**-0.5),
            "tau": tau,
            "theta": theta,
        }

    return model, step


def mixture_model(n: int = 10) -> tuple[Any, Any]:
    """Three clusters, with a label for each observation."""
    import pymc as pm

    with pm.Model() as model:
        z = pm.Categorical("z", pm.Dirichlet("w", np.ones(3)), shape=n)
        pm.Normal("y", pm.Normal("mu", 0, 3, shape=3)[z], 1, observed=np.zeros(n))

    def step(state: State, rng: np.random.Generator, slip: str = "") -> State:
        y = state["y"][..., None]
        logits = np.log(state["w"][:, None]) * (slip != "no weights") - (y - state["mu"][:, None]) ** 2 / 2
        z = (logits + rng.gumbel(size=logits.shape)).argmax(axis=2)
        members = z[..., None] == np.arange(3)
        gammas, precision = rng.gamma(1 + members.sum(axis=1)), 1 / 9 + members.sum(axis=1)
        mu = rng.normal((members * y).sum(axis=1) / precision, precision**-0.5)
        return {"w": gammas / gammas.sum(axis=1, keepdims=True), "z": z, "mu": mu}

    return model, step


def birth_and_death(inputs: dict[str, Any]) -> Any:
    """Adds or drops one column of a `spike_and_slab` regression, and then updates one weight by Gibbs."""
    X, y = (np.asarray(inputs[name]) / inputs["sigma"] for name in ("X", "y"))
    gram, projection, size, scale = X.T @ X, X.T @ y, X.shape[1], inputs["scale"]
    log_odds = special.logit(inputs["inclusion"])

    def log_likelihood(effects: Array) -> Array:
        return effects @ projection - np.sum(effects @ gram * effects, axis=1) / 2

    def step(state: State, rng: np.random.Generator, slip: str = "") -> State:
        old, rows = state["included"], np.arange(len(state["w"]))
        w = np.where(old, state["w"], rng.normal(0, scale, old.shape))
        is_birth, k = rng.random(len(old)) < 0.5, old.sum(axis=1)
        new = old.copy()
        new[rows, np.argmax((old != is_birth[:, None]) * rng.random(old.shape), axis=1)] = is_birth
        with np.errstate(divide="ignore"):
            births = np.log((size - k) / (k + (slip != "count"))) + log_odds
            deaths = np.log(k / (size - k + 1)) - log_odds
        log_ratio = log_likelihood(new * w) - log_likelihood(old * w) + np.where(is_birth, births, deaths)
        included = np.where(accepts(rng, log_ratio)[:, None], new, old)

        j = rng.integers(size, size=len(old))
        w[rows, j], used = 0, included[rows, j]
        precision = scale**-2 + used * gram[j, j]
        pull = used * (projection[j] - np.sum(gram[j] * included * w, axis=1))
        w[rows, j] = rng.normal(pull / precision, precision**-0.5)
        return {"included": included, "w": w}

    return step
