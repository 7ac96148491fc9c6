"""A model's free variables as one vector, each behind its transform.

A model may use a variable as a covariance or precision matrix without declaring it so. With `Q = pm.Flat("Q",
shape=(2, 2))` and `pm.MvNormal(cov=Q)`, the Cholesky factorisation reads one triangle of Q. The density is
then finite at asymmetric matrices, but no derivation is meant for those, so Q gets a transform too.
"""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_expression
from pymc.logprob.basic import transformed_conditional_logp
from pymc.logprob.utils import replace_rvs_by_values
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import toposort

from conjucheck.factor_graph.batching import Batched
from conjucheck.factor_graph.density import OUT_OF_RANGE
from conjucheck.factor_graph.numpy_backend import name_of, numpy_function, random_function
from conjucheck.factor_graph.rewrites import placeholder, plain, plain_input, standing_for
from conjucheck_arguments import Array
from conjucheck_models.wishart import LogCholesky


class Parametrisation:
    """`transforms` take the place of the model's own. The graphs read `pm.Data` afresh at each call."""

    def __init__(self, model: Any, transforms: Mapping[Any, Any] | None = None) -> None:
        self.model = model
        self._free = free = model.free_RVs
        self._transforms = model.rvs_to_transforms | (transforms or {})
        self._forward = [self._transformed(rv) for rv in free]
        own = [model.rvs_to_values[rv] for rv in free]
        written = own if transforms is None else [like.type() for like in self._forward]
        self._inputs = {value: plain_input(value) for value in written}
        self.values = list(self._inputs.values())
        """The inputs of the graphs, which are plain float64 tensors: one for each free variable."""
        self._replacements: dict[str, Any] = {
            "rvs_to_values": model.rvs_to_values | dict(zip(free, written, strict=True)),
            "rvs_to_transforms": self._transforms,
        }
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Support point not defined")
            self._starts = make_initial_point_expression(
                free_rvs=free,
                rvs_to_transforms=self._transforms,
                initval_strategies=model.rvs_to_initial_values,
                return_transformed=True,
            )
        self.shapes = [np.shape(start) for start in self.start()]
        ends = np.cumsum([0, *(np.prod(shape, dtype=int) for shape in self.shapes)]).tolist()
        self.blocks = {rv.name: slice(ends[i], ends[i + 1]) for i, rv in enumerate(free)}
        self.dim: int = ends[-1]

    def start(self, rng: np.random.Generator | None = None) -> list[Array]:
        """The `values` at the model's initial point, which an `initval` of "prior" makes random."""
        return list(self._start(rng or np.random.default_rng(0)))

    def plain(self, graphs: Sequence[Any]) -> list[Any]:
        """Graphs of PyMC's own value variables, as graphs of `values`."""
        return plain(graphs, self._inputs)

    def in_values(self, graphs: Sequence[Any]) -> list[Any]:
        """Graphs of the model's variables, as graphs of `values`."""
        return self.plain(replace_rvs_by_values(graphs, **self._replacements))

    def terms(self, *, jacobian: bool) -> list[Any]:
        """The log density, not summed, of each free variable, each observed one and each potential."""
        terms = transformed_conditional_logp(self.model.basic_RVs, jacobian=jacobian, **self._replacements)
        return self.plain(terms + replace_rvs_by_values(self.model.potentials, **self._replacements))

    def log_density(self, *, jacobian: bool) -> Any:
        return summed(self.terms(jacobian=jacobian))

    def forward(self, rv: Any, own: Any) -> Any:
        """The position of a variable whose value is `own`, as a graph of that and its parents' `values`."""
        given = placeholder(rv)
        (position,) = replace_rvs_by_values(
            [self._transformed(rv)],
            rvs_to_values=self._replacements["rvs_to_values"] | {rv: standing_for(rv, given)},
            rvs_to_transforms=self._transforms | {rv: None},
        )
        return plain(self.plain([position]), {given: own})[0]

    def split(self, x: Array) -> list[Array]:
        """The `values` at positions of shape (..., dim)."""
        pairs = zip(self.blocks.values(), self.shapes, strict=True)
        return [x[..., block].reshape(x.shape[:-1] + shape) for block, shape in pairs]

    def constrain(self, x: Array) -> dict[str, Array]:
        """The model's own variables at positions of shape (..., dim)."""
        if x.ndim == 1:
            return dict(zip(self.blocks, self._backward(*self.split(x)), strict=True))
        found = self._batched_backward(*self.split(x.reshape(-1, self.dim)))
        shaped = (value.reshape(x.shape[:-1] + value.shape[1:]) for value in found)
        return dict(zip(self.blocks, shaped, strict=True))

    def unconstrain(self, points: Mapping[str, Array]) -> Array:
        """Shape (n, dim), for n values of each of the model's own variables."""
        observed = {rv: self.model.rvs_to_values[rv] for rv in self.model.observed_RVs}
        data = numpy_function([], list(observed.values()))()
        values = [np.asarray(points[name]) for name in self.blocks]
        found = Batched([*self._free, *observed], self._forward)(*values, *(rows[None] for rows in data))
        return np.concatenate([part.reshape(len(part), -1) for part in found], axis=1, dtype=float)

    def _transformed(self, rv: Any) -> Any:
        return self._transforms[rv].forward(rv, *rv.owner.inputs) if self._transforms[rv] else rv

    def __getstate__(self) -> dict[str, Any]:
        """The graphs, without the functions that are made from them when needed."""
        return {name: part for name, part in vars(self).items() if not callable(part)}

    @cached_property
    def _start(self) -> Any:
        start = random_function([], self._starts)
        try:
            start(np.random.default_rng(0))
        except NotImplementedError:
            # A support point such as zeros_like(rv) needs only the shape of a variable that cannot be drawn.
            return random_function([], rewrite_graph(self._starts, ("ShapeOpt", "stabilize"), clone=True))
        return start

    @cached_property
    def _backward(self) -> Any:
        return numpy_function(self.values, self.in_values(self._free))

    @cached_property
    def _batched_backward(self) -> Any:
        return Batched(self.values, self.in_values(self._free))


