"""The identity for a written log density: less the model's, it is the same at every point."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from conjucheck.pymc_bridge.density import Point, count_of, point_of, take, vary
from conjucheck.user_code import Undefined
from conjucheck.verification.diagnosis.findings import Finding, point_text
from conjucheck.verification.identity.conditionals import varies
from conjucheck.verification.identity.residuals import Agreement, Discrepancy, agreement
from conjucheck.verification.term_slips import Slip, explaining, term_slips
from conjucheck.verification.users_functions import as_shaped, called
from conjucheck.verification.written_density.space import Space
from conjucheck_analytic.factors.chain import Chain, Factor, Points
from conjucheck_arguments import Array

_STATISTICS: dict[str, Callable[[Array], Array]] = {
    "{}": np.positive,
    "log({})": np.log,
    "{}²": np.square,
    "exp({})": np.exp,
    "log(1 − {})": lambda x: np.log1p(-x),
    "{}⁻¹": np.reciprocal,
}


@dataclass
class _Listed(Factor):
    """A written density has no draws, so chosen points stand in for them."""

    values: Array
    function: Callable[[Points], Array]
    discrete: bool

    def logpdf(self, values: Array, given: Points) -> Array:
        return self.function(given)

    def sample(self, n: int, rng: np.random.Generator, given: Points) -> Array:
        return self.values[:n]

    def scores(self, values: Array, rng: np.random.Generator, given: Points) -> Array:
        raise ValueError("a density alone has no scores")


class WrittenValue:
    def __init__(self, logp: Callable[..., Any], space: Space) -> None:
        self._logp, self._space, self._variables = logp, space, space.density.variables
        self.error: Undefined | None = None

    def __call__(self, points: Points) -> Array:
        """−inf where it is not defined."""
        values = np.full(count_of(points), -np.inf)
        for i in range(len(values)):
            try:
                returned = called("logp", self._logp, point_of(points, i), self._variables)
                values[i] = as_shaped("what logp returns", returned, ())
            except Undefined as error:
                self.error = error
        return np.where(np.isfinite(values), values, -np.inf)

    def agreement(self, points: Points, rng: np.random.Generator) -> Agreement:
        factors = {
            name: _Listed(points[name], lambda given: np.zeros(count_of(given)), variable.discrete)
            for name, variable in self._variables.items()
        }
        next(iter(factors.values())).function = self
        return agreement(self._space.density, Chain(factors), rng, draws=count_of(points), explore=False)

    def findings(self, found: Agreement, discrepancy: Discrepancy) -> list[Finding]:
        """Names the variables along which the difference changes, and the slip if it is a known one."""
        where, space = point_text(discrepancy.point), self._space
        if discrepancy.kind != "differs":
            return [self.not_finite(discrepancy.point)]
        points = take(found.points, found.compared)
        lines = {name: vary(discrepancy.point, name, values) for name, values in points.items()}
        wrong = [name for name, line in lines.items() if self._varies_along(line)]
        difference = -found.differences[found.compared]
        terms = dict(zip(space.terms, space.sums(list(space.terms.values()), points), strict=True))
        unwanted = space.sums(list(space.unwanted.values()), points) if space.unwanted else []
        slips = [*sum_slips(terms, dict(zip(space.unwanted, unwanted, strict=True)))]
        slips += _extra_terms(difference, {name: points[name] for name in wrong})
        slip = explaining(difference, slips, up_to_a_constant=True)
        text = f"logp is wrong in {', '.join(wrong)}" if wrong else "logp is wrong"
        text += f": {slip}" if slip else ""
        text += (
            f"; at {where} it is off by {discrepancy.size:.3g} (rounding explains {discrepancy.allowed:.3g})"
        )
        own = [name for name, argument in space.names.items() if argument in wrong]
        return [Finding(name, "term", text, "logp", given=discrepancy.point) for name in own or [""]]

    def not_finite(self, point: Point) -> Finding:
        raised = f" ({self.error})" if self.error else ""
        text = f"logp is not finite at {point_text(point)}, which the model allows{raised}"
        return Finding("", "support", text, given=point)

    def _varies_along(self, points: Points) -> bool:
        model, sizes = self._space.density(points)
        return varies(model - self(points), sizes)


def sum_slips(terms: dict[str, Array], unwanted: dict[str, Array]) -> Iterator[Slip]:
    """They shift a log density and its gradient alike."""
    yield from term_slips(terms)
    for words, kind in (("the Jacobians", "the Jacobian"), ("the priors", "the prior"), ("the whole", "")):
        total = sum(value for title, value in terms.items() if title.startswith(kind))
        yield (f"{words} are left out", -total) if kind else ("its sign is wrong", -2 * total)
    for names in [*([name] for name in unwanted), list(unwanted)]:
        words = f"it has the Jacobian of {', '.join(names)}, which belongs only in unconstrained space"
        yield words, sum(unwanted[name] for name in names)


@np.errstate(all="ignore")
def _extra_terms(difference: Array, points: Points) -> Iterator[Slip]:
    for name, values in points.items():
        for form, statistic in _STATISTICS.items():
            total = statistic(values).reshape(len(values), -1).sum(axis=1)
            factor = np.cov(difference, total)[0, 1] / np.var(total, ddof=1)
            yield f"it has an extra {factor:.4g}·{'Σ' * (values.ndim > 1)}{form.format(name)}", factor * total
