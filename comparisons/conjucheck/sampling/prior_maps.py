"""Candidate maps from the unit cube to one variable, which take uniform points to draws from its prior.

Independent entries go through their quantile functions. A vector or a matrix goes through its usual
construction out of independent parts. What is left is inverted numerically. Each function here returns a
`CubeMap`, or None if it does not apply. A candidate may be wrong: `prior_transform` tests it before use.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Interval, _default_transform
from pymc.logprob.transforms import CircularTransform
from pymc.logprob.utils import local_remove_check_parameter
from pytensor.graph.replace import clone_replace
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from scipy import special, stats

from conjucheck.factor_graph.batching import Batched
from conjucheck.factor_graph.model import gradient_of
from conjucheck.factor_graph.numpy_backend import name_of
from conjucheck.factor_graph.parametrisation import Parametrisation
from conjucheck.factor_graph.rewrites import plain
from conjucheck_analytic.numerics.chunks import in_chunks
from conjucheck_analytic.numerics.linear_algebra import cholesky, substituted
from conjucheck_analytic.quadrature.cubature import Cubature
from conjucheck_analytic.quadrature.integrand import Integrand
from conjucheck_arguments import Array
from conjucheck_models.wishart import LogCholesky

CubeMap = Callable[[Array, Sequence[Array]], Array]
"""Takes points (n, size) of the unit cube, and n values or one of each parent, to positions (n, size)."""

_TINY = 1e-300
"""The least entry of a simplex, which must have a log."""
_MOST_ENTRIES = 2_000
"""Of a Gaussian, whose precision is factorised as a dense matrix."""
_REACH = 64.0
"""Bisection works on the inverse hyperbolic sine of a position, within so much of 0."""
_RESOLUTION = 1e-15
_PROBES = 512
"""A call of a graph costs about the same for so many points as for one."""
_MOST_INTEGRATED = 3
"""The dimensions that a cubature can take."""


class ConditionalPrior:
    """One variable's prior given its parents, with both in unconstrained space."""

    def __init__(self, space: Parametrisation, index: int, term: TensorVariable) -> None:
        self.space, self.term = space, term
        self.rv = rv = space.model.free_RVs[index]
        self.name, self.value, self.shape = rv.name, space.values[index], space.shapes[index]
        self.block, self.size = space.blocks[rv.name], int(np.prod(self.shape))
        self.transform = space.model.rvs_to_transforms[rv]
        (self.distribution,) = space.in_values([rv.owner.clone().outputs[rv.index]])
        """The variable itself, with its parents' `values` in its parameters."""
        self.has_default_transform = self.transform in (None, _default_transform(rv.owner.op, rv))
        self.op = self.distribution.owner.op
        self.kind = name_of(self.op)
        used = set(ancestors([term, *space.in_values([rv])]))
        self._parents = [i for i in range(index) if space.values[i] in used]
        self.parents = [space.values[i] for i in self._parents]

    @cached_property
    def is_entrywise(self) -> bool:
        """Whether the entries are independent, also in unconstrained space."""
        return self.term.ndim == self.value.ndim == self.rv.ndim

    @property
    def parameters(self) -> list[TensorVariable]:
        return list(self.op.dist_params(self.distribution.owner))

    def parents_at(self, x: Array) -> list[Array]:
        values = self.space.split(x) if self._parents else []
        return [values[i] for i in self._parents]

    def function(self, graphs: Sequence[TensorVariable], *inputs: TensorVariable) -> Batched:
        """A function of `inputs`, and then of the parents."""
        return Batched([*inputs, *self.parents], graphs)

    def on_rows(self, graph: TensorVariable, source: TensorVariable) -> CubeMap:
        """A graph of `source`, which has the shape of the variable's position, on flattened rows."""
        function = self.function([graph], source)
        return lambda rows, parents: function(rows.reshape(-1, *self.shape), *parents)[0].reshape(
            len(rows), -1
        )

    @cached_property
    def log_density(self) -> CubeMap:
        """Of positions (n, size): a column for each entry if they are independent, and else one."""
        return self.on_rows(self.term if self.is_entrywise else self.term.sum(), self.value)

    def position(self, own: TensorVariable) -> TensorVariable:
        """The graph that takes a value of the model's own variable into unconstrained space."""
        return self.space.forward(self.rv, own)

    def in_own_space(self, draw: Callable[..., Array], parameters: Sequence[TensorVariable]) -> CubeMap:
        """`draw(u, *parameters)` gives values of the model's own variable. All have a leading axis."""
        own = pt.tensor(dtype="float64", shape=self.rv.type.shape)
        evaluate, forward = self.function(parameters), self.function([self.position(own)], own)

        def from_cube(u: Array, parents: Sequence[Array]) -> Array:
            values = draw(u.reshape(-1, *self.shape), *evaluate(*parents))
            return forward(values, *parents)[0].reshape(u.shape)

        return from_cube