def summed(terms: Sequence[Any]) -> Any:
    return pt.add(np.float64(0), *(term.sum() for term in terms))


def flat(parts: Sequence[Any]) -> Array:
    return np.concatenate([np.ravel(part) for part in parts], dtype=float)


class PositiveDefinite(LogCholesky):
    """The support of such a variable, which may be a stack of matrices."""

    def forward(self, value: Any, *inputs: Any) -> Any:
        # PyMC starts a flat variable at zero. That, like anything else outside, goes to the identity.
        position = super().forward(value)
        return pt.where(pt.isnan(position) | pt.isinf(position), 0, position)

    def backward(self, value: Any, *inputs: Any) -> Any:
        return pt.vectorize(super().backward, signature="(k)->(d,d)")(value)


def covariances_among(
    names: Sequence[str], values: Mapping[str, Any], terms: Sequence[Any], start: Mapping[str, Array]
) -> list[str]:
    """Those of these variables that must be symmetric for each matrix that is factorised to be symmetric."""
    shapes = {name: np.shape(start[name]) for name in names}
    square = [name for name, shape in shapes.items() if len(shape) > 1 and shape[-1] == shape[-2] > 1]
    factorised = [node.inputs[0] for node in toposort(terms) if _factorises(node)] if square else []
    if not factorised:
        return []
    matrices = numpy_function(list(values.values()), factorised)
    identities = {name: np.broadcast_to(np.eye(shapes[name][-1]), shapes[name]) for name in square}

    def are_symmetric(changes: Mapping[str, Array]) -> np.ndarray:
        found = matrices(*map({**start, **identities, **changes}.get, values))
        return np.array([np.allclose(each, each.mT, rtol=1e-9, atol=0, equal_nan=True) for each in found])

    def needs_symmetry(name: str) -> bool:
        lower = np.tri(shapes[name][-1], k=-1) / (10 * shapes[name][-1])
        symmetric, skewed = ({name: identities[name] + step} for step in (lower + lower.T, lower))
        with suppress(*OUT_OF_RANGE):  # the model has no density at these values
            return bool(np.any(are_symmetric(symmetric) & ~are_symmetric(skewed)))
        return False

    return list(filter(needs_symmetry, square))


def _factorises(node: Any) -> bool:
    return name_of(getattr(node.op, "core_op", node.op)) == "Cholesky"
