"""The rule for variables that are jointly Gaussian given the others: the log joint is quadratic in them.

A Gaussian may go with its scale, as in a Normal-Gamma or a Normal-Wishart. Its mean is then free of the
scale. With the Gaussian held at that mean the scale has its own family, and integrating the Gaussian out
takes ½ from the scale's shape for each entry that it scales. Those entries are then Student-t.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np
from pytensor.graph.traversal import graph_inputs
from scipy.sparse.csgraph import connected_components

from conjucheck.elimination.conjugate import ConjugateVariable
from conjucheck.elimination.least_squares import GaussianIntegral
from conjucheck.elimination.step import MarginalGiven, Posterior, Rule, Step, bar
from conjucheck.factor_graph.affine import Affine
from conjucheck.factor_graph.degrees import degree_of
from conjucheck.factor_graph.density import table_of, take
from conjucheck.factor_graph.factor_graph import FactorGraph
from conjucheck.factor_graph.numpy_backend import is_generator
from conjucheck.factor_graph.terms import Batch
from conjucheck_analytic.conjugate_families.base import Parameters
from conjucheck_analytic.distributions.base import Constraint, Distribution, Size
from conjucheck_analytic.distributions.bayes_net import Conditional, Points
from conjucheck_analytic.distributions.continuous import Normal, StudentT
from conjucheck_analytic.distributions.gaussian import Centred, JointGaussian, MultivariateNormal, Stacking
from conjucheck_analytic.distributions.jointly import Block, Jointly
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.numerics.linear_algebra import cholesky, inverses
from conjucheck_analytic.numerics.text import numbers, written
from conjucheck_analytic.quadrature.integrand import ImproperPosterior
from conjucheck_arguments import Array, PastLimit

MAX_DENSE = 2_000
"""The entries of a dense root. A band and its border may hold as many floats as that root does."""
_MOST_KEPT = 2e7
"""The means that are kept for the marginals, which ask at the same points for each variable."""
_SAME = 1e-8
"""Relative: two roots or means that differ by less are taken to be equal."""


class GaussianRule(Rule):
    def __init__(self, graph: FactorGraph) -> None:
        super().__init__(graph)
        self._problems: dict[frozenset[str], GaussianIntegral] = {}

    def applies(self, names: Sequence[str]) -> bool:
        return self._is_quadratic(names) and self._is_within_limit(names)

    def _is_quadratic(self, names: Sequence[str]) -> bool:
        terms, values = self.graph.graphs_with(names), [self.graph.values[name] for name in names]
        is_free = all((x := self.graph.supports[name]).is_whole_space or x.is_zero_sum for name in names)
        return is_free and terms is not None and degree_of(terms, values) <= 2

    def _size(self, names: Sequence[str]) -> int:
        return sum(self.graph.supports[name].size for name in names)

    def _is_within_limit(self, names: Sequence[str]) -> bool:
        return self._size(names) <= MAX_DENSE or self._problem(names).stored <= MAX_DENSE**2

    def _problem(self, names: Sequence[str]) -> GaussianIntegral:
        if (key := frozenset(names)) not in self._problems:
            self._problems[key] = GaussianIntegral(self.graph, names)
        return self._problems[key]

    def apply(self, names: Sequence[str], *, written_out: bool = False) -> "GaussianStep":
        """A closed form is `written_out` one variable after another, if that is within the limit."""
        problem = self._problem(names)
        if len(problem.in_band) > 1 and (written_out or self._holds_only(names)):
            apart = GaussianIntegral(self.graph, names, interleave=False)
            problem = apart if apart.stored <= MAX_DENSE**2 else problem
        if name := problem.undetermined(self.graph.references):
            raise ImproperPosterior(
                f"the posterior of {name} is improper: in some direction, "
                "neither its prior nor the data confines it"
            )
        return GaussianStep(self.graph, problem)

    def _holds_only(self, names: Sequence[str]) -> bool:
        return all(term.names <= {*names} for term in self.graph.terms_with(names))

    def obstacle(self, name: str, beside: Sequence[str]) -> ValueError | None:
        if not self._is_quadratic([name]) or self._size([name, *beside]) <= MAX_DENSE:
            return None
        return PastLimit(
            f"no closed form was found for {name}: with it the Gaussian part has "
            f"{self._size([name, *beside]):,} entries, and the limit is {MAX_DENSE:,} unless most of them "
            "form a narrow band"
        )


@dataclass(frozen=True)
class Scale:
    """A conjugate variable to which the precision of some of the Gaussian's entries is in proportion."""

    variable: ConjugateVariable
    units: np.ndarray
    """For each of the Gaussian's entries, the unit that scales it, or −1."""

    @property
    def is_matrix(self) -> bool:
        return bool(self.variable.family.ndim)

    def integrated(self, parameters: Parameters) -> Parameters:
        """The parameters once the Gaussian is integrated out, from those at its mean."""
        if self.is_matrix:
            return parameters | {"nu": parameters["nu"] - 1}
        counts = np.bincount(self.units[self.units >= 0], minlength=self.variable.units)
        return parameters | {"a": parameters["a"] - counts / 2}

    def weights(self, x: Array) -> Array:
        """For n values of a Gamma scale, the factor (n, entries) on the precision of each entry."""
        return np.where(
            self.units >= 0, self.variable.family.precision(x).reshape(len(x), -1)[:, self.units], 1
        )