def _truncated_normal(prior: ConditionalPrior) -> CubeMap | None:
    """PyMC 5 has no quantiles for it, and bisection is slow."""
    if prior.kind != "TruncatedNormalRV" or not isinstance(prior.transform, Interval):
        return None

    def draw(u: Array, mu: Array, sd: Array, lower: Array, upper: Array) -> Array:
        return mu + sd * stats.truncnorm.ppf(u, (lower - mu) / sd, (upper - mu) / sd)

    return prior.in_own_space(draw, [pt.atleast_Nd(each, n=prior.rv.ndim) for each in prior.parameters])


def _by_entry(prior: ConditionalPrior) -> CubeMap | None:
    """PyMC's quantile function, over the part of the support that the transform reaches."""
    if not prior.is_entrywise:
        return None
    shares = u = prior.value.type()
    if not prior.has_default_transform:
        low, high = (_share_below_end(prior, end) for end in (-np.inf, np.inf))
        shares = low + u * (high - low)
    return prior.on_rows(_position_at(prior, shares), u)


def _position_at(prior: ConditionalPrior, shares: TensorVariable) -> TensorVariable:
    """Without PyMC's checks of the parameters, which cost as much as the rest. `logp` makes them anyway."""
    position = prior.position(pm.icdf(prior.distribution, shares, warn_rvs=False))
    unchecked = in2out(local_remove_check_parameter)
    return rewrite_graph(clone_replace(position), include=(), custom_rewrite=unchecked, clone=False)


def _share_below_end(prior: ConditionalPrior, end: float) -> TensorVariable:
    """The prior probability below the value that the transform gives at `end`, which is −inf or inf."""
    far = pt.constant(np.full(prior.shape, end))
    (bound,) = plain(prior.space.in_values([prior.rv]), {prior.value: far})
    share = pt.exp(pm.logcdf(prior.distribution, bound, warn_rvs=False))
    return pt.where(pt.isinf(bound), bound > 0, share)


def _ordered(prior: ConditionalPrior) -> CubeMap | None:
    """Order statistics of like entries: each is the least of those that are left."""
    if prior.is_entrywise or prior.value.ndim != prior.rv.ndim or getattr(prior.op, "ndim_supp", 0):
        return None
    shares = prior.value.type()
    quantiles = prior.on_rows(_position_at(prior, shares), shares)
    left = np.arange(prior.shape[-1], 0, -1)

    def from_cube(u: Array, parents: Sequence[Array]) -> Array:
        log_above = np.cumsum(np.log1p(-u.reshape(-1, *prior.shape)) / left, axis=-1)
        return quantiles(-np.expm1(log_above), parents)

    return from_cube


def _dirichlet(prior: ConditionalPrior) -> CubeMap | None:
    """Stick breaking: each entry takes a Beta share of what the earlier ones left."""
    if prior.kind != "DirichletRV":
        return None

    def draw(u: Array, alpha: Array) -> Array:
        own, later = alpha[..., :-1], np.cumsum(alpha[..., :0:-1], axis=-1)[..., ::-1]
        shares, rests = special.betaincinv(own, later, u), special.betaincinv(later, own, 1 - u)
        ones = np.ones((*u.shape[:-1], 1))
        left = np.cumprod(np.concatenate([ones, rests], axis=-1), axis=-1)
        return np.maximum(left * np.concatenate([shares, ones], axis=-1), _TINY)

    return prior.in_own_space(draw, [pt.atleast_Nd(prior.parameters[0], n=prior.rv.ndim)])


