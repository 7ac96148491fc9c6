"""Places a slip in an array or a table that is too large, or too irregular, to refit as a whole."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from conjucheck.bayes_identity.bisection import Index
from conjucheck.bayes_identity.conditionals import varies
from conjucheck.bayes_identity.diagnosis.slips import is_but_should_be
from conjucheck.bayes_identity.enumeration import WHOLE_RANGE, discrete_points
from conjucheck.bayes_identity.points import affordable
from conjucheck.bayes_identity.residuals import FLOOR
from conjucheck.factor_graph.density import Density, Point, Vectorised, at_entry
from conjucheck.results.finding import Finding
from conjucheck_analytic.distributions.bayes_net import BayesNet, Conditional, Points
from conjucheck_arguments import Array

_MOST_NAMED = 3
_NEGLIGIBLE = 1e-12


def density_of_entry(density: Density, usual: Array, index: Index, label: str) -> Density:
    """A density of one entry or row, called `label`, with the other entries at `usual`."""
    ((name, variable),) = density.variables.items()

    def whole(values: Array) -> Points:
        return {name: _with_entry(usual[None], index, values)}

    def part(points: Points) -> Points:
        return {label: _entry(points[name], index)}

    def at(point: Point, moved: int | None) -> tuple[float, float]:
        return density.at({name: whole(point[label][None])[name][0]}, moved)

    return replace(
        density,
        variables={label: variable.reshaped(variable.shape[len(index) :])},
        at=Vectorised(at, lambda points: density(whole(points[label]))),
        prior=lambda n, rng: part(density.prior(n, rng)),
        scatter=lambda n, rng: part(density.scatter(n, rng)),
        initial=lambda rng: part(density.initial(rng)),
        joint=None,
        switches=lambda points: density.switches(whole(points[label])),
    )


def depends_on_the_rest(density: Density, draws: Array, index: Index) -> bool:
    (name,) = density.variables
    (first, sizes), (second, _) = (
        density({name: _with_entry(rest[None], index, _entry(draws, index))}) for rest in draws[:2]
    )
    return varies(first - second, 2 * sizes)


def is_wrong_elsewhere(density: Density, factor: Conditional, draws: Array, index: Index) -> bool:
    (name,) = density.variables
    values = _with_entry(draws, index, _entry(draws[:1], index))
    model, sizes = density({name: values})
    return varies(model - factor.logpdf(values, {}), sizes)


def _entry(arrays: Array, index: Index) -> Array:
    return arrays[at_entry(index)]


def _with_entry(arrays: Array, index: Index, values: Array) -> Array:
    changed = np.array(np.broadcast_to(arrays, (max(len(arrays), len(values)), *arrays.shape[1:])))
    changed[at_entry(index)] = values
    return changed


def chance_finding(
    density: Density, factor: Conditional, where: str, rng: np.random.Generator
) -> Finding | None:
    """The values of a discrete scalar whose chances are off, if all that have a chance can be listed."""
    ((name, variable),) = density.variables.items()
    net = BayesNet({name: factor})
    listed = discrete_points(
        density, net, net.sample(32, rng), max(affordable(density, 65_536), WHOLE_RANGE), rng
    )
    values = np.unique(listed[name][np.isfinite(listed[name])])
    right, claimed = softmax(density({name: values})[0]), np.exp(factor.logpdf(values, {}))
    # Where the list stops short of the bounds, the model must have no mass left.
    is_last = ((values > variable.bounds[0]) & ~np.isin(values - 1, values)) | (
        (values < variable.bounds[1]) & ~np.isin(values + 1, values)
    )
    if not right[is_last].sum() < _NEGLIGIBLE or np.isnan(right).any():
        return None
    # One wrong weight changes every chance, but all the others in one proportion.
    ratios = np.log(claimed / right)
    shared = np.median(ratios[np.isfinite(ratios)]) if np.isfinite(ratios).any() else 0
    gaps = np.where(np.maximum(claimed, right) > _NEGLIGIBLE, np.abs(ratios - shared), 0)
    off = np.argsort(-gaps, kind="stable")[: np.sum(gaps > FLOOR)]
    if not len(off):
        return None
    named = [f"of {name}={values[i]:.0f} {is_but_should_be(claimed[i], right[i])}" for i in off[:_MOST_NAMED]]
    text = f"{name}:{where} the chance {'; that '.join(named)}"
    text += f" ({len(off)} values are off)" * (len(off) > _MOST_NAMED)
    kind = "parameter" if np.isfinite(gaps[off[0]]) else "support"
    return Finding(name, kind, text, "pk", claimed[off[0]], right[off[0]], entry=(int(values[off[0]]),))
