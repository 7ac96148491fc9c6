"""`verify_em`: is a user's step that of expectation–maximisation (Dempster, Laird and Rubin 1977)?

E step   q(latent) = p(latent | data, old parameters), which `eliminate` gives
M step   the new parameters maximise E_q[log p(data, latent, parameters)]
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import softmax

from conjucheck.bayes_identity.verification import generator
from conjucheck.bayes_identity.wording import failed, point_text
from conjucheck.derivation_checks.variational.factors import model_terms
from conjucheck.derivation_checks.variational.families import part_in_family
from conjucheck.derivation_checks.variational.labels import ChainPart, CombinationsPart, LabelsPart
from conjucheck.derivation_checks.variational.m_step import (
    COARSEST,
    MStep,
    ParameterVector,
    jittered,
    tied_points,
)
from conjucheck.derivation_checks.variational.parts import GaussianPart, Part
from conjucheck.elimination.conjugate import ConjugateStep
from conjucheck.elimination.discrete_sum import ChainStep, Enumeration
from conjucheck.elimination.eliminate import eliminate
from conjucheck.elimination.gaussian import MAX_DENSE, GaussianStep
from conjucheck.elimination.quadrature_by_group import GroupStep
from conjucheck.elimination.step import Step
from conjucheck.factor_graph.density import Density, Point, count_of, point_of, repeat, table_of
from conjucheck.factor_graph.factor_graph import FactorGraph
from conjucheck.factor_graph.joint import density_of
from conjucheck.results.result import Result, Verdict, conclude, reason_of
from conjucheck.user_code import Undefined, as_point, called
from conjucheck_analytic.distributions.bayes_net import Conditional, Points

UsersStep = Callable[[dict[str, Any]], Any]
_LATER = 5
_FEWEST = 2


@np.errstate(all="ignore")
def verify_em(model: Any, step: UsersStep, latent: Iterable[str], *, seed: int = 0) -> Result:
    """Check an EM step: `step(parameters)` must return those that maximise the expected log joint.

    The parameters are a dict of the model's unobserved variables other than the `latent` ones. Their priors
    count, with no Jacobian, so for maximum likelihood give them flat ones. The step is tried from several
    starts, and one from which it misses the maximum is a fail.
    """
    density, rng = density_of(model), generator(seed)
    names, parameters = _split(density, latent)
    if not callable(step):
        raise ValueError(f"step must be a function, but it is of type {type(step).__name__}")
    likely = tied_points(density, names, rng)
    if not count_of(likely):
        return _inconclusive("no point was found at which the model has a density; give an `initval`")
    coordinates = ParameterVector(density, parameters, point_of(likely, 0))
    starts = [jittered(density, coordinates, point_of(likely, i), rng) for i in range(count_of(likely))]
    pairs = list(_steps(step, starts, density))
    terms = model_terms(density, likely)
    latents = Latents(FactorGraph.of(density, rng), names, rng)

    held, doubt = [], "the step returned numbers that are not finite"
    for old, new in pairs:
        try:
            tried = MStep(density, terms, coordinates, latents.given(old), old, new, rng)
        except NoConditional as error:
            doubt = str(error)
            continue
        if findings := tried.findings():
            return _failure(tried, failed(findings, {"start": old}, tried.panels))
        if tried.slopes:
            held.append((tried, tried.slopes))
        else:
            doubt = "the maximum lies on the edge of the model's support, or there is none"
    if len(held) < _FEWEST:
        return _inconclusive(
            f"the step could be checked from {len(held)} of {len(starts) + 1} starts: {doubt}"
        )

    is_flat = np.all([slopes.is_flat for _, slopes in held], axis=0)
    resolutions = np.where(is_flat, 0, np.min([slopes.resolutions for _, slopes in held], axis=0))
    resolution = float(resolutions.max())
    details = {"starts": len(held), "resolution": resolution}
    if resolution > COARSEST:
        name = coordinates.owners[resolutions.argmax()]
        hidden = (
            f"any slip in {name} under {resolution:.1g} sd" if resolution < np.inf else f"any slip in {name}"
        )
        return _inconclusive(f"numerical error hides {hidden}; none was found elsewhere", details)
    reason = (
        f"the step maximises the expected log joint in {', '.join(parameters)}, from each of {len(held)} "
        f"starts; a shift of {resolution:.0e} sd would have shown"
    )
    if unused := [name for name in parameters if is_flat[coordinates.owners == name].all()]:
        reason += f". It does not depend on {', '.join(unused)}"
    return conclude(Verdict.PASS, reason, name="verify", details=details, panels=held[0][0].panels)


def _split(density: Density, latent: Iterable[str]) -> tuple[list[str], list[str]]:
    names = list(latent) if isinstance(latent, Iterable) and not isinstance(latent, str) else [latent]
    known = ", ".join(density.variables)
    for name in names:
        if not isinstance(name, str) or name not in density.variables:
            raise ValueError(f"latent names {name!r}, but the unobserved variables are {known}")
    parameters = [name for name in density.variables if name not in names]
    if not names or not parameters:
        raise ValueError(f"latent must name some of {known}, and leave the rest as the step's parameters")
    if discrete := [name for name in parameters if density.variables[name].discrete]:
        raise ValueError(
            f"the parameters must be continuous, but {', '.join(discrete)} is discrete; name it in latent, "
            "or fix its value with pm.do"
        )
    return [name for name in density.variables if name in names], parameters


def _steps(step: UsersStep, starts: list[dict[str, Any]], density: Density) -> Iterator[tuple[Point, Point]]:
    """Old and new parameters, from each start and then from where a few steps lead, if they are finite."""
    variables = {name: density.variables[name] for name in starts[0]}
    errors = []

    def after(old: Point | None) -> Point | None:
        try:
            new = old and as_point("step", called("step", lambda **at: step(at), old, variables), variables)
        except Undefined as error:
            errors.append(error)
            return None
        return new if new and np.isfinite(table_of(repeat(new, 1))).all() else None

    pairs = [(old, after(old)) for old in starts]
    if len(errors) == len(starts):
        raise errors[0]
    later = pairs[0][1]
    for _ in range(_LATER):
        later = after(later)
    yield from ((old, new) for old, new in [*pairs, (later, after(later))] if old and new)


def _failure(tried: MStep, result: Result) -> Result:
    reason = f"{reason_of(result)} (from {point_text(tried.old)})"
    reason += ". The step does raise the expected log joint, but not to its maximum" * tried.rises
    return replace(result, message=f"{result.verdict}: {reason}")


def _inconclusive(reason: str, details: dict[str, Any] | None = None) -> Result:
    return conclude(Verdict.INCONCLUSIVE, reason, name="verify", details=details)


_NO_WEIGHT = 1e-25
"""A node with less is left out, as a term may overflow there."""


class NoConditional(Exception):
    """At one value of the parameters."""


class Latents:
    def __init__(self, graph: FactorGraph, names: Sequence[str], rng: np.random.Generator) -> None:
        self._names, self._rng = names, rng
        try:
            self._steps = eliminate(graph, names).steps
        except ValueError:
            self._steps = ()

    def given(self, parameters: Point) -> list[Part]:
        """Independent parts, so no step may have a latent variable for a parent."""
        point = repeat(parameters, 1)
        if self._steps and all(
            parameters.keys() >= set(step.parents) and np.isfinite(step.at(point)["log_mass"][0])
            for step in self._steps
        ):
            parts = [list(self._parts(step, point)) for step in self._steps]
            if all(parts):
                return [part for each in parts for part in each]
        raise NoConditional(
            f"no closed form was found for {', '.join(self._names)} given the parameters; that takes "
            "independent Gaussian or conjugate variables, arrays of independent entries, or labels that are "
            "few or form a Markov chain"
        )

    def _parts(self, step: Step, point: Points) -> Iterator[Part]:
        name = step.names[0]
        match step:
            case ConjugateStep():
                for name, variable in step.variables.items():
                    parameters = {key: x[0] for key, x in step.parameters(name, point).items()}
                    distribution = variable.family.distribution(**parameters)
                    factor = Conditional(distribution, variable.shape)
                    yield part_in_family(name, factor, distribution, variable.family, parameters, self._rng)
            case GaussianStep() if not step.scales and not any(map(step.constraint, step.names)):
                joint, size = step.joint(point), step.layout.size
                if joint.sparse_root().count_nonzero() == size:
                    yield GaussianPart(step.layout.shapes, joint.mean[0], joint.sd.reshape(-1, 1, 1) ** 2)
                elif size <= MAX_DENSE:
                    spread = joint.solve(np.eye(size)[None])
                    yield GaussianPart(step.layout.shapes, joint.mean[0], spread @ spread.mT)
            case ChainStep() if len(step.names) == 1:
                yield ChainPart(name, step.chain(point), step.graph.supports[name].shape)
            case Enumeration():
                yield CombinationsPart(step.combinations, softmax(step.at(point)["logs"][0]))
            case GroupStep() if not step.graph.supports[name].has_atoms:
                nodes, weights = step.distribution(name, point).gridded.entry((0,)).nodes
                if np.isfinite(weights).all():
                    is_used = weights > _NO_WEIGHT
                    yield LabelsPart(
                        name, np.where(is_used, nodes, step.at(point)["centre"]), is_used * weights
                    )
