"""The exact answer to one problem."""

import inspect
import zlib
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

import conjucheck_arguments as check
from conjucheck_analytic.distributions.frozen import as_scalar
from conjucheck_analytic.factors.chain import Chain
from conjucheck_analytic.solution import display
from conjucheck_analytic.solution.panels import Panel
from conjucheck_arguments import Array

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class Solution:
    """A posterior with its marginals, its predictive and its evidence.

    parameters    the posterior's parameters, named as the prior's arguments, so they continue the update
    mode          the joint mode, or None where there is no single finite one
    log_evidence  log p(data), or None for an improper prior
    formula       the posterior in plain text
    n             the number of observations
    labels        for a variable with named entries, their names
    error         the error of quadrature; 0 for a closed form
    chain         the posterior as factors; `full_chain` also covers a twin's auxiliary variables
    """

    def __init__(
        self,
        *,
        parameters: Mapping[str, Any],
        chain: Chain,
        marginals: Mapping[str, Any],
        predictive: Callable[..., Any] | None,
        mode: Mapping[str, Any] | None,
        log_evidence: Any,
        formula: str,
        responses: ArrayLike,
        labels: Mapping[str, list[str] | None] | None = None,
        error: float = 0.0,
        full_chain: Chain | None = None,
    ) -> None:
        """`marginals` hold SciPy-like distributions, and `predictive` builds one from keyword arguments.

        `responses` is the data that the evidence is the probability of. Only a fingerprint is kept.
        """
        self.parameters = {name: _plain(value) for name, value in parameters.items()}
        for name, value in self.parameters.items():
            if np.asarray(value).dtype.kind == "f" and not np.all(np.isfinite(value)):
                raise ValueError(f"the posterior's {name} overflows float64. Give the data in larger units")
        self.chain, self.full_chain = chain, full_chain or chain
        self.mode = None if mode is None else {name: _plain(value) for name, value in mode.items()}
        self.log_evidence = None if log_evidence is None else float(log_evidence)
        self.formula, self.error = formula, float(error)
        self.labels = {name: names for name, names in (labels or {}).items() if names}
        self._marginals, self._predictive = marginals, predictive
        observed = np.ascontiguousarray(responses, dtype=np.float64)
        self.n = len(observed)
        self._fingerprint = (observed.size, zlib.crc32(observed.ravel().data))

    def marginal(self, name: str) -> Any:
        """One variable's distribution, with SciPy's frozen methods; entry by entry for an array."""
        return as_scalar(self._marginals[check.choice("variable", name, self._marginals)])

    def predictive(self, **new: Any) -> Any:
        """The distribution of new data, with SciPy's frozen methods."""
        if self._predictive is None:
            raise ValueError("this solution has no closed form for its predictive")
        signature = inspect.signature(self._predictive)
        try:
            signature.bind(**new)
        except TypeError as error:
            takes = ", ".join(signature.parameters) or "no arguments"
            raise ValueError(f"this predictive takes {takes}: {error}") from None
        return self._predictive(**new)

    def logpdf(self, point: Mapping[str, ArrayLike]) -> Any:
        """The joint log density at `{variable: value}`. Leading axes hold many points, as in `sample`."""
        factors = self.chain.factors
        if set(point) != set(factors):
            given = ", ".join(map(str, point)) or "nothing"
            raise ValueError(f"point must give {', '.join(factors)}, but it gives {given}")
        values = {name: check.as_floats(name, point[name]) for name in factors}
        batches = []
        for name, value in values.items():
            shape = factors[name].shape
            if shape and value.shape[-len(shape) :] != shape:
                raise ValueError(f"{name} must have shape {shape}, but it has shape {value.shape}")
            batches.append(value.shape[: value.ndim - len(shape)])
        batch = np.broadcast_shapes(*batches)
        points = {
            name: np.broadcast_to(values[name], batch + factor.shape).reshape(-1, *factor.shape)
            for name, factor in factors.items()
        }
        return _plain(self.chain.logpdf(points).reshape(batch))

    def sample(self, n: int, seed: Any = None) -> dict[str, Array]:
        """`n` independent exact draws of each variable."""
        return self.chain.sample(check.whole_number("n", n), np.random.default_rng(seed))

    def summary(self, level: float = 0.95) -> "pd.DataFrame":
        """The mean, the standard deviation and the central interval of every entry."""
        checked = check.number("level", level)
        check.require("level", np.asarray(checked), 0 < checked < 1, "between 0 and 1")
        return display.summary(self._shown(), checked)

    def panels(self) -> list[Panel]:
        """What `plot` draws, as plain data."""
        return display.panels(self._shown())

    def plot(self, ax: Any = None) -> "Figure":
        """The marginal densities with their 95% intervals, on a new figure or on the given axes."""
        from conjucheck_analytic.solution.plotting import draw

        return draw(self.panels(), ax)

    def __repr__(self) -> str:
        return f"<Solution: {'; '.join(self.formula.splitlines())}>"

    def _repr_html_(self) -> str:
        evidence = self.log_evidence
        notes = [
            "no evidence, as the prior is improper" if evidence is None else f"log evidence {evidence:.6g}",
            *(["no single finite mode"] if self.mode is None else []),
        ]
        return display.html(self.formula, notes, self.summary(), self.plot())

    def _shown(self) -> list[display.Shown]:
        return [
            display.Shown(name, factor, self.marginal(name), self.labels.get(name))
            for name, factor in self.chain.factors.items()
        ]


def _plain(value: Any) -> Any:
    """A Python number, or an array that users may change without changing the posterior."""
    if isinstance(value, np.generic | np.ndarray):
        return value.copy() if value.ndim else value.item()
    return value
