"""A factor as a part: the mean statistics of the usual families, and of any other from its density."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import stats

from conjucheck.claims.named import NamedDistribution
from conjucheck.derivation_checks.variational.labels import counts_part
from conjucheck.derivation_checks.variational.multinomial import MultinomialPart, Split
from conjucheck.derivation_checks.variational.parts import (
    PROBES,
    GaussianPart,
    Part,
    PositivePart,
    RuleTrial,
    SharesPart,
    quadratic_trials,
    wide_scores,
)
from conjucheck.derivation_checks.variational.rules import Quadrature, evenly, summed
from conjucheck.derivation_checks.variational.summands import Summand
from conjucheck.factor_graph.incidence import sole_units
from conjucheck_analytic.conjugate_families import FAMILIES
from conjucheck_analytic.conjugate_families.base import ConjugateFamily, Parameters
from conjucheck_analytic.conjugate_families.statistics import Statistic, itself, log_with_complement
from conjucheck_analytic.distributions.base import Distribution
from conjucheck_analytic.distributions.bayes_net import Conditional
from conjucheck_analytic.distributions.circular import Wrapped
from conjucheck_analytic.distributions.gaussian import Stacking
from conjucheck_analytic.distributions.gridded import Gridded
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_arguments import Array

_DRAWS = 64
_ACCURACY = 1e-11


def part_of(name: str, written: NamedDistribution, rng: np.random.Generator) -> Part:
    """A factor as a user wrote it."""
    family, shape, entries = written.family, written.shape, written.distribution
    p = {key: np.broadcast_to(x, shape) if written.entrywise else x for key, x in written.parameters.items()}
    if family == "norm":
        return GaussianPart({name: shape}, p["loc"], p["scale"].reshape(-1, 1, 1) ** 2)
    if family == "multivariate_normal":
        return GaussianPart({name: shape}, p["mean"], p["cov"].reshape(-1, shape[-1], shape[-1]))
    if family == "matrix_normal":
        return GaussianPart({name: shape}, p["mean"], np.kron(p["rowcov"], p["colcov"])[None])
    if family == "multinomial":
        members = np.arange(np.prod(shape)).reshape(-1, shape[-1])
        split = Split(name, shape, members, np.broadcast_to(p["n"], shape[:-1]).ravel())
        return MultinomialPart(
            split, (p["p"] / p["p"].sum(axis=-1, keepdims=True)).reshape(members.shape), rng
        )
    if family == "pm.PolyaGamma" and p:
        return PolyaGammaPart(name, written.conditional(), entries, p["h"], p["z"], rng)
    row = next((each for each in FAMILIES if each.scipy_name == family and written.freeze is None), None)
    parameters = row.from_scipy(**p) if row else None
    part = part_in_family(name, written.conditional(), entries, row, parameters, rng)
    # Without a formula of its own, SciPy finds each quantile by a search.
    is_stock = isinstance(entries, Scalar) and written.freeze is None and not written.discrete
    if is_stock and "_ppf" in vars(type(getattr(stats, family))):
        part.quantiles = entries.from_normal
    return part


def part_in_family(
    name: str,
    factor: Conditional,
    entries: Distribution,
    family: ConjugateFamily | None,
    parameters: Parameters | None,
    rng: np.random.Generator,
) -> Part:
    """With the mean statistics from the table of families, if it has them."""
    if family and parameters and (found := family.mean_statistics(**parameters)):
        if family.ndim == 1 or log_with_complement in found.means:
            return SharesPart(name, factor, found.means.__getitem__, found.spread, single=not family.ndim)
        return PositivePart(
            name,
            factor,
            found.means.__getitem__,
            found.spread,
            matrices=family.ndim == 2,
            inverse=family.power < 0,
        )
    entries = entries.marginal() if isinstance(entries, Wrapped) else entries
    if not isinstance(entries, Scalar):
        return Part(name, factor)
    if entries.discrete:
        return counts_part(name, entries, factor.shape, rng) or Part(name, factor)
    return TabulatedPart(name, Conditional(entries, factor.shape), entries, rng)


class TabulatedPart(Part):
    """Independent entries of any continuous family. The trapezoid rule gives their mean statistics."""

    def __init__(self, name: str, factor: Conditional, entries: Scalar, rng: np.random.Generator) -> None:
        super().__init__(name, factor)
        self._entries, self._draws = entries, factor.sample(_DRAWS, rng, {})
        self._low, self._high = (np.broadcast_to(end, self.shape) for end in entries.support())
        self.mean = {name: self._expect(itself)[None]}
        self.plugged_in = f"{name} was replaced by its mean, as in E[{name}]² for E[{name}²]"

    @cached_property
    def _table(self) -> tuple[Array, Array]:
        """Nodes and weights, which hold a share of the mass that is 1 unless a mode was missed."""
        start = np.median(self._draws, axis=0)

        def log_density(x: Array, rows: np.ndarray) -> Array:
            values = np.tile(start.ravel(), (x.shape[1], 1))
            values[:, rows[:, 0]] = x.T
            return (
                self._entries.logpdf(values.reshape(-1, *self.shape)).reshape(values.shape)[:, rows[:, 0]].T
            )

        gridded = Gridded.of(log_density, self._low, self._high, np.asarray(start))
        x, weights = gridded.nodes
        peak = np.take_along_axis(x, np.nan_to_num(weights).argmax(axis=0)[None], axis=0)
        weights = weights * np.exp(self._entries.logpdf(peak) - gridded.logpdf(peak))
        is_used = (self._low < x) & (x < self._high) & (weights > 0)
        return np.where(is_used, x, self._draws[0]), np.where(is_used, weights, 0)

    def _expect(self, statistic: Statistic) -> Array:
        """NaN unless the chances sum to 1, and neither half the nodes nor the ends make a difference."""
        x, weights = self._table
        values = statistic(x)
        weights = weights.reshape(weights.shape + (1,) * (values.ndim - x.ndim))
        terms = weights * values
        total, size = terms.sum(axis=0), np.abs(terms).sum(axis=0)
        error = np.abs(total - 2 * terms[::2].sum(axis=0)) + 100 * np.abs(terms[[0, -1]]).sum(axis=0)
        is_whole = np.abs(weights.sum(axis=0) - 1) <= _ACCURACY
        return np.where(is_whole & (error <= _ACCURACY * size), total, np.nan)

    @property
    def entropy(self) -> float | None:  # type: ignore[override]
        found = -float(self._expect(self._entries.logpdf).sum())
        return None if np.isnan(found) else found

    def trials(self, term: Summand, rng: np.random.Generator) -> Iterator[RuleTrial]:
        name, factor, mean = self.name, self.factor, self._expect(itself)
        variances = self._expect(lambda x: (x - mean) ** 2).ravel()
        if np.isfinite(variances).all():
            probes = mean.ravel() + np.sqrt(variances) * wide_scores(variances.shape, rng)
            yield from quadratic_trials(
                Stacking({name: self.shape}),
                self.shape,
                mean.ravel(),
                lambda blocks: variances[blocks][..., None] * np.eye(blocks.shape[1]),
                probes,
            )
        if np.all(self._low >= 0):
            spread = np.log(self._draws).std(axis=0)
            for inverse in (False, True):
                part = PositivePart(name, factor, self._expect, spread, matrices=False, inverse=inverse)
                yield from part.trials(term, rng)
            if np.all(self._high <= 1):
                yield from SharesPart(name, factor, self._expect, np.ones(1), single=True).trials(term, rng)
        yield from self._by_the_table(term, rng)

    def _by_the_table(self, term: Summand, rng: np.random.Generator) -> Iterator[RuleTrial]:
        x, weights = self._table
        if np.isnan(self._expect(np.ones_like)).any() or (found := term.incidence(self.names)) is None:
            return
        # The graph does not tell what an operation from another package does, so its entries are tested.
        units = sole_units(found)
        if units is None and found.shape[0] == self.dimension:
            units = np.arange(self.dimension)
        if units is not None:
            is_first, (first, second, *_) = rng.random(self.shape) < 0.5, self._draws
            mask, swapped = (
                is_first.ravel()[units],
                np.array([first, second, np.where(is_first, first, second)]),
            )
            # Neither half the nodes nor the ends may make a difference.
            columns, doubts = weights.reshape(len(x), -1)[:, units], -((-1.0) ** np.arange(len(x)))
            doubts[[0, -1]] = 100
            nulls = [
                Quadrature({self.name: x}, doubts[:, None] * columns),
                Quadrature({self.name: swapped}, np.array([mask, ~mask, -np.ones(len(mask))])),
            ]
            yield RuleTrial(Quadrature({self.name: x}, columns), summed(nulls), is_numerical=True)


class PolyaGammaPart(TabulatedPart):
    """PG(h, z), which has the mean h tanh(z/2) / 2z (Polson, Scott and Windle 2013).

    Its density is a series that loses all digits in the far tail, so the mean is tested only among draws.
    """

    def __init__(
        self, name: str, factor: Conditional, entries: Any, h: Array, z: Array, rng: np.random.Generator
    ) -> None:
        super().__init__(name, factor, entries, rng)
        self.mean = self._mean = {
            name: (h / 4 * np.divide(np.tanh(z / 2), z / 2, out=np.ones(z.shape), where=z != 0))[None]
        }

    def trials(self, term: Summand, rng: np.random.Generator) -> Iterator[RuleTrial]:
        probes = np.sort(self._draws, axis=0)[[0, -1]]
        probes = rng.permuted(np.concatenate([probes, self._draws[: PROBES - 2]]), axis=0)
        null = evenly({self.name: probes}) - evenly({self.name: probes.mean(axis=0)[None]})
        yield RuleTrial(evenly(self._mean), null)
        yield from self._by_the_table(term, rng)
