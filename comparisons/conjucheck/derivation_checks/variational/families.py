"""A factor as a part: the mean statistics of the usual families, and of any other from its density."""

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np
from scipy import stats
from scipy.special import digamma, expit, log_expit, ndtr

from conjucheck.claims.named import NamedDistribution
from conjucheck.derivation_checks.variational.labels import Labels
from conjucheck.derivation_checks.variational.parts import (
    Evaluate,
    GaussianPart,
    Part,
    PositivePart,
    RuleTrial,
    SharesPart,
    quadratic_trials,
    wide_scores,
)
from conjucheck.derivation_checks.variational.rules import (
    Expect,
    Statistic,
    itself,
    log_determinant,
    log_with_complement,
)
from conjucheck_analytic.distributions.bayes_net import Conditional
from conjucheck_analytic.distributions.circular import Wrapped
from conjucheck_analytic.distributions.gaussian import Stacking
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_arguments import Array

_DRAWS = 64
_MOST_VALUES = 1024
_NODES = np.linspace(-5, 5, 641)
_ACCURACY = 1e-11


def part_of(name: str, written: NamedDistribution, rng: np.random.Generator) -> Part:
    family, shape, factor = written.family, written.shape, written.factor()
    p = {key: np.broadcast_to(x, shape) if written.entrywise else x for key, x in written.parameters.items()}
    if family == "norm":
        return GaussianPart({name: shape}, p["loc"], p["scale"].reshape(-1, 1, 1) ** 2)
    if family == "multivariate_normal":
        return GaussianPart({name: shape}, p["mean"], p["cov"].reshape(-1, shape[-1], shape[-1]))
    if family == "matrix_normal":
        return GaussianPart({name: shape}, p["mean"], np.kron(p["rowcov"], p["colcov"])[None])
    if family == "dirichlet":
        return dirichlet_part(name, factor, p["alpha"])
    if family in ("wishart", "invwishart"):
        return _wishart_part(name, factor, p["df"], p["scale"], inverse=family == "invwishart")
    entries = written.distribution
    entries = entries.marginal() if isinstance(entries, Wrapped) else entries
    if not isinstance(entries, Scalar):
        return Part(name, factor)
    part: Part
    if family in ("gamma", "invgamma") and not p["loc"].any():
        part = _gamma_part(name, factor, p["a"], p["scale"], inverse=family == "invgamma")
    elif family == "beta" and not p["loc"].any() and np.all(p["scale"] == 1):
        counts = np.stack([p["a"], p["b"]], axis=-1)
        means: dict[Statistic, Array] = {
            itself: p["a"] / counts.sum(axis=-1),
            log_with_complement: _mean_logs(counts),
        }
        part = SharesPart(name, factor, _known(means), counts**-0.5, single=True)
    else:
        part = entrywise_part(name, entries, shape, rng)
    # Without a formula of its own, SciPy finds each quantile by a search.
    if written.freeze is None and not factor.discrete and "_ppf" in vars(type(getattr(stats, family))):
        part.quantiles = lambda z: np.where(z < 0, entries.ppf(ndtr(z)), entries.isf(ndtr(-z)))
    return part


def _known(means: Mapping[Statistic, Array]) -> Expect:
    return lambda statistic: means[statistic]


def _mean_logs(alpha: Array) -> Array:
    return digamma(alpha) - digamma(alpha.sum(axis=-1, keepdims=True))


def dirichlet_part(name: str, factor: Conditional, alpha: Array) -> Part:
    means: dict[Statistic, Array] = {
        itself: alpha / alpha.sum(axis=-1, keepdims=True),
        np.log: _mean_logs(alpha),
    }
    return SharesPart(name, factor, _known(means), alpha**-0.5, single=False)


def _gamma_part(name: str, factor: Conditional, a: Array, scale: Array, *, inverse: bool) -> Part:
    means: dict[Statistic, Array] = {itself: a * scale, np.log: np.log(scale) + digamma(a)}
    if inverse:
        mean = np.where(a > 1, scale / (a - 1), np.nan)
        means = {itself: mean, np.reciprocal: a / scale, np.log: np.log(scale) - digamma(a)}
    return PositivePart(name, factor, _known(means), a**-0.5, matrices=False, inverse=inverse)


