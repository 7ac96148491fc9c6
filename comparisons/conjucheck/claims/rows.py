"""An array whose rows are independent, each with a multivariate distribution of its own."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

import numpy as np
from scipy.special import softmax

from conjucheck.claims.factors import multinomial_logpdf, precision_root
from conjucheck_analytic.distributions.bayes_net import Conditional, Points
from conjucheck_analytic.numerics.linear_algebra import log_determinant
from conjucheck_analytic.numerics.special import LOG_2PI, log_dirichlet, log_gamma_draws, off_zero
from conjucheck_arguments import Array

_COMPUTED_SUM = 1e-9


class RowsFactor(Conditional):
    """The parameters have the axes of `rows` in front. `build` makes a row's factor from its own."""

    def __init__(
        self, build: Callable[..., Conditional], parameters: Mapping[str, Array], rows: tuple[int, ...]
    ) -> None:
        self._build, self._parameters, self._rows = build, parameters, rows
        first = self._first = self._row((0,) * len(rows))
        self.shape, self.discrete, self.symmetric = rows + first.shape, first.discrete, first.symmetric

    def _row(self, index: tuple[int, ...]) -> Conditional:
        return self._build(**{name: value[index] for name, value in self._parameters.items()})

    @cached_property
    def _factors(self) -> dict[tuple[int, ...], Conditional]:
        return {index: self._row(index) for index in np.ndindex(self._rows)}

    @cached_property
    def entries(self) -> list[tuple[int, ...]]:
        return [index + entry for index in np.ndindex(self._rows) for entry in self._first.entries]

    def logpdf(self, values: Array, given: Points) -> Array:
        return np.array([row.logpdf(own, {}) for row, own in self._split(values)]).sum(axis=0)

    def sample(self, n: int, rng: np.random.Generator, given: Points) -> Array:
        return self._joined([row.sample(n, rng, {}) for row in self._factors.values()])

    def to_normal(self, values: Array, rng: np.random.Generator, given: Points) -> Array:
        return np.hstack([row.to_normal(own, rng, {}) for row, own in self._split(values)])

    def from_normal(self, z: Array, rng: np.random.Generator, given: Points) -> Array:
        parts = zip(self._factors.values(), np.hsplit(z, len(self._factors)), strict=True)
        return self._joined([row.from_normal(own, rng, {}) for row, own in parts])

    def _split(self, values: Array) -> Iterator[tuple[Conditional, Array]]:
        rows = values.reshape(len(values), len(self._factors), *self._first.shape)
        return zip(self._factors.values(), rows.swapaxes(0, 1), strict=True)

    def _joined(self, rows: list[Array]) -> Array:
        return np.stack(rows, axis=1).reshape(len(rows[0]), *self.shape)

    def _total(self, terms: Array) -> Array:
        total = terms.sum(axis=tuple(range(1, terms.ndim)))
        return np.where(np.isnan(total), -np.inf, total)


class DirichletRowsFactor(RowsFactor):
    """There may be a row for each document, so density and draws take all rows at once."""

    @np.errstate(invalid="ignore")
    def logpdf(self, values: Array, given: Points) -> Array:
        on_simplex = (values >= 0).all(axis=-1) & (np.abs(values.sum(axis=-1) - 1) <= _COMPUTED_SUM)
        return self._total(np.where(on_simplex, log_dirichlet(values, self._parameters["alpha"]), -np.inf))

    def sample(self, n: int, rng: np.random.Generator, given: Points) -> Array:
        logs = log_gamma_draws(self._parameters["alpha"], (n, *self.shape), rng)
        return off_zero(softmax(logs, axis=-1), rng)


class MultinomialRows(RowsFactor):
    """Labels may be written as a row of 0s and one 1 each, so density and draws take all rows at once."""

    def logpdf(self, values: Array, given: Points) -> Array:
        return self._total(multinomial_logpdf(values, **self._parameters))

    def sample(self, n: int, rng: np.random.Generator, given: Points) -> Array:
        trials, p = self._parameters["n"].astype(np.int64), self._parameters["p"]
        return rng.multinomial(trials, p / p.sum(axis=-1, keepdims=True), (n, *self._rows)).astype(float)


class GaussianRows(RowsFactor):
    """There may be a row for each observation, so density and draws take all rows at once."""

    @cached_property
    def _roots(self) -> Array:
        return precision_root(self._parameters["cov"])

    @np.errstate(all="ignore")
    def logpdf(self, values: Array, given: Points) -> Array:
        z = np.einsum("...ij,...j->...i", self._roots, values - self._parameters["mean"])
        return self._total(log_determinant(self._roots) - np.sum(z**2 + LOG_2PI, axis=-1) / 2)

    def sample(self, n: int, rng: np.random.Generator, given: Points) -> Array:
        z = rng.standard_normal((n, *self.shape))
        return self._parameters["mean"] + np.einsum("...ij,...j->...i", np.linalg.inv(self._roots), z)
