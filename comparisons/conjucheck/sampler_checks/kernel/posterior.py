"""Chains that start at exact draws of a posterior."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from conjucheck.claims import as_net
from conjucheck.sampler_checks.draws import marginal_of
from conjucheck.sampler_checks.judge.draws import ScoredDraws, VariableDraws
from conjucheck.sampler_checks.judge.scoring import ImpossibleDraws, score_draws
from conjucheck.sampler_checks.kernel.starts import KernelFault, Row, Starts
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_analytic.numerics.special import TINY
from conjucheck_arguments import Array


class PosteriorStarts(Starts):
    """The rows are the judge's normal scores, and then the log density."""

    origin = "exact draws"

    def __init__(self, exact: Any, seed: np.random.SeedSequence) -> None:
        self._chain = chain = as_net(exact)
        self._seed = seed
        self._marginals = {name: marginal_of(exact, name) for name in chain.conditionals}
        self.labels = getattr(exact, "labels", {})
        self.shapes = {name: factor.shape for name, factor in chain.conditionals.items()}
        self.discrete = [name for name, factor in chain.conditionals.items() if factor.discrete]
        self.values_per_chain = sum(int(np.prod(shape)) for shape in self.shapes.values())
        self._example = example = self._score(chain.sample(1, np.random.default_rng(0)))
        self.rows = [Row(each.name, each.variable.name, each.place) for each in example.coordinates]
        self.rows.append(Row("the log density"))
        self.independent = example.independent

    def draw(self, n: int, rng: np.random.Generator) -> Points:
        return self._chain.typed(self._chain.sample(n, rng))

    def require_support(self, state: Points) -> None:
        # The density is the quicker to find, and the scores know a value that only rounding put on an edge.
        if not np.isfinite(self._log_density(state)).all():
            self._score(self.variables(state))

    def scores(self, state: Points, wanted: Collection[int] | None = None) -> Array:
        return np.vstack([self._score(self.variables(state)).scores[..., 0], self._log_density(state)])

    def forgotten(self, start: Points, end: Points) -> Array:
        """Most of a discrete entry's score is the random place in its step, which stays. Its value tells."""
        shares, before, after = {}, self.variables(start), self.variables(end)
        for name in self.discrete:
            square = np.square(after[name] - before[name], dtype=float).mean(axis=0)
            fresh = before[name].var(axis=0) + after[name].var(axis=0)
            shares[name] = square / np.maximum(fresh, square + TINY)
        return np.array(
            [shares[row.variable][row.place] if row.variable in shares else 0 for row in self.rows]
        )

    def as_draws(self, states: Sequence[Points], scores: Sequence[Array]) -> ScoredDraws:
        """States and their scores, as the judge takes them: as the successive draws of each chain."""
        points = [self.variables(state) for state in states]
        variables = {
            each.name: replace(each, values=np.stack([at[each.name] for at in points], axis=1, dtype=float))
            for each in self._example.variables
        }
        return replace(
            self._example,
            variables=list(variables.values()),
            coordinates=[
                at._replace(variable=variables[at.variable.name]) for at in self._example.coordinates
            ],
            scores=np.stack([each[:-1] for each in scores], axis=2, dtype=np.float32),
            numbered=False,
        )

    def _score(self, points: Points) -> ScoredDraws:
        variables = [
            VariableDraws(
                name,
                points[name][:, None].astype(float),
                name in self.discrete,
                marginal,
                self.labels.get(name),
            )
            for name, marginal in self._marginals.items()
        ]
        try:
            # The same random numbers each time, so a discrete value that stays keeps its score.
            return score_draws(self._chain, variables, np.random.default_rng(self._seed))
        except ImpossibleDraws as error:
            raise KernelFault(str(error).removesuffix(".")) from None

    @np.errstate(all="ignore")
    def _log_density(self, state: Points) -> Array:
        return self._chain.logpdf({name: each.astype(float) for name, each in self.variables(state).items()})


class TargetStarts(PosteriorStarts):
    """The step moves positions in unconstrained space, which are judged in the model's own variables."""

    is_array = True

    def __init__(self, target: Any, seed: np.random.SeedSequence) -> None:
        self._target = target
        super().__init__(target.exact(), seed)

    def draw(self, n: int, rng: np.random.Generator) -> Points:
        return {"the state": self._target.sample(n, rng)}

    @np.errstate(all="ignore")
    def variables(self, state: Points) -> Points:
        return super().variables(self._target.constrain(state["the state"]))
