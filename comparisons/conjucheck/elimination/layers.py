"""A model split into outer variables and inner ones, which have a closed form at each outer point.

At any inner point u,  log p(outer, data) = log p(outer, u, data) − log q(u | outer).
"""

from collections.abc import Callable, Sequence

import numpy as np

from conjucheck.elimination.conjugate import ConjugateVariable, UnitFit, agree
from conjucheck.elimination.gaussian import Gaussian
from conjucheck.elimination.model_graphs import ModelGraphs
from conjucheck.elimination.scales import Scale
from conjucheck.elimination.terms import CHUNK, EPS, Batch, as_batch, length_of
from conjucheck.factor_graph.density import join, take
from conjucheck_analytic.conjugate_families.base import Parameters
from conjucheck_analytic.distributions.bayes_net import Points
from conjucheck_arguments import Array

_WORST_ERROR = 1e-3
_WORST_RELATIVE_ERROR = 1e-9


class Layers:
    """The inner parts are independent given the outer variables, but for the Gaussian and its scales."""

    def __init__(
        self,
        graphs: ModelGraphs,
        gaussian: Gaussian | None,
        conjugates: Sequence[ConjugateVariable],
        scales: Sequence[Scale] = (),
    ) -> None:
        self.graphs, self.gaussian = graphs, gaussian
        self.scales = {scale.conjugate: scale for scale in scales}
        self.conjugates = [*conjugates, *self.scales]
        gaussian_names = list(gaussian.layout.shapes) if gaussian else []
        names = [part.name for part in self.conjugates]
        self.outer = [name for name in graphs.values if name not in gaussian_names + names]
        self._rest = graphs.function(
            key for key in graphs.terms if key not in graphs.keys_with(gaussian_names)
        )
        own_keys = [key for name in names for key in graphs.keys_with([name])]
        self._shared = (
            graphs.function(graphs.keys_with(names)) if len(set(own_keys)) < len(own_keys) else None
        )

        self._latest: tuple[bytes | None, Points] = None, {}
        if self.outer:
            self._evaluated(graphs.reference)
        self.width = max(
            self._rest.function.width,
            gaussian.width if gaussian else 0,
            *(part.width for part in self.conjugates),
        )
        """Floats held for one outer point."""
        self.cost = (
            1e4
            + 3 * self._rest.function.work
            + (gaussian.cost if gaussian else 0)
            + sum(part.cost for part in self.conjugates)
        )
        """Arithmetic for one outer point."""

    def batch(self, given: Points) -> Batch:
        """The outer points, with the inner variables at possible values."""
        batch = {**self.graphs.reference, **as_batch({name: given[name] for name in self.outer})}
        if self.scales and self.gaussian:
            starts = {name: x for part in self.scales for name, x in part.value(part.start).items()}
            batch |= self.gaussian.layout.split(self.gaussian.solve(batch | starts).mean[:, None])
        return batch

    def in_chunks(
        self, function: Callable[[Batch], Points], given: Points, width: int = 0
    ) -> dict[str, Array]:
        outer = {name: given[name] for name in self.outer}
        n, step = length_of(outer), max(2 * CHUNK // max(self.width, width), 1)
        parts = []
        for start in range(0, n, step):
            found = function(self.batch(take(outer, slice(start, start + step))))
            parts.append(
                {key: np.broadcast_to(x, (min(step, n - start), *x.shape[1:])) for key, x in found.items()}
            )
        return join(parts) if len(parts) > 1 else parts[0]

    def at(self, given: Points) -> Points:
        """`log_density`, the `size` of its terms, the Gaussian's `mean` and `root`, and others as `rate.a`.

        The latest are kept, as each variable's factor asks in turn.
        """
        key = b"".join(np.asarray(given[name], dtype=float).tobytes() for name in self.outer)
        latest = self._latest
        if latest[0] != key:
            latest = self._latest = key, self._within_bounds(given)
        return latest[1]

    def _within_bounds(self, given: Points) -> Points:
        """A discrete value that is out of range may be an index, so a possible one stands in for it."""
        points, is_possible = dict(given), np.ones(1, dtype=bool)
        for name in self.outer:
            if (support := self.graphs.supports[name]).discrete:
                x = given[name]
                is_inside = (x >= support.low) & (x <= support.high) & (x == np.round(x))
                points[name] = np.where(is_inside, x, self.graphs.reference[name][0])
                is_possible = is_possible & is_inside.reshape(len(x), -1).all(axis=1)
        found = self.in_chunks(self._evaluated, points)
        return found | {"log_density": np.where(is_possible, found["log_density"], -np.inf)}

    def log_density(self, given: Points) -> Array:
        """log p(outer, data). NaN where rounding may have spoilt it, or an inner part has no closed form."""
        return self.at(given)["log_density"] if length_of(given) else np.zeros(0)

    def parameters_at(self, part: ConjugateVariable, given: Points) -> Parameters:
        return {
            key.rpartition(".")[2]: x
            for key, x in self.at(given).items()
            if key.rpartition(".")[0] == part.name
        }

    def parameters(self, part: ConjugateVariable, fit: UnitFit) -> Parameters:
        """Given the outer variables alone."""
        return (
            self.scales[part].integrated(part.parameters(fit))
            if part in self.scales
            else part.parameters(fit)
        )

    @np.errstate(all="ignore")
    def _evaluated(self, batch: Batch) -> Points:
        found: dict[str, Array] = {}
        fits = {part: part.fit(batch) for part in self.conjugates}
        batch = {
            **batch,
            **{name: x for part, fit in fits.items() for name, x in part.value(fit.anchor).items()},
        }
        terms = self._rest(batch)[:, 0]
        total, size = terms.sum(axis=1), np.abs(terms).sum(axis=1)
        is_impossible = np.isneginf(terms).any(axis=1)
        if self.gaussian:
            solved = self.gaussian.solve(batch)
            found |= {"mean": solved.mean, "root": solved.root}
            total, size = total + solved.log_integral, size + solved.error / EPS
            is_impossible = is_impossible | np.isneginf(solved.log_integral)
        is_sound = agree(self._shared, batch, fits) if self._shared else True
        for part, fit in fits.items():
            parameters = self.parameters(part, fit)
            total = total - part.family.logpdf(fit.anchor, **parameters).sum(axis=(1, 2))
            size = size + fit.size
            found |= {f"{part.name}.{key}": x for key, x in part.shaped(parameters).items()}
            is_sound = is_sound & part.is_usable(fit) & part.family.is_proper(**parameters).all(axis=(1, 2))
        is_sound = is_sound & (EPS * size <= _WORST_ERROR + _WORST_RELATIVE_ERROR * np.abs(total))
        return found | {
            "log_density": np.where(is_impossible, -np.inf, np.where(is_sound, total, np.nan)),
            "size": size,
        }
