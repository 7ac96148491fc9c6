"""The identity for a written log density: less the model's, it is the same at every point."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from conjucheck.bayes_identity.bisection import Index, wrong_entry
from conjucheck.bayes_identity.conditionals import varies
from conjucheck.bayes_identity.diagnosis.findings import diagnosed, point_text
from conjucheck.bayes_identity.residuals import FLOOR, Agreement, Discrepancy, with_constant
from conjucheck.bayes_identity.rounding import float32_roundoff
from conjucheck.derivation_checks.term_slips import Slip, explaining, term_slips
from conjucheck.derivation_checks.written_density.space import Space
from conjucheck.factor_graph.density import Point, at_entry, count_of, point_of, repeat, take, vary
from conjucheck.results.finding import Finding
from conjucheck.user_code import Undefined, as_shaped, called
from conjucheck_analytic.distributions.bayes_net import Points, entry_name
from conjucheck_arguments import Array

_FEW = 48
_STATISTICS: dict[str, Callable[[Array], Array]] = {
    "{}": np.positive,
    "log({})": np.log,
    "{}²": np.square,
    "exp({})": np.exp,
    "log(1 − {})": lambda x: np.log1p(-x),
    "{}⁻¹": np.reciprocal,
}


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

    def difference(self, points: Points) -> Array:
        return self._space.density(points)[0] - self(points)

    def is_rough(self, points: Points, gaps: Array, usual: Point) -> np.ndarray:
        """Where the difference is off by `gaps`, but jagged on the way to a usual point. A slip is smooth.

        log(1 − p) moves in stairs as p nears 1, and the widest stair is 3% of the way in log odds.
        """
        constant = self.difference(repeat(usual, 1))
        is_rough = np.isfinite(gaps) & (np.abs(gaps) > FLOOR)
        if is_rough.any():
            off, path = take(points, is_rough), [gaps[is_rough]]
            for share in (0.02, 0.04, 0.06):
                moved = {
                    name: values
                    if self._variables[name].discrete
                    else values + share * (usual[name] - values)
                    for name, values in off.items()
                }
                path.append(self.difference(moved) - constant)
            is_rough[is_rough] = ~(10 * np.abs(np.diff(path, 2, axis=0)).max(axis=0) < np.abs(path[0]))
        return is_rough

    def agreement(self, points: Points, usual: int, rng: np.random.Generator) -> Agreement:
        """The first `usual` points stand for draws: they give the constant, and may be of any roughness."""
        density = self._space.density
        (model, sizes), claim = density(points), self(points)
        compared = partial(with_constant, Agreement(points, usual, model, claim), sizes, density, self, rng)
        found = compared(error=0.0, needed=usual // 2)
        if found.discrepancy and (roundoff := float32_roundoff(density, [claim[:usual]])):
            return compared(error=roundoff * sizes[0] / 10, needed=usual // 2)
        return found

    def findings(self, found: Agreement, discrepancy: Discrepancy) -> list[Finding]:
        """Names the variables along which the difference changes, and the slip if it is a known one."""
        if discrepancy.kind != "differs":
            return [self.not_finite(discrepancy.point)]
        wrong, entry, slip = diagnosed(partial(self._diagnosis, found, discrepancy)) or ([], None, None)
        names = [entry_name(name, entry or (), self._variables[name].labels) for name in wrong]
        text = f"logp is wrong in {', '.join(names)}" if wrong else "logp is wrong"
        text += f": {slip}" if slip else ""
        where, size, allowed = point_text(discrepancy.point), discrepancy.size, discrepancy.allowed
        text += f"; at {where} it is off by {size:.3g} (rounding explains {allowed:.3g})"
        own = [name for name, argument in self._space.names.items() if argument in wrong]
        return [
            Finding(name, "term", text, "logp", given=discrepancy.point, entry=entry) for name in own or [""]
        ]

    def _diagnosis(
        self, found: Agreement, discrepancy: Discrepancy
    ) -> tuple[list[str], Index | None, str | None]:
        """The wrong variables, the entry if one alone is wrong, and the slip."""
        space, point, usual = self._space, discrepancy.point, discrepancy.reference or {}
        points, difference = take(found.points, found.compared), -found.differences[found.compared]
        lines = {name: np.concatenate([[point[name], usual[name]], points[name][:_FEW]]) for name in points}
        wrong = [name for name, values in lines.items() if self._varies_along(vary(point, name, values))]
        terms = dict(zip(space.terms, space.sums(list(space.terms.values()), points), strict=True))
        unwanted = space.sums(list(space.unwanted.values()), points) if space.unwanted else []
        slips = [*sum_slips(terms, dict(zip(space.unwanted, unwanted, strict=True)))]
        slips += _extra_terms(difference, {name: points[name] for name in wrong})
        model = found.model[found.compared]
        within = 100 * found.resolution * (1 + np.abs(model - model[0]))
        slip = explaining(difference, slips, within, up_to_a_constant=True)
        if slip or len(wrong) != 1 or not point[wrong[0]].ndim:
            return wrong, None, slip
        (name,), others = wrong, lines[wrong[0]].copy()
        entry = wrong_entry(
            self.difference, {**point, name: usual[name]}, name, point[name], point[name].shape
        )
        others[at_entry(entry)] = usual[name][entry]
        is_alone = np.isfinite(self.difference(vary(point, name, others))).all()
        return wrong, entry if is_alone and not self._varies_along(vary(point, name, others)) else None, None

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
