"""Searches for a posterior's closed form: independent blocks, each of one variable or jointly Gaussian."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from conjucheck.claims.named import NamedDistribution
from conjucheck.derivation.gaussians import SCALES, GaussianBlock, packed, unit_covariance
from conjucheck.pymc_bridge.density import Density, Point, Variable, count_of, join, only, point_of
from conjucheck.verification.diagnosis.candidates import CANDIDATES
from conjucheck.verification.diagnosis.fitting import candidates_for, draws_of, first_exact, refit
from conjucheck.verification.identity.conditionals import depends
from conjucheck.verification.identity.residuals import Agreement, agreement
from conjucheck_analytic.factors.chain import Chain, Factor, Points
from conjucheck_arguments import Array

_GAUSSIAN = CANDIDATES["multivariate_normal"]


@dataclass(frozen=True)
class Single:
    name: str
    law: NamedDistribution

    def factors(self) -> dict[str, Factor]:
        return {self.name: self.law.factor()}


Block = Single | GaussianBlock


def chain_of(blocks: Sequence[Block]) -> Chain:
    return Chain({name: factor for block in blocks for name, factor in block.factors().items()})


@np.errstate(all="ignore")
def closed_form(density: Density, rng: np.random.Generator) -> tuple[list[Block], Agreement]:
    """The blocks and their agreement with the density on fresh points, or else a ValueError."""
    inner = density.inner_points(24, rng)
    if count_of(inner) < 2:
        raise ValueError("no closed form was found: the model has no finite density at the points tried")
    blocks = []
    for names in _independent_groups(density, inner):
        along = density.given(
            {name: value for name, value in point_of(inner, 0).items() if name not in names}
        )
        block = next((each for each in _fits(along, inner, rng) if _holds(along, each, rng)), None)
        if block is None:
            raise ValueError(f"no closed form was found for {', '.join(names)}: {_cause(along)}")
        blocks.append(block)
    found = agreement(density, chain_of(blocks), rng)
    if not found.holds:
        raise ValueError("no closed form was found: the parts fit one at a time, but not together")
    return blocks, found


def refitted(blocks: Sequence[Block], density: Density, rng: np.random.Generator) -> list[Block] | None:
    """The same families for a density nearby. It is for the caller to check that they fit."""
    anchor = point_of(chain_of(blocks).sample(1, rng), 0) if len(blocks) > 1 else {}
    found: list[Block] = []
    for block in blocks:
        names = block.factors()
        along = density.given({name: value for name, value in anchor.items() if name not in names})
        if isinstance(block, Single):
            law = refit(along, block.law, rng)
            again: Block | None = Single(block.name, law) if law else None
        else:
            again = _refitted_gaussian(block, along, rng)
        if again is None:
            return None
        found.append(again)
    return found


def _independent_groups(density: Density, inner: Points) -> list[list[str]]:
    groups = {name: [name] for name in density.variables}
    here = point_of(inner, 0)
    for first, second in combinations(density.variables, 2):
        moves = [{**here, second: value} for value in inner[second][1:4]]
        if groups[first] is not groups[second] and any(
            depends(density, first, inner[first][:4], here, moved) for moved in moves
        ):
            merged = [name for name in density.variables if name in groups[first] + groups[second]]
            groups |= dict.fromkeys(merged, merged)
    return [group for name, group in groups.items() if name == group[0]]


def _holds(density: Density, block: Block, rng: np.random.Generator) -> bool:
    return isinstance(block, Single) or agreement(density, chain_of([block]), rng).holds


def _fits(density: Density, inner: Points, rng: np.random.Generator) -> Iterator[Block]:
    variables = density.variables
    if len(variables) == 1:
        ((name, variable),) = variables.items()
        # The entries of an inverse Wishart have no closed form, and a Solution promises its marginals.
        candidates = [each for each in candidates_for(variable) if each.family != "invwishart"]
        if law := first_exact(density, candidates, _start(density, rng), rng):
            yield Single(name, law)
    for scale in (None, *variables):
        shapes = {name: variable.shape for name, variable in variables.items() if name != scale}
        is_new = len(variables) > 1 or (scale is None and len(next(iter(shapes.values()))) > 1)
        if is_new and not any(variable.discrete for variable in variables.values()):
            yield from _gaussian_fits(
                density, shapes, only(point_of(inner, 0), [scale] if scale else []), rng
            )


def _gaussian_fits(
    density: Density, shapes: Mapping[str, tuple[int, ...]], held: Point, rng: np.random.Generator
) -> Iterator[GaussianBlock]:
    """The variables of `shapes` as one Gaussian, whose covariance goes with the one in `held`, if any."""
    vector = packed(density.given(held), shapes)
    (variable,) = vector.variables.values()
    law = first_exact(vector, [_GAUSSIAN], _start(vector, rng), rng) if _GAUSSIAN.suits(variable) else None
    if law is None:
        return
    if not held:
        yield GaussianBlock(shapes, law)
    for scale, value in held.items():
        for family in SCALES:
            fits = value.shape == () or (value.shape == 2 * variable.shape and len(shapes) == 1)
            if not (fits and (value.ndim == 2) == (family == "wishart")):
                continue
            block = GaussianBlock(shapes, unit_covariance(law, value, family), scale, family)
            marginal = _scale_density(block, density)
            scale_law = first_exact(
                marginal, [CANDIDATES[family]], _start(marginal, rng), rng, thorough=False
            )
            if scale_law and (
                better := _refitted_gaussian(replace(block, scale_law=scale_law), density, rng)
            ):
                yield better


def _refitted_gaussian(
    block: GaussianBlock, density: Density, rng: np.random.Generator
) -> GaussianBlock | None:
    if block.scale_law is None:
        law = refit(packed(density, block.shapes), block.law, rng)
        return replace(block, law=law) if law else None
    value = draws_of(block.scale_law.factor(), 5, rng).mean(axis=0)
    law = refit(packed(density.given({block.scale: value}), block.shapes), block.law_given(value), rng)
    if law is None:
        return None
    moved = replace(block, law=unit_covariance(law, value, block.family))
    scale_law = refit(_scale_density(moved, density), block.scale_law, rng)
    return replace(moved, scale_law=scale_law) if scale_law else None


def _scale_density(block: GaussianBlock, density: Density) -> Density:
    """The scale's marginal, if the block is right: the joint over the Gaussian, both at its mean."""
    at_mean = block.unpacked(block.law.parameters["mean"])

    def at(point: Point, moved: int | None) -> tuple[float, float]:
        joint, size = density.at({**point, **at_mean}, moved)
        half_log_determinant = np.linalg.slogdet(block.law_given(point[block.scale]).parameters["cov"])[1] / 2
        return joint + half_log_determinant, size + abs(half_log_determinant)

    return density.over([block.scale], at)


def _start(density: Density, rng: np.random.Generator) -> Callable[[int], Array]:
    (name,) = density.variables
    return lambda n: join([density.prior(n // 3, rng), density.scatter(n, rng)])[name]


def _cause(density: Density) -> str:
    size = sum(int(np.prod(variable.shape)) for variable in density.variables.values())
    if not _GAUSSIAN.suits(Variable((size - 1,), discrete=False)):
        return f"no family of independent entries fits, and a Gaussian may have 50 entries, not {size}"
    return "none of the conjugate families that derive knows fits the model's density"
