"""Reads whatever a user gives as a distribution: one of SciPy's, old or new, or one of PyMC's."""

import sys
from typing import Any

import numpy as np
from scipy import stats
from scipy.stats._multivariate import multi_rv_generic

from conjucheck.claims.factors import ListedValues, RandomVariable
from conjucheck.claims.named import JOINT, NamedDistribution, as_arrays, named
from conjucheck_analytic.distributions.frozen import as_scalar


def as_named(distribution: Any) -> NamedDistribution:
    """Raises a TypeError that completes the sentence "it is ..."."""
    if isinstance(distribution, NamedDistribution):
        return distribution
    if _is_from_pymc(distribution):
        from conjucheck.claims.pymc_graphs import from_pymc

        return from_pymc(distribution)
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
    if hasattr(stats, family) and (joint := JOINT.get(family)) and joint.like_value:
        parameters = as_arrays({name: getattr(distribution, name) for name in joint.axes})
        if joint.discrete and (parameters["n"].size > 1 or parameters[joint.like_value].ndim > 1):
            raise TypeError(f"a stack of {family} distributions; only one, of a vector, is taken")
        return NamedDistribution(family, parameters, parameters[joint.like_value].shape, joint.discrete)
    if hasattr(distribution, "ccdf"):
        return _whole(family, RandomVariable(distribution))
    if all(hasattr(distribution, method) for method in ("cdf", "sf", "support", "rvs")):
        return _whole(family, distribution)
    raise TypeError(
        f"of type {type(distribution).__name__}; use a frozen SciPy distribution: a scalar one such as "
        f"stats.norm(0, 1), or one of {', '.join(name for name in JOINT if hasattr(stats, name))}; "
        "or one of PyMC's, such as pm.Normal.dist(0, 1)"
    )


def is_distribution(entry: Any) -> bool:
    """Some of SciPy's can be called, as a function can."""
    return _is_from_pymc(entry) or is_unfrozen(entry) or hasattr(entry, "cdf") or not callable(entry)


def _is_from_pymc(entry: Any) -> bool:
    """A graph, or a class of distributions. Neither exists until PyMC is imported, which takes seconds."""
    graphs, pm = (sys.modules.get(name) for name in ("pytensor.graph.basic", "pymc"))
    return bool(graphs and pm and isinstance(entry, graphs.Variable | type(pm.Distribution)))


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
