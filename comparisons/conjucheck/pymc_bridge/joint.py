"""A PyMC model's joint density, in its own variables and with no Jacobian."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pymc.logprob.basic import conditional_logp
from pymc.logprob.utils import replace_rvs_by_values
from pytensor.graph.traversal import toposort
from pytensor.scalar.math import GammaLn

from conjucheck.pymc_bridge.density import Density, Point, Variable
from conjucheck.pymc_bridge.graphs import numpy_function, random_function
from conjucheck.pymc_bridge.model import checked_model, is_discrete, support_transforms
from conjucheck.pymc_bridge.parametrisation import Parametrisation
from conjucheck.pymc_bridge.precision import FLOAT32_ROUNDING, stabilised, widen
from conjucheck_analytic.factors.chain import Points
from conjucheck_arguments import Array

_MAGNITUDES = (1.0, 3.0, 1.0, 10.0, 1.0, 3.0, 1e3, 1e6)
# What NumPy and SciPy raise for an index out of range, or a matrix that is not positive definite.
_OUT_OF_RANGE = (IndexError, ValueError, ArithmeticError)


def density_of(model: Any, one_more: str | None = None) -> Density:
    """`one_more` names an observed variable, of which one further observation becomes a free variable."""
    graphs = _Graphs(checked_model(model), one_more)
    is_flat = any(isinstance(rv.owner.op, (pm.Flat, pm.HalfFlat)) for rv in model.free_RVs)
    return Density(
        graphs.variables,
        graphs.at,
        graphs.prior,
        graphs.scatter,
        graphs.rounded_constants,
        graphs.responses,
        is_flat,
        graphs.errors,
    )


class _Graphs:
    def __init__(self, model: Any, one_more: str | None) -> None:
        self.model = model
        self.errors: list[Exception] = []
        self.transforms = {rv: found for rv, found in support_transforms(model).items() if found}
        shapes = model.eval_rv_shapes()
        self.variables = {
            rv.name: Variable(tuple(map(int, shapes[rv.name])), is_discrete(rv)) for rv in model.free_RVs
        }
        self.free = {rv: rv.type(name=rv.name) for rv in model.free_RVs}
        observed = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
        self.values = self.free | observed
        data = numpy_function([], list(observed.values()))()
        self.responses = (
            np.atleast_1d(data[0]) if len(data) == 1 else np.concatenate([[], *map(np.ravel, data)])
        )

        empty = [value for value, rows in zip(observed.values(), data, strict=True) if not rows.size]
        logps = conditional_logp(self.values, warn_rvs=False)
        terms = [term for value, term in logps.items() if value not in empty] + self._in_values(
            model.potentials
        )
        inputs = list(self.free.values())
        if one_more is not None:
            shape = data[list(observed).index(model[one_more])].shape
            value, term = self._one_more(model[one_more], shape)
            inputs.append(value)
            terms.append(term)
        terms = stabilised(terms)
        errors = pt.dvector("errors")
        # These are the large numbers that cancel within a term, as in a binomial coefficient.
        log_gammas = [
            node.outputs[0]
            for node in toposort(terms)
            if isinstance(getattr(node.op, "scalar_op", None), GammaLn)
        ]
        self.ends = (len(terms), len(terms) + len(log_gammas))
        outputs, self.rounded_constants = widen([*terms, *log_gammas, *self._round_trips()], errors)
        self.evaluate = numpy_function([*inputs, errors], outputs)

    def at(self, point: Point, moved: int | None) -> tuple[float, float]:
        errors = np.zeros(self.rounded_constants)
        if moved is not None:
            errors[moved] = FLOAT32_ROUNDING
        try:
            outputs = self.evaluate(*(point[name] for name in self.variables), errors)
        except _OUT_OF_RANGE as error:
            self.errors[:] = [error]
            return -np.inf, 0.0
        terms, parts, trips = outputs[: self.ends[0]], outputs[: self.ends[1]], outputs[self.ends[1] :]
        total = float(sum(term.sum() for term in terms))
        returned = (
            _comes_back(point[rv.name], trip) for rv, trip in zip(self.transforms, trips, strict=True)
        )
        if np.isnan(total) or not all(returned):
            return -np.inf, 0.0
        sizes = np.array([np.abs(part).sum() for part in parts])
        return total, float(sizes[np.isfinite(sizes)].sum())

    def prior(self, n: int, rng: np.random.Generator) -> Points:
        draws = []
        for _ in range(n):
            try:
                draws.append(self._draw(rng))
            except NotImplementedError:
                break  # a flat prior, or a CustomDist without `random`
            except _OUT_OF_RANGE:
                continue
        return self._stack([dict(zip((rv.name for rv in self.free), row, strict=True)) for row in draws], rng)

    def scatter(self, n: int, rng: np.random.Generator) -> Points:
        space, points = self._unconstrained, []
        for i in range(n):
            x = _MAGNITUDES[i % len(_MAGNITUDES)] * rng.standard_normal(space.dim)
            for name, block in space.blocks.items():
                if self.variables[name].discrete:
                    x[block] = np.floor(np.abs(x[block]))
            with suppress(*_OUT_OF_RANGE):
                points.append(space.constrain(x))
        return self._stack(points, rng)

    def _round_trips(self) -> list[Any]:
        return self._in_values(
            [
                transform.backward(transform.forward(self.free[rv], *rv.owner.inputs), *rv.owner.inputs)
                for rv, transform in self.transforms.items()
            ]
        )

    def _one_more(self, rv: Any, data_shape: tuple[int, ...]) -> tuple[Any, Any]:
        shape = data_shape[len(data_shape) - rv.owner.op.ndim_supp :]
        self.variables[rv.name] = Variable(shape, is_discrete(rv))
        value = pt.tensor(rv.name, dtype=rv.dtype, shape=shape)
        ones = (1,) * (len(data_shape) - len(shape))
        start = self.scatter(1, np.random.default_rng(0))
        try:
            single = change_dist_size(rv, ones) if ones else rv
            (term,) = self._in_values([pm.logp(single, pt.shape_padleft(value, len(ones)), warn_rvs=False)])
            evaluate = numpy_function([*self.free.values(), value], [term])
            is_shared = evaluate(*(start[name][0] for name in self.variables))[0].size == 1
        except (ValueError, AssertionError):
            is_shared = False
        if not is_shared:
            raise ValueError(
                f"each observation of {rv.name} has parameters of its own, so one more is not defined; add "
                "the new data to the model as an unobserved variable, and name that in the claim"
            )
        return value, term

    def _in_values(self, graphs: list[Any]) -> list[Any]:
        return replace_rvs_by_values(graphs, rvs_to_values=self.values) if graphs else []

    def _stack(self, rows: list[dict[str, Any]], rng: np.random.Generator) -> dict[str, Array]:
        """A further observation has no graph to draw it, so it takes small whole or real values."""

        def value(row: Mapping[str, Any], name: str) -> Any:
            if name in row:
                return row[name]
            size = rng.exponential(size=self.variables[name].shape)
            return np.floor(size) if self.variables[name].discrete else size

        return {
            name: np.array([value(row, name) for row in rows], dtype=float).reshape(
                len(rows), *variable.shape
            )
            for name, variable in self.variables.items()
        }

    @cached_property
    def _draw(self) -> Any:
        return random_function([], self.model.free_RVs)

    @cached_property
    def _unconstrained(self) -> Parametrisation:
        return Parametrisation(self.model, self.transforms)


def _comes_back(value: Array, returned: Array) -> bool:
    return bool(np.abs(returned - value).max(initial=0) <= 1e-4 * np.abs(value).max(initial=0) + 1e-12)