def _wishart(prior: ConditionalPrior) -> CubeMap | None:
    """Bartlett's decomposition, for PyMC's Wishart and for that of the twins."""
    if prior.kind == "WishartRV":
        nu, root = prior.parameters
    elif isinstance(prior.transform, LogCholesky):
        scale, nu = prior.parameters
        root = pt.linalg.cholesky(scale)
    else:
        return None

    def draw(u: Array, nu: Array, root: Array) -> Array:
        shares, diagonal = _triangles(u), np.arange(root.shape[-1])
        bartlett = np.tril(special.ndtri(shares), -1)
        squares = 2 * special.gammaincinv((nu[:, None] - diagonal) / 2, shares[:, diagonal, diagonal])
        bartlett[:, diagonal, diagonal] = np.sqrt(squares)
        lower = root @ bartlett
        return lower @ lower.mT

    return prior.in_own_space(draw, [nu, root])


def _lkj_covariance(prior: ConditionalPrior) -> CubeMap | None:
    """Beta partial correlations give each row of a Cholesky factor its direction, and an sd its length."""
    if prior.kind != "_LKJCholeskyCovRV":
        return None
    eta, sds = prior.distribution.owner.inputs[-2:]
    levels = pt.dvector()
    quantiles = prior.function([pm.icdf(sds, levels, warn_rvs=False)], levels)

    def draw(u: Array, eta: Array, *parents: Array) -> Array:
        shares = _triangles(u)
        size = shares.shape[-1]
        shape = eta[:, None, None] + np.maximum(size - 2 - np.arange(size), 0) / 2
        partial = np.tril(2 * special.betaincinv(shape, shape, shares) - 1, -1)
        left = np.ones_like(partial)
        left[..., 1:] = np.cumprod(np.sqrt(1 - partial[..., :-1] ** 2), axis=-1)
        (lengths,) = quantiles(np.diagonal(shares, axis1=1, axis2=2), *parents)
        return (lengths[..., None] * left * (partial + np.eye(size)))[:, *np.tril_indices(size)]

    return prior.in_own_space(draw, [eta, *prior.parents])


def _student_t(prior: ConditionalPrior) -> CubeMap | None:
    """Given the earlier entries, each is a Student t with one more degree of freedom."""
    if prior.kind != "MvStudentTRV":
        return None
    nu, mean, scale = prior.parameters

    def draw(u: Array, nu: Array, mean: Array, root: Array) -> Array:
        z, spread = np.empty(u.shape), nu
        for i in range(u.shape[-1]):
            z[..., i] = special.stdtrit(nu + i, u[..., i]) * np.sqrt(spread / (nu + i))
            spread = spread + z[..., i] ** 2
        return mean + (root @ z[..., None])[..., 0]

    parts = enumerate([nu, mean, pt.linalg.cholesky(scale)], prior.rv.ndim - 1)
    return prior.in_own_space(draw, [pt.atleast_Nd(part, n=ndim) for ndim, part in parts])


def _gaussian(prior: ConditionalPrior) -> CubeMap | None:
    """Whatever is Gaussian in unconstrained space: its gradient is linear, and so gives its precision."""
    if prior.size > _MOST_ENTRIES:
        return None
    gradient = prior.on_rows(gradient_of(prior.term.sum(), prior.value), prior.value)
    probes = np.eye(prior.size + 1, prior.size, k=-1)

    def factorised(parents: Sequence[Array]) -> tuple[Array, Array]:
        """A root of the precision, and the whitened mean."""
        n = max(map(len, parents), default=1)
        repeated = [each if n == 1 else each.repeat(len(probes), axis=0) for each in parents]
        slopes = gradient(np.tile(probes, (n, 1)), repeated).reshape(n, *probes.shape)
        root = cholesky(slopes[:, :1] - slopes[:, 1:])
        return root.mT, substituted(root, slopes[:, 0, :, None], lower=True)

    fixed = None if prior.parents else factorised([])

    def from_cube(u: Array, parents: Sequence[Array]) -> Array:
        chunks = list(in_chunks(max(map(len, parents), default=1), probes.size))
        if len(chunks) > 1:
            return np.vstack([from_cube(u[rows], [each[rows] for each in parents]) for rows in chunks])
        root, mean = fixed or factorised(parents)
        return substituted(root, mean + special.ndtri(u)[..., None], lower=False)[..., 0]

    return from_cube


