"""Bayes' identity as a test. For every θ,

    log p(data, θ) − log q(θ) = log p(data)

exactly when q is the posterior (the basic marginal likelihood identity of Chib 1995). So the difference is
evaluated at many points. Its median over q's draws is taken for the constant, and a point at which it departs
from that by more than rounding explains is a `Discrepancy`.

Only the model's own log density is used, never a structure that was read from its graph. So misread structure
may cause a refusal elsewhere, but no wrong verdict here.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from conjucheck.bayes_identity.enumeration import WHOLE_RANGE, discrete_points
from conjucheck.bayes_identity.modes import missed_mass
from conjucheck.bayes_identity.points import (
    affordable,
    at_atoms,
    beside_switches,
    far_points,
    log_density,
    own_draws,
    past_the_model,
)
from conjucheck.bayes_identity.rounding import (
    FLOOR,
    LogDensity,
    constant_errors,
    measured_error,
    rounded_range,
)
from conjucheck.factor_graph.density import (
    Density,
    Point,
    count_of,
    join,
    only,
    pinned,
    point_of,
    table_of,
    take,
)
from conjucheck_analytic.distributions.bayes_net import BayesNet, Points, entry_name
from conjucheck_analytic.distributions.jointly import sampling_error
from conjucheck_analytic.solution.panels import CONTRAST, EXACT, SAMPLED, Panel, Series
from conjucheck_arguments import Array
from conjucheck_arguments.values import EPS

DRAWS = 32
THOROUGH = 1 / 64
"""The least `share` at which the edges of the support, atoms and other modes are looked for."""
MOST_LISTED = 65_536
"""Values of the discrete variables, at a `share` of 1."""
_SCREENED = 2048
"""Points in the search for missed mass, at a `share` of 1."""
_PRIOR_DRAWS = 8
_REGRESSED = 256
"""So many draws give the distance to each of thousands of switches to within a sixth."""
_NEAR_THE_LOWEST = 3
"""In nats. Most draws of a single Normal variable are."""
COARSEST = 0.01
"""The worst resolution at which a claim may pass."""
_SHAPE_ERROR = 1e-8
_BEYOND_DOUBT = 30
"""A gap of so many times its allowance counts without a second measurement."""
_MOST_ROUGHNESS = 1e-3
"""Away from the draws, as a share of the fall in log density."""
_MODEL_UNDERFLOW, _CLAIM_UNDERFLOW = 25, 600
"""How far below the claim's least likely draw a zero density may be underflow. A model loses 1 − p once it is
under 1e-16; a claim's density lasts down to 1e-308."""
_MOST_PANELS, _MOST_UNDEFINED = 3, 8

Kind = Literal["differs", "model is zero", "claim is zero", "undefined"]


@dataclass(frozen=True)
class Discrepancy:
    """A point that shows the claim to be wrong: the difference is off by `size`, which is not `allowed`."""

    kind: Kind
    point: Point
    size: float = np.inf
    allowed: float = 0.0
    cause: tuple[str, Exception] | None = None
    """The variable whose claim is undefined, and why."""
    is_atom: bool = False
    reference: Point | None = None
    """The point that gave the constant. The fault lies in an entry in which the two differ."""


