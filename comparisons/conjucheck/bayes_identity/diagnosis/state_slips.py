"""Slips in how a step uses the other variables: a factor that is lost, or a cluster's count."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import logit

from conjucheck.bayes_identity.diagnosis.slips import digits_to_tell, is_count
from conjucheck.claims.named import NamedDistribution, number_text
from conjucheck.factor_graph.density import Point
from conjucheck_arguments import Array

_FACTORS = {
    -1: "the factor {} is missing",
    1: "a factor of {} too many, or one of its reciprocal too few",
    -0.5: "a factor of the root of {} is missing",
    0.5: "a factor of one over the root of {} is missing",
}


def factor_slip(claimed: Array, right: Array, given: Point) -> str | None:
    """A factor that turns the right chances of a label into the claimed ones, such as the weights."""
    with np.errstate(all="ignore"):
        ratios = np.log(claimed / right)
        shown = np.isfinite(ratios)
        if shown.sum() < 2:
            return None
        for name, value in given.items():
            table = np.array([1 - value, value]) if not value.ndim and len(right) == 2 else value
            for axis in (axis for axis, length in enumerate(table.shape) if length == len(right)):
                logs = np.log(np.moveaxis(table, axis, -1))[..., shown]
                for power, words in _FACTORS.items():
                    if np.any(np.ptp(ratios[shown] - power * logs, axis=-1) < 1e-6 * np.ptp(ratios[shown])):
                        return words.format(name)
    return None


@np.errstate(all="ignore")
def state_slip(claimed: NamedDistribution, right: NamedDistribution, name: str, given: Point) -> str | None:
    """For a parameter with an entry for each cluster, or for each indicator."""
    if right.family == "bernoulli":
        return _odds_slip(*np.broadcast_arrays(claimed.parameters["p"], right.parameters["p"]))
    own = right.spelling.names.get(name, "scale") if right.spelling else name
    is_spread = (right.family, own) == ("norm", "scale")
    if len(right.shape) != 1 or not (is_spread or is_count(right, name)):
        return None
    first, second = (
        each.parameters["scale"] ** -2 if is_spread else each.written[name] for each in (claimed, right)
    )
    excess = np.broadcast_to(first - second, right.shape)
    # Each member adds its precision, which may be a constant or one of the variables.
    weights: list[Any] = [
        value**power
        for value in given.values()
        if value.shape in ((), right.shape)
        for power in (0, 1, -1, -2)
    ]
    for members, words in _miscounts(given, len(excess), is_spread):
        for added in (members * weight for weight in [1, *weights * is_spread]):
            factor = excess @ added / (added @ added) if is_spread else 1
            if factor > 0 and np.allclose(excess, factor * added, rtol=0, atol=1e-6 * np.abs(excess).max()):
                return words
    return None


def _miscounts(given: Point, clusters: int, is_spread: bool) -> Iterator[tuple[Array, str]]:
    """What a known slip adds to the count of each cluster."""
    for name, labels in given.items():
        if labels.ndim == 1 and len(labels) > clusters > 1 and np.isin(labels, np.arange(clusters)).all():
            sizes = np.bincount(labels.astype(int), minlength=clusters).astype(float)
            for share in (1,) if is_spread else (1, 0.5):
                yield share * (len(labels) - sizes), f"N was used for N_k, the count of {name} = k"
            if not is_spread:
                yield (
                    sizes / 2,
                    f"N_k/2 too many for the counts N_k of {name}: a half-count was counted whole",
                )
                yield -sizes / 2, f"N_k/2 too few for the counts N_k of {name}"
                yield -sizes, f"the counts N_k of {name} are missing"


def _odds_slip(claimed: Array, right: Array) -> str | None:
    is_clear = np.maximum(claimed, right) < 1 - 1e-6
    shifts = (logit(claimed) - logit(right))[is_clear & (np.minimum(claimed, right) > 0)]
    if len(shifts) < 2 or not np.ptp(shifts) < 1e-4 * np.abs(shifts).max():
        return None
    ratio = number_text(np.exp(shifts[0]), digits_to_tell(np.exp(shifts[0]), 1))
    return f"the odds are {ratio} times the right ones in every entry, as from a wrong prior or normaliser"
