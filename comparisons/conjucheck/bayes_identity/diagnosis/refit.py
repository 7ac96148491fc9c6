"""Finds the distribution of one variable, under SciPy's names, from its unnormalised log density.

The log density of an exponential family is linear in its k sufficient statistics, so k differences of it give
the natural parameters. That serves each row of the table of conjugate families that SciPy has, and the
multivariate normal. A claim of any other family has its own parameters moved by least squares.

A fit counts only if Bayes' identity then holds for it at fresh points.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.special import softmax

from conjucheck.bayes_identity.agreement import THOROUGH, Agreement, agreement
from conjucheck.bayes_identity.bisection import edges
from conjucheck.bayes_identity.points import affordable, own_draws
from conjucheck.claims.conditional import distribution_of
from conjucheck.claims.named import NamedDistribution, named
from conjucheck.factor_graph.density import Density, Variable, batched, pinned
from conjucheck_analytic.conjugate_families import FAMILIES
from conjucheck_analytic.conjugate_families.base import ConjugateFamily, Parameters
from conjucheck_analytic.distributions.bayes_net import BayesNet, Conditional, Points
from conjucheck_arguments import Array
from conjucheck_arguments.values import EPS

_TABLE = {family.scipy_name: family for family in FAMILIES if family.scipy_name}
_GAUSSIAN = "multivariate_normal"
LINEAR_FAMILIES = (*_TABLE, _GAUSSIAN)
"""Those that are fitted by differences, in the order in which they are tried."""
_MOST_STATISTICS = 1400
"""Enough for a Gaussian of 50 dimensions."""
_ROUNDS = 8
"""Differences keep their digits only near the mass, so a fit is repeated where the last one put that."""
_NEAR = 5
"""A fit was made near the mass if the log of the ratio of the two scales is within this."""
_MISFIT = 1e-4
"""As a share of the size of the terms. A rougher fit is not worth verifying."""
_MOST_UNKNOWNS = 30
"""For least squares."""
_HUGE_MISFIT = 1e12
"""Least squares is told this where the parameters are out of range."""


class _Sample(NamedTuple):
    """Values at which a density is finite, the likeliest first."""

    values: Array
    log_density: Array
    sizes: Array


def exact_fit(
    density: Density,
    conditional: Conditional,
    claimed: NamedDistribution | None,
    rng: np.random.Generator,
    *,
    thorough: bool,
    any_family: bool = True,
) -> NamedDistribution | None:
    """The distribution that has this density, in the `claimed` family if possible.

    The search starts from draws of the `conditional`. Only if it is `thorough` is the support compared too.
    """
    ((name, variable),) = density.variables.items()

    def sample(n: int) -> _Sample:
        # The claim may be far too narrow, or lie outside the support.
        values = np.concatenate([draws_of(conditional, n, rng), density.scatter(n // 2, rng)[name]])
        return _sample_at(density, np.clip(values, *variable.bounds))

    def fits() -> Iterator[NamedDistribution | None]:
        few, candidates, own = sample(12), candidates_for(variable), claimed and claimed.family
        if claimed and own in (*candidates, _GAUSSIAN):
            yield _by_differences(density, claimed.family, few, claimed)
        if claimed and own not in (_GAUSSIAN, "matrix_normal"):
            yield from _adjusted(density, claimed, sample(40 + 2 * len(conditional.entries)), thorough)
        if any_family:
            yield from (_by_differences(density, family, few) for family in candidates if family != own)

    valid = (found for found in fits() if found and found.valid)
    return next(
        (each for each in valid if agreement_of(density, each.conditional(), rng, thorough).holds), None
    )


def named_form(
    conditional: Conditional, name: str, like: Density, rng: np.random.Generator
) -> NamedDistribution | None:
    """As the user wrote it or, for a Solution's conditional, as a fit to its own density.

    It has no parents, and stands for the variable `name` of the density `like`.
    """
    if (written := distribution_of(conditional, {})) and written.parameters:
        return written

    def at_each(points: Points) -> tuple[Array, Array]:
        values = conditional.logpdf(points[name], {})
        return values, np.abs(values)

    return exact_fit(like.over([name], batched(at_each)), conditional, None, rng, thorough=False)


def refit(density: Density, near: NamedDistribution, rng: np.random.Generator) -> NamedDistribution | None:
    """A quick fit that is not verified, in the family of an earlier one of the `LINEAR_FAMILIES`."""
    return _by_differences(
        density, near.family, _sample_at(density, draws_of(near.conditional(), 4, rng)), near
    )


def agreement_of(
    density: Density, conditional: Conditional, rng: np.random.Generator, thorough: bool
) -> Agreement:
    net = BayesNet(dict.fromkeys(density.variables, conditional))
    return agreement(density, net, rng, draws=16 if thorough else 8, explore=thorough, share=THOROUGH)


def draws_of(conditional: Conditional, n: int, rng: np.random.Generator) -> Array:
    """Discrete draws come with their neighbours, as the draws themselves may all be equal."""
    variables = {"": Variable(conditional.shape, conditional.discrete)}
    values = own_draws(BayesNet({"": conditional}), variables, n, rng)[""]
    if not conditional.discrete:
        return values
    return np.concatenate(
        [values, *(np.abs(values - (rng.random(values.shape) < share)) for share in (0.5, 0.1))]
    )


def _sample_at(density: Density, values: Array) -> _Sample:
    (name,) = density.variables
    values = values[~pinned({name: values}, density.variables)]
    log_density, sizes = density({name: values})
    order = [i for i in np.argsort(-log_density) if np.isfinite(log_density[i])]
    return _Sample(values[order], log_density[order], sizes[order])


# Fits by differences


def candidates_for(variable: Variable) -> list[str]:
    """Those of the `LINEAR_FAMILIES` that suit its shape, and are affordable."""
    shape = variable.shape

    def suits(family: ConjugateFamily) -> bool:
        is_shaped = not family.ndim or (len(shape) == family.ndim and len(set(shape)) == 1)
        return is_shaped and family.discrete == variable.discrete and not (family.starts_at_origin and shape)

    names = [name for name, family in _TABLE.items() if suits(family)]
    names += [_GAUSSIAN] if len(shape) == 1 and not variable.discrete else []
    return [name for name in names if count_of_statistics(name, shape) <= _MOST_STATISTICS]


def count_of_statistics(family: str, shape: tuple[int, ...]) -> int:
    if family == _GAUSSIAN:
        return shape[0] * (shape[0] + 3) // 2
    # Too many for a fit in any case, and the steps of a large matrix would fill the memory.
    if math.prod(shape) > 2 * _MOST_STATISTICS:
        return math.prod(shape)
    split = len(shape) - _TABLE[family].ndim
    return math.prod(shape[:split]) * len(_TABLE[family].steps(shape[split:]))


@np.errstate(all="ignore")
def _by_differences(
    density: Density, family: str, sample: _Sample, near: NamedDistribution | None = None
) -> NamedDistribution | None:
    """The member of a family that has this density at the likeliest values of the sample, if one has."""
    if not len(sample.values):
        return None
    (variable,), values = density.variables.values(), sample.values
    has_minimum = family in _TABLE and _TABLE[family].starts_at_origin
    # The likeliest value may lie right beside a bound, which would leave no room for a step.
    start = np.asarray(values.min() if has_minimum else values[len(values) // 4])
    try:
        if family != _GAUSSIAN:
            parameters = _conjugate(density, _TABLE[family], start)
        elif near:
            parameters = _gaussian(density, start, np.linalg.cholesky(near.parameters["cov"]))
        else:
            spread = np.median(np.abs(values - start), axis=0)
            parameters = _gaussian(density, start, np.diag(np.where(spread > 0, spread, 1)))
    except np.linalg.LinAlgError:
        return None
    if not parameters or not all(np.isfinite(value).all() for value in parameters.values()):
        return None
    found = named(family, variable.shape, variable.discrete, **parameters)
    if not found.valid:
        return None
    likeliest = slice(max(len(values) // 2, 4))
    own = found.conditional().logpdf(values[likeliest], {})
    gaps = sample.log_density[likeliest] - own
    is_rounded = np.isneginf(own) & variable.discrete  # as 1 − p is, for a p next to 1
    if not np.all((np.abs(gaps - gaps[0]) < _MISFIT * (1 + sample.sizes[likeliest])) | is_rounded):
        return None
    if has_minimum:
        minimum = _bounds_of(density, start * np.array([1, 2])).get(0)
        return None if minimum is None else found.changed(scale=minimum)
    return found


def _conjugate(density: Density, family: ConjugateFamily, start: Array) -> Parameters | None:
    """Arrays have the table's axes, (outer point, probe, unit, ...), with one outer point."""
    split = start.ndim - family.ndim
    origin = start.reshape(1, 1, -1, *start.shape[split:])
    fit = family.fit(lambda points, origin: _probed(density, family, origin), origin)
    parameters = family.parameters(fit.natural, fit.origin)
    if not (fit.holds.all() and np.all(family.is_proper(**parameters))):
        return None
    found = {
        name: value.reshape((*start.shape[:split], *value.shape[3:]))
        for name, value in family.in_scipy(**parameters).items()
    }
    if family.ndim == 2:
        found["scale"] = _tidy(found["scale"])
    elif "loc" in found:
        found["loc"] = _zeroed(found["loc"], found.get("scale", np.ones(())))
    return found


