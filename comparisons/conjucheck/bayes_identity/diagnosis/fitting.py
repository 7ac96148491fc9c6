"""Finds the distribution of one variable from its unnormalised density."""

from collections.abc import Callable, Iterable
from operator import itemgetter

import numpy as np
from scipy.optimize import least_squares
from scipy.special import softmax

from conjucheck.bayes_identity.diagnosis.candidates import CANDIDATES, Candidate
from conjucheck.bayes_identity.diagnosis.large_gaussians import differenced_gaussian, rescaled_gaussian
from conjucheck.bayes_identity.points import edges, own_draws
from conjucheck.bayes_identity.residuals import THOROUGH, Agreement, agreement
from conjucheck.claims.conditional import ClaimedConditional
from conjucheck.claims.named import NamedDistribution
from conjucheck.factor_graph.density import (
    Density,
    Point,
    Variable,
    Vectorised,
    batched,
    count_of,
    pinned,
    point_of,
    take,
)
from conjucheck_analytic.distributions.bayes_net import BayesNet, Conditional, Held, Points
from conjucheck_arguments import Array

Sample = tuple[Array, Array, Array]
"""Values of the variable, the log density at each, and the size of its terms."""
_MOST_UNKNOWNS = 30
_HUGE_MISFIT = 1e12


def sample_at(density: Density, values: Array) -> Sample:
    """Only those values at which the density is finite."""
    (name,) = density.variables
    values = values[~pinned({name: values}, density.variables)]
    log_density, sizes = density({name: values})
    finite = np.isfinite(log_density)
    return values[finite], log_density[finite], sizes[finite]


def draws_of(factor: Conditional, n: int, rng: np.random.Generator) -> Array:
    """Discrete draws come with their neighbours, as the draws themselves may all be equal."""
    variables = {"": Variable(factor.shape, factor.discrete)}
    values = own_draws(BayesNet({"": factor}), variables, n, rng)[""]
    if not factor.discrete:
        return values
    return np.concatenate(
        [values, *(np.abs(values - (rng.random(values.shape) < share)) for share in (0.5, 0.1))]
    )


def points_needed(candidate: Candidate, shape: tuple[int, ...]) -> int:
    return 6 + 5 * candidate.statistics(shape) // 4


def candidates_for(variable: Variable) -> list[Candidate]:
    return [candidate for candidate in CANDIDATES.values() if candidate.suits(variable)]


def refit(density: Density, near: NamedDistribution, rng: np.random.Generator) -> NamedDistribution | None:
    """Fits on the draws of an earlier fit until that is close, as a density keeps most digits there."""
    candidate, found = CANDIDATES[near.family], near
    for _ in range(3):
        factor = found.factor()
        values, log_density, sizes = sample_at(
            density, draws_of(factor, points_needed(candidate, near.shape), rng)
        )
        better = candidate.fit(values, log_density, sizes)
        if better is None:
            return None
        found = better
        if np.std(log_density - factor.logpdf(values, {})) < 3:
            break
    if candidate.has_minimum:
        minimum = bounds_of(density, values).get(0)
        return None if minimum is None else found.changed(scale=minimum)
    return found


def agreement_of(
    density: Density, factor: Conditional, rng: np.random.Generator, thorough: bool
) -> Agreement:
    net = BayesNet(dict.fromkeys(density.variables, factor))
    return agreement(density, net, rng, draws=16 if thorough else 8, explore=thorough, share=THOROUGH)


def first_exact(
    density: Density,
    candidates: Iterable[Candidate],
    start: Callable[[int], Array],
    rng: np.random.Generator,
    *,
    thorough: bool = True,
) -> NamedDistribution | None:
    """The first fit that verifies on fresh points. `start(n)` gives n values to begin at."""
    (variable,) = density.variables.values()
    sample = sample_at(density, start(12))
    for candidate in candidates:
        needed = points_needed(candidate, variable.shape)
        if len(sample[0]) < needed:
            sample = sample_at(density, start(2 * needed))
        # Extreme points spread the fit wide, but their rounding may be worse than their size tells.
        smallest = np.argsort(sample[2])[:needed]
        found = candidate.fit(*sample) or candidate.fit(*(part[smallest] for part in sample))
        found = found and (refit(density, found, rng) or found)
        if found and agreement_of(density, found.factor(), rng, thorough).holds:
            return found
    return None


