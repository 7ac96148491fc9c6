"""A frozen SciPy distribution, taken apart into its family and its parameters as SciPy names them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import stats
from scipy.stats._multivariate import multi_rv_generic

from conjucheck.claims.factors import (
    CountsFactor,
    InverseWishartFactor,
    ListedValues,
    RandomVariable,
    beta_binomial_share,
    binomial_share,
    gaussian_factor,
    matrix_gaussian_factor,
    student_factor,
)
from conjucheck_analytic.distributions.frozen import Frozen, as_scalar
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.factors import DirichletFactor, ScalarFactor, WishartFactor
from conjucheck_analytic.factors.angle import AngleFactor
from conjucheck_analytic.factors.chain import Factor
from conjucheck_analytic.numerics.linear_algebra import cholesky
from conjucheck_arguments import Array

_COUNTS = ("M", "N", "n", "r", "low", "high")


@dataclass(frozen=True)
class _Joint:
    """A multivariate family: its parameters, the one shaped like a value, and its factor."""

    parameters: tuple[str, ...]
    like_value: str
    factor: Callable[..., Factor]
    stacks: bool = False
    discrete: bool = False


_JOINT = {
    "dirichlet": _Joint(("alpha",), "alpha", DirichletFactor),
    "multivariate_normal": _Joint(("mean", "cov"), "mean", gaussian_factor, stacks=True),
    "multivariate_t": _Joint(("loc", "shape", "df"), "loc", student_factor, stacks=True),
    "wishart": _Joint(("df", "scale"), "scale", lambda df, scale: WishartFactor.from_scale(scale, df)),
    "invwishart": _Joint(("df", "scale"), "scale", InverseWishartFactor),
    "matrix_normal": _Joint(("mean", "rowcov", "colcov"), "mean", matrix_gaussian_factor),
    "multinomial": _Joint(("n", "p"), "p", lambda n, p: CountsFactor(n, p, binomial_share), discrete=True),
    "dirichlet_multinomial": _Joint(
        ("alpha", "n"), "alpha", lambda alpha, n: CountsFactor(n, alpha, beta_binomial_share), discrete=True
    ),
}


@dataclass(frozen=True)
class NamedDistribution:
    """The parameters of a stacked one have a leading axis, with one row for each point."""

    family: str
    parameters: Mapping[str, Array]
    shape: tuple[int, ...]
    discrete: bool = False
    freeze: Callable[..., Any] | None = None
    """Stands in for `scipy.stats.<family>` where that is not where the distribution comes from."""

    @property
    def entrywise(self) -> bool:
        return self.family not in _JOINT

    @property
    def stacks(self) -> bool:
        return self.freeze is None and (self.entrywise or _JOINT[self.family].stacks)

    @cached_property
    def valid(self) -> bool:
        values = self.parameters.values()
        if self.entrywise:
            with np.errstate(all="ignore"):
                return not any(np.isnan(value).any() for value in (*values, *self.support()))
        if not all(np.isfinite(value).all() for value in values):
            return False
        if self.discrete:
            return all((value >= 0).all() for value in values)
        # The degrees of freedom of a Wishart must exceed its size less one.
        least = self.shape[0] - 1 if len(self.shape) == 2 else 0
        return all(
            np.all((np.diag(cholesky(value)) if value.ndim == 2 else value) > (least if name == "df" else 0))
            for name, value in self.parameters.items()
            if name not in ("mean", "loc")
        )

    def changed(self, **parameters: Any) -> "NamedDistribution":
        return replace(self, parameters={**self.parameters, **_as_arrays(parameters)})

    def frozen(self) -> Any:
        return (self.freeze or getattr(stats, self.family))(**self.parameters)

    def support(self) -> tuple[Any, Any]:
        return self._entries().support()

    def factor(self) -> Factor:
        if not self.entrywise:
            return _JOINT[self.family].factor(**self.parameters)
        entries = self._entries()
        is_angle = self.family == "vonmises" and np.all(self.parameters["scale"] == 1)
        return (AngleFactor if is_angle else ScalarFactor)(lambda: entries, self.shape, self.discrete)

    def _entries(self) -> Scalar:
        if self.freeze:
            return as_scalar(self.frozen())
        # SciPy draws from a family such as hypergeom only if its counts are integers.
        counts = {
            name: value.astype(np.int64)
            for name, value in self.parameters.items()
            if self.discrete and name in _COUNTS and np.all(np.abs(value) < 2**53) and np.all(value % 1 == 0)
        }
        return Frozen(getattr(stats, self.family), {**self.parameters, **counts})


def named(
    family: str, shape: tuple[int, ...], discrete: bool = False, **parameters: Any
) -> NamedDistribution:
    """A distribution of `scipy.stats`, with `loc` and `scale` filled in where it has them."""
    defaults = {} if family in _JOINT else {"loc": 0.0} if discrete else {"loc": 0.0, "scale": 1.0}
    filled = parameters | {name: value for name, value in defaults.items() if name not in parameters}
    return NamedDistribution(family, _as_arrays(filled), shape, discrete)


def as_named(distribution: Any) -> NamedDistribution:
    """Raises a TypeError that completes the sentence "it is ..."."""
    if is_unfrozen(distribution):
        name = getattr(distribution, "name", None) or getattr(distribution, "__name__", None)
        name = name or type(distribution).__name__.removesuffix("_gen")
        raise TypeError(
            f"the unfrozen distribution stats.{name}; call it with its parameters: stats.{name}(...)"
        )
    if isinstance(distribution, stats.rv_continuous | stats.rv_discrete):
        distribution = distribution()
    if isinstance(distribution, stats.distributions.rv_frozen):
        return _from_frozen(distribution)
    if isinstance(distribution, stats.Normal):
        shape = np.shape(distribution.support()[0])
        return named("norm", shape, loc=distribution.mean(), scale=distribution.standard_deviation())
    family = type(distribution).__name__.removesuffix("_frozen")
    if joint := _JOINT.get(family):
        parameters = _as_arrays({name: getattr(distribution, name) for name in joint.parameters})
        if joint.discrete and (parameters["n"].size > 1 or parameters[joint.like_value].ndim > 1):
            raise TypeError(f"a stack of {family} distributions; only one, of a vector, is taken")
        return NamedDistribution(family, parameters, parameters[joint.like_value].shape, joint.discrete)
    if hasattr(distribution, "ccdf"):
        return _whole(family, RandomVariable(distribution))
    if all(hasattr(distribution, method) for method in ("cdf", "sf", "support", "rvs")):
        return _whole(family, distribution)
    raise TypeError(
        f"of type {type(distribution).__name__}; use a frozen SciPy distribution: a scalar one such as "
        f"stats.norm(0, 1), or one of {', '.join(_JOINT)}"
    )


def is_distribution(entry: Any) -> bool:
    """Some of SciPy's can be called, as a function can."""
    return is_unfrozen(entry) or hasattr(entry, "cdf") or not callable(entry)