def _probed(density: Density, family: ConjugateFamily, origin: Array) -> tuple[Array, Array, Array]:
    """Moves each unit alone. Steps that leave the support are shortened, and all is NaN if none stays."""
    ((name, variable),) = density.variables.items()
    units, steps = origin.shape[2], family.steps(origin.shape[3:])[:, None]
    is_moved = np.eye(units, dtype=bool).reshape(units, units, *[1] * family.ndim)
    for length in 4.0 ** -np.arange(1 if family.discrete else 10):
        x = family.moved(origin, length * steps)
        if not np.isfinite(x).all():
            break
        probes = np.where(is_moved, x[0, :, None], origin).reshape(-1, *variable.shape)
        logs, sizes = density({name: np.concatenate([origin.reshape(1, *variable.shape), probes])})
        if not np.isfinite(logs[0]):
            break
        if family.discrete or np.isfinite(logs).all():
            return x, (logs[1:] - logs[0]).reshape(x.shape[:3]), np.full(x.shape[:3], sizes[0])
    return x, np.full(x.shape[:3], np.nan), np.full(x.shape[:3], np.nan)


def _gaussian(density: Density, mean: Array, root: Array) -> Parameters | None:
    """Newton's method, with the gradient and the Hessian from differences, which for a quadratic are exact.

    The steps are the columns of a `root` of the covariance. Where a step for each pair of them costs too
    much, only the mean and a factor on the covariance are found.
    """
    (name,), size = density.variables, len(mean)
    pairs = size * (size + 1) // 2
    is_affordable = pairs <= _MOST_STATISTICS or affordable(density, pairs) >= pairs / 8
    rows, columns = np.tril_indices(size if is_affordable else 1)
    for _ in range(_ROUNDS):
        logs, sizes = density({name: mean + np.vstack([0 * mean, root.T, root.T[rows] + root.T[columns]])})
        if not np.isfinite(logs).all():
            root = root / 16
            continue
        singles, doubles = np.split(logs[1:] - logs[0], [size])
        bends = singles[rows] + singles[columns] - doubles
        precision = bends[0] * np.eye(size)
        precision[rows, columns] = precision[columns, rows] = bends
        curvatures, axes = np.linalg.eigh(precision)
        noise = 16 * EPS * size * (1 + sizes.max())
        if curvatures[0] < -noise:
            return None
        whitener = axes / np.sqrt(np.maximum(curvatures, noise))
        shift, root = (singles + np.diag(precision) / 2) @ whitener, root @ whitener
        mean = mean + root @ shift
        if np.all(np.abs(np.log(curvatures)) < 1) and np.abs(shift).max() < np.exp(_NEAR / 2):
            break
    cov = _tidy(root @ root.T)
    return {"mean": _zeroed(mean, np.sqrt(np.diag(cov))), "cov": cov}