def _wishart_part(name: str, factor: Conditional, df: Array, scale: Array, *, inverse: bool) -> Part:
    size, df = scale.shape[-1], np.asarray(df)[..., None, None]
    logs = np.sum(digamma((df - np.arange(size)) / 2) + np.log(2), axis=(-2, -1))
    means: dict[Statistic, Array] = {itself: df * scale, log_determinant: log_determinant(scale) + logs}
    if inverse:
        means = {
            itself: np.where(df > size + 1, scale / (df - size - 1), np.nan),
            np.linalg.inv: df * np.linalg.inv(scale),
            log_determinant: log_determinant(scale) - logs,
        }
    return PositivePart(name, factor, _known(means), (df / 2) ** -0.5, matrices=True, inverse=inverse)


def entrywise_part(name: str, entries: Scalar, shape: tuple[int, ...], rng: np.random.Generator) -> Part:
    factor = Conditional(entries, shape)
    draws, (low, high) = factor.sample(_DRAWS, rng, {}), entries.support()
    if not entries.discrete:
        return TabulatedPart(name, factor, entries, draws)
    reach = np.inf if np.max(np.subtract(high, low)) < _MOST_VALUES else 3 * np.ptp(draws, axis=0) + 20
    first, last = np.maximum(draws.min(axis=0) - reach, low), np.minimum(draws.max(axis=0) + reach, high)
    if np.max(last - first) < _MOST_VALUES:
        values = np.add.outer(np.arange(np.max(last - first) + 1), first)
        chances = np.exp(entries.logpdf(values))
        if np.all(np.abs(chances.sum(axis=0) - 1) < _ACCURACY):
            return Labels(name, np.minimum(values, last), chances)
    return Part(name, factor)


class TabulatedPart(Part):
    """Independent entries of any continuous family. The trapezoid rule gives their mean statistics."""

    def __init__(self, name: str, factor: Conditional, entries: Scalar, draws: Array) -> None:
        super().__init__(name, factor)
        self._entries, self._draws = entries, draws
        self._low, self._high = (np.broadcast_to(end, self.shape) for end in entries.support())
        self.mean = {name: self._expect(itself)[None]}
        self.plugged_in = f"{name} was replaced by its mean, as in E[{name}]² for E[{name}²]"

    @cached_property
    def _table(self) -> tuple[Array, Array]:
        """Nodes and weights. The support is first mapped to the whole line."""
        low, high = self._low, self._high
        has_low, has_high = np.isfinite(low), np.isfinite(high)
        cases = [has_low & has_high, has_low, has_high]
        above, below = np.log(self._draws - low), np.log(high - self._draws)
        line = np.select(cases, [above - below, above, below], self._draws)
        first, middle, third = np.quantile(line, [0.25, 0.5, 0.75], axis=0)
        u = middle + np.multiply.outer(np.sinh(_NODES), third - first)
        x = np.select(cases, [low + (high - low) * expit(u), low + np.exp(u), high - np.exp(u)], u)
        slopes = np.select(cases, [np.log(high - low) + log_expit(u) + log_expit(-u), u, u], 0)
        steps = np.multiply.outer(np.cosh(_NODES), third - first) * (_NODES[1] - _NODES[0])
        weights = np.exp(self._entries.logpdf(x) + slopes) * steps
        is_used = (low < x) & (x < high) & (weights > 0)
        return np.where(is_used, x, self._draws[0]), np.where(is_used, weights, 0)

    def _expect(self, statistic: Statistic) -> Array:
        """NaN unless the chances sum to 1, and neither half the nodes nor the ends make a difference."""
        x, weights = self._table
        values = statistic(x)
        weights = weights.reshape(weights.shape + (1,) * (values.ndim - x.ndim))
        terms = weights * values
        total, size = terms.sum(axis=0), np.abs(terms).sum(axis=0)
        error = np.abs(total - 2 * terms[::2].sum(axis=0)) + 100 * np.abs(terms[[0, -1]]).sum(axis=0)
        return np.where(error + size * np.abs(weights.sum(axis=0) - 1) <= _ACCURACY * size, total, np.nan)

    @property
    def entropy(self) -> float | None:  # type: ignore[override]
        found = -float(self._expect(self._entries.logpdf).sum())
        return None if np.isnan(found) else found

    def trials(self, term: Evaluate, rng: np.random.Generator) -> Iterator[RuleTrial]:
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
