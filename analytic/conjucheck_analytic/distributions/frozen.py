"""One of SciPy's scalar distributions, or anything with their methods, as one of ours."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from conjucheck_analytic.distributions.base import Size
from conjucheck_analytic.distributions.circular import wrap
from conjucheck_analytic.distributions.scalar import Scalar
from conjucheck_analytic.distributions.scores import is_discrete, jump_at, normal_scores

_TURNS = {"vonmises": 0.0, "wrapcauchy": np.pi}
"""For each family of angles, the middle of the turn over which its distribution function runs from 0 to 1."""
_LEAST_ATOM = 1e-9
"""A smaller jump may be the error of a distribution function that is found by quadrature."""


def as_scalar(distribution: Any) -> Scalar:
    return distribution if isinstance(distribution, Scalar) else Frozen(distribution)


@dataclass(frozen=True, eq=False, repr=False)
class Frozen(Scalar):
    """`source` is frozen already, or is a family whose methods take the `parameters`.

    The second way is the quicker: freezing rebuilds SciPy's docstrings, which costs more than a density.
    """

    source: Any
    parameters: Mapping[str, Any] = field(default_factory=dict)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._method(name)

    def _method(self, name: str) -> Any:
        method = getattr(self.source, name)
        return partial(method, **self.parameters) if self.parameters else method

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        return is_discrete(self.source)

    @cached_property
    def shape(self) -> Size:
        if self.parameters:
            return np.broadcast_shapes(*map(np.shape, self.parameters.values()))
        # A user's own family may define no distribution function.
        with np.errstate(all="ignore"):
            return np.shape(self._method("logpmf" if self.discrete else "logpdf")(0.0))

    def _taken_apart(self) -> tuple[Any, Mapping[str, Any]]:
        """The family and its parameters."""
        source = self.source
        if self.parameters or not hasattr(source, "dist"):
            return source, self.parameters
        names = [*(source.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
        return source.dist, dict(zip(names, source.args, strict=False)) | source.kwds

    def entry(self, index: Size) -> Scalar:
        if not self.shape:
            return self
        family, parameters = self._taken_apart()
        # A parameter may have axes of its own after those of the entries, as the chances of poisson_binom do.
        own = {
            name: np.broadcast_to(value, self.shape + np.shape(value)[len(self.shape) :])[index]
            for name, value in parameters.items()
        }
        if any(map(np.ndim, own.values())):
            return Frozen(family(**own))
        return replace(self, source=family, parameters=own)

    def support(self) -> tuple[Any, Any]:
        return self._method("support")()

    def _logpdf(self, x: Any) -> Any:
        return self._method("logpmf" if self.discrete else "logpdf")(self.in_order(x))

    def _tail(self, x: Any, upper: bool) -> Any:
        return self._method("sf" if upper else "cdf")(self.in_order(x))

    def _quantile(self, q: Any, upper: bool) -> Any:
        return self._method("isf" if upper else "ppf")(q)

    # The source minds its own support, which may be a table of any numbers.
    logpdf, _probability, _inverse = _logpdf, _tail, _quantile

    def _moments(self) -> tuple[Any, Any]:
        return self._method("mean")(), self._method("var")()

    def _draw(self, size: Size, rng: np.random.Generator) -> Any:
        family, parameters = self._taken_apart()
        if getattr(family, "name", "") not in _TURNS:
            return self._method("rvs")(size=size, random_state=rng)
        # SciPy wraps an angle after it has applied `loc` and `scale`, which takes it off its own density.
        standard = family.rvs(**{**parameters, "loc": 0.0, "scale": 1.0}, size=size, random_state=rng)
        return parameters.get("loc", 0.0) + parameters.get("scale", 1.0) * standard

    sample = _draw

    def to_normal(self, values: Any, rng: np.random.Generator) -> Any:
        family, parameters = self._taken_apart()
        if (middle := _TURNS.get(getattr(family, "name", ""))) is not None:
            loc, scale = parameters.get("loc", 0.0), parameters.get("scale", 1.0)
            values = loc + scale * (middle + wrap((values - loc) / scale - middle))
        values, atoms = np.asarray(values), not type(family).__module__.startswith("scipy.")
        scores = normal_scores(self, values, rng, scalar=not self.shape, atoms=atoms)
        if not self.discrete:
            # The support may have gaps, as a mixture's may. In the far tails a density merely underflows.
            low, high = self.support()
            with np.errstate(all="ignore"):
                in_gap = (self.logpdf(values) == -np.inf) & (low < values) & (values < high)
                if atoms and in_gap.any():
                    in_gap &= jump_at(self, values, not self.shape)[1] < _LEAST_ATOM
            scores[in_gap & (np.abs(scores) < 6)] = np.nan
        return scores.reshape(len(values), -1)