@dataclass(frozen=True)
class Agreement:
    """How a claim and a model compare. The claim's own draws come first among the points."""

    points: Points
    draws: int
    model: Array
    claim: Array
    constant: float = np.nan
    constant_error: float = np.nan
    resolution: float = np.inf
    """The smallest change of log density across the claim's draws that would have been seen."""
    discrepancy: Discrepancy | None = None
    enough: bool = False
    """Whether enough of the claim's draws could be compared."""
    unknown: Point | None = None
    """A point that matters, at which the model's density could not be computed."""
    atoms: range = range(0)
    """The points that lie on an atom."""
    is_float32: bool = False
    """Whether the claim was allowed the rounding of float32."""

    @property
    def holds(self) -> bool:
        return not (self.discrepancy or self.unknown) and self.enough and self.resolution <= COARSEST

    @property
    def compared(self) -> np.ndarray:
        return np.isfinite(self.model) & np.isfinite(self.claim)

    @property
    def differences(self) -> Array:
        with np.errstate(invalid="ignore"):
            return self.model - self.claim - self.constant

    @property
    def largest_difference(self) -> float:
        """Among the claim's own draws."""
        own = slice(self.draws)
        return float(np.max(np.abs(self.differences[own]), where=self.compared[own], initial=0))

    @property
    def lowest(self) -> float:
        """The claim's log density at its least likely draw."""
        own = self.claim[: self.draws]
        return float(np.min(own, where=np.isfinite(own), initial=np.inf))

    @property
    def excess(self) -> np.ndarray:
        """Where the claim has weight and the model has none."""
        return (
            np.isneginf(self.model) & np.isfinite(self.claim) & (self.claim > self.lowest - _MODEL_UNDERFLOW)
        )

    @property
    def cut_short(self) -> bool:
        """Whether the model's density ends somewhere in the claim's far tail."""
        return bool(np.any(np.isneginf(self.model) & np.isfinite(self.claim)))

    def undefined_points(self, continuous: Sequence[str]) -> list[Point]:
        """Possible points at which the claim has no density, but for those too far out to matter."""
        matters = ~(self.model - self.constant <= self.lowest - _CLAIM_UNDERFLOW)
        if continuous and self.draws:
            # A rare value of a parent is unlikely only because its children have not followed it.
            table = table_of(only(self.points, continuous))
            matters |= np.all(table == table[0], axis=1)
        rows = np.flatnonzero(np.isnan(self.claim) & np.isfinite(self.model) & matters)
        return [point_of(self.points, i) for i in rows[np.argsort(-self.model[rows])][:_MOST_UNDEFINED]]

    def panels(self, names: Sequence[str]) -> list[Panel]:
        """The difference against each of these variables: flat if the claim is right."""
        own = np.arange(count_of(self.points)) < self.draws
        # Far points would squeeze the rest of the picture to a dot.
        shown = self.compared & (self.claim > self.lowest - 10)
        kinds = ((shown & own, "claim's draws", SAMPLED), (shown & ~own, "other points", CONTRAST))
        panels = []
        for name in names[:_MOST_PANELS] if shown.any() else ():
            values = self.points[name]
            x, entry = values.reshape(len(values), -1)[:, 0], entry_name(name, (0,) * (values.ndim - 1))
            flat = Series("dashed", [x[shown].min(), x[shown].max()], [0, 0], "a right claim", EXACT)
            dots = [
                Series("points", x[rows], self.differences[rows], label, colour)
                for rows, label, colour in kinds
                if rows.any()
            ]
            panels.append(
                Panel(f"Model less claim, along {entry}", entry, "log density difference", (flat, *dots))
            )
        return panels


