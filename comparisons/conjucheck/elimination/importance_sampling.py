"""The rule for what is left when cubature cannot take it: adaptive importance sampling, to fewer digits.

1. Climbs from many starts find the modes, and a proposal is fitted around them.
2. Lines through each mode, out into the tails and between the edges of each switch, look for mass that the
   proposal lacks. What they find starts more climbs, or counts as error.
3. Scrambled Sobol points are added until their error is the one asked for.

The answer is refused if the weights cannot be trusted, or if modes may be missing.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from math import prod

import numpy as np
import scipy

from conjucheck.elimination.cubature import AUDITED, hints_for
from conjucheck.elimination.step import Aim, Posterior, Step
from conjucheck.factor_graph.density import count_of
from conjucheck.factor_graph.factor_graph import FactorGraph
from conjucheck.factor_graph.hazards import Hazards
from conjucheck.factor_graph.line_map import LineMap
from conjucheck.factor_graph.terms import as_batch
from conjucheck_analytic.distributions.base import Constraint
from conjucheck_analytic.distributions.bayes_net import BayesNet, Conditional, Points, entry_name
from conjucheck_analytic.distributions.jointly import Block, Jointly
from conjucheck_analytic.distributions.weighted import Weighted
from conjucheck_analytic.layered.averaged import averaged_within
from conjucheck_analytic.numerics.progress import Progress
from conjucheck_analytic.numerics.special import LOG_2PI
from conjucheck_analytic.quadrature.basins import MOST_MODES, Basins, TooManyModes
from conjucheck_analytic.quadrature.importance import HEAVY_WEIGHT, REPLICATES, ImportanceSample
from conjucheck_analytic.quadrature.integrand import ImproperPosterior
from conjucheck_analytic.quadrature.peaks import Peak
from conjucheck_analytic.quadrature.proposal import Proposal, adapted
from conjucheck_analytic.quadrature.surrogate import Surrogate
from conjucheck_analytic.solution.landscape import Landscape
from conjucheck_analytic.solution.sampled import Estimated, Quantity, Sample
from conjucheck_arguments import Array, PastLimit

USUAL_ERROR = 0.005
_FIRST_POINTS, _TRIAL_POINTS = 256, 16_384
"""In each scrambling."""
_MOST_FLOATS, _MOST_WORK = 2**26, 1e12
_FEWEST_VALUES = 20_000
"""Of the density, for the search and the first points."""
_SEARCH_WORK, _STARTS = 2e9, (12, 48)
_COSTLY = 2e9
"""The arithmetic of a few seconds."""
_LEAST_EFFICIENCY = 0.01
_HEAVY_TAIL = 0.5
"""The Pareto k past which weights seem to have no variance."""
_UNDRAWN = 20
"""Under such a tail, so many weights like the largest may have been due, and none drawn."""
_UNREACHED = 1e4
"""Where the weight is so many times the usual, the points cannot be counted on to go."""
_NARROW = 0.01
"""In sds. Nor can they to fall within so short a stretch."""
_DISTANCES = 2.0 ** np.arange(2, 30, 0.75)
"""Along a line through a mode, in sds."""
_MOST_TURNS = 24
"""The steps of half a radian that a periodic term may take over the prior's range."""
_MOST_EDGES, _MOST_NUMBERS = 64, 32
"""On one line: of switches, and of the numbers that the model holds."""
_MOST_UNKNOWN = 0.05
"""Of the points. The heavy parts of the proposal send about so many to where there is no mass."""
_PRIOR_DRAWS = 256


class Untrusted(ValueError):
    """Importance sampling gave no answer that can be believed. Another plan may."""


