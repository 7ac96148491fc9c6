"""A written gradient against the model's, which PyTensor derives."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from conjucheck.bayes_identity.ascent import is_constrained
from conjucheck.bayes_identity.diagnosis.findings import diagnosed, point_text
from conjucheck.bayes_identity.diagnosis.slips import is_but_should_be
from conjucheck.bayes_identity.residuals import FLOOR
from conjucheck.bayes_identity.rounding import float32_roundoff
from conjucheck.derivation_checks.term_slips import explaining
from conjucheck.derivation_checks.written_density.space import Space
from conjucheck.derivation_checks.written_density.value import sum_slips
from conjucheck.factor_graph.density import count_of, join, only, point_of, repeat, take
from conjucheck.results.finding import Finding
from conjucheck.user_code import Undefined, as_point, called
from conjucheck_analytic.distributions.bayes_net import Points, entry_name
from conjucheck_arguments import Array

_NUDGES = np.outer([1e-7, 1e-5, 1e-3], np.arange(4))
_SAFETY = 10


class WrittenGradient:
    """The first `nearby` of the points are likely ones."""

    def __init__(self, grad: Callable[..., Any], space: Space, points: Points, nearby: int) -> None:
        self._grad, self._space, self._points, self._nearby = grad, space, points, nearby
        self._variables = {name: each for name, each in space.density.variables.items() if not each.discrete}
        if not self._variables:
            raise ValueError("grad cannot be checked, as the model has no continuous variable")
        self._right = space.gradient(list(space.terms.values()), list(self._variables))
        self.resolution = 0.0
        """The smallest slip that would have shown, as a share of the gradient's usual size."""

    def findings(self) -> list[Finding]:
        claimed, right = self._claimed(self._points), self._right(self._points)

        def found_at(floor: float) -> list[Finding]:
            found = (self._finding(name, claimed[name], right[name], floor) for name in self._variables)
            return [finding for finding in found if finding]

        density, findings = self._space.density, found_at(FLOOR)
        if findings and (roundoff := float32_roundoff(density, claimed.values())):
            return found_at(FLOOR + roundoff * density(take(self._points, slice(1)))[1][0])
        return findings

    def _claimed(self, points: Points) -> Points:
        rows = []
        for i in range(count_of(points)):
            try:
                returned = called("grad", self._grad, point_of(points, i), self._space.density.variables)
            except Undefined:
                if points is self._points and not i:
                    raise
                returned = {name: np.full(each.shape, np.nan) for name, each in self._variables.items()}
            rows.append(repeat(as_point("grad", returned, self._variables), 1))
        return join(rows)

    def _along_support(self, name: str, gradients: Array) -> Array:
        """On a simplex, or among symmetric matrices, a gradient is settled only along the support."""
        values = self._points[name]
        if not is_constrained(values):
            return gradients
        if (
            values.ndim > 2
            and values.shape[-1] == values.shape[-2]
            and np.allclose(values, values.mT, atol=0)
        ):
            return (gradients + gradients.mT) / 2
        for axis in range(1, values.ndim):
            if np.ptp(values.sum(axis=axis), axis=0).max() <= 1e-9 * np.abs(values).max():
                gradients = gradients - gradients.mean(axis=axis, keepdims=True)
        return gradients

    def _finding(self, name: str, claimed: Array, right: Array, floor: float) -> Finding | None:
        """`floor` is the least error that is allowed, as a share of the gradient's size."""
        gaps = self._along_support(name, claimed - right)
        usual = np.nanmean(np.abs(right[: self._nearby]), axis=0) + np.finfo(float).tiny
        sizes = np.abs(right)
        if is_constrained(self._points[name]):  # the projection spreads each entry's rounding over the rest
            sizes = sizes + sizes.mean(axis=tuple(range(1, sizes.ndim)), keepdims=True)
        allowed = floor * (usual + sizes)
        is_near = np.arange(len(gaps)) < self._nearby
        # Far away, an overflow is no slip.
        counts = _by_point(np.isfinite(right)).all(axis=1) & (
            is_near | _by_point(np.isfinite(gaps)).all(axis=1)
        )
        self.resolution = max(self.resolution, 2 * floor if counts[is_near].any() else np.inf)
        for i in np.flatnonzero(counts & _by_point(~(np.abs(gaps) <= allowed)).any(axis=1)).tolist():
            allowed[i] += self._roughness(name, i)
            excess = np.nan_to_num(np.abs(gaps[i]) / allowed[i], nan=np.inf)
            if excess.max() > 1:
                index = tuple(map(int, np.unravel_index(excess.argmax(), excess.shape)))
                rows = counts & (is_near if is_near[i] else True)
                mended = np.where(np.isfinite(gaps[i]), claimed[i] - gaps[i], right[i])
                slip = diagnosed(partial(self._slip, name, gaps, rows, 100 * allowed[rows]))
                return self._worded(name, i, index, claimed[i], mended, slip)
            if is_near[i]:
                self.resolution = max(self.resolution, float(np.max(allowed[i] / usual)))
        return None

    def _roughness(self, name: str, i: int) -> Array:
        """Second differences over short steps: a slip is smooth and drops out, and rounding does not."""
        points = take(self._points, np.full(_NUDGES.size, i))
        for other, values in only(self._points, list(self._variables)).items():
            step = values[int(i == 0)] - values[i]
            reach = np.min(np.abs(values[i] / step), where=step != 0, initial=1.0)
            points[other] = values[i] + np.multiply.outer(_NUDGES.ravel() * reach, step)
        gaps = self._along_support(name, self._claimed(points)[name] - self._right(points)[name])
        bends = np.abs(np.diff(gaps.reshape(*_NUDGES.shape, *gaps.shape[1:]), 2, axis=1))
        return _SAFETY * np.max(bends, axis=(0, 1), where=np.isfinite(bends), initial=0)

    def _slip(self, name: str, gaps: Array, rows: np.ndarray, within: Array) -> str | None:
        space, points = self._space, take(self._points, rows)

        def each(graphs: dict[str, Any]) -> dict[str, Array]:
            found = {key: space.gradient([graph], [name])(points)[name] for key, graph in graphs.items()}
            return {key: self._along_support(name, values) for key, values in found.items()}

        return explaining(gaps[rows], sum_slips(each(space.terms), each(space.unwanted)), within)

    def _worded(
        self, name: str, i: int, index: tuple[int, ...], claimed: Array, right: Array, slip: str | None
    ) -> Finding:
        space, point = self._space, point_of(self._points, i)
        entry = entry_name(name, index, self._variables[name].labels)
        text = f"grad: {entry} {is_but_should_be(claimed[index], right[index])}"
        text += f" at {point_text(point)}" + (f": {slip}" if slip else "")
        variable = next(own for own, argument in space.names.items() if argument == name)
        return Finding(variable, "gradient", text, "grad", claimed, right, point, index or None)


def _by_point(values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), -1)