def is_unfrozen(entry: Any) -> bool:
    """A table or a histogram has no parameters to freeze."""
    if isinstance(entry, stats.rv_continuous | stats.rv_discrete):
        return not hasattr(entry, "xk") and (_is_stock(entry) or entry.numargs > 0)
    return isinstance(entry, multi_rv_generic) or (isinstance(entry, type) and hasattr(entry, "cdf"))


def _is_stock(family: Any) -> bool:
    return type(getattr(stats, family.name, None)) is type(family)


def _whole(family: str, distribution: Any) -> NamedDistribution:
    """One that cannot be taken apart into a parameter for each entry."""
    scalar = as_scalar(distribution)
    return NamedDistribution(family, {}, scalar.shape, scalar.discrete, lambda: scalar)


def stacked(parts: Sequence[NamedDistribution]) -> NamedDistribution:
    """One distribution for points that each have their own, of one family and shape."""
    first = parts[0]

    def column(name: str) -> Array:
        values = [each.parameters[name] for each in parts]
        return np.stack(
            [np.broadcast_to(value, first.shape) for value in values] if first.entrywise else values
        )

    return replace(first, parameters={name: column(name) for name in first.parameters})


def _from_frozen(frozen: Any) -> NamedDistribution:
    source = frozen.dist
    if hasattr(source, "xk"):
        return _whole("rv_discrete", ListedValues(frozen))
    if source.name == "poisson_binom":
        return _whole(source.name, frozen)
    discrete = isinstance(source, stats.rv_discrete)
    names = [*(source.shapes or "").replace(",", " ").split(), "loc", "scale"]
    written = dict(zip(names, frozen.args, strict=False)) | frozen.kwds
    found = named(source.name, (), discrete, **written)
    parameters = {name: found.parameters[name] for name in names if name in found.parameters}
    shape = np.broadcast_shapes(*(value.shape for value in parameters.values()))
    return NamedDistribution(source.name, parameters, shape, discrete, None if _is_stock(source) else source)


def _as_arrays(parameters: Mapping[str, Any]) -> dict[str, Array]:
    return {name: np.asarray(value, dtype=np.float64) for name, value in parameters.items()}


def call_text(found: NamedDistribution, digits: int = 6) -> str:
    """As one would write it: `gamma(a=5, scale=13.05)`."""
    defaults = {"loc": 0, "scale": 1} if found.entrywise and found.family != "norm" else {}
    shown = [
        f"{name}={number_text(value, digits)}"
        for name, value in found.parameters.items()
        if name not in defaults or np.any(value != defaults[name])
    ]
    return f"{found.family}({', '.join(shown)})"


def number_text(value: Any, digits: int = 6) -> str:
    values = np.asarray(value)
    if values.ndim == 0:
        return f"{float(values) + 0.0:.{digits}g}"
    most = 6 if values.ndim == 1 else 3
    shown = [number_text(entry, digits) for entry in values[:most]]
    return f"[{', '.join(shown + ['...'] * (len(values) > most))}]"
