"""`verify_mean_field`: is each factor of q the best one, given the others (Bishop 2006, section 10.1)?

    log q_j(θ_j) = E[log p(data, θ)] + constant,   with the expectation over the other factors

The right side is an unnormalised density of θ_j, so Bayes' identity tests the factor against it.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from conjucheck.bayes_identity.diagnosis.slips import Slip, diagnosed, explaining, term_titles
from conjucheck.bayes_identity.points import own_draws
from conjucheck.bayes_identity.verification import generator, verification_of
from conjucheck.derivation_checks.variational.expectation import (
    Averager,
    ExpectedTerms,
    Summand,
    error_of,
    rounding_of_constants,
)
from conjucheck.derivation_checks.variational.factors import (
    MeanField,
    mean_field_of,
    model_terms,
    require_factors,
)
from conjucheck.derivation_checks.variational.labels import LabelsPart
from conjucheck.derivation_checks.variational.parts import Part
from conjucheck.derivation_checks.variational.slips import count_slip, expectation_slips
from conjucheck.factor_graph.density import Density, Point, Vectorised, point_of, repeat
from conjucheck.factor_graph.incidence import adds_up, swaps
from conjucheck.factor_graph.joint import density_of
from conjucheck.factor_graph.terms import Batch
from conjucheck.results.result import Result, Verdict, combine, conclude, reason_of
from conjucheck_analytic.distributions.bayes_net import BayesNet, Points
from conjucheck_arguments import Array
from conjucheck_arguments.values import EPS

_POINTS = 256
_INTERACTION = 1e3 * EPS
"""Relative to the size of the terms: less than this may be rounding."""
_ROUNDINGS = 16
"""The identity allows so many roundings of a density's size."""
_DRAWS = 16
_NEARLY = 0.05
_MARGIN = 100
"""A slip is undone if what is left is within so many times the resolution, which is that of a usual draw."""


@np.errstate(all="ignore")
def verify_mean_field(model: Any, q: Any, update: Any = None, *, seed: int = 0) -> Result:
    """Check mean-field updates: each entry of `update` must be the best factor given the others of `q`.

    With no `update`, `q` must be a fixed point. Both are claims with no functions. Where an array has a
    factor for each entry or row, each is the best given the rest. The result has a part for each factor.
    """
    density, rng = density_of(model), generator(seed)
    old = mean_field_of("q", q, density, rng)
    new = old if update is None else mean_field_of("update", update, density, rng)
    require_factors(
        old,
        [name for name in density.variables if name in old.conditionals or {*new.conditionals} != {name}],
        density,
    )
    updates = _Updates(density, model_terms(density, density.initial(rng)), old, old.parts(rng), new, rng)
    parts = [replace(updates.result(name), name=name) for name in new.conditionals]

    verdict = combine(parts).verdict
    deciding = [part for part in parts if part.verdict == verdict]
    details: dict[str, Any] = {"resolution": max(part.details.get("resolution", np.inf) for part in deciding)}
    reason = ". ".join(map(reason_of, deciding))
    if verdict == Verdict.FAIL:
        details["findings"] = [finding for part in deciding for finding in part.details["findings"]]
        reason = "q is not a fixed point. " * (update is None) + reason
    if verdict == Verdict.PASS:
        names = ", ".join(part.name + " (entry by entry)" * part.details["entrywise"] for part in parts)
        reason = "q is a fixed point: " * (update is None)
        reason += f"each of {names} has" if len(parts) > 1 else f"{names} has"
        reason += (
            f" the best factor given the others; a shift of {details['resolution']:.0e} sd would have shown"
        )
        reason += ". Some expectations are numerical" * (not all(part.details["exact"] for part in parts))
    return conclude(verdict, reason, name="verify", details=details, parts=parts)