class GaussianStep(Step):
    title = "Normal"

    def __init__(self, graph: FactorGraph, problem: GaussianIntegral, scales: Sequence[Scale] = ()) -> None:
        self.problem, self.layout, self.scales = problem, problem.layout, scales
        variables = [scale.variable for scale in scales]
        border = [name for name in reversed(self.layout.shapes) if name not in problem.in_band]
        super().__init__(graph, [*(each.name for each in variables), *border, *problem.in_band])
        self._interleaved = problem.in_band if len(problem.in_band) > 1 else []
        self._blocks: dict[tuple[str, ...], Block] = {}
        self.width = max([problem.width, *(each.width for each in variables)])
        self.cost = problem.cost * (2 if scales else 1) + sum(each.cost for each in variables)
        own = graph.terms_with(self.layout.shapes)
        self._scales_alone = graph.function(
            [term.graph for term in graph.terms_with(self.names) if term not in own]
        )
        self._moments: dict[bytes, Array] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_moments": {}}

    def with_scales(self, variables: Sequence[ConjugateVariable]) -> "GaussianStep | None":
        """None unless each of them scales entries of its own."""
        if self._interleaved or any(map(self.constraint, self.names)):
            return None
        scales = [scale for each in variables if (scale := self._scale(each))]
        if len(scales) < len(variables) or np.any(np.sum([scale.units >= 0 for scale in scales], axis=0) > 1):
            return None
        return GaussianStep(self.graph, self.problem, scales)

    @np.errstate(all="ignore")
    def _scale(self, variable: ConjugateVariable) -> Scale | None:
        family, size = variable.family, self.layout.size
        if not family.power or (family.ndim and (len(self.names) > 1 or size != variable.shape[-1])):
            return None
        batch = self._at_mean(self.graph.reference)
        centre = variable.fit(batch).origin
        x = [centre, variable.probe(centre, 2, reach=3)]
        if not family.ndim:  # each unit's precision gets a factor of its own, from which its entries know it
            factors = 1 + np.arange(1, variable.units + 1) / variable.units
            x.append(family.from_precision(family.precision(centre) * factors))
        values = np.concatenate(x, axis=1)
        joint = self.problem.joint(
            self.problem.solve({**batch, variable.name: variable.value(values)[variable.name].swapaxes(0, 1)})
        )
        if family.ndim:
            scale = Scale(variable, np.zeros(size, dtype=int))
            ratios = np.linalg.solve(family.precision(values[0, :, 0]), joint.border.mT @ joint.border)
            is_scaled = np.allclose(ratios / ratios[0, 0, 0], np.eye(size), rtol=0, atol=1e-6)
        else:
            found = np.round(((joint.diagonal[-1] / joint.diagonal[0]) ** 2 - 1) * variable.units) - 1
            if not np.all((found >= -1) & (found < variable.units)):
                return None
            scale = Scale(variable, found.astype(int))
            z = np.random.default_rng(0).standard_normal((1, size, 1))
            steps = joint.solve(z)[..., 0] * np.sqrt(scale.weights(values[0]))
            is_scaled = bool(
                np.all(
                    np.abs(steps - steps[0])
                    <= _SAME * (np.abs(steps[0]) + joint.sd[0] * np.sqrt(scale.weights(values[0])[0]))
                )
            )
        sd = 1 / np.abs(joint.diagonal[0])
        is_fixed = np.all(
            np.abs(joint.mean - joint.mean[0]) <= _SAME * joint.sd[0] + 1e-13 * (np.abs(joint.mean[0]) + sd)
        )
        return scale if is_scaled and is_fixed else None

    def _at_mean(self, batch: Batch) -> dict[str, Array]:
        return {**batch, **self.layout.split(self.problem.solve(batch)["mean"][:, None])}

    @np.errstate(all="ignore")
    def solve(self, batch: Batch) -> Points:
        if not self.scales:
            return self.problem.solve(batch)
        variables = [scale.variable for scale in self.scales]
        batch = self._at_mean(
            {**batch, **{k: x for each in variables for k, x in each.value(each.start).items()}}
        )
        fits = [each.fit(batch) for each in variables]
        batch |= {
            k: x for each, fit in zip(variables, fits, strict=True) for k, x in each.value(fit.origin).items()
        }
        found, rest = self.problem.solve(batch), self._scales_alone(batch)[:, 0]
        log_mass, size = found["log_mass"] + rest.sum(axis=1), found["size"] + np.abs(rest).sum(axis=1)
        is_impossible = np.isneginf(log_mass)
        for scale, fit in zip(self.scales, fits, strict=True):
            variable, at_mean = scale.variable, scale.variable.parameters(fit)
            log_mass = log_mass - variable.log_density(fit, scale.integrated(at_mean))
            size = size + fit.size
            found |= variable.named(scale.integrated(at_mean))
            found |= {f"at the mean, {key}": x for key, x in variable.named(at_mean).items()}
        return found | {"log_mass": np.where(is_impossible, -np.inf, log_mass), "size": size}

    def joint(self, given: Points) -> JointGaussian:
        return self.problem.joint(self.at(given))

    def distribution(self, name: str, given: Points) -> Distribution:
        free = self.joint(given).conditional(name, given)
        return Centred(free) if self.graph.supports[name].is_zero_sum else free

    def conditional(self, name: str, parents: Sequence[str]) -> Conditional:
        if name not in self._interleaved:
            return super().conditional(name, parents)
        layout = Stacking({each: self.layout.shapes[each] for each in self._interleaved})
        before = tuple(parent for parent in parents if parent not in layout.shapes)
        if before not in self._blocks:
            function = partial(self._distribution_of, self._interleaved[-1])
            width = max(self.width, 4 * layout.size) if self.parents else 0
            self._blocks[before] = Block(
                Conditional(function, (layout.size,), parents=before, width=width), layout
            )
        return Jointly(self._blocks[before], name)

    def constraint(self, name: str) -> Constraint:
        return "sum" if self.graph.supports[name].is_zero_sum else None

    def _sd(self, joint: JointGaussian) -> Array:
        """A zero-sum variable's entries are the deviations of those that were solved for."""
        sd = joint.sd.copy()
        for name, place in self.layout.places.items():
            if self.constraint(name):
                units = np.eye(place.stop - place.start, self.layout.size, place.start)
                rows = units.reshape(-1, self.layout.shapes[name][-1], self.layout.size)
                sd[:, place] = joint.combination(
                    np.zeros(1), (rows - rows.mean(axis=1, keepdims=True)).reshape(1, *units.shape)
                ).scale
        return sd

    def marginal(self, name: str, given: Points) -> Scalar:
        keys = (
            [row.tobytes() for row in table_of({k: given[k] for k in self.parents})]
            if self.parents
            else [b""]
        )
        found = {key: self._moments[key] for key in keys if key in self._moments}
        if missing := [i for i, key in enumerate(keys) if key not in found]:
            joint = self.joint(take(given, missing))
            found |= zip(
                (keys[i] for i in missing), np.stack([joint.mean, self._sd(joint)], axis=1), strict=True
            )
            if len(self._moments) * self.layout.size < _MOST_KEPT:
                self._moments |= found
        both = self.layout.split(np.array([found[key] for key in keys]))[name]
        return Normal(both[:, 0], both[:, 1])

    def mode(self, name: str, given: Points) -> Array:
        return self.layout.split(self.at(given)["mean"])[name]

    def _affine_deterministics(self, known: Sequence[str]) -> Iterator[tuple[str, Size, Affine]]:
        """Those that are affine in the Gaussian given the `known` variables, as non-centred effects are."""
        graph, written = self.graph, self.graph.joint.model.deterministics
        own = [graph.values[name] for name in self.layout.shapes]
        for name, value in zip((each.name for each in written), graph.in_values(written), strict=True):
            if degree_of([value], own) != 1 or any(map(is_generator, graph_inputs([value]))):
                continue
            terms = graph.function([value])
            shape = terms.each(graph.reference)[0].shape[2:]
            if prod(shape) * self.layout.size <= MAX_DENSE**2 and set(terms.names) <= {
                *known,
                *self.layout.shapes,
            }:
                yield name, shape, Affine(terms, self.layout, graph.reference)

    def deterministics(self, known: Sequence[str]) -> dict[str, tuple[Size, MarginalGiven]]:
        def normal(shape: Size, affine: Affine, given: Points) -> Normal:
            def moments(batch: Batch) -> Points:
                offsets, slopes = affine(batch)
                found = self.problem.joint(self.solve(batch)).combination(offsets, slopes.dense())
                return {"mean": found.loc, "sd": found.scale}

            width = max(self.width, affine.rows * self.layout.size)
            found = self.graph.in_chunks(moments, {name: given[name] for name in known}, width)
            # An entry that an indicator switches off is a point mass.
            return Normal(
                found["mean"].reshape(-1, *shape), np.maximum(found["sd"], 1e-150).reshape(-1, *shape)
            )

        return {
            name: (shape, partial(normal, shape, affine))
            for name, shape, affine in self._affine_deterministics(known)
        }

    @np.errstate(all="ignore")
    def posteriors(self) -> list[Posterior]:
        if self._interleaved or any(map(self.constraint, self.names)):
            return super().posteriors()
        form = _ClosedForm(self)
        first, *others = map(form.posterior, form.groups())
        marginals = dict(first.marginals)
        for name, shape, affine in self._affine_deterministics([]):
            offsets, slopes = affine({})
            if marginal := form.combination(offsets, slopes.dense(), shape):
                marginals[name] = marginal
        return [replace(first, marginals=marginals), *others]


