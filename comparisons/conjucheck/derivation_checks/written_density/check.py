"""`verify_density`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from conjucheck.bayes_identity.bisection import narrowed
from conjucheck.bayes_identity.diagnosis.findings import point_text
from conjucheck.bayes_identity.plots import difference_panels
from conjucheck.bayes_identity.posterior import generator
from conjucheck.bayes_identity.strata import REACH
from conjucheck.bayes_identity.verdicts import failed
from conjucheck.derivation_checks.written_density.gradient import WrittenGradient
from conjucheck.derivation_checks.written_density.space import Space, argument_names, require_arguments
from conjucheck.derivation_checks.written_density.value import WrittenValue
from conjucheck.factor_graph.density import Density, count_of, join, point_of, repeat, take, vary
from conjucheck.factor_graph.joint import density_of
from conjucheck.results.result import Result, Verdict, conclude
from conjucheck_analytic.distributions.bayes_net import Points

_FEWEST_POINTS = 8
_COARSEST_GRADIENT = 0.01
_TRACED, _MOST_TRACED = 1e-4, 4
"""Of the remote points that are off by more than this, so many are traced to an entry, likeliest first."""


@np.errstate(all="ignore")
def verify_density(
    model: Any, logp: Callable[..., Any], grad: Callable[..., Any] | None = None, *, seed: int = 0
) -> Result:
    """Check that `logp(**variables)` is the model's log density up to a constant, and `grad` its gradient.

    Both take one point, and `grad` returns a dict with an entry for each continuous argument. An argument
    with PyMC's name for an unconstrained variable, such as `sigma_log__`, is that variable, and the density
    then has its Jacobian. The functions are compared with the model inside its support.
    """
    whole, rng = density_of(model), generator(seed)
    space, nearby, elsewhere = _space_taken(logp, whole, rng)
    if grad is not None:
        require_arguments("grad", grad, space.names.values(), ", ".join(space.names.values()))
    if count_of(nearby) < _FEWEST_POINTS:
        reason = (
            "too few points were found at which the model has a density; check its data, and under a hard "
            "constraint give an `initval` that meets it"
        )
        return conclude(Verdict.INCONCLUSIVE, reason, name="verify")

    written = WrittenValue(logp, space)
    if np.isneginf(written(nearby)).all():
        if written.error:
            raise written.error
        return failed([written.not_finite(point_of(nearby, 0))])
    near = found = written.agreement(nearby, count_of(nearby), rng)
    points = nearby
    if not found.discrepancy:
        likely, remote = _split(written, space, nearby, elsewhere)
        found = written.agreement(join([nearby, likely]), count_of(nearby), rng)
        points = join([nearby, likely, remote])
    if not found.discrepancy:
        found = written.agreement(points, count_of(points), rng)
    details: dict[str, Any] = {"points": int(found.compared.sum()), "resolution": float(near.resolution)}
    panels = partial(
        difference_panels, near if near.discrepancy or not found.discrepancy else found, list(points)
    )
    if found.discrepancy:
        return failed(written.findings(found, found.discrepancy), details, panels)

    reason = (
        f"it agrees at {details['points']} points, and an error of {near.resolution:.0e} would have shown"
    )
    holds = near.holds
    if grad is not None:
        gradient = WrittenGradient(grad, space, points, count_of(nearby))
        if findings := gradient.findings():
            return failed(findings, details, panels)
        details["gradient_resolution"] = gradient.resolution
        reason += f". So does grad, where one of {gradient.resolution:.0e} of its usual size would have"
        holds &= gradient.resolution <= _COARSEST_GRADIENT
    if not holds:
        reason = f"rounding hides too much of logp: {reason}. Compute it in float64, or on less data"
        return conclude(Verdict.INCONCLUSIVE, reason, name="verify", details=details, panels=panels)
    reason = f"logp is the model's log density in {', '.join(points)}, up to a constant: {reason}"
    reason += _unguarded(written, space, nearby)
    return conclude(Verdict.PASS, reason, name="verify", details=details, panels=panels)


def _space_taken(
    logp: Callable[..., Any], whole: Density, rng: np.random.Generator
) -> tuple[Space, Points, Points]:
    """The first in which the function can be called, and its points."""
    errors = []
    for names in argument_names(logp, whole.joint):
        space = Space(whole, names)
        nearby, elsewhere = space.points(rng)
        try:
            WrittenValue(logp, space)(take(nearby, slice(1)))
        except ValueError as error:
            errors.append(error)
        else:
            return space, nearby, elsewhere
    raise errors[0]


def _split(written: WrittenValue, space: Space, nearby: Points, others: Points) -> tuple[Points, Points]:
    """Those of the other points that are likely, and those that are remote.

    At a remote one, a right formula may overflow or be rough. That counts only where one entry alone has the
    same effect at a likely point.
    """
    heights, near = space.density(others)[0], space.density(nearby)[0]
    usual, lowest = point_of(nearby, near.argmax()), near.max() - REACH**2 / 2
    likely, remote = (
        take(others, heights > lowest),
        take(others, np.argsort(-heights)[np.sum(heights > lowest) :]),
    )
    gaps = (
        written.difference(remote) - written.difference(repeat(usual, 1)) if count_of(remote) else np.zeros(0)
    )
    is_excused = np.isinf(gaps) | written.is_rough(remote, gaps, usual)
    for i in np.flatnonzero(is_excused & (np.abs(gaps) > _TRACED))[:_MOST_TRACED]:
        single = repeat(narrowed(written.difference, usual, point_of(remote, i)), 1)
        likely = join([likely, take(single, space.density(single)[0] > lowest)])
    return likely, take(remote, ~is_excused)


def _unguarded(written: WrittenValue, space: Space, nearby: Points) -> str:
    """A formula need not test its support, but a sampler that runs on it has to know."""
    centre = point_of(nearby, 0)
    for name, variable in space.density.variables.items():
        if not variable.discrete and name in space.names:
            tried = vary(centre, name, np.multiply.outer([-1, 10, -10, 1e3], centre[name]))
            tried = take(tried, np.isneginf(space.density(tried)[0]))
            for i in np.flatnonzero(np.isfinite(written(tried))):
                where = point_text({name: tried[name][i]})
                return (
                    f". Only the support was compared: logp is finite at {where}, which the model rules out"
                )
    return ""