def adjusted(
    density: Density, claimed: NamedDistribution, values: Array, rng: np.random.Generator, *, thorough: bool
) -> NamedDistribution | None:
    """For any SciPy family: moves one parameter at a time, then all, until the difference is constant."""
    values, log_density, sizes = sample_at(density, values)
    found = None
    if claimed.family == "multivariate_normal":
        found = rescaled_gaussian(claimed, values, log_density, sizes) or differenced_gaussian(
            density, claimed
        )
    elif claimed.family == "categorical":
        labels = np.arange(len(claimed.parameters["p"]), dtype=float)
        found = claimed.changed(p=softmax(density(dict.fromkeys(density.variables, labels))[0]))
    elif claimed.family == "multinomial" and (trials := claimed.parameters["n"]):
        all_in_one = trials * np.eye(len(claimed.parameters["p"]))
        found = claimed.changed(p=softmax(density(dict.fromkeys(density.variables, all_in_one))[0] / trials))
    elif claimed.family == "truncnorm" and not claimed.shape:
        found = _truncated(density, claimed, (values, log_density, sizes), rng)
    if found and found.valid and agreement_of(density, found.factor(), rng, thorough).holds:
        return found
    if claimed.family == "multivariate_normal":
        return None
    if claimed.family == "matrix_normal" or (claimed.discrete and not claimed.entrywise):
        return None
    inside = np.isfinite(claimed.factor().logpdf(values, {}))
    # Far points would outweigh all the rest, and a density that is a series keeps no digits there.
    inside &= log_density >= np.median(log_density) - 10 if len(values) else False
    values, log_density = values[inside], log_density[inside]
    if len(values) < 4 or not claimed.parameters:
        return None
    bounds = bounds_of(density, values) if thorough and not claimed.shape and not claimed.discrete else {}

    def misfit(tried: NamedDistribution) -> Array:
        if not tried.valid:
            return np.full(len(values) + len(bounds), _HUGE_MISFIT)
        difference = np.nan_to_num(log_density - tried.factor().logpdf(values, {}), posinf=1e6, neginf=-1e6)
        gaps = [(tried.support()[side] - bound) / np.ptp(values) for side, bound in bounds.items()]
        residuals = np.concatenate([difference - difference.mean(), np.nan_to_num(gaps, posinf=0, neginf=0)])
        return np.clip(np.nan_to_num(residuals, nan=_HUGE_MISFIT), -_HUGE_MISFIT, _HUGE_MISFIT)

    movable = [name for name in claimed.parameters if not (claimed.discrete and name == "loc")]
    groups = [[name] for name in movable] + [[name for name in movable if name != "loc"], movable]
    for names in dict.fromkeys(map(tuple, groups)):
        found = _minimise(misfit, claimed, names, float(np.std(values)))
        if found and agreement_of(density, found.factor(), rng, thorough).holds:
            return found
    return None


def _truncated(
    density: Density, claimed: NamedDistribution, sample: Sample, rng: np.random.Generator
) -> NamedDistribution | None:
    """The normal that has this density inside the support, cut off where that ends."""
    normal = CANDIDATES["norm"].fit(*sample)
    if normal is None:
        return None
    normal = refit(density, normal, rng) or normal
    loc, scale = normal.parameters["loc"], normal.parameters["scale"]
    likeliest = sample[0][sample[1].argmax()]
    bounds = {0: -np.inf, 1: np.inf} | bounds_of(density, likeliest + scale * np.array([-1, 0, 1]))
    return claimed.changed(a=(bounds[0] - loc) / scale, b=(bounds[1] - loc) / scale, loc=loc, scale=scale)