@np.errstate(all="ignore")
def agreement(
    density: Density,
    net: BayesNet,
    rng: np.random.Generator,
    *,
    error: float = 0.0,
    draws: int = DRAWS,
    explore: bool = True,
    share: float = 1.0,
) -> Agreement:
    """Compares the claim `net` with a density.

    error    the relative error that the claim declares, as a quadrature does
    explore  if false, only the claim's own draws are compared
    share    scales the search, for a caller that makes many comparisons
    """
    # Importance sampling leaves only the constant in doubt, and that cancels.
    error = min(error, _SHAPE_ERROR) if sampling_error(net) else error
    points = own_draws(net, density.variables, draws, rng)
    own = count_of(points)
    atoms = range(0)
    if explore and own:
        points = _centre_first(net, points)
        others, tied = _other_points(density, net, points, error, share, rng)
        points = join([points, others, tied])
        atoms = range(count_of(points) - count_of(tied), count_of(points))
    (model, sizes), claim = density(points), log_density(net, points)
    beyond = np.flatnonzero(np.isneginf(model) & np.isfinite(claim))
    if explore and len(beyond) and beyond[0] >= own and np.isfinite(model[:own]).all():
        nearest = point_of(points, beyond[claim[beyond].argmax()])
        edge = past_the_model(density, net, point_of(points, 0), nearest)
        points, claim = join([points, edge]), np.append(claim, log_density(net, edge))
        model, sizes = np.hstack([(model, sizes), density(edge)])
    found = Agreement(points, own, model, claim, unknown=_unknown(density, points, model, own), atoms=atoms)
    if found.compared[:own].any():
        log_q = partial(log_density, net)
        return with_constant(found, sizes, density, log_q, rng, error=error, needed=draws // 2, net=net)
    # A model that is zero everywhere is no fault of the claim's.
    if found.excess.any() and (np.isfinite(model).any() or count_of(density.inner_points(24, rng))):
        return replace(
            found, discrepancy=Discrepancy("model is zero", point_of(points, int(found.excess.argmax())))
        )
    return found


def _centre_first(net: BayesNet, draws: Points) -> Points:
    """Brings a draw that is about as unlikely as any to the front, where other points are made from it.

    A bound counts if the claim's density there is not far below that of the least likely draw. Among many
    entries the draws differ by dozens of nats, so from a likelier one a bound would count though it lay far
    past the reach.
    """
    logs = np.nan_to_num(log_density(net, draws), nan=np.inf)
    first = np.argmax(logs <= logs.min() + _NEAR_THE_LOWEST)
    return take(draws, np.roll(np.arange(len(logs)), -first))


def _unknown(density: Density, points: Points, model: Array, own: int) -> Point | None:
    """A point at which the model's density is NaN, if such points matter.

    An integral may fail at many of the claim's draws, or wherever a label has some value.
    """
    is_unknown = np.isnan(model)
    if is_unknown[:own].sum() > own / 8:
        return point_of(points, int(is_unknown.argmax()))
    for name, variable in density.variables.items():
        if variable.discrete and np.isfinite(variable.bounds).all():
            for i in np.flatnonzero(is_unknown):
                if not np.all(np.any(points[name][~is_unknown] == points[name][i], axis=0)):
                    return point_of(points, i)
    return None


def _other_points(
    density: Density, net: BayesNet, draws: Points, error: float, share: float, rng: np.random.Generator
) -> tuple[Points, Points]:
    """Points away from the draws, and those on atoms. One pool of prior draws serves every search."""
    is_thorough = share >= THOROUGH
    tied: Points = take(draws, slice(0))
    listed = max(affordable(density, share * MOST_LISTED), int(min(share * MOST_LISTED, WHOLE_RANGE)), 64)
    screened = max(affordable(density, share * _SCREENED), 16)
    prior = density.prior(max(screened // 3, DRAWS) if is_thorough else _PRIOR_DRAWS, rng)
    batches = [
        density.initial(rng),
        discrete_points(density, net, draws, listed, rng),
        take(prior, slice(_PRIOR_DRAWS)),
        far_points(density, net, draws, rng, with_edges=is_thorough),
    ]
    if is_thorough:
        batches.append(missed_mass(density, net, draws, prior, screened, error, rng))
        n = max(screened // 8, DRAWS)
        tied = at_atoms(density, draws, net.sample(n, rng), take(prior, slice(n)))
    if is_thorough and density.switches(take(draws, slice(1))):
        more = join([draws, own_draws(net, density.variables, max(affordable(density, _REGRESSED), 1), rng)])
        batches.append(_clear_of_the_end(net, more, beside_switches(density, more)))
    points = join(batches)
    return take(points, ~pinned(points, density.variables)), tied


def _clear_of_the_end(net: BayesNet, draws: Points, points: Points) -> Points:
    """Without those at which the claim's support is about to end, for which `far_points` answers.

    Among many entries they would look likely, though a bound so near the end may cut off next to nothing.
    """
    farther = {
        name: values
        if net.conditionals[name].discrete
        else values + (values - draws[name].mean(axis=0)) / 100
        for name, values in points.items()
    }
    return take(points, np.isfinite(log_density(net, farther)) | np.isneginf(log_density(net, points)))


def with_constant(
    found: Agreement,
    sizes: Array,
    density: Density,
    log_q: LogDensity,
    rng: np.random.Generator,
    *,
    error: float,
    needed: int,
    net: BayesNet | None = None,
) -> Agreement:
    """Finds the constant, and the first point whose difference from it rounding cannot explain.

    `sizes` are those of the model's terms at each point, and so many draws are `needed` for a pass. `log_q`
    is the claim's log density. If a `net` gave that, the last digit of its chances is allowed for.
    """
    points, model, claim, both = found.points, found.model, found.claim, found.compared
    typical = np.flatnonzero(both[: found.draws])
    middle = typical[np.argsort((model - claim)[typical])[len(typical) // 2]]
    centre, constant = point_of(points, middle), model[middle] - claim[middle]
    misses = np.isneginf(claim) & np.isfinite(model) & (model - constant > found.lowest - _CLAIM_UNDERFLOW)
    gaps = np.where(both, np.abs(model - claim - constant), np.where(found.excess | misses, np.inf, 0))
    slack = (FLOOR + 10 * error) * (1 + np.abs(claim - np.median(claim[typical])))
    allowed = np.where(both, slack + 16 * EPS * (sizes + sizes[middle] + np.abs(claim)), FLOOR)

    def doubtful() -> Iterator[int]:
        """The worst first, but for those that the last digit of a chance explains."""
        order = sorted(np.flatnonzero(gaps > allowed), key=lambda i: (both[i], i >= found.draws, -gaps[i]))
        if net is None:
            yield from map(int, order)
            return
        for rows in np.split(np.array(order, dtype=int), [4]):
            low, high = rounded_range(net, take(points, rows), 4 * EPS * (1 + sizes[middle]), rng)
            implied = model[rows] - constant
            yield from rows[~((low - allowed[rows] <= implied) & (implied <= high + allowed[rows]))]

    # That allowance is a cheap guess. Before a point counts against the claim, its rounding is measured.
    discrepancy, has_shared = None, False
    for i in doubtful():
        if gaps[i] > allowed[i] and i not in found.atoms:
            most_roughness = (
                np.inf if i < found.draws else _MOST_ROUGHNESS * (10 + abs(claim[i] - claim[middle]))
            )
            allowed[i] += measured_error(
                density, log_q, point_of(points, int(i)), centre, rng, gaps[i], most_roughness
            )
        if not has_shared and gaps[i] <= _BEYOND_DOUBT * allowed[i]:
            # One point's measure may be lucky, and the constant has an error of its own.
            others = [centre, *(point_of(points, j) for j in typical[:2])]
            errors = np.array(
                [measured_error(density, log_q, a, others[j - 1], rng) for j, a in enumerate(others)]
            )
            allowed += np.max(errors, where=np.isfinite(errors), initial=0)
            has_shared = True
        if gaps[i] > allowed[i]:
            kind: Kind = "differs" if both[i] else "claim is zero" if misses[i] else "model is zero"
            point, is_atom = point_of(points, i), i in found.atoms
            discrepancy = Discrepancy(kind, point, gaps[i], allowed[i], is_atom=is_atom, reference=centre)
            break
    return replace(
        found,
        constant=constant,
        constant_error=allowed[middle] + np.abs(constant_errors(density, centre)).sum(),
        resolution=2 * np.median(allowed[typical]),
        discrepancy=discrepancy,
        enough=np.isfinite(allowed[typical]).sum() >= needed,
    )
