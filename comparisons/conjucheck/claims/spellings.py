"""The parameters of a SciPy family under the names that PyMC gives them, so that a fail can use those."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

from conjucheck_analytic.numerics.linear_algebra import cholesky
from conjucheck_arguments import Array

Values = Mapping[str, Any]


@dataclass(frozen=True)
class Form:
    """Another way to give one parameter."""

    name: str
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]
    traces: tuple[str, ...] = ()
    """The operations that this form leaves in PyMC's graph. With none, it is the only form."""


@dataclass(frozen=True)
class Spelling:
    title: str
    family: str
    names: Mapping[str, str]
    """From the name of each parameter of PyMC's random variable, in order, to SciPy's."""
    forms: Mapping[str, tuple[Form, ...]] = field(default_factory=dict)
    """A user's spelling has only the one that they used."""
    to_scipy: Callable[..., Values] = dict
    from_scipy: Callable[..., Values] = dict
    """These two add what renaming does not settle."""

    def in_scipy(self, own: Values) -> dict[str, Any]:
        renamed = {self.names[name]: value for name, value in own.items()}
        with np.errstate(all="ignore"):
            return {**renamed, **self.to_scipy(**renamed)}

    @np.errstate(all="ignore")
    def written(self, parameters: Values) -> dict[str, Array]:
        values, written = {**parameters, **self.from_scipy(**parameters)}, {}
        for name, theirs in self.names.items():
            form = self._form(name)
            written[form.name] = np.asarray(form.write(values[theirs]))
        return written

    @np.errstate(all="ignore")
    def read(self, written: Values) -> dict[str, Any]:
        forms = {name: self._form(name) for name in self.names}
        return self.in_scipy({name: form.read(written[form.name]) for name, form in forms.items()})

    def _form(self, name: str) -> Form:
        return (self.forms.get(name) or [Form(name, np.asarray, np.asarray)])[0]


def _precision(name: str) -> dict[str, tuple[Form, ...]]:
    return {"sigma": (Form(name, lambda sigma: sigma**-2.0, lambda tau: tau**-0.5, ("Sign",)),)}


def _truncated_to_scipy(loc: Array, scale: Array, a: Array, b: Array) -> Values:
    return {"a": (a - loc) / scale, "b": (b - loc) / scale}


def _truncated_from_scipy(loc: Array, scale: Array, a: Array, b: Array) -> Values:
    """A bound of 0 comes back as rounding error."""
    bounds = {"a": loc + a * scale, "b": loc + b * scale}
    return {name: np.where(np.abs(x) < 1e-9 * (np.abs(loc) + scale), 0.0, x) for name, x in bounds.items()}


_MATRIX = (
    Form("tau", np.linalg.inv, np.linalg.inv, ("MatrixInverse",)),
    Form("chol", cholesky, lambda lower: lower @ lower.mT, ("Dot", "Matmul")),
)
_LOCATION = {"mu": "loc", "sigma": "scale"}

PYMC = {
    "normal": Spelling("pm.Normal", "norm", _LOCATION, _precision("tau")),
    "halfnormal": Spelling("pm.HalfNormal", "halfnorm", {"loc": "loc", "sigma": "scale"}, _precision("tau")),
    "t": Spelling("pm.StudentT", "t", {"nu": "df", **_LOCATION}, _precision("lam")),
    "truncated_normal": Spelling(
        "pm.TruncatedNormal",
        "truncnorm",
        {**_LOCATION, "lower": "a", "upper": "b"},
        _precision("tau"),
        _truncated_to_scipy,
        _truncated_from_scipy,
    ),
    "lognormal": Spelling(
        "pm.LogNormal",
        "lognorm",
        {"mu": "scale", "sigma": "s"},
        _precision("tau"),
        lambda scale, **_: {"scale": np.exp(scale)},
        lambda scale, **_: {"scale": np.log(scale)},
    ),
    "gamma": Spelling(
        "pm.Gamma",
        "gamma",
        {"alpha": "a", "scale": "scale"},
        {"scale": (Form("beta", np.reciprocal, np.reciprocal),)},
    ),
    "exponential": Spelling(
        "pm.Exponential",
        "expon",
        {"scale": "scale"},
        {"scale": (Form("lam", np.reciprocal, np.reciprocal, ("Reciprocal",)),)},
    ),
    "invgamma": Spelling("pm.InverseGamma", "invgamma", {"alpha": "a", "beta": "scale"}),
    "wald": Spelling(
        "pm.Wald",
        "invgauss",
        {"mu": "mu", "lam": "scale", "alpha": "loc"},
        to_scipy=lambda mu, scale, **_: {"mu": mu / scale},
        from_scipy=lambda mu, scale, **_: {"mu": mu * scale},
    ),
    "beta": Spelling("pm.Beta", "beta", {"alpha": "a", "beta": "b"}),
    "vonmises": Spelling("pm.VonMises", "vonmises", {"mu": "loc", "kappa": "kappa"}),
    "bernoulli": Spelling(
        "pm.Bernoulli",
        "bernoulli",
        {"p": "p"},
        {"p": (Form("logit_p", special.logit, special.expit, ("Sigmoid",)),)},
    ),
    "poisson": Spelling("pm.Poisson", "poisson", {"mu": "mu"}),
    "categorical": Spelling(
        "pm.Categorical",
        "categorical",
        {"p": "p"},
        {"p": (Form("logit_p", np.log, lambda logs: special.softmax(logs, axis=-1), ("Softmax",)),)},
    ),
    "dirichlet": Spelling("pm.Dirichlet", "dirichlet", {"a": "alpha"}),
    "multinomial": Spelling("pm.Multinomial", "multinomial", {"n": "n", "p": "p"}),
    "dirichlet_multinomial": Spelling(
        "pm.DirichletMultinomial", "dirichlet_multinomial", {"n": "n", "a": "alpha"}
    ),
    "matrixnormal": Spelling(
        "pm.MatrixNormal",
        "matrix_normal",
        {"mu": "mean", "rowchol": "rowcov", "colchol": "colcov"},
        to_scipy=lambda rowcov, colcov, **_: {"rowcov": rowcov @ rowcov.mT, "colcov": colcov @ colcov.mT},
        from_scipy=lambda rowcov, colcov, **_: {"rowcov": cholesky(rowcov), "colcov": cholesky(colcov)},
    ),
    "multivariate_normal": Spelling(
        "pm.MvNormal", "multivariate_normal", {"mu": "mean", "cov": "cov"}, {"cov": _MATRIX}
    ),
    "multivariate_studentt": Spelling(
        "pm.MvStudentT", "multivariate_t", {"nu": "df", "mu": "loc", "scale": "shape"}, {"scale": _MATRIX}
    ),
    "wishart": Spelling("pm.Wishart", "wishart", {"nu": "df", "V": "scale"}),
}
"""By the name of the random variable. Any other is evaluated through its own graph, under its own names."""
