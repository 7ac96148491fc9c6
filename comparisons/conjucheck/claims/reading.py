"""Reads whatever a user gives as a distribution: one of SciPy's, old or new, or one of PyMC's."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import stats
from scipy.stats._multivariate import multi_rv_generic

from conjucheck.claims.distributions import ListedValues, RandomVariable
from conjucheck.claims.named import JOINT, NamedDistribution, OutOfRange, as_arrays, named
from conjucheck_analytic.distributions.frozen import Frozen, as_scalar
from conjucheck_arguments import Array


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
        is_table = hasattr(distribution, "xk")
        return _from_frozen(distribution()) if is_table else _from_family(distribution, {})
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
        # A discrete variable is handed to the user's functions as an integer. Other values are atoms.
        is_whole = not np.any(np.append(source.xk, frozen.support()[0]) % 1)
        return replace(_whole("rv_discrete", ListedValues(frozen)), discrete=is_whole)
    if source.name == "poisson_binom":
        return _whole(source.name, frozen)
    return _from_family(source, dict(zip(_names(source), frozen.args, strict=False)) | frozen.kwds)


def _names(family: Any) -> list[str]:
    return [*(family.shapes or "").replace(",", " ").split(), "loc", "scale"]


def _from_family(family: Any, written: Mapping[str, Any]) -> NamedDistribution:
    discrete = isinstance(family, stats.rv_discrete)
    found = named(family.name, (), discrete, **written)
    parameters = {name: found.parameters[name] for name in _names(family) if name in found.parameters}
    shape = np.broadcast_shapes(*(value.shape for value in parameters.values()))
    _require_consistent(family, parameters)
    # SciPy's own freezing would build the family afresh, and lose its settings.
    freeze = None if _is_stock(family) and _has_no_settings(family) else lambda **own: Frozen(family, own)
    return NamedDistribution(family.name, parameters, shape, discrete, freeze)


def _require_consistent(family: Any, parameters: Mapping[str, Array]) -> None:
    """With some parameters, SciPy's density, distribution function and draws are not of one distribution."""
    if isinstance(family, stats.rv_discrete) and np.any(parameters["loc"] % 1 > 0):
        raise OutOfRange(f"{family.name} with a loc that is no whole number, as SciPy's draws are")
    if getattr(family, "parameterization", "") == "S1":
        alpha, beta, _, scale = parameters.values()
        if np.any((alpha == 1) & (beta != 0) & (scale != 1)):
            raise TypeError(
                "levy_stable with alpha=1 and a scale, whose logpdf and cdf disagree in SciPy's form S1; use "
                'parameterization="S0", and add 2·beta·scale·log(scale)/π to loc'
            )


def _has_no_settings(family: Any) -> bool:
    """Whether `scipy.stats.<name>` can stand in for it: the same range, and no attribute of its own."""
    stock = getattr(stats, family.name)
    is_plain = vars(family).keys() <= vars(stock).keys() and not hasattr(family, "parameterization")
    return is_plain and (family.a, family.b) == (stock.a, stock.b)