def sample(graph: FactorGraph, steps: Sequence[Step], rng: np.random.Generator, aim: Aim) -> Posterior:
    """`graph` is what the `steps` left."""
    if (work := _FEWEST_VALUES * graph.cost) > _MOST_WORK:
        raise PastLimit(
            f"importance sampling of {', '.join(graph.supports)} would take over {work:.0g} operations, and "
            f"the limit is {_MOST_WORK:g}"
        )
    sampler = _Sampler(graph, steps, rng, aim)
    weighted, divergence = sampler.run()
    line_map, outer = sampler.line_map, list(graph.supports)
    net = BayesNet(conditionals := _outer_conditionals(weighted, line_map))
    of_steps = sum(step.error(net.sample(AUDITED, rng)) for step in steps)
    error = weighted.error + of_steps

    stacked = Quantity(", ".join(outer), tuple(outer), line_map.layout.join, (line_map.layout.size,))
    points = Sample(stacked, net, lambda *_: divergence, of_steps, line_map.layout.size)
    marginals: dict = {
        name: Estimated(points, rows, graph.supports[name].low, graph.supports[name].high, error)
        for name, rows in line_map.layout.split(np.arange(line_map.layout.size)).items()
    }
    conditionals = dict(conditionals)
    for step in steps:
        for name in step.names:
            conditionals[name] = step.conditional(name, tuple(conditionals))
            marginals[name] = partial(step.averaged, name, net, error)
        for name, (shape, marginal) in step.deterministics(outer).items():
            marginals[name] = partial(averaged_within, net, error, marginal, shape, False, name)

    ways = [
        f"{', '.join(outer)} by importance sampling on {weighted.points.logs.size:,} scrambled Sobol points"
    ]
    ways += [f"{', '.join(step.names)} {step.method} given {', '.join(outer)}" for step in steps]
    lines = [*(line for step in steps for line in step.lines(outer)), "; ".join(ways), sampler.account]
    return Posterior(
        conditionals,
        marginals,
        (lambda: None) if steps else sampler.mode,
        "\n".join(lines),
        log_mass=weighted.points.log_mass,
        error=error,
        steps=steps,
    )


def _outer_conditionals(weighted: Weighted, line_map: LineMap) -> dict[str, Conditional]:
    block = Block(
        Conditional(weighted),
        line_map.layout,
        line_map.free_entries(weighted.points.proposal.modes[0].centre),
    )
    found: dict[str, Conditional] = {}
    for name, values in line_map.layout.split(weighted.replicate(0, 16)[0]).items():
        is_fixed, constraint = np.ptp(values, axis=0) <= 1e-12 * np.abs(values[0]), _constraint(values)
        fixed = [index for index in np.ndindex(is_fixed.shape) if is_fixed[index]]
        found[name] = Jointly(
            block, name, constraint if len(block.free[name]) < is_fixed.size else None, fixed
        )
    return found


def _variance(points: ImportanceSample) -> float:
    return float(np.var(points.weights))


def _constraint(values: Array) -> Constraint:
    if values.ndim > 2 and values.shape[-1] == values.shape[-2] and np.allclose(values, values.mT, atol=0):
        return "symmetric"
    return "sum" if values.ndim > 1 and np.ptp(values.sum(axis=-1)) < 1e-9 * np.abs(values).max() else None