def _tidy(matrix: Array) -> Array:
    """A positive definite matrix, made exactly symmetric and with exact zeros."""
    return _zeroed((matrix + matrix.T) / 2, np.sqrt(np.outer(np.diag(matrix), np.diag(matrix))))


def _zeroed(values: Array, units: Array) -> Array:
    """A fit leaves rounding error where the answer is 0."""
    return np.where(np.abs(values) < 1e-12 * units, 0.0, values)


# Fits that move the parameters of the claim


def _adjusted(
    density: Density, claimed: NamedDistribution, sample: _Sample, thorough: bool
) -> Iterator[NamedDistribution | None]:
    """Members of the claim's family to try. Least squares moves one parameter at a time, and then all."""
    if claimed.family in ("categorical", "multinomial"):
        yield _with_right_chances(density, claimed)
    elif claimed.family == "truncnorm" and not claimed.shape:
        yield _truncated(density, claimed, sample)
    values, log_density, _ = sample
    if not len(values) or not claimed.parameters or (claimed.discrete and not claimed.entrywise):
        return
    inside = np.isfinite(claimed.conditional().logpdf(values, {}))
    # Far points would outweigh all the rest, and a density that is a series keeps no digits there.
    inside &= log_density >= np.median(log_density) - 10
    values, log_density = values[inside], log_density[inside]
    if len(values) < 4:
        return
    bounds = _bounds_of(density, values) if thorough and not claimed.shape and not claimed.discrete else {}

    def misfit(tried: NamedDistribution) -> Array:
        if not tried.valid:
            return np.full(len(values) + len(bounds), _HUGE_MISFIT)
        difference = np.nan_to_num(
            log_density - tried.conditional().logpdf(values, {}), posinf=1e6, neginf=-1e6
        )
        gaps = [(tried.support()[side] - bound) / np.ptp(values) for side, bound in bounds.items()]
        residuals = np.concatenate([difference - difference.mean(), np.nan_to_num(gaps, posinf=0, neginf=0)])
        return np.clip(np.nan_to_num(residuals, nan=_HUGE_MISFIT), -_HUGE_MISFIT, _HUGE_MISFIT)

    movable = [name for name in claimed.parameters if not (claimed.discrete and name == "loc")]
    groups = [[name] for name in movable] + [[name for name in movable if name != "loc"], movable]
    for names in dict.fromkeys(map(tuple, groups)):
        yield _minimise(misfit, claimed, names, float(np.std(values)))