def bounds_of(density: Density, values: Array) -> dict[int, float]:
    """Where a scalar's support ends, below (0) and above (1), if that is anywhere near the values."""
    (name,) = density.variables
    start, bounds = np.asarray(np.median(values)), {}
    for side, sign in enumerate((-1, 1)):
        step = np.array([sign * np.ptp(values)])
        inside, _ = edges(lambda x: np.isfinite(density({name: x})[0]), start, step, 0, rounds=10)
        if len(inside):
            bounds[side] = float(inside[0])
    return bounds


def _minimise(
    misfit: Callable[[NamedDistribution], Array],
    claimed: NamedDistribution,
    names: Iterable[str],
    spread: float,
) -> NamedDistribution | None:
    """Positive parameters move in logs, a matrix by a congruence, and locations in units of the spread."""
    starts = {name: claimed.parameters[name] for name in names}
    ends = np.cumsum([value.size for value in starts.values()])
    if not starts or ends[-1] > _MOST_UNKNOWNS:
        return None

    def moved(steps: Array) -> NamedDistribution:
        changes = {}
        for (name, start), flat in zip(starts.items(), np.split(steps, ends[:-1]), strict=True):
            step = flat.reshape(start.shape)
            if start.ndim == 2 and not claimed.entrywise:
                lower = np.linalg.cholesky(start) @ (np.tril(step, -1) + np.diag(np.exp(np.diag(step))))
                changes[name] = lower @ lower.T
            elif name == "loc":
                changes[name] = start + spread * step
            else:
                changes[name] = np.where(start > 0, start * np.exp(step), start + step)
        return claimed.changed(**changes)

    with np.errstate(all="ignore"):
        best = least_squares(
            lambda steps: misfit(moved(steps)),
            np.zeros(ends[-1]),
            xtol=1e-14,
            ftol=1e-6,
            gtol=None,
            max_nfev=40,
        )
    found = moved(best.x)
    # A density that is a series, as Pólya-Gamma's is, repeats its rounding only at the very same parameter.
    whole = found.changed(**{name: np.round(found.parameters[name]) for name in starts})
    with np.errstate(all="ignore"):
        found, worst = min(((each, np.abs(misfit(each)).max()) for each in (whole, found)), key=itemgetter(1))
    # A parameter that ran away is imitating another family, as a t does a normal.
    ran_away = "df" in starts and np.any(found.parameters["df"] > 1e3 * (starts["df"] + 10))
    return found if worst < 1e-3 and found.valid and not ran_away else None


def integrated(density: Density, name: str, conditional: Conditional | NamedDistribution) -> Density:
    """The density of the other variables, by Bayes' rule: p(rest) = p(x, rest) / p(x | rest) at any one x.

    The `conditional` is a right factor, or else a distribution to refit at each point.
    """

    def at(point: Point, moved: int | None) -> tuple[float, float]:
        if not isinstance(conditional, NamedDistribution):
            factor: Conditional = Held(conditional, point)
        elif found := refit(density.given(point), conditional, np.random.default_rng(0)):
            factor = found.factor()
        else:
            return np.nan, 0.0
        for value in draws_of(factor, 2, np.random.default_rng(0)):
            joint, size = density.at({**point, name: value}, moved)
            own = factor.logpdf(value[None], {})[0]
            if np.isfinite(joint - own):
                return joint - own, size + abs(own)
        return -np.inf, 0.0

    def at_each(points: Points) -> tuple[Array, Array]:
        assert isinstance(conditional, Conditional)
        drawn = {name: conditional.sample(count_of(points), np.random.default_rng(0), points)}
        values, sizes = np.full((2, count_of(points)), np.nan)
        if (usable := ~pinned(drawn, density.variables)).any():
            whole = take({**points, **drawn}, usable)
            (joint, size), own = density(whole), conditional.logpdf(whole[name], whole)
            values[usable], sizes[usable] = joint - own, size + np.abs(own)
        for i in np.flatnonzero(np.isnan(values) | np.isposinf(values)):
            values[i], sizes[i] = at(point_of(points, i), None)
        return values, sizes

    others = [other for other in density.variables if other != name]
    is_batched = isinstance(conditional, ClaimedConditional) and isinstance(density.at, Vectorised)
    return density.over(others, Vectorised(at, batched(at_each).many) if is_batched else at)