class _ClosedForm:
    """A Gaussian step with no parents, written out as a textbook would."""

    def __init__(self, step: GaussianStep) -> None:
        self._layout, self._scales, self._found = step.layout, step.scales, step.at({})
        self._df, unit, typical = np.full(step.layout.size, np.inf), {}, {}
        for scale in step.scales:
            variable, own = scale.variable, self._parameters(scale)
            if scale.is_matrix:
                self._df[:] = own["nu"] - step.layout.size + 1
                one, precision = np.eye(step.layout.size), self._df[0] * inverses(own["Psi"])
            else:
                self._df = np.where(scale.units >= 0, 2 * np.ravel(own["a"])[scale.units], self._df)
                one, precision = np.ones(variable.shape), np.asarray(own["a"] / own["b"])
            unit[variable.name], typical[variable.name] = (
                variable.family.from_precision(x)[None, None] for x in (one, precision)
            )
        self._unit, self._spread = (
            step.problem.joint(
                (step.problem.solve(values) if values else {**self._found}) | {"mean": self._found["mean"]}
            )
            for values in (unit, typical)
        )
        """The Gaussian where each scale is 1, and where its covariance is the Student t's shape matrix."""

    def _parameters(self, scale: Scale) -> Parameters:
        return {key: x[0] for key, x in scale.variable.parameters_in(self._found).items()}

    def _mode(self, scale: Scale) -> Array:
        """The joint mode has the Gaussian at its mean."""
        found = {
            key.removeprefix("at the mean, "): x[0]
            for key, x in self._found.items()
            if key.startswith("at the mean")
        }
        return scale.variable.family.mode(**scale.variable.parameters_in(found))

    def combination(self, offsets: Array, slopes: Array, shape: Size) -> Scalar | None:
        """The marginal of offsets + slopes @ the Gaussian's entries. None if it has no closed form."""
        used = np.any(slopes != 0, axis=(0, 1))
        if any(len(set(scale.units[used])) > 1 for scale in self._scales):
            return None
        normal = self._spread.combination(offsets, slopes)
        loc, width = normal.loc.reshape(shape), normal.scale.reshape(shape)
        return _student(loc, width, self._df[used.argmax()]) if width.all() else None

    def groups(self) -> list[list[str]]:
        """The Gaussian's variables, in groups that share neither a covariance nor a scale."""
        names = list(reversed(self._layout.places))
        places, root = [self._layout.places[name] for name in names], self._unit.sparse_root()
        links = np.array([[root[first, second].count_nonzero() > 0 for first in places] for second in places])
        for scale in self._scales:
            is_scaled = np.array([np.any(scale.units[place] >= 0) for place in places])
            links |= np.outer(is_scaled, is_scaled)
        count, labels = connected_components(links, directed=False)
        return [[name for name, label in zip(names, labels, strict=True) if label == i] for i in range(count)]

    def posterior(self, names: list[str]) -> Posterior:
        layout, mean = self._layout, self._unit.mean[0]
        entries = np.concatenate([np.arange(layout.size)[layout.places[name]] for name in names])
        scales = [scale for scale in self._scales if np.any(scale.units[entries] >= 0)]
        before = [scale.variable.posterior(self._parameters(scale), self._mode(scale)) for scale in scales]
        centres, widths, dfs = map(layout.split, (mean, self._spread.sd[0], self._df))
        parameters = self._written(names, entries, scales)
        m, *precision = parameters.values()
        for each in before:
            ((name, own),) = each.parameters
            parameters |= {f"{name}.{key}" if len(scales) > 1 else key: value for key, value in own.items()}
        shown = numbers(precision[0]) if precision else "a band matrix"
        shown += "".join(scale.variable.family.factor_text(scale.variable.name) for scale in scales)
        given = [scale.variable.name for scale in scales]
        formula = f"{', '.join(names)}{bar(given)} ~ {written('Normal', m=m, precision=shown)}"
        conditionals = {name: x for each in before for name, x in each.conditionals.items()}
        for i, name in enumerate(names):
            conditionals[name] = Conditional(
                partial(self._given, name, scales), layout.shapes[name], parents=(*names[:i], *given)
            )
        mode = {name: x for each in before for name, x in (each.mode() or {}).items()} | {
            name: centres[name] for name in names
        }
        return Posterior(
            conditionals,
            {name: x for each in before for name, x in each.marginals.items()}
            | {name: _student(centres[name], widths[name], dfs[name]) for name in names},
            lambda: mode,
            "\n".join([*(each.formula for each in before), formula]),
            [(next(iter(conditionals)), parameters)],
        )

    def _written(self, names: list[str], entries: np.ndarray, scales: list[Scale]) -> dict[str, Any]:
        """The mean and the precision, as the catalogue names them. A long band's precision is left out."""
        m, columns = self._unit.mean[0, entries], self._unit.sparse_root()[:, entries]
        if scales and scales[0].is_matrix:
            return {"m": m, "kappa": self._unit.diagonal[0, 0] ** 2}
        shape, is_diagonal = self._layout.shapes[names[0]], columns.count_nonzero() == len(entries)
        if len(names) == 1 and is_diagonal and all(scale.variable.shape == shape for scale in scales):
            key = "kappa" if scales else "precision"
            return {"m": m.reshape(shape), key: self._unit.diagonal[0, entries].reshape(shape) ** 2}
        if len(entries) > MAX_DENSE:
            return {"m": m}
        root = columns[entries].toarray()
        return {"m": m, "precision": root.T @ root}

    def _given(self, name: str, scales: list[Scale], /, **given: Array) -> Distribution:
        if scales and scales[0].is_matrix:
            precision = scales[0].variable.family.precision(given[scales[0].variable.name])
            return MultivariateNormal(self._unit.mean[0], self._unit.diagonal[0, 0] * cholesky(precision).mT)
        # Entries that pull on each other have the same scale, so it cancels from the conditional mean.
        weight = prod(
            scale.weights(given[scale.variable.name])[:, self._layout.places[name]] for scale in scales
        )
        n, centres = max(map(len, given.values()), default=1), self._layout.split(self._unit.mean)
        other_groups = {other: np.broadcast_to(x, (n, *x.shape[1:])) for other, x in centres.items()}
        return self._unit.conditional(name, other_groups | given, weight)


def _student(loc: Array, scale: Array, df: Array) -> Scalar:
    """An entry that nothing scales is Normal, which a t of so many degrees equals to the last digit."""
    return Normal(loc, scale) if np.isinf(df).all() else StudentT(loc, scale, np.minimum(df, 1e20))