def _with_right_chances(density: Density, claimed: NamedDistribution) -> NamedDistribution | None:
    """They are read off the density at each label, or with all trials in one cell."""
    (name,), count, trials = density.variables, len(claimed.parameters["p"]), claimed.parameters.get("n", 1)
    values = trials * np.eye(count) if claimed.shape else np.arange(count, dtype=float)
    return claimed.changed(p=softmax(density({name: values})[0] / trials)) if trials else None


def _truncated(density: Density, claimed: NamedDistribution, sample: _Sample) -> NamedDistribution | None:
    """The normal that has this density inside the support, cut off where that ends."""
    normal = _by_differences(density, "norm", sample)
    if normal is None:
        return None
    loc, scale = normal.parameters["loc"], normal.parameters["scale"]
    bounds = {0: -np.inf, 1: np.inf} | _bounds_of(density, sample.values[0] + scale * np.array([-1, 0, 1]))
    return claimed.changed(a=(bounds[0] - loc) / scale, b=(bounds[1] - loc) / scale, loc=loc, scale=scale)


def _bounds_of(density: Density, values: Array) -> dict[int, float]:
    """Where a scalar's support ends, below (0) and above (1), if that is anywhere near the values."""
    (name,) = density.variables
    start, bounds = np.asarray(np.median(values)), {}
    for side, sign in enumerate((-1, 1)):
        step = np.array([sign * np.ptp(values)])
        inside, _ = edges(lambda x: np.isfinite(density({name: x})[0]), start, step, 0, rounds=10)
        if len(inside):
            bounds[side] = float(inside[0])
    return bounds


@np.errstate(all="ignore")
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

    best = least_squares(
        lambda steps: misfit(moved(steps)), np.zeros(ends[-1]), xtol=1e-14, ftol=1e-6, gtol=None, max_nfev=40
    )
    found = moved(best.x)
    # A density that is a series, as Pólya-Gamma's is, repeats its rounding only at the very same parameter.
    rounded = found.changed(**{name: np.round(found.parameters[name]) for name in starts})
    found, worst = min(((each, np.abs(misfit(each)).max()) for each in (rounded, found)), key=itemgetter(1))
    # A parameter that ran away is imitating another family, as a t does a normal.
    ran_away = "df" in starts and np.any(found.parameters["df"] > 1e3 * (starts["df"] + 10))
    return found if worst < 1e-3 and found.valid and not ran_away else None