class BestFactor:
    """`draws` are likely values of the variable. With `rows`, each of those has a factor of its own."""

    def __init__(
        self,
        density: Density,
        terms: Mapping[str, Summand],
        parts: Mapping[str, Part],
        name: str,
        draws: Array,
        rng: np.random.Generator,
        rows: tuple[int, ...] = (),
    ) -> None:
        self._density, self.name, self.draws = density, name, draws
        self.kept = f"{name}, row by row" if rows else name
        own = {key: term for key, term in terms.items() if name in term.names}
        if rows:
            own = {key: _row_by_row(term, name, self.kept, rows) for key, term in own.items()}
        others = [part for other, part in parts.items() if rows or other != name]
        self.averager = Averager(own, others, {self.kept: draws}, _POINTS, rng)
        self.expectation = self.averager.expectation(own, [self.kept])
        self._offsets = np.zeros(1)
        if not self.expectation.is_exact:
            # An error that is the same at every point does no harm.
            values = self.expectation({self.kept: draws})[0]
            self._offsets = np.mean(
                values - values.mean(axis=1, keepdims=True), axis=0, where=np.isfinite(values)
            )
        states = {**self.averager.states, name: self.averager.states[self.kept]}
        possible = np.flatnonzero(np.isfinite(density({k: states[k] for k in density.variables})[0]))
        self._state = (
            point_of(states, possible[0]) if len(possible) and name in density.joint.transforms else None
        )

    def at_draws(self, expectation: ExpectedTerms) -> Array:
        return expectation({self.kept: self.draws})[0].mean(axis=1)

    @property
    def density(self) -> Density:
        def at(point: Point, moved: int | None) -> tuple[float, float]:
            (value,), (size,) = self._at_each(repeat(point, 1))
            return float(value), float(size)

        alone = self._density.over([self.name], Vectorised(at, self._at_each))
        return replace(alone, rounded_constants=0, cost=self.expectation.cost)

    def _at_each(self, points: Points) -> tuple[Array, Array]:
        """The error of an inexact rule is passed on as a size that would cause as much rounding."""
        replicates, sizes = self.expectation({self.kept: points[self.name]})
        values = replicates.mean(axis=1)
        if self._state:  # a transform, such as an ordering, narrows the support and is in no term
            others = {k: self._state[k] for k in self._density.variables if k != self.name}
            values[np.isneginf(self._density.given(others)({self.name: points[self.name]})[0])] = -np.inf
        errors = error_of(replicates - self._offsets) + rounding_of_constants(self._density) * sizes
        return values, np.where(np.isfinite(values), sizes + errors / (_ROUNDINGS * EPS), 0)

    def adds_up(self, rows: tuple[int, ...]) -> bool:
        """Whether the rows do not interact."""
        pairs = (swaps(self.draws[i], self.draws[-1 - i], rows) for i in range(min(len(self.draws) // 2, 8)))
        return all(adds_up(lambda x: self._at_each({self.name: x}), each, _INTERACTION) for each in pairs)


def _row_by_row(term: Summand, name: str, kept: str, rows: tuple[int, ...]) -> Summand:
    count = math.prod(rows)
    function = partial(_each_row_replaced, term, name, kept, rows)
    return Summand([*term.names, kept], function, term.width * count, count, term.incidence)


def _each_row_replaced(term: Summand, name: str, kept: str, rows: tuple[int, ...], batch: Batch) -> Array:
    """The sum over the rows of the term, with that one row taken from `kept`."""
    count, ndim = math.prod(rows), batch[name].ndim - 2
    n = max(len(batch[each]) for each in (*term.names, kept))
    is_own = np.eye(count, dtype=bool).reshape(count, 1, *rows, *[1] * (ndim - len(rows)))
    mixed = np.where(is_own, batch[kept][:, None], batch[name][:, None])
    mixed = np.broadcast_to(mixed, (n, *mixed.shape[1:])).reshape(n * count, *mixed.shape[2:])
    others = {each: batch[each].repeat(count if len(batch[each]) > 1 else 1, axis=0) for each in term.names}
    found = term.function(others | {name: mixed})
    return found.reshape(n, count, *found.shape[1:]).sum(axis=1)


@dataclass
class _Updates:
    density: Density
    terms: Mapping[str, Summand]
    old: MeanField
    parts: Mapping[str, Part]
    new: MeanField
    rng: np.random.Generator

    def result(self, name: str) -> Result:
        net, draws = BayesNet({name: self.new.conditionals[name]}), self._draws(name)
        if not len(draws):
            reason = f"{name}: floating point pins the factor's draws to a boundary; try a less extreme prior"
            return conclude(Verdict.INCONCLUSIVE, reason)
        best, rows = BestFactor(self.density, self.terms, self.parts, name, draws, self.rng), self._rows(name)
        rows = rows if rows and not best.adds_up(rows) else ()
        if rows:
            best = BestFactor(self.density, self.terms, self.parts, name, draws, self.rng, rows)
        checked = verification_of(best.density, net, self.rng)
        result = checked.result(f"the best factor for {name}")
        reason, is_exact = reason_of(result), best.expectation.is_exact
        details = {**result.details, "exact": is_exact, "entrywise": bool(rows)}
        if result.verdict == Verdict.INCONCLUSIVE:
            found = checked.agreements[-1]
            if not np.isfinite(found.model).any():
                reason = "the expected log joint is −inf; check that q keeps to the model's support"
            elif found.enough and not is_exact:
                reason = (
                    "the expectation has no exact rule, and its numerical error hides any slip under "
                    f"{found.resolution:.1g} sd; no larger one was found"
                )
            reason = f"{name}: {reason}"
        if result.verdict == Verdict.FAIL and checked.agreements:
            within = _MARGIN * details["resolution"]
            if slip := diagnosed(partial(self._slip, best, rows, details["findings"], within)):
                reason, details["slip"] = f"{reason}; {slip}", slip
            reason += " (the right values come from numerical integration)" * (not is_exact)
        return replace(result, message=f"{result.verdict}: {reason}", details=details)

    def _draws(self, name: str) -> Array:
        """Labels go through all their values, as their draws may all be equal."""
        part = self.parts.get(name) if self.new is self.old else self.new.parts(self.rng)[name]
        if isinstance(part, LabelsPart):
            return part.probes(_DRAWS, self.rng)[name]
        return own_draws(
            BayesNet({name: self.new.conditionals[name]}), self.density.variables, _DRAWS, self.rng
        )[name]

    def _rows(self, name: str) -> tuple[int, ...]:
        """The axes along which both the old factor and the new one are products."""
        old, new = self.old.written.get(name), self.new.written[name]
        return new.rows if old and new and old.rows == new.rows and math.prod(new.rows) > 1 else ()

    def _slip(
        self, best: BestFactor, rows: tuple[int, ...], findings: list[dict[str, Any]], within: float
    ) -> str | None:
        right = best.at_draws(best.expectation)
        difference = self.new.conditionals[best.name].logpdf(best.draws, {}) - right
        if slip := explaining(difference, self._slips(best, rows, right), within, up_to_a_constant=True):
            return slip
        for each in (each for each in findings if each["kind"] == "parameter"):
            if slip := count_slip(each["claimed"], each["right"], each.get("entry", ()), best.averager.parts):
                return slip
        is_near = self.new is self.old and np.std(difference) < _NEARLY
        return "it is near enough that the iteration may not have converged" if is_near else None

    def _slips(self, best: BestFactor, rows: tuple[int, ...], right: Array) -> Iterator[Slip]:
        titles = {key: term_titles(self.density.joint.model)[key] for key in best.averager.terms}
        slips = expectation_slips(best.averager, titles, best.at_draws, [best.kept])
        yield from ((words, shift) for words, shift, _ in slips)
        earlier = list(self.new.conditionals)[: list(self.new.conditionals).index(best.name)]
        if earlier and self.new is not self.old:
            parts = {
                **self.parts,
                **{k: part for k, part in self.new.parts(self.rng).items() if k in earlier},
            }
            swept = BestFactor(self.density, self.terms, parts, best.name, best.draws, self.rng, rows)
            words = f"it is the best given the updated {', '.join(earlier)}; to check a sweep, put that in q"
            yield words, swept.at_draws(swept.expectation) - right
