"""The closed form of a user's own conjugate model, as a Solution."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from conjucheck.claims.named import NamedDistribution
from conjucheck.derivation.conjugacy import Block, Single, chain_of, closed_form
from conjucheck.derivation.gaussians import GaussianBlock
from conjucheck.pymc_bridge.joint import density_of
from conjucheck.verification.diagnosis.candidates import tidy
from conjucheck.verification.posterior import generator
from conjucheck_analytic.distributions.continuous import Normal, StudentT
from conjucheck_analytic.numerics.text import numbers, written
from conjucheck_analytic.solution.solution import Solution


@dataclass(frozen=True)
class _Textbook:
    """A SciPy family in this project's terms, and its mode in those: NaN where there is no single one."""

    title: str
    parameters: Callable[..., dict[str, Any]]
    mode: Callable[..., Any]


def _where(exists: Any, mode: Any) -> Any:
    # A fitted shape of 1 may come out a hair below it.
    return np.where(exists, np.maximum(mode, 0), np.nan)


_ONE = 1 - 1e-9
_TEXTBOOK = {
    "beta": _Textbook(
        "Beta",
        lambda a, b, **_: {"a": a, "b": b},
        lambda a, b: _where(
            (np.minimum(a, b) >= _ONE) & (a + b > 2 / _ONE), np.minimum((a - 1) / (a + b - 2), 1)
        ),
    ),
    "dirichlet": _Textbook(
        "Dirichlet",
        lambda alpha: {"alpha": alpha},
        lambda alpha: _where((alpha >= _ONE) & (alpha.max() > 1 / _ONE), (alpha - 1) / np.sum(alpha - 1)),
    ),
    "gamma": _Textbook(
        "Gamma", lambda a, scale, **_: {"a": a, "b": 1 / scale}, lambda a, b: _where(a >= _ONE, (a - 1) / b)
    ),
    "invgamma": _Textbook(
        "InverseGamma", lambda a, scale, **_: {"a": a, "b": scale}, lambda a, b: b / (a + 1)
    ),
    "norm": _Textbook(
        "Normal", lambda loc, scale: {"m": loc, "precision": scale**-2}, lambda m, precision: m
    ),
    "lognorm": _Textbook(
        "LogNormal",
        lambda s, scale, **_: {"m": np.log(scale), "precision": s**-2},
        lambda m, precision: np.exp(m - 1 / precision),
    ),
    "vonmises": _Textbook("VonMises", lambda kappa, loc, **_: {"m": loc, "kappa": kappa}, lambda m, kappa: m),
    "multivariate_normal": _Textbook(
        "Normal", lambda mean, cov: {"m": mean, "precision": tidy(np.linalg.inv(cov))}, lambda m, precision: m
    ),
    "wishart": _Textbook(
        "Wishart",
        lambda df, scale: {"W": scale, "nu": df},
        lambda W, nu: (nu - len(W) - 1) * W if nu > len(W) + 1 else np.nan,
    ),
    "bernoulli": _Textbook(
        "Bernoulli", lambda p, **_: {"p": p}, lambda p: _where(abs(p - 0.5) > 1e-9, p > 0.5)
    ),
    "poisson": _Textbook(
        "Poisson",
        lambda mu, **_: {"rate": mu},
        lambda rate: _where(abs(rate - np.maximum(np.round(rate), 1)) > 1e-9 * rate, np.floor(rate)),
    ),
}


@dataclass(frozen=True)
class _Part:
    parameters: dict[str, Any]
    marginals: dict[str, Any]
    mode: dict[str, Any]
    formula: str


def derive(model: Any, *, seed: int = 0) -> Solution:
    """The exact posterior of a conjugate PyMC model, or a ValueError that says no closed form was found.

    A candidate is fitted to the model's density, and returned only if it then verifies on fresh points.
    The Solution has no predictive; `verify_predictive` checks one.
    """
    density = density_of(model)
    blocks, found = closed_form(density, generator(seed))
    with np.errstate(all="ignore"):
        parts = [_part(block) for block in blocks]
    mode = {name: value for part in parts for name, value in part.mode.items()}
    return Solution(
        parameters={
            f"{next(iter(part.mode))}.{name}" if len(parts) > 1 else name: value
            for part in parts
            for name, value in part.parameters.items()
        },
        chain=chain_of(blocks),
        marginals={name: marginal for part in parts for name, marginal in part.marginals.items()},
        predictive=None,
        mode=mode if all(np.isfinite(value).all() for value in mode.values()) else None,
        log_evidence=None if density.flat_prior else found.constant,
        formula="\n".join(part.formula for part in parts),
        responses=density.responses,
        labels={name: _labels(model, name) for name in density.variables},
    )


def _labels(model: Any, name: str) -> list[str] | None:
    dims = model.named_vars_to_dims.get(name, ())
    labels = model.coords.get(dims[0]) if len(dims) == 1 else None
    return None if labels is None else [str(label) for label in labels]


def _part(block: Block) -> _Part:
    return _single(block.name, block.law) if isinstance(block, Single) else _gaussian(block)


def _single(name: str, law: NamedDistribution) -> _Part:
    textbook = _TEXTBOOK[law.family]
    parameters = textbook.parameters(**law.parameters)
    marginal = law.frozen() if law.entrywise else law.factor().marginal()  # type: ignore[attr-defined]
    formula = f"{name} ~ {written(textbook.title, **parameters)}"
    return _Part(parameters, {name: marginal}, {name: textbook.mode(**parameters)}, formula)


def _gaussian(block: GaussianBlock) -> _Part:
    mean, cov = block.law.parameters["mean"], block.law.parameters["cov"]
    centres, names = block.unpacked(mean), ", ".join(block.shapes)
    is_scalar = list(block.shapes.values()) == [()]
    m = mean[0] if is_scalar else mean
    if block.scale_law is None:
        sds = block.unpacked(np.sqrt(np.diag(cov)))
        parameters = {"m": m, "precision": tidy(np.linalg.inv(cov))}
        marginals: dict[str, Any] = {name: Normal(centres[name], sds[name]) for name in centres}
        return _Part(parameters, marginals, centres, f"{names} ~ {written('Normal', **parameters)}")

    scale = _single(block.scale, block.scale_law)
    own, size = scale.parameters, len(mean)
    # The Gaussian's normalising factor adds to the shape of the scale in the joint mode.
    if block.family == "wishart":
        df, tilted = own["nu"] - size + 1, {**own, "nu": own["nu"] + 1}
        squares = np.diag(np.linalg.inv(own["W"])) * cov[0, 0] / df
    else:
        df, tilted = 2 * own["a"], {**own, "a": own["a"] + size / 2}
        squares = np.diag(cov) * own["b"] / own["a"]
    weight = (
        {"kappa": 1 / cov[0, 0]}
        if is_scalar or block.family == "wishart"
        else {"precision": tidy(np.linalg.inv(cov))}
    )
    widths = block.unpacked(np.sqrt(squares))
    precision = f"{numbers(*weight.values())}{'/' if block.family == 'invgamma' else '·'}{block.scale}"
    return _Part(
        {"m": m, **weight, **own},
        scale.marginals | {name: StudentT(centres[name], widths[name], df) for name in centres},
        {block.scale: _TEXTBOOK[block.family].mode(**tilted), **centres},
        f"{scale.formula}\n{names} | {block.scale} ~ {written('Normal', m=m, precision=precision)}",
    )