class _Sampler:
    def __init__(self, graph: FactorGraph, steps: Sequence[Step], rng: np.random.Generator, aim: Aim) -> None:
        self.line_map, self._graph, self._steps, self._rng = LineMap(graph), graph, steps, rng
        self._hints, self._aim = aim.hints, aim.error or USUAL_ERROR
        self._names = ", ".join(graph.supports)
        self._progress = Progress(f"importance sampling {self._names}")
        self._prior = graph.source.prior(_PRIOR_DRAWS, rng)
        self._whole = whole = steps[0].graph if steps else graph
        graphs = [term.graph for term in whole.terms if term.graph is not None]
        self._hazards = {name: Hazards(graphs, whole.values, name) for name in graph.supports}
        blocks = [prod(shape) for shape in self.line_map.line.shapes.values()]
        self._basins = Basins(self._log_f, blocks, self.line_map.is_log)

    def _log_density(self, values: Array) -> Array:
        self._progress.advance(len(values))
        return self._graph.log_density(self.line_map.layout.split(values)) + self.line_map.log_constant

    @np.errstate(all="ignore")
    def _log_f(self, x: Array) -> Array:
        """On the line. An infinite density can only be a value that was rounded onto a pole."""
        values, log_jacobian = self.line_map.from_line(x)
        is_usable = np.isfinite(values).all(axis=1) & np.isfinite(log_jacobian)
        logs = np.full(len(x), -np.inf)
        logs[is_usable] = self._log_density(values[is_usable]) + log_jacobian[is_usable]
        return np.where(logs == np.inf, -np.inf, logs)

    def _on_line(self, points: Points) -> Array:
        x = self.line_map.to_line(self.line_map.layout.join(points))
        return x[np.isfinite(x).all(axis=1)]

    def _refusal(self, cause: str) -> Untrusted:
        return Untrusted(f"importance sampling of {self._names} cannot be trusted: {cause}")

    def run(self) -> tuple[Weighted, tuple[Array, np.ndarray]]:
        """Also tells which moments diverge, as `Landscape` does."""
        self._require_few_turns()
        try:
            proposal, unreached = self._proposal()
        except TooManyModes:
            raise self._refusal(
                f"the search keeps finding modes, and the limit is {MOST_MODES}. If labels or signs can be "
                "swapped, fix them, as with an ordered transform"
            ) from None
        points = ImportanceSample.of(self._log_f, proposal, int(self._rng.integers(2**62))).grown(
            _FIRST_POINTS
        )
        first = Weighted(self._log_density, self.line_map, points, self._aim)
        divergence = Landscape(self._graph.supports, self._graph.log_density).divergence(
            BayesNet(_outer_conditionals(first, self.line_map)),
            self.line_map.layout.join,
            (),
            self._graph.width,
        )
        has_mean = ~np.any((divergence[0] != 0) | divergence[1], axis=0)
        most = min(_MOST_FLOATS / self.line_map.layout.size, _MOST_WORK / self._graph.cost) / REPLICATES
        next_refit = 4 * _FIRST_POINTS
        while True:
            n = points.logs.shape[1]
            values = np.stack(
                [self.line_map.from_line(points.usable(k))[0].T for k in range(REPLICATES)], axis=1
            )
            error = points.error(values, has_mean) + unreached + self._doubt(points)
            # The rest of the aim is for the steps.
            if error <= 0.98 * self._aim:
                return replace(first, points=points, error=error), divergence
            # At best, the error falls in proportion to the points.
            is_near = n * max(error / self._aim, 2) <= most
            is_poor = points.weights.max() > HEAVY_WEIGHT or np.mean(points.weights**2) > 2
            if is_poor and n >= next_refit and error > 1.3 * self._aim:
                points, next_refit = min(points, points.refitted(), key=_variance), 4 * n
            elif surrogate := self._surrogate(points, error):
                points = replace(points, log_f=surrogate).grown(4 * n)
                unreached, most = (
                    unreached + surrogate.error,
                    _MOST_FLOATS / self.line_map.layout.size / REPLICATES,
                )
            elif is_near or (is_poor and 4 * n <= min(most, _TRIAL_POINTS)):
                points = points.grown(n * (4 if error > 2.2 * self._aim and 4 * n <= most else 2))
            else:
                tail = f", and the weights' Pareto k is {points.pareto_k:.2g}" * (
                    points.pareto_k > _HEAVY_TAIL
                )
                raise self._refusal(
                    f"its error is {error:.2g} after {points.logs.size:,} points{tail}; {self._aim:g} is out "
                    "of reach. A larger `error` may be within it"
                )

    def _surrogate(self, points: ImportanceSample, error: float) -> Surrogate | None:
        """If the points still to come are costly, and a polynomial stands in for the density well enough."""
        work = points.logs.size * (error / self._aim) ** 1.5 * self._graph.cost
        if work < _COSTLY or isinstance(points.log_f, Surrogate) or points.logs.shape[1] > _TRIAL_POINTS // 8:
            return None
        found = Surrogate.of(points)
        return found if found and found.error < self._aim / 3 else None

    def _doubt(self, points: ImportanceSample) -> float:
        """The mass that heavy weights may hide, and the points at which the density is not known."""
        is_unknown = np.isnan(points.logs)
        if is_unknown.mean() > _MOST_UNKNOWN:
            raise self._refusal(f"the density cannot be computed at {is_unknown.mean():.0%} of the points")
        unknown = points.proposal.share_in_bulk(points.x[is_unknown]).sum() if is_unknown.any() else 0
        heavy = _UNDRAWN if points.pareto_k > _HEAVY_TAIL else 1
        return float(heavy * points.weights.max() + unknown) / points.weights.size

    # The modes.

    def _starts(self, count: int) -> Array:
        """The likeliest of many points, and as many at random; then the user's own."""
        x = self._on_line(hints_for(self._graph, self._prior, self._rng))
        x = x[np.r_[:4, self._rng.permutation(len(x))[: 8 * count]] % len(x)]
        logs = np.fmax(self._log_f(x), -np.inf)
        x = x[np.argsort(-logs)[: np.isfinite(logs).sum()]]
        chosen = np.r_[x[: count // 2], self._rng.permutation(x[count // 2 :])[: count // 2]]
        return np.r_[chosen, self._on_line(self._hints)[: 2 * count]] if self._hints else chosen

    def _proposal(self) -> tuple[Proposal, float]:
        """Also the share of the mass that it does not reach."""
        size, basins = self.line_map.line.size, self._basins
        count = int(np.clip(_SEARCH_WORK / self._graph.cost / 100 / size, *_STARTS))
        basins.finish(self._starts(count)[:2])
        for step, peak in product(self._steps, basins.peaks[:1]):
            step.start_near(self.line_map.layout.split(self.line_map.from_line(peak.place[None])[0]))
        basins.search(partial(self._starts, count), count, self._rng)
        n = 2 ** int(np.log2(np.clip(min(512 * size, _SEARCH_WORK / self._graph.cost), 128 * size, 8192)))
        for _ in range(3):
            peaks = basins.peaks
            proposal = adapted(self._log_f, peaks, n, self._rng) if peaks else Proposal([])
            if not proposal.modes:
                raise self._refusal("no peak of its density was found. The posterior may be improper")
            x, masses = self._unreached(proposal)
            if masses.sum() < self._aim / 4:
                break
            basins.ascend(x[np.argsort(-masses)[:16]])
            if len(basins.peaks) == len(peaks) and basins.peaks[0] is peaks[0]:
                break
        if not masses.sum() < self._aim / 4:
            raise self._far_mass(x[masses.argmax()], basins.peaks[0], masses.max())
        if proposal.efficiency < _LEAST_EFFICIENCY:
            cause = f"only {proposal.efficiency:.1%} of the best proposal's points are effective"
            is_peaked = basins.peaks[0].is_settled
            raise self._refusal(cause if is_peaked else f"{cause}. It has no clear peak, so may be improper")
        return proposal, float(masses.sum())

    def _far_mass(self, x: Array, peak: Peak, share: float) -> ValueError:
        entries = [
            entry_name(k, index)
            for k, shape in self.line_map.line.shapes.items()
            for index in np.ndindex(shape)
        ]
        name = entries[np.argmax(np.abs(x - peak.place) / peak.sd)]
        if share > 1e4 and peak.distance(x) > _DISTANCES[len(_DISTANCES) // 4]:
            return ImproperPosterior(
                f"the posterior seems improper: its density does not fall off along {name}"
            )
        return self._refusal(
            f"there is mass along {name} that no proposal reaches: a heavy tail, or a narrow mode"
        )

    @np.errstate(all="ignore")
    def _unreached(self, proposal: Proposal) -> tuple[Array, Array]:
        """Points on lines through the modes, and the share of the mass near each that the proposal lacks.

        That takes the posterior to be as wide across a line as it is at the mode.
        """
        places, masses = [], []
        for mode in proposal.modes:
            peak = min(self._basins.peaks, key=lambda peak: peak.distance(mode.centre))
            across = peak.log_mass - peak.height + (proposal.size - 1) * LOG_2PI / 2 - proposal.log_mass
            for x, lengths, least_weight in self._lines(peak):
                logs = np.fmax(self._log_f(x), -np.inf)
                is_lacking = logs - proposal.logpdf(x) > proposal.log_mass + np.log(least_weight)
                places.append(x)
                masses.append(np.where(is_lacking, np.exp(logs + across) * lengths, 0))
        return np.concatenate(places), np.concatenate(masses)

    def _lines(self, peak: Peak) -> Iterator[tuple[Array, Array, float]]:
        """Points, the length in sds that each stands for, and the weight past which it may go undrawn."""
        covariance = peak.basis @ peak.basis.T
        # Each entry alone, and each with the others following it.
        directions = np.vstack([np.diag(peak.widths), covariance / peak.sd[:, None]])
        steps = np.multiply.outer(np.r_[-_DISTANCES, _DISTANCES], directions).reshape(-1, len(covariance))
        yield peak.place + steps, np.tile(_DISTANCES / 2, 2).repeat(len(directions)), _UNREACHED

        layout, centre = self.line_map.layout, self.line_map.from_line(peak.place[None])[0]
        point, numbered = {**self._whole.reference, **as_batch(layout.split(centre))}, []

        def moved(name: str, mask: np.ndarray, values: Array) -> Array:
            is_own = np.arange(layout.size) == layout.places[name].start + mask.argmax()
            x = self.line_map.to_line(np.where(is_own, values[:, None], centre))
            return x[np.isfinite(x).all(axis=1)]

        for name, mask, low, high in self._entries():
            numbered.append(moved(name, mask, self._graph.numbers[:_MOST_NUMBERS]))
            edges = self._hazards[name].edges(point, low, high, mask)
            if (
                1 < len(edges) <= _MOST_EDGES
                and len(x := moved(name, mask, np.union1d(edges, (edges[1:] + edges[:-1]) / 2))) > 1
            ):
                gaps = np.linalg.norm(np.diff(x, axis=0) / peak.widths, axis=1)
                # Points seldom fall between two edges that are close, however modest their weight there.
                lengths = 2 * np.minimum(np.r_[gaps, np.inf], np.r_[np.inf, gaps])
                yield x, np.minimum(lengths, 1), _UNREACHED if lengths.min() > _NARROW else 4
        if len(x := np.concatenate(numbered)):
            yield x, np.full(len(x), _NARROW), _UNREACHED

    def _entries(self) -> Iterator[tuple[str, np.ndarray, float, float]]:
        for name, support in self._graph.supports.items():
            low, high = (np.broadcast_to(end, support.shape) for end in (support.low, support.high))
            for mask in np.eye(support.size, dtype=bool).reshape(-1, *support.shape):
                yield name, mask, low[mask].item(), high[mask].item()

    def _require_few_turns(self) -> None:
        """Climbs find the modes of a periodic term only if it has few."""
        references = self._whole.references
        points = [{name: x[[row]] for name, x in references.items()} for row in range(count_of(references))]
        for name, mask, low, high in self._entries():
            if self._hazards[name].is_periodic:
                draws = self._prior[name][:, mask]
                ends = (draws.min(), draws.max()) if draws.size else (low, high)
                if self._hazards[name].scan(points, *ends, _MOST_TURNS, mask) is None:
                    raise self._refusal(
                        f"{name} passes through a periodic function, whose many modes no search would be "
                        "sure to find. Give it a narrower prior, or hold it with `given`"
                    )

    @property
    def account(self) -> str:
        count = len(self._basins.peaks)
        found = f", which found {count}" * (count > 1)
        return f"other modes were sought by climbs from {self._basins.climbs:,} starts{found}"

    @np.errstate(all="ignore")
    def mode(self) -> Points | None:
        """In the variables' own units. None if two peaks tie, or if the density rises to a bound."""
        summits = sorted(map(self._summit, self._basins.peaks), key=lambda each: -each[0])
        (height, values), *others = summits
        is_tied = others and others[0][0] > height - 1e-6
        return None if values is None or is_tied else self.line_map.layout.split(values)

    def _summit(self, peak: Peak) -> tuple[float, Array | None]:
        size, step = len(peak.place), 1e-3
        offsets = step * np.vstack([np.zeros(size), np.eye(size), -np.eye(size)])

        def values_at(u: Array) -> Array:
            return self.line_map.from_line(peak.place + u @ peak.basis.T)[0]

        def depth(u: Array) -> tuple[float, Array]:
            logs = self._log_density(values_at(u + offsets))
            return -logs[0], (logs[size + 1 :] - logs[1 : size + 1]) / (2 * step)

        found = scipy.optimize.minimize(
            depth, np.zeros(size), jac=True, options={"gtol": 1e-7, "maxiter": 200}
        )
        is_inside = np.abs(found.jac).max() < 1e-4 and np.linalg.eigvalsh(found.hess_inv).max() < 1e3
        return -found.fun, values_at(found.x[None])[0] if is_inside else None
