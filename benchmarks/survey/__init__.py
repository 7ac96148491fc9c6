"""Released samplers, with their defaults, on easy and hard problems.

Each module of `adapters` is named after a library, and lists that library's methods as `METHODS`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

import pymc as pm

import conjucheck as cc

LIBRARIES = {
    "pymc": "pymc",
    "nutpie": "nutpie",
    "emcee": "emcee",
    "zeus": "zeus-mcmc",
    "numpyro": "numpyro",
    "blackjax": "blackjax",
    "dynesty": "dynesty",
    "stan": None,
}
"""With the name of each one's Python package. Stan is run as CmdStan, if the variable CMDSTAN is set."""
PROBLEMS = ("midge", "diabetes", "funnel", "sparse_dirichlet")
TOLERANCE = 0.2


@dataclass(frozen=True)
class Method:
    """A `sampler(target, draws, seed)`."""

    sampler: Callable
    max_draws: int = 2_000
    approximate: bool = False
    problems: tuple[str, ...] = PROBLEMS

    def check(self, problem: str, seed: int = 0, tolerance: float = TOLERANCE) -> cc.Result:
        settings = {"tolerance": tolerance, "max_draws": self.max_draws, "approximate": self.approximate}
        return cc.check_sampler(self.sampler, problem, seed, **settings).parts[0]


@dataclass(frozen=True)
class ModelMethod(Method):
    """A `sampler(draws, seed)` that needs what no Target has: discrete variables, or the rows of the data."""

    problems: tuple[str, ...] = ("switches",)

    def check(self, problem: str, seed: int = 0, tolerance: float = TOLERANCE) -> cc.Result:
        exact = cc.derive(switches()) if problem == "switches" else cc.problem(problem).exact()
        draws = self.sampler(self.max_draws, seed)
        return cc.check_draws(draws, exact, tolerance=tolerance, approximate=self.approximate)


def switches() -> pm.Model:
    with pm.Model() as model:
        k = pm.Categorical("k", [0.5, 0.3, 0.2])
        s = pm.Bernoulli("s", 0.3, shape=2)
        mu = pm.Normal("mu")
        pm.Normal("y", mu + k + s[0] - s[1], 1.0, observed=1.5)
    return model


def methods(library: str) -> dict[str, Method]:
    return import_module(f"{__name__}.adapters.{library}").METHODS