def _triangles(u: Array) -> Array:
    """The rows of `u` as lower triangles, with ½ above the diagonal."""
    size = int(np.sqrt(2 * u.shape[-1]))
    shares = np.full((len(u), size, size), 0.5)
    shares[:, *np.tril_indices(size)] = u
    return shares


def _by_bisection(prior: ConditionalPrior) -> CubeMap | None:
    """Inverts the distribution function of each entry.

    Nested samplers ask for one point at a time. So each call of the graph cuts a bracket into as many parts
    as `_PROBES` allows, which for one point is over twice as quick as SciPy's `find_root`.
    """
    if not prior.is_entrywise:
        return None
    (own,) = prior.space.in_values([prior.rv])
    log_cdf = prior.on_rows(pm.logcdf(prior.distribution, own, warn_rvs=False), prior.value)

    def from_cube(u: Array, parents: Sequence[Array]) -> Array:
        low, high = (np.exp(log_cdf(np.full(u.shape, end), parents)) for end in (-np.inf, np.inf))
        # A transform may reach only a part of the support.
        low, high = np.nan_to_num(low, nan=0), np.where(high > 0, high, 1)
        wanted = np.log(low + u * (high - low))
        parts = max(2, _PROBES // u.size)
        parents = [each if len(each) == 1 else np.concatenate([each] * (parts - 1)) for each in parents]
        left, width = np.full(u.shape, -_REACH), 2 * _REACH
        while width > _RESOLUTION:
            width /= parts
            cuts = left + width * np.arange(1, parts)[:, None, None]
            reached = log_cdf(np.sinh(cuts).reshape(-1, prior.size), parents).reshape(cuts.shape)
            # Far out a distribution function may overflow, and then the root is further in.
            left += width * np.where(np.isnan(reached), cuts < 0, reached < wanted).sum(axis=0)
        return np.sinh(left)

    return from_cube


def _by_quadrature(prior: ConditionalPrior) -> CubeMap | None:
    """Integrates the density, for a variable with no distribution function and no parents."""
    if prior.parents or not (prior.is_entrywise or prior.size <= _MOST_INTEGRATED):
        return None
    reach = np.pi if isinstance(prior.transform, CircularTransform) else np.inf
    start = np.ravel(prior.space.start()[prior.space.values.index(prior.value)])

    def integral(column: int, entries: slice) -> Cubature:
        def log_f(points: Array) -> Array:
            x = np.tile(start, (len(points), 1))
            x[:, entries] = points
            return prior.log_density(x, [])[:, column]

        size = len(start[entries])
        return Cubature(Integrand(log_f, [prior.name] * size, [(-reach, reach)] * size), start[None, entries])

    if not prior.is_entrywise:
        joint = integral(0, slice(None))
        return lambda u, parents: joint.from_normal(special.ndtri(u))

    # Entries with the same density share one integral.
    probes = prior.log_density(start + np.linspace(-1, 1.5, 6)[:, None], [])
    _, firsts, kinds = np.unique(np.vstack([start, probes]), return_index=True, return_inverse=True, axis=1)
    integrals = [integral(first, slice(first, first + 1)) for first in firsts]

    def from_cube(u: Array, parents: Sequence[Array]) -> Array:
        x = np.empty(u.shape)
        for kind, each in enumerate(integrals):
            own = kinds.ravel() == kind
            x[:, own] = each.from_normal(special.ndtri(u[:, own]).reshape(-1, 1)).reshape(len(u), -1)
        return x

    return from_cube


CANDIDATES = (
    _truncated_normal,
    _by_entry,
    _ordered,
    _dirichlet,
    _wishart,
    _lkj_covariance,
    _student_t,
    _gaussian,
    _by_bisection,
    _by_quadrature,
)
"""In the order in which they are tried. The last two take milliseconds a call."""
